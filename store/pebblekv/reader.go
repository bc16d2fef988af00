package pebblekv

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/store"
)

// ErrNoStore reports a data folder that no broker has used.
var ErrNoStore = errors.New("there is no store in it")

// Reader is a store.KV that changes nothing, and mends nothing.
type Reader struct {
	// Faults is what is wrong with the files. With any, keys may be missing or out of date.
	Faults []Fault

	lock io.Closer
	fuse *fuse
	db   *pebble.DB
	err  error // why there is no db
}

var _ store.KV = (*Reader)(nil)

// OpenReader checks every file of the store in a data folder, and opens it for reading as far as it can be.
func OpenReader(files vfs.FS, dataDir string) (*Reader, error) {
	f := folder{files, dataDir}.sub(storeName)
	r := &Reader{lock: io.NopCloser(nil), fuse: newFuse(f, nil)}
	// Locking would create the file. No broker is running without one, nor can one start on a read-only disk.
	_, err := f.size(lockName)
	if err == nil {
		var lock io.Closer
		if lock, err = f.lock(); err == nil {
			r.lock = lock
		}
	}
	if err != nil && !isMissing(err) && !isReadOnly(err) {
		return nil, err
	}
	s, err := takeSurvey(f, true)
	if isMissing(err) || err == nil && s.empty {
		err = ErrNoStore
	}
	if err != nil {
		return nil, errors.Join(err, r.lock.Close())
	}
	r.Faults = s.faults
	// Pebble would search a bad block for a flipped bit, which takes minutes, and then refuse it all the same.
	if i := slices.IndexFunc(r.Faults, func(fault Fault) bool { return strings.HasSuffix(fault.File, ".sst") }); i >= 0 {
		r.err = errors.New(r.Faults[i].String())
		return r, nil
	}
	o := options(slog.New(slog.DiscardHandler))
	o.FS, o.ReadOnly, o.DisableConsistencyCheck = r.fuse, true, true
	o.EventListener = &pebble.EventListener{DataCorruption: func(pebble.DataCorruptionInfo) {}}
	if r.db, r.err = pebble.Open(f.dir, o); r.err != nil && len(r.Faults) == 0 {
		return nil, errors.Join(r.err, r.Close())
	}
	return r, nil
}

// classify tells the caller that retrying is of no use.
func (r *Reader) classify(_ bool, err error) error {
	if err != nil && (r.err != nil || showsDamage(err)) {
		return fmt.Errorf("%w: %w", store.ErrDamaged, err)
	}
	return err
}

// Get implements store.KV.
func (r *Reader) Get(key []byte, visit func(value []byte)) error {
	if r.err != nil {
		return r.classify(false, r.err)
	}
	return r.classify(get(r.db, key, visit))
}

// Scan implements store.KV.
func (r *Reader) Scan(low, high []byte, visit func(key, value []byte) bool) error {
	if r.err != nil {
		return r.classify(false, r.err)
	}
	return r.classify(scan(r.db, low, high, visit))
}

// Write implements store.KV.
func (*Reader) Write(*store.Batch, bool) error { return fs.ErrPermission }

// Reclaim implements store.KV.
func (*Reader) Reclaim(_, _ []byte) error { return fs.ErrPermission }

// Usage implements store.KV. A Reader has no quota to keep.
func (*Reader) Usage() int64 { return 0 }

// Free implements store.KV.
func (*Reader) Free() int64 { return 0 }

// Losses implements store.KV.
func (*Reader) Losses() uint64 { return 0 }

// Close implements store.KV.
func (r *Reader) Close() error {
	var err error
	if r.db != nil {
		err = r.db.Close()
	}
	r.fuse.blow(errClosed)
	return errors.Join(err, r.lock.Close())
}
