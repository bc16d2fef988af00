//go:build unix

package plugins

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const othersMayWrite = 0o022

// checkFolder also checks every folder above, from which this one could be swapped for another.
// Root may own those, and others may write to a sticky one, where they cannot move what is not theirs.
func checkFolder(folder string) error {
	err := checkPrivate(folder)
	for err == nil && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
		err = checkOwnerAndMode(folder, true)
	}
	return err
}

func checkPrivate(path string) error { return checkOwnerAndMode(path, false) }

func checkOwnerAndMode(path string, above bool) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	switch mode := info.Mode(); {
	case !mode.IsDir() && !mode.IsRegular():
		return fmt.Errorf("%s is neither a file nor a folder", path)
	case int(stat.Uid) != os.Geteuid() && (!above || stat.Uid != 0):
		return fmt.Errorf("%s belongs to another user (%d)", path, stat.Uid)
	case mode&othersMayWrite != 0 && (!above || mode&fs.ModeSticky == 0):
		return fmt.Errorf("other users can write to %s (its mode is %#o)", path, mode.Perm())
	default:
		return nil
	}
}
