package pebblekv

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

var errTooBusy = errors.New("the store changes too fast to be copied: try again when the broker is quieter, or stop it")

// Backup copies the store in a data folder to a new one, which appears only once it is complete and synced.
// It takes no lock. The copy of a running broker's store is what a power cut during the call could have left.
func Backup(files vfs.FS, dataDir, destination string) error {
	from, to := folder{files, dataDir}.sub(storeName), folder{files, destination}
	if _, err := from.list(); isMissing(err) {
		return ErrNoStore
	} else if err != nil {
		return err
	}
	switch names, err := to.list(); {
	case len(names) > 0:
		return fmt.Errorf("%s is not empty, and a backup never overwrites: %w", destination, fs.ErrExist)
	case err != nil && !isMissing(err):
		return err
	}
	const partial = storeName + ".partial"
	err := to.sub(partial).make()
	if err == nil {
		err = copyStore(from, to.sub(partial))
	}
	if err != nil {
		return errors.Join(err, files.RemoveAll(to.path(partial)))
	}
	if err := to.rename(partial, storeName); err != nil {
		return err
	}
	return to.sync()
}

// copyStore catches up with the original until no file has come or gone during a pass.
// Tables never change once they are whole, so each pass after the first is short.
func copyStore(from, to folder) error {
	const mostPasses, mostDoubts = 1000, 3
	doubts := 0
	for range mostPasses {
		before, err := from.list()
		if err != nil {
			return err
		}
		l := newListing(before)
		if err := copyFiles(from, to, l); isMissing(err) {
			continue
		} else if err != nil {
			return err
		}
		after, err := from.list()
		if err != nil {
			return err
		}
		if !slices.Equal(lasting(before), lasting(after)) {
			continue
		}
		// A log that was written during its copy may have a hole. One that has a hole each time is damaged.
		s, err := takeSurvey(to, false)
		if err != nil {
			return err
		}
		if doubts++; len(s.faults) == 0 || doubts == mostDoubts {
			return to.syncFiles()
		}
	}
	return errTooBusy
}

// lasting leaves out the witnesses of write-ahead logs, which change often and only ever say less than is true.
func lasting(names []string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(names)), func(name string) bool {
		return strings.HasPrefix(name, witnessPrefix) && strings.HasSuffix(name, walFile.suffix)
	})
}

func copyFiles(from, to folder, l listing) error {
	copied, err := to.list()
	if err != nil {
		return err
	}
	for _, name := range copied {
		if !l.has(name) {
			if err := to.remove(name); err != nil {
				return err
			}
		}
	}
	// The manifests first, so that each table they name is whole by its turn.
	for _, number := range l.manifests {
		if err := copyFile(from, to, manifestFile.name(number)); err != nil {
			return err
		}
	}
	for _, name := range l.names {
		_, isTable := tableFile.number(name)
		_, isWAL := walFile.number(name)
		switch {
		case isTable && sameSize(from, to, name):
		case isTable || isWAL:
			err = copyFile(from, to, name)
		case strings.HasPrefix(name, markerPrefix) || strings.HasPrefix(name, witnessPrefix):
			err = to.touch(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func sameSize(a, b folder, name string) bool {
	size, err := a.size(name)
	other, otherErr := b.size(name)
	return err == nil && otherErr == nil && size == other
}

// copyFile does not sync, which would make a pass too slow to catch up.
func copyFile(from, to folder, name string) error {
	source, err := from.files.Open(from.path(name))
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.files.Create(to.path(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

func (f folder) syncFiles() error {
	names, err := f.list()
	if err != nil {
		return err
	}
	for _, name := range names {
		file, err := f.files.OpenReadWrite(f.path(name), vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return f.sync()
}
