package simulation

import (
	"io"
	"math/rand/v2"
	"runtime"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

type ailment string

const (
	failingWrites ailment = "failing writes"
	failingSyncs  ailment = "failing syncs"
	failingReads  ailment = "failing reads"
	diskFull      ailment = "a full disk"
)

// diskFault is a spell of errors. The zero value is a healthy disk.
type diskFault struct {
	ailment ailment
	percent int
	until   time.Time
	// errorsLeft ends the spell for a caller that retries without a pause, during which virtual time stands still.
	errorsLeft int
}

func (f *diskFault) active() bool { return f.errorsLeft > 0 && time.Now().Before(f.until) }

func isSync(kind errorfs.OpKind) bool {
	return kind == errorfs.OpFileSync || kind == errorfs.OpFileSyncData
}

func (f *diskFault) strike(kind errorfs.OpKind, random *rand.Rand) error {
	if !f.active() || random.IntN(100) >= f.percent {
		return nil
	}
	grows := kind == errorfs.OpCreate || kind == errorfs.OpFileWrite || kind == errorfs.OpFileWriteAt || kind == errorfs.OpFilePreallocate
	var err error
	switch {
	case f.ailment == diskFull && grows:
		err = syscall.ENOSPC
	case f.ailment == failingSyncs && isSync(kind),
		f.ailment == failingReads && kind.ReadOrWrite() == errorfs.OpIsRead,
		f.ailment == failingWrites && kind.ReadOrWrite() == errorfs.OpIsWrite && kind != errorfs.OpFileClose:
		err = syscall.EIO
	default:
		return nil
	}
	f.errorsLeft--
	return err
}

// files returns the disk as the broker sees it.
func (m *machine) files() vfs.FS {
	return errorfs.Wrap(card{m.disk, m}, errorfs.InjectorFunc(m.beforeDiskOperation))
}

func (m *machine) beforeDiskOperation(op errorfs.Op) error {
	m.mu.Lock()
	yields, blows := 0, false
	if isSync(op.Kind) {
		yields = m.random.IntN(12)
	}
	if m.fuse > 0 && op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
		if m.fuse--; m.fuse == 0 {
			// Long enough for an acknowledgement that has not waited for this operation to get out.
			yields, blows = 40, true
		}
	}
	err := m.fault.strike(op.Kind, m.random)
	if err != nil {
		m.diskErrors++
	}
	m.mu.Unlock()
	for range yields {
		runtime.Gosched()
	}
	if blows {
		m.cutPower(true)
	}
	return err
}

// card adds free space and, on request, syncs that lie to a MemFS.
type card struct {
	*vfs.MemFS
	machine *machine
}

func (c card) GetDiskUsage(string) (vfs.DiskUsage, error) {
	const size = 8 << 30
	c.machine.mu.Lock()
	defer c.machine.mu.Unlock()
	if f := &c.machine.fault; f.active() && f.ailment == diskFull {
		return vfs.DiskUsage{TotalBytes: size, UsedBytes: size}, nil
	}
	return vfs.DiskUsage{TotalBytes: size, AvailBytes: size}, nil
}

func (c card) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := c.MemFS.Create(name, category)
	return c.sabotage(name, f), err
}

// The next three take MemFS's read lock twice, which deadlocks if a clone asks for it in between.

func (c card) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	c.machine.mu.Lock()
	defer c.machine.mu.Unlock()
	f, err := c.MemFS.ReuseForWrite(from, to, category)
	return c.sabotage(to, f), err
}

func (c card) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	c.machine.mu.Lock()
	defer c.machine.mu.Unlock()
	f, err := c.MemFS.OpenReadWrite(name, category, options...)
	return c.sabotage(name, f), err
}

func (c card) Lock(name string) (io.Closer, error) {
	c.machine.mu.Lock()
	defer c.machine.mu.Unlock()
	return c.MemFS.Lock(name)
}

func (c card) sabotage(name string, f vfs.File) vfs.File {
	if skips := c.machine.skipsSync; f != nil && skips != nil && skips(name) {
		return neverSynced{f}
	}
	return f
}

type neverSynced struct{ vfs.File }

func (neverSynced) Sync() error     { return nil }
func (neverSynced) SyncData() error { return nil }
