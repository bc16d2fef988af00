package pebblekv

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func TestABackupCatchesUpWithAStoreInUse(t *testing.T) {
	t.Parallel()
	r := stocked(t).open()
	// The store moves on, by a flush and a compaction, each time that the backup has got somewhere.
	opens, version := 0, 10
	disk := errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpOpen {
			if opens++; opens%3 == 0 && version < 15 {
				version++
				r.put(version*20, version*20+30, version)
				r.compact()
			}
		}
		return nil
	}))
	r.must(Backup(disk, dataDir, "/copy"))
	if err := Backup(r.disk, dataDir, "/copy"); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second backup to the same place gave %v", err)
	}
	restored := r.cut(t, 0, 0)
	r.must(restored.disk.RemoveAll(dataDir))
	r.must(restored.disk.Rename("/copy", dataDir))
	restored.open().wantIntact()
}

func TestAReaderChangesNothing(t *testing.T) {
	t.Parallel()
	original := stocked(t)
	for _, name := range original.listing().names {
		r := original.cut(t, 100, 0)
		r.alter(name, injuries["emptied"])
		reader, err := OpenReader(errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpLock && op.Kind != errorfs.OpFileClose {
				t.Errorf("with %s emptied, it tried %v", name, op)
			}
			return nil
		})), dataDir)
		r.must(err)
		_, _ = r.content(reader) // which checks what it can read
		r.must(reader.Close())
		r.open().wrong()
		if r.marked() != (len(reader.Faults) > 0) {
			t.Errorf("with %s emptied, it found %v, and a start's mark is %t", name, reader.Faults, r.marked())
		}
		r.close()
	}
}
