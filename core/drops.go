package core

import (
	"maps"
	"sync"
)

// DropReason says why a message did not reach a reader.
type DropReason string

// The reasons.
const (
	DropExpired  DropReason = "expired"
	DropSlow     DropReason = "subscriber too slow for QoS 0"
	DropAbsent   DropReason = "subscriber absent for QoS 0"
	DropTooLarge DropReason = "too large for the subscriber"
	DropNoRoom   DropReason = "no room to store QoS 0"
)

// DropKey is one line of the drop counts.
type DropKey struct {
	// Owner is the client, bridge or shared subscription that missed the message.
	Owner  string
	Reason DropReason
}

// Owners that stand for many.
const (
	OwnerAbsent   = "(absent sessions)"
	OwnerRetained = "(retained messages)"
	OwnerOthers   = "(others)"
)

// maxDropKeys keeps clients that make up names from growing the counts without bound.
const maxDropKeys = 1024

type dropCounts struct {
	mu     sync.Mutex
	counts map[DropKey]int64
}

// CountDrop records that n messages did not reach their owner. The first of each kind is logged.
func (b *Broker) CountDrop(owner string, reason DropReason, n int) {
	if n == 0 {
		return
	}
	d := &b.drops
	d.mu.Lock()
	defer d.mu.Unlock()
	k := DropKey{owner, reason}
	if d.counts == nil {
		d.counts = map[DropKey]int64{}
	} else if d.counts[k] == 0 && len(d.counts) >= maxDropKeys {
		k.Owner = OwnerOthers
	}
	if d.counts[k] == 0 && reason != DropAbsent {
		b.logger.Warn("dropping messages", "owner", k.Owner, "reason", reason)
	}
	d.counts[k] += int64(n)
}

// Drops returns what has been dropped since the start.
func (b *Broker) Drops() map[DropKey]int64 {
	b.drops.mu.Lock()
	defer b.drops.mu.Unlock()
	return maps.Clone(b.drops.counts)
}
