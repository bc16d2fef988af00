//go:build !unix

package plugins

func reserveMemory(limit int) (*linearMemory, error) {
	return &linearMemory{reserved: make([]byte, limit)}, nil
}

func commit([]byte) error { return nil }

func (m *linearMemory) release() error {
	*m = linearMemory{}
	return nil
}
