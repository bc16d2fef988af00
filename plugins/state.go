package plugins

import (
	"errors"

	"github.com/sluicemq/sluice/core/stage"
)

const (
	// costStateSearch pays for a binary search, beside the bytes of the key.
	costStateSearch = 200
	// stateBytesPerUnit prices the operations that may move, or pass over, a part of every entry.
	stateBytesPerUnit = 128
)

// state returns the plugin's state and the key in an import's first two arguments.
func (h *host) state(function string, s []uint64) (*stage.State, []byte) {
	if h.effects == nil {
		panic(notWhileInitialising(function))
	}
	if h.effects.State == nil {
		panic(trap("it called " + function + ", and was given no state"))
	}
	key := h.guest.bytes(s[0], s[1])
	h.guest.charge(costStateSearch + costScannedByte*int64(len(key)))
	return h.effects.State, key
}

// stateGet is (key, key_size, buffer, capacity) -> size, or -1.
func (h *host) stateGet(s []uint64) {
	state, key := h.state("state_get", s)
	value, found := state.Get(key)
	s[0] = giveIfFound(h.guest, s[2], s[3], value, found)
}

// stateSet is (key, key_size, value, value_size) -> 0, or -1 if the quota is full.
func (h *host) stateSet(s []uint64) {
	state, key := h.state("state_set", s)
	old, found := state.Get(key)
	h.guest.charge(int64(len(old) / bytesPerUnit))
	if !found {
		h.guest.charge(int64(state.Bytes() / stateBytesPerUnit))
	}
	switch err := state.Set(key, h.guest.read(s[2], s[3])); {
	case err == nil:
		s[0] = 0
	case errors.Is(err, stage.ErrStateFull):
		// Formatting the error costs about as much as a line of the log.
		h.guest.charge(costLogLine)
		h.stateFull, s[0] = err, absent
	default:
		panic(trap(err.Error()))
	}
}

// stateDelete is (key, key_size).
func (h *host) stateDelete(s []uint64) {
	state, key := h.state("state_delete", s)
	old, _ := state.Get(key)
	h.guest.charge(int64(len(old) / bytesPerUnit))
	h.deleted++
	state.Delete(key)
}

// stateNext is (after, after_size, buffer, capacity) -> size, or -1 past the last key.
func (h *host) stateNext(s []uint64) {
	state, after := h.state("state_next", s)
	// The search passes over deleted keys. Only this call's are counted, since
	// how many others there are depends on when the state was last stored.
	h.guest.charge(h.deleted)
	key, found := state.Next(after)
	s[0] = giveIfFound(h.guest, s[2], s[3], key, found)
}
