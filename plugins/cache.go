package plugins

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

const (
	entryPrefix = "module-"
	sealName    = "seal"
	// entryOverhead is about what an entry's folders and seal take on disk.
	entryOverhead = 16 << 10
)

// cache is a folder of native code, which the broker runs: whoever can write there is the broker.
type cache string

// openCache returns a folder that no other user can change or replace, by a path without links.
func openCache(folder string) (cache, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", err
	}
	folder, err := filepath.Abs(folder)
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err != nil {
		return "", err
	}
	return cache(folder), checkFolder(folder)
}

// entry names the place for one module, engine and version of the program.
func (c cache) entry(wasm []byte, interpret bool) cacheEntry {
	hash := sha256.New()
	hash.Write(wasm)
	fmt.Fprintln(hash, interpret, runtime.GOOS, runtime.GOARCH)
	if build, ok := debug.ReadBuildInfo(); ok {
		fmt.Fprint(hash, build)
	}
	return cacheEntry(filepath.Join(string(c), entryPrefix+hex.EncodeToString(hash.Sum(nil))))
}

// trim removes the entries that do not fit, keeping those used last. It touches nothing else in the folder.
func (c cache) trim(limit int64) {
	children, _ := os.ReadDir(string(c)) // What cannot be listed or removed now is tried again at the next load.
	var entries []fs.FileInfo
	for _, child := range children {
		key, ours := strings.CutPrefix(child.Name(), entryPrefix)
		if info, err := child.Info(); err == nil && ours && len(key) == hex.EncodedLen(sha256.Size) {
			entries = append(entries, info)
		}
	}
	slices.SortFunc(entries, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, entry := range entries {
		path := filepath.Join(string(c), entry.Name())
		if size := entryOverhead + folderSize(path); size <= limit {
			limit -= size
		} else {
			_ = os.RemoveAll(path)
		}
	}
}

// cacheEntry is a folder that holds what wazero stores for one module, and a seal that is written last.
// The seal gives the module's footprint, and a checksum of that and the rest: wazero's own covers only part of its file.
type cacheEntry string

func (e cacheEntry) reset() error {
	if err := os.RemoveAll(string(e)); err != nil {
		return err
	}
	return os.Mkdir(string(e), 0o700)
}

func (e cacheEntry) seal(footprint int64) error {
	sum, err := e.checksum(footprint)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(string(e), sealName), fmt.Appendln(nil, footprint, sum), 0o600)
}

// lookUp finds only an entry that is whole and private.
func (e cacheEntry) lookUp() (footprint int64, found bool) {
	var sealed uint32
	seal, _ := os.ReadFile(filepath.Join(string(e), sealName))
	if _, err := fmt.Sscan(string(seal), &footprint, &sealed); err != nil {
		return 0, false
	}
	if sum, err := e.checksum(footprint); err != nil || sum != sealed {
		return 0, false
	}
	now := time.Now()
	_ = os.Chtimes(string(e), now, now) // A read-only cache is still of use.
	return footprint, true
}

// checksum fails if another user could have written any part of the entry.
func (e cacheEntry) checksum(footprint int64) (uint32, error) {
	hash := crc32.NewIEEE()
	fmt.Fprintln(hash, footprint)
	err := filepath.WalkDir(string(e), func(path string, child fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if err := checkPrivate(path); err != nil || child.IsDir() || child.Name() == sealName {
			return err
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		_, err = io.Copy(hash, file)
		return err
	})
	return hash.Sum32(), err
}

// folderSize adds up the files that can be seen.
func folderSize(folder string) (size int64) {
	children, _ := os.ReadDir(folder)
	for _, child := range children {
		if child.IsDir() {
			size += folderSize(filepath.Join(folder, child.Name()))
		} else if info, err := child.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

func isFileError(err error) bool {
	_, onPath := errors.AsType[*fs.PathError](err)
	_, onRename := errors.AsType[*os.LinkError](err)
	return onPath || onRename
}
