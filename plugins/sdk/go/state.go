//go:build wasip1

package sluice

import (
	"errors"
	"iter"
	"unsafe"
)

// State has keys and values that are committed with the plugin's output, and so outlive a crash.
// A key has 1 to 1024 bytes, and a value at most 64 KiB.
var State Store

// Store is the type of [State].
type Store struct{}

// ErrNotStored reports that the plugin's state quota is full.
var ErrNotStored = errors.New("the value was not stored")

// Get returns a copy of a value.
func (Store) Get(key string) (value []byte, found bool) {
	return fetch(func(buffer *byte, capacity int32) int32 { return hostStateGet(key, buffer, capacity) })
}

// Set stores a value, or returns [ErrNotStored].
func (Store) Set(key string, value []byte) error {
	if hostStateSet(key, unsafe.SliceData(value), int32(len(value))) != 0 {
		return ErrNotStored
	}
	return nil
}

// Delete removes a key, if it is there.
func (Store) Delete(key string) { hostStateDelete(key) }

// Keys yields the keys in ascending order. The state may be changed along the way.
func (Store) Keys() iter.Seq[string] {
	return func(yield func(string) bool) {
		for last := ""; ; {
			key, found := fetchText(func(buffer *byte, capacity int32) int32 { return hostStateNext(last, buffer, capacity) })
			if !found || !yield(key) {
				return
			}
			last = key
		}
	}
}
