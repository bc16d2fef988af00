//go:build unix

package plugins

import "golang.org/x/sys/unix"

// reserveMemory takes address space only. What the guest has not grown into stays inaccessible,
// which also keeps the kernel from backing a small guest with a huge page.
func reserveMemory(limit int) (*linearMemory, error) {
	reserved, err := unix.Mmap(-1, 0, limit, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, err
	}
	return &linearMemory{reserved: reserved}, nil
}

func commit(pages []byte) error { return unix.Mprotect(pages, unix.PROT_READ|unix.PROT_WRITE) }

func (m *linearMemory) release() error {
	reserved := m.reserved
	*m = linearMemory{}
	return unix.Munmap(reserved)
}
