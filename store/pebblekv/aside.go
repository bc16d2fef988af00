package pebblekv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// aside keeps damaged files for whoever wants to look into them. Each name starts
// with a serial number, because a gateway's clock cannot say which is the oldest.
type aside struct {
	folder folder
	limit  int64
	size   atomic.Int64
}

func newAside(f folder, quota int64) *aside {
	return &aside{folder: f, limit: share(quota, 2*tableBytes, 32*tableBytes)}
}

// keep links to a file, which takes no space, or copies it where there are no links.
func (a *aside) keep(from folder, name string) error {
	if err := a.folder.make(); err != nil {
		return err
	}
	kept, err := a.folder.list()
	if err != nil {
		return err
	}
	var last uint64
	for _, other := range kept {
		digits, _, _ := strings.Cut(other, "-")
		if serial, err := strconv.ParseUint(digits, 10, 32); err == nil {
			last = max(last, serial)
		}
	}
	if err := vfs.LinkOrCopy(from.files, from.path(name), a.folder.path(fmt.Sprintf("%06d-%s", last+1, name))); err != nil {
		return err
	}
	if err := a.prune(); err != nil {
		return err
	}
	return a.folder.sync()
}

// prune deletes the oldest files until the rest fit, and measures those.
func (a *aside) prune() error {
	kept, err := a.folder.list()
	if err != nil && !isMissing(err) {
		return err
	}
	slices.Sort(kept)
	var total, remaining int64
	for _, name := range slices.Backward(kept) {
		size, err := a.folder.size(name)
		if err != nil {
			return err
		}
		const diskBlock = 4 << 10
		if total += max(size, diskBlock); total <= a.limit {
			remaining = total
		} else if err := a.folder.files.RemoveAll(a.folder.path(name)); err != nil {
			return err
		}
	}
	a.size.Store(remaining)
	return nil
}
