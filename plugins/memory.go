package plugins

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"
)

// linearMemory is a guest's memory. Its whole limit is reserved at the start, so growing never
// copies: wazero's own allocator would briefly hold several times the limit on the Go heap.
type linearMemory struct {
	reserved []byte
	size     int
	// refused is the size that the guest last asked for in vain, or zero.
	refused int64
}

// Allocate implements experimental.MemoryAllocator for a module's only memory.
func (m *linearMemory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

// Reallocate implements experimental.LinearMemory. The limit is enforced
// here and not by wazero, so that an error can say what the guest wanted.
func (m *linearMemory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.reserved)) {
		m.refused = int64(size)
		return nil
	}
	if int(size) > m.size {
		if commit(m.reserved[m.size:size]) != nil {
			return nil
		}
		m.size = int(size)
	}
	return m.reserved[:size:size]
}

// Free implements experimental.LinearMemory. wazero does not call it
// when instantiation fails, so the instance calls release in every case.
func (*linearMemory) Free() {}

func (m *linearMemory) slice(address, size uint32) (b []byte, inside bool) {
	end := uint64(address) + uint64(size)
	if end > uint64(m.size) {
		return nil, false
	}
	return m.reserved[address:end:end], true
}

// sizeText writes a size exactly, as the settings file would.
func sizeText(n int64) string {
	switch {
	case n%(1<<20) == 0:
		return fmt.Sprintf("%dMiB", n>>20)
	case n%(1<<10) == 0:
		return fmt.Sprintf("%dKiB", n>>10)
	default:
		return fmt.Sprintf("%d bytes", n)
	}
}
