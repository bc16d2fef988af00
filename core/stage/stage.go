// Package stage is what a bridge asks of a plugin, and what it offers one.
package stage

import (
	"bytes"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/topic"
)

// Verdict is a stage's decision on the message that it was given.
type Verdict uint8

// The verdicts. A stage changes a message by emitting the new one and dropping the old.
const (
	Drop Verdict = iota
	Pass
)

// Stage is one step of a pipeline, such as a plugin. One goroutine uses it at a time, and its times are the wall clock's.
// After an error, what the call emitted and did to its state is undone, and the stage must be ready for the next.
type Stage interface {
	// Handle decides on m, which it must neither change nor keep. What it emits goes ahead of m.
	Handle(m *core.Message, call *Call) (Verdict, error)
	// Interval is how often Tick is to be called, or zero for never.
	Interval() time.Duration
	// Tick says that every message up to now has been handled.
	Tick(now core.Millis, call *Call) error
}

// What one call may emit, beside the size of the message that it was given.
const (
	MaxEmitted      = 1024
	MaxEmittedBytes = 1 << 20
)

// Call is what a stage may do beside deciding.
type Call struct {
	State *State
	// Emitted borrows from the Call until it is Reset.
	Emitted []core.Message
	// Shared is a payload that never changes, so Emit need not copy it if it is large. Reset forgets it.
	Shared []byte

	arena []byte
	room  int
}

// Reset makes ready for a call with a message of some size.
func (c *Call) Reset(inputSize int) {
	const mostKept = 64 << 10
	clear(c.Emitted)
	c.Shared = nil
	if c.Emitted, c.arena, c.room = c.Emitted[:0], c.arena[:0], MaxEmittedBytes+inputSize; cap(c.arena) > mostKept {
		c.arena = nil
	}
}

// Emit copies a message to go on through the pipeline. An error says which limit or rule it breaks.
func (c *Call) Emit(m *core.Message) error {
	if err := topic.CheckName(m.Topic); err != nil {
		return fmt.Errorf("it emitted an invalid topic: %w", err)
	}
	if len(m.Headers)+len(m.Properties) > 0 {
		if err := m.CheckAttributes(); err != nil {
			return fmt.Errorf("it emitted a message that cannot be sent: %w", err)
		}
	}
	if c.room -= m.Size(); c.room < 0 || len(c.Emitted) == MaxEmitted {
		return fmt.Errorf("it emitted more than %d messages or %d bytes at once", MaxEmitted, MaxEmittedBytes)
	}
	var out core.Message
	if out, c.arena = m.CloneInto(c.arena); len(m.Payload) > core.LargePayload && (len(c.Shared) == 0 || &m.Payload[0] != &c.Shared[0]) {
		out.Payload = bytes.Clone(m.Payload)
	}
	c.Emitted = append(c.Emitted, out)
	return nil
}
