// Package pebblekv keeps a store.Log on disk, in Pebble.
package pebblekv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/store"
)

// ErrLocked reports a folder that another broker has open.
var ErrLocked = errors.New("the data folder is locked by another running Sluice")

// KV implements store.KV.
type KV struct {
	db   *pebble.DB
	lock *pebble.Lock
}

// Open opens the store in dir, making it if need be.
func Open(files vfs.FS, dir string, logger *slog.Logger) (*KV, error) {
	if err := files.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := pebble.LockDirectory(dir, files)
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		return nil, err
	} else if err != nil {
		return nil, ErrLocked
	}
	db, err := pebble.Open(dir, options(files, lock, logger))
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &KV{db, lock}, nil
}

// Write implements store.KV.
func (kv *KV) Write(batch *store.Batch, sync bool) error {
	b := kv.db.NewBatch()
	defer b.Close()
	for key, value := range batch.All() {
		var err error
		if len(value) == 0 {
			err = b.Delete(key, nil)
		} else {
			err = b.Set(key, value, nil)
		}
		if err != nil {
			return err
		}
	}
	return b.Commit(&pebble.WriteOptions{Sync: sync})
}

// Get implements store.KV.
func (kv *KV) Get(key []byte, visit func(value []byte)) error {
	value, closer, err := kv.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	} else if err != nil {
		return classify(err)
	}
	visit(value)
	return closer.Close()
}

// Scan implements store.KV.
func (kv *KV) Scan(low, high []byte, visit func(key, value []byte) bool) error {
	it, err := kv.db.NewIter(&pebble.IterOptions{LowerBound: low, UpperBound: high})
	if err != nil {
		return classify(err)
	}
	for valid := it.First(); valid; valid = it.Next() {
		if value, err := it.ValueAndErr(); err != nil || !visit(it.Key(), value) {
			break
		}
	}
	return classify(it.Close())
}

// Usage implements store.KV.
func (kv *KV) Usage() int64 { return int64(kv.db.Metrics().DiskSpaceUsage()) }

// Reclaim implements store.KV.
func (kv *KV) Reclaim(low, high []byte) error {
	return kv.db.Compact(context.Background(), low, high, true)
}

// Losses implements store.KV.
func (kv *KV) Losses() uint64 { return 0 }

// Close implements store.KV.
func (kv *KV) Close() error { return errors.Join(kv.db.Close(), kv.lock.Close()) }

func classify(err error) error {
	if pebble.IsCorruptionError(err) {
		return fmt.Errorf("%w: %w", store.ErrDamaged, err)
	}
	return err
}
