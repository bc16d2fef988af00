package pebblekv

import "github.com/cockroachdb/pebble/v2/vfs"

// What Pebble says that it is writing.
const (
	walWrites        vfs.DiskWriteCategory = "pebble-wal"
	manifestWrites   vfs.DiskWriteCategory = "pebble-manifest"
	compactionWrites vfs.DiskWriteCategory = "pebble-compaction"
)

// fusedFile is a file or folder that is open for writing. Pebble writes each from start to end.
type fusedFile struct {
	vfs.File
	fuse            *fuse
	name            string
	category        vfs.DiskWriteCategory
	written, synced int64
	syncs           uint
}

func (f *fusedFile) Write(p []byte) (n int, refusal error) {
	f.fuse.pass(func() (err error) {
		// A compaction can be given up, and with no ballast left to release, a new engine would fare no better.
		optional := f.category == compactionWrites && f.fuse.space.held.Load() == 0
		if optional {
			err = f.fuse.space.admitCompaction(f.written + int64(len(p)))
		}
		if err == nil {
			_, err = f.File.Write(p)
		}
		if optional && isFull(err) {
			refusal, err = err, nil
		}
		return err
	})
	if refusal != nil {
		return 0, refusal
	}
	f.written += int64(len(p))
	return len(p), nil
}

func (f *fusedFile) Sync() error     { return f.sync(f.File.Sync) }
func (f *fusedFile) SyncData() error { return f.sync(f.File.SyncData) }

func (f *fusedFile) sync(sync func() error) error {
	f.fuse.pass(func() error {
		if err := sync(); err != nil {
			return err
		}
		if f.category != manifestWrites && f.category != walWrites {
			// Only those two have witnesses. A folder must not count: flushes and compactions sync one handle at once.
			return nil
		}
		f.synced, f.syncs = f.written, f.syncs+1
		if f.category == manifestWrites && f.syncs == 1 {
			// A marker is about to name it, and must not outlive it in a power cut.
			if err := f.fuse.folder.sync(); err != nil {
				return err
			}
		}
		if f.category == manifestWrites || worthWitnessing(f.syncs) {
			return f.fuse.witnesses.record(f.name, f.synced)
		}
		return nil
	})
	return nil
}

func (f *fusedFile) SyncTo(length int64) (full bool, _ error) {
	f.fuse.pass(func() (err error) { full, err = f.File.SyncTo(length); return err })
	return full, nil
}

func (f *fusedFile) Preallocate(offset, length int64) error {
	f.fuse.pass(func() error {
		_ = f.File.Preallocate(offset, length) // it only saves time later
		return nil
	})
	return nil
}

func (f *fusedFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil {
		f.fuse.blow(err)
		return vfs.NewMemFile(nil).Stat()
	}
	return info, nil
}

func (f *fusedFile) Close() error {
	switch f.category {
	case walWrites:
		f.fuse.pass(func() error { return f.fuse.witnesses.record(f.name, f.synced) })
	case manifestWrites:
		f.fuse.oldManifest.Store(f.written)
	}
	if err := f.File.Close(); err != nil {
		f.fuse.blow(err)
	}
	return nil
}
