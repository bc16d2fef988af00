package pebblekv

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/sluicemq/sluice/store"
)

// These tests run on synctest's clock, where a sleep costs nothing and races with nothing.

// outage fails every write while it is on.
type outage struct {
	on         atomic.Bool
	err        error
	operations atomic.Int64
}

func (o *outage) over(disk vfs.FS) vfs.FS {
	return errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsRead || op.Kind == errorfs.OpFileClose {
			return nil
		}
		if o.operations.Add(1); o.on.Load() {
			return o.err
		}
		return nil
	}))
}

// insist repeats a write as the log does.
func (r *rig) insist(low, high, version int, sync bool) {
	r.t.Helper()
	for tries := 0; r.try(low, high, version, sync) != nil; tries++ {
		if tries == 20 {
			r.must(r.try(low, high, version, sync))
		}
		time.Sleep(longestPause)
	}
}

func TestAFailingDiskIsWaitedOut(t *testing.T) {
	t.Parallel()
	for _, cause := range []error{syscall.ENOSPC, syscall.EIO, syscall.EROFS} {
		synctest.Test(t, func(t *testing.T) {
			r, o := stocked(t), &outage{err: cause}
			r.openOn(o.over(r.disk)).put(400, 420, 1)
			o.on.Store(true)
			before := o.operations.Load()
			const tries = 1000
			for range tries {
				if err := r.try(500, 505, 1, true); !errors.Is(err, cause) {
					t.Fatalf("got %v, want %v", err, cause)
				}
				time.Sleep(10 * time.Millisecond)
			}
			if made := o.operations.Load() - before; made > tries/10 || r.logs.count("\n") > 2 {
				t.Errorf("%v: it tried the disk %d times, and logged:\n%s", cause, made, &r.logs.text)
			}
			if err := r.Reclaim([]byte{0}, []byte{0xff}); !errors.Is(err, cause) {
				t.Errorf("reclaiming gave %v, want %v", err, cause)
			}
			r.wantIntact()
			r.cut(t, 0, 0).open().wantIntact()
			o.on.Store(false)
			r.insist(500, 505, 1, true)
			r.wantIntact()
			r.cut(t, 0, 0).open().wantIntact()
		})
	}
}

func TestUnsyncedWritesOutliveAFailure(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, o := newRig(t), &outage{err: syscall.EIO}
		r.openOn(o.over(r.disk))
		r.must(r.try(0, 5, 1, false))
		o.on.Store(true)
		if r.try(3, 8, 2, true) == nil {
			t.Fatal("a failed sync was reported done")
		}
		if got, err := r.content(r.KV); err == nil && len(got) < 5 {
			t.Errorf("a read saw only %v", got)
		}
		o.on.Store(false)
		r.insist(3, 8, 2, true)
		r.cut(t, 0, 0).open().wantIntact()

		r.must(r.try(10, 11, 1, false))
		r.must(r.Write(&store.Batch{}, true))
		r.cut(t, 0, 0).open().wantIntact()
	})
}

// Each operation of a start, some writes, a flush, a compaction and a scan fails in turn, reads included.
func TestNoPassingErrorIsTakenForDamage(t *testing.T) {
	t.Parallel()
	original := newRig(t).open()
	original.put(50, 80, 1)
	original.compact()
	original.put(60, 70, 2)
	for index, reached := int64(1), true; reached; index += stride {
		synctest.Test(t, func(t *testing.T) {
			r := original.cut(t, 0, 0)
			var count atomic.Int64
			r.openOn(errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(errorfs.Op) error {
				if count.Add(1) == index {
					return syscall.EIO
				}
				return nil
			})))
			r.insist(55, 65, 3, false)
			r.insist(62, 66, -1, true)
			_ = r.Reclaim([]byte{0}, []byte{0xff}) // it may be what fails
			r.insist(70, 75, 4, true)
			if _, err := r.content(r.KV); errors.Is(err, store.ErrDamaged) {
				t.Fatalf("operation %d: %v", index, err)
			}
			reached = count.Swap(math.MinInt64) >= index
			time.Sleep(longestPause)
			r.wantIntact()
			r.cut(t, 0, 0).open().wantIntact()
		})
	}
}

// A failed read while mending must not widen the damage.
func TestAPassingErrorWhileMendingCostsNothing(t *testing.T) {
	t.Parallel()
	original := newRig(t).open()
	original.put(50, 90, 1)
	original.compact()
	original.put(60, 70, 2)
	for index, reached := int64(1), true; reached; index += stride {
		synctest.Test(t, func(t *testing.T) {
			r := original.cut(t, 0, 0)
			l := r.listing()
			r.alter(manifestFile.name(l.marked.value), injuries["zeroed"])
			r.alter(tableFile.name(l.tables[0]), injuries["flipped late"])
			var count atomic.Int64
			r.openOn(errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(errorfs.Op) error {
				if count.Add(1) == index {
					return syscall.EIO
				}
				return nil
			})))
			reached = count.Swap(math.MinInt64) >= index
			if wrong := r.wrong(); wrong > 0 || !r.marked() {
				t.Fatalf("operation %d: %d keys are wrong, and marked is %t", index, wrong, r.marked())
			}
		})
	}
}

func TestAPowerCutIsNotDamage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var mu sync.Mutex
	var cuts []*rig
	acknowledged := newRig(t)
	acknowledged.disk = r.disk
	operations := uint64(0)
	r.openOn(errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if operations++; op.Kind.ReadOrWrite() == errorfs.OpIsWrite && (op.Kind != errorfs.OpFileWrite || operations%8 == 0) {
			cuts = append(cuts, acknowledged.cut(t, 50, operations))
		}
		return nil
	})))
	for n := 0; n < 120; n += 20 {
		r.must(r.try(n, n+20, 1, true))
		mu.Lock()
		for k, version := range r.want {
			acknowledged.want[k] = version
		}
		mu.Unlock()
		if n%40 == 0 {
			r.compact()
		}
	}
	r.close()
	for _, after := range cuts {
		after.open().wantIntact()
		after.close()
	}
}

func TestAStartWaitsForAReadOnlyDisk(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, o := stocked(t), &outage{err: syscall.EROFS}
		o.on.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := OpenContext(ctx, dataDir, r.options(o.over(r.disk)))
		if !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, syscall.EROFS) || r.logs.count("the store cannot start") != 1 {
			t.Errorf("got %v, and it logged:\n%s", err, &r.logs.text)
		}
		time.AfterFunc(time.Hour, func() { o.on.Store(false) })
		r.openOn(o.over(r.disk)).wantIntact()
	})
}

func TestAMistakeFailsAtOnceAndByName(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	file := filepath.Join(t.TempDir(), "file")
	r.must(os.WriteFile(file, nil, 0o600))
	if _, err := OpenContext(t.Context(), file, r.options(vfs.Default)); err == nil || !strings.Contains(err.Error(), file) {
		t.Errorf("a file as the folder gave %v", err)
	}
	forbidden := &outage{err: &fs.PathError{Op: "mkdir", Path: dataDir, Err: fs.ErrPermission}}
	forbidden.on.Store(true)
	if _, err := OpenContext(t.Context(), dataDir, r.options(forbidden.over(r.disk))); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a forbidden folder gave %v", err)
	}
	if _, err := OpenContext(t.Context(), dataDir, r.open().options(r.disk)); !errors.Is(err, ErrLocked) {
		t.Errorf("a folder in use gave %v", err)
	}
}

func TestAnIdleStoreWritesNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, o := stocked(t), &outage{}
		r.disk.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: 1 << 30})
		r.openOn(o.over(r.disk)).put(0, 10, 5)
		synctest.Wait()
		before := o.operations.Load()
		for range 10 {
			time.Sleep(time.Minute)
			r.Free()
			r.Usage()
		}
		if made := o.operations.Load() - before; made > 0 {
			t.Errorf("it made %d changes", made)
		}
	})
}

func TestTheBallastGoesWhenTheDiskIsFullAndComesBack(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const ballast, roomy = 4 << 20, 100 << 20
		r := newRig(t)
		if free := r.open().Free(); free != math.MaxInt64 {
			t.Errorf("%d bytes are free on a disk that does not tell", free)
		}
		without := r.Usage()
		laid := func() bool { _, err := r.disk.Stat(dataDir + "/" + ballastName); return err == nil }
		r.disk.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: roomy})
		if r.Free(); !laid() || r.Free() != roomy-floor || r.Usage() != without+ballast {
			t.Errorf("laid is %t, %d bytes are free, and the usage went from %d to %d", laid(), r.Free(), without, r.Usage())
		}
		r.put(0, 50, 1)
		r.close()

		var full atomic.Bool
		disk := errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind == errorfs.OpFileWrite && full.Load() && laid() {
				return syscall.ENOSPC
			}
			return nil
		}))
		// First the start finds the disk full, then a write does.
		for range 2 {
			full.Store(true)
			r.disk.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: ballast})
			if r.KV == nil {
				r.openOn(disk)
			}
			r.insist(0, 10, -1, true)
			if r.Free() != 0 || laid() {
				t.Errorf("on a full disk %d bytes are free, and laid is %t", r.Free(), laid())
			}
			full.Store(false)
			r.disk.TestingSetDiskUsage(vfs.DiskUsage{AvailBytes: roomy})
			if r.Free() == 0 || !laid() {
				t.Error("the ballast has not come back")
			}
		}
		r.wantIntact()
	})
}
