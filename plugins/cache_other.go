//go:build !unix

package plugins

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// checkFolder cannot go by mode bits here, so it trusts only the user's own local
// application data, which Windows keeps from other users and which holds the temporary folder.
func checkFolder(folder string) error {
	own, err := os.UserCacheDir()
	if err == nil {
		own, err = filepath.EvalSymlinks(own)
	}
	if err != nil {
		return err
	}
	if !strings.HasPrefix(folder, own+string(filepath.Separator)) {
		return errors.New("only a folder under " + own + " is known to be private")
	}
	return nil
}

func checkPrivate(string) error { return nil }
