package pebblekv

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fuse is the file system that an engine sees. The first change that fails blows it. From then on
// every change seems to work and none is made, so whoever reports success must check it afterwards.
type fuse struct {
	vfs.FS
	folder folder
	space  *space
	intact context.Context
	blow   context.CancelCauseFunc

	mu       sync.Mutex
	underway sync.WaitGroup

	witnesses   witnesses
	oldManifest atomic.Int64 // the size of the one before the current, which Pebble keeps
}

func newFuse(f folder, space *space) *fuse {
	intact, blow := context.WithCancelCause(context.Background())
	return &fuse{FS: f.files, folder: f, space: space, intact: intact, blow: blow, witnesses: witnesses{folder: f}}
}

func (f *fuse) blown() bool  { return f.intact.Err() != nil }
func (f *fuse) cause() error { return context.Cause(f.intact) }

// pass runs an operation unless the fuse has blown, and blows it if the operation fails.
func (f *fuse) pass(operation func() error) {
	f.mu.Lock()
	if f.blown() {
		f.mu.Unlock()
		return
	}
	f.underway.Add(1)
	f.mu.Unlock()
	if err := operation(); err != nil {
		f.blow(err)
	}
	f.underway.Done()
}

// drain returns when a blown fuse has made its last change.
func (f *fuse) drain() {
	f.mu.Lock()
	f.mu.Unlock() //nolint:staticcheck // whoever found the fuse intact has been counted by now
	f.underway.Wait()
}

// Open refuses once the fuse has blown: a name that this engine only believes it wrote may be the next one's by now.
func (f *fuse) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if f.blown() {
		return nil, f.cause()
	}
	return f.FS.Open(name, options...)
}

// List hides the OPTIONS files. They hold nothing that is needed, and a damaged one would stop Pebble.
func (f *fuse) List(dir string) (names []string, _ error) {
	// Pebble's Open leaves goroutines behind if its last listing fails.
	f.pass(func() (err error) { names, err = f.FS.List(dir); return err })
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, optionsPrefix) }), nil
}

// Lock does nothing, because the KV holds the lock through all its engines.
func (f *fuse) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

// MkdirAll does nothing, because the folder has been made.
func (f *fuse) MkdirAll(string, os.FileMode) error { return nil }

func (f *fuse) OpenDir(name string) (vfs.File, error) {
	return f.file(name, "", func() (vfs.File, error) { return f.FS.OpenDir(name) }), nil
}

func (f *fuse) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.file(name, category, func() (vfs.File, error) { return f.FS.Create(name, category) }), nil
}

func (f *fuse) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.file(name, category, func() (vfs.File, error) {
		if err := f.witnesses.dismiss(f.PathBase(old)); err != nil {
			return nil, err
		}
		return f.FS.ReuseForWrite(old, name, category)
	}), nil
}

func (f *fuse) Rename(old, name string) error {
	f.pass(func() error { return f.FS.Rename(old, name) })
	return nil
}

func (f *fuse) Remove(name string) error {
	f.pass(func() error {
		if err := f.witnesses.dismiss(f.PathBase(name)); err != nil {
			return err
		}
		if err := f.FS.Remove(name); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	return nil
}

func (f *fuse) file(path string, category vfs.DiskWriteCategory, open func() (vfs.File, error)) vfs.File {
	file := &fusedFile{File: vfs.NewMemFile(nil), fuse: f, name: f.PathBase(path), category: category}
	f.pass(func() error {
		opened, err := open()
		if err == nil {
			file.File = opened
		}
		return err
	})
	return file
}
