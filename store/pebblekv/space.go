package pebblekv

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"runtime"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// floor is the free space that new messages may not use: a restart flushes two memtables, and needs a new log.
const floor = 4 * memtableBytes

// space keeps the ballast: a file that holds a place on the disk, and is deleted when others have
// filled the rest. Draining has to write before it can free anything.
type space struct {
	data   folder
	logger *slog.Logger
	size   int64
	held   atomic.Int64 // the ballast's size, or zero while there is none
	laying atomic.Bool
}

func newSpace(data folder, quota int64, logger *slog.Logger) *space {
	return &space{data: data, logger: logger, size: share(quota, floor, 2*floor)}
}

// share returns an eighth of the quota, within bounds.
func share(quota, least, most int64) int64 {
	return min(max(quota/8, least), most)
}

func isFull(err error) bool {
	const windowsDiskFull = syscall.Errno(112)
	return isAny(err, syscall.ENOSPC, syscall.EDQUOT) || runtime.GOOS == "windows" && errors.Is(err, windowsDiskFull)
}

func isReadOnly(err error) bool { return errors.Is(err, syscall.EROFS) }

// find takes over the ballast that an earlier run left.
func (s *space) find() error {
	size, err := s.data.size(ballastName)
	switch {
	case isMissing(err):
		return nil
	case err == nil && size == 0:
		return s.data.remove(ballastName) // laying it was cut short
	}
	s.held.Store(size)
	return err
}

func (s *space) available() (bytes int64, known bool) {
	usage, err := s.data.files.GetDiskUsage(s.data.dir)
	return int64(min(usage.AvailBytes, math.MaxInt64)), err == nil
}

// free also lays the ballast when it is missing or of the wrong size, and there is room.
func (s *space) free() int64 {
	available, known := s.available()
	if !known {
		return math.MaxInt64
	}
	lacking := s.size - s.held.Load()
	free := available - floor - lacking
	if lacking != 0 && free > 0 && s.laying.CompareAndSwap(false, true) {
		defer s.laying.Store(false)
		if err := s.lay(); err != nil {
			s.logger.Debug("could not lay the ballast", "error", errors.Join(err, s.data.remove(ballastName)))
		}
	}
	return max(free, 0)
}

// lay allocates the ballast without writing it, where the file system can.
func (s *space) lay() error {
	s.held.Store(0)
	err := s.data.write(ballastName, func(file vfs.File) error {
		err := file.Preallocate(0, s.size)
		if errors.Is(err, errors.ErrUnsupported) || err == nil && runtime.GOOS != "linux" {
			_, err = io.CopyN(struct{ io.Writer }{file}, zeros{}, s.size)
		} else if err == nil {
			_, err = file.WriteAt([]byte{0}, s.size-1)
		}
		return err
	})
	if err == nil {
		err = s.data.sync()
	}
	if err == nil {
		s.held.Store(s.size)
	}
	return err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// relieve gives up the ballast if that may cure a failure, and reports whether it did.
// That is left until the last moment, because whoever is filling the disk may take the space too.
func (s *space) relieve(failure error) bool {
	if s.held.Load() == 0 || !isFull(failure) || s.data.remove(ballastName) != nil {
		return false
	}
	s.held.Store(0)
	s.logger.Warn("the disk is full; the ballast has been released, so that stored messages can still be delivered", "folder", s.data.dir)
	return true
}

// admitCompaction keeps a large compaction from taking the last of the space, which commits need.
// A small one may have it, since that is how deleted messages are freed.
func (s *space) admitCompaction(outputSize int64) error {
	const small = memtableBytes / 4
	if outputSize > small {
		if available, known := s.available(); known && available < memtableBytes {
			return fmt.Errorf("compacting: %w", syscall.ENOSPC)
		}
	}
	return nil
}
