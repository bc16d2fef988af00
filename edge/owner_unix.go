//go:build unix

package edge

import (
	"fmt"
	"os"
	"syscall"
)

// checkOwner keeps root from leaving files in a data folder that the broker's own user could not write.
func checkOwner(dataDir string) error {
	info, err := os.Stat(dataDir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); ok && os.Geteuid() == 0 && stat.Uid != 0 {
		return fmt.Errorf("it belongs to user %d, who could not use files that root writes: run this as that user, with sudo -u '#%[1]d'", stat.Uid)
	}
	return nil
}
