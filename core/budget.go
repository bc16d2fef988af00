package core

import "sync/atomic"

// Budget counts the bytes that some kind of buffer holds against a limit. What
// happens when it is spent is up to each buffer's owner.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Limit returns the budget's size.
func (b *Budget) Limit() int64 { return b.limit }

// Charge counts bytes as held, or as given back if negative.
func (b *Budget) Charge(bytes int64) { b.used.Add(bytes) }

// Spent reports whether the limit has been reached.
func (b *Budget) Spent() bool { return b.used.Load() >= b.limit }
