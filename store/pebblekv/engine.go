package pebblekv

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/time/rate"

	"github.com/sluicemq/sluice/store"
)

var errRetired = errors.New("the store has been reopened")

// engine is one run of Pebble. Once its fuse has blown it cannot touch the files, so the
// next one may start while a reader, perhaps the very one that asked for that, still holds it.
type engine struct {
	db      *pebble.DB
	fuse    *fuse
	purpose purpose
	born    time.Time
	users   atomic.Int32 // the KV counts as one while this is its current engine
	suspect atomic.Bool  // a table may be damaged
	flushed atomic.Bool  // since the last write
	wrote   bool
}

func startEngine(s *survey, p purpose, space *space, logger *slog.Logger) (*engine, error) {
	e := &engine{fuse: newFuse(s.folder, space), purpose: p, born: time.Now()}
	e.users.Store(1)
	e.fuse.oldManifest.Store(s.manifestSize)

	// Pebble leaves a range alone for a while after failing to compact it, but not every range.
	const burst = 16
	tolerance := rate.NewLimiter(1, burst)
	o := options(logger)
	// The survey has checked the tables' sizes.
	o.FS, o.ReadOnly, o.DisableConsistencyCheck = e.fuse, p == toRead, true
	o.EventListener = &pebble.EventListener{
		// Without this listener a damaged table ends the process.
		DataCorruption: func(info pebble.DataCorruptionInfo) { e.noteFailure(info.Details) },
		BackgroundError: func(err error) {
			if !e.noteFailure(err) && !tolerance.Allow() {
				e.fuse.blow(err)
			}
		},
		FlushEnd: func(pebble.FlushInfo) { e.flushed.Store(true) },
	}
	var err error
	if e.db, err = pebble.Open(s.folder.dir, o); err == nil && !e.fuse.blown() {
		return e, nil
	}
	e.fuse.blow(err)
	e.fuse.drain()
	if e.db != nil {
		_ = e.db.Close() // it is cut off from the disk
	}
	return nil, e.fuse.cause()
}

// release closes the engine after its last user.
func (e *engine) release() {
	if e.users.Add(-1) == 0 {
		_ = e.db.Close() // the disk's errors go to the fuse, and nothing that was promised depends on it
		e.fuse.blow(errRetired)
	}
}

// retire cuts the engine off from the disk, and gives up the KV's hold on it.
func (e *engine) retire() {
	e.fuse.blow(errRetired)
	e.fuse.drain()
	e.release()
}

// noteFailure reports whether the engine is finished after a failed read or compaction.
// Signs of damage only make it a suspect: a survey decides, by reading the files again.
func (e *engine) noteFailure(err error) bool {
	if !e.fuse.blown() && showsDamage(err) {
		e.suspect.Store(true)
		e.fuse.blow(err)
	}
	return e.fuse.blown()
}

// showsDamage reports an error that comes of a table being altered, cut short or gone.
func showsDamage(err error) bool {
	return pebble.IsCorruptionError(err) || isAny(err, io.EOF, io.ErrUnexpectedEOF, fs.ErrNotExist)
}

func (e *engine) write(batch *store.Batch, sync bool) error {
	if e.flushed.Load() {
		e.pace()
	}
	b := e.db.NewBatch()
	defer b.Close()
	var err error
	for key, value := range batch.All() {
		if len(value) == 0 {
			err = b.Delete(key, nil)
		} else {
			err = b.Set(key, value, nil)
		}
		if err != nil {
			return err
		}
	}
	if sync && b.Empty() {
		// Pebble does not sync for an empty batch.
		if err = b.LogData(nil, nil); err != nil {
			return err
		}
	}
	e.wrote = true
	if err = b.Commit(&pebble.WriteOptions{Sync: sync}); e.fuse.blown() {
		return e.fuse.cause()
	}
	return err
}

// pace holds the writer while compaction catches up. It stands in for
// Pebble's own stall, which never ends if the compactions are failing.
func (e *engine) pace() {
	const mostSublevels, glance = 12, 5 * time.Millisecond
	for e.flushed.Store(false); !e.fuse.blown(); time.Sleep(glance) {
		if m := e.db.Metrics(); m.Levels[0].Sublevels < mostSublevels || m.Compact.NumInProgress == 0 {
			return
		}
	}
}

// settle moves what the write-ahead log holds into tables, as the next start would.
// Damage to a table is always noticed, and damage to the very end of that log is not.
func (e *engine) settle() {
	if e.wrote && !e.fuse.blown() {
		_ = e.db.Flush() // the log still has it all
	}
}

func (e *engine) usage() int64 {
	// Pebble does not count the space that it sets aside for a new write-ahead log.
	const walBytes = memtableBytes + memtableBytes/10
	m := e.db.Metrics()
	counted := int64(m.WAL.PhysicalSize + m.WAL.ObsoletePhysicalSize)
	uncounted := max((m.WAL.Files+m.WAL.ObsoleteFiles)*walBytes-counted, 0)
	return int64(m.DiskSpaceUsage()) + uncounted + e.fuse.oldManifest.Load()
}
