package store

import (
	"bytes"
	"math"
	"strings"
	"sync"

	"github.com/RaduBerinde/btreemap"
)

// Memory is a KV that keeps everything in memory. Closing it keeps its content, so a Log can be opened on it again.
type Memory struct {
	mu     sync.RWMutex
	values *btreemap.BTreeMap[string, []byte]
	usage  int64
}

// NewMemory returns an empty Memory.
func NewMemory() *Memory {
	const degree = 16
	return &Memory{values: btreemap.New[string, []byte](degree, strings.Compare)}
}

// Write implements KV.
func (m *Memory) Write(batch *Batch, _ bool) error {
	const entryBytes = 64
	m.mu.Lock()
	defer m.mu.Unlock()
	for k, value := range batch.All() {
		if _, old, found := m.values.Delete(string(k)); found {
			m.usage -= int64(entryBytes + len(k) + len(old))
		}
		if len(value) > 0 {
			m.values.ReplaceOrInsert(string(k), bytes.Clone(value))
			m.usage += int64(entryBytes + len(k) + len(value))
		}
	}
	return nil
}

// Get implements KV.
func (m *Memory) Get(k []byte, visit func(value []byte)) error {
	m.mu.RLock()
	_, value, found := m.values.Get(string(k))
	m.mu.RUnlock()
	if found {
		visit(value)
	}
	return nil
}

// Scan implements KV. It reads a copy-on-write snapshot, so that visit may use the store.
func (m *Memory) Scan(low, high []byte, visit func(key, value []byte) bool) error {
	m.mu.Lock()
	snapshot := m.values.Clone()
	m.mu.Unlock()
	for k, value := range snapshot.Ascend(btreemap.GE(string(low)), btreemap.LT(string(high))) {
		if !visit([]byte(k), value) {
			break
		}
	}
	return nil
}

// Usage implements KV.
func (m *Memory) Usage() int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.usage
}

// Free implements KV.
func (m *Memory) Free() int64 { return math.MaxInt64 }

// Reclaim implements KV. Deleted keys take no memory.
func (m *Memory) Reclaim(_, _ []byte) error { return nil }

// Losses implements KV.
func (m *Memory) Losses() uint64 { return 0 }

// Close implements KV.
func (m *Memory) Close() error { return nil }
