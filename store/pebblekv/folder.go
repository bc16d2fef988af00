package pebblekv

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble's names for its files.
const (
	lockName       = "LOCK"
	optionsPrefix  = "OPTIONS-"
	markerPrefix   = "marker."
	manifestMarker = markerPrefix + "manifest."
	formatMarker   = markerPrefix + "format-version."
)

// fileKind is the pattern of a numbered file's name.
type fileKind struct{ prefix, suffix string }

var (
	tableFile    = fileKind{"", ".sst"}
	walFile      = fileKind{"", ".log"}
	manifestFile = fileKind{"MANIFEST-", ""}
	scratchFile  = fileKind{"temporary.", ".dbtmp"}
)

func (k fileKind) name(number uint64) string {
	return fmt.Sprintf("%s%06d%s", k.prefix, number, k.suffix)
}

func (k fileKind) number(name string) (uint64, bool) {
	number, err := strconv.ParseUint(strings.TrimSuffix(strings.TrimPrefix(name, k.prefix), k.suffix), 10, 63)
	return number, err == nil && k.name(number) == name
}

// folder is a directory on some file system. Its methods take bare names.
type folder struct {
	files vfs.FS
	dir   string
}

func isMissing(err error) bool { return errors.Is(err, fs.ErrNotExist) }

func (f folder) path(name string) string { return f.files.PathJoin(f.dir, name) }
func (f folder) sub(name string) folder  { return folder{f.files, f.path(name)} }
func (f folder) list() ([]string, error) { return f.files.List(f.dir) }

func (f folder) rename(old, name string) error { return f.files.Rename(f.path(old), f.path(name)) }

// remove does not mind if the file is gone already.
func (f folder) remove(name string) error {
	if err := f.files.Remove(f.path(name)); !isMissing(err) {
		return err
	}
	return nil
}

// make creates the folder and those above it, so that they survive a power cut.
func (f folder) make() error {
	if err := f.files.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	// All of them, because an earlier try may have made some and then failed.
	for above := f; above.files.PathDir(above.dir) != above.dir; {
		above.dir = f.files.PathDir(above.dir)
		// One that we may not read, or that lies on a read-only file system, is not one that we changed.
		if err := above.sync(); err != nil && !hopeless(err) && !isReadOnly(err) {
			return err
		}
	}
	return nil
}

func (f folder) sync() error {
	dir, err := f.files.OpenDir(f.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (f folder) size(name string) (int64, error) {
	info, err := f.files.Stat(f.path(name))
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

func (f folder) read(name string) ([]byte, error) {
	file, err := f.files.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data)
	return data, err
}

func (f folder) touch(name string) error {
	file, err := f.files.Create(f.path(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	return file.Close()
}

// write creates a file, has it filled and syncs it.
func (f folder) write(name string, fill func(vfs.File) error) error {
	file, err := f.files.Create(f.path(name), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
