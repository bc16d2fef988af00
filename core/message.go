package core

import (
	"bytes"
	"time"
)

// QoS is how hard the broker tries to deliver a message.
type QoS uint8

// The delivery guarantees, weakest first.
const (
	AtMostOnce QoS = iota
	AtLeastOnce
	ExactlyOnce
)

// Millis is a time in milliseconds. Unless said otherwise it is the time of the broker's Clock,
// which starts out as Unix time but does not follow when the wall clock is set.
type Millis int64

// Add returns the time d later.
func (t Millis) Add(d time.Duration) Millis { return t + Millis(d.Milliseconds()) }

// Sub returns the time from earlier to t.
func (t Millis) Sub(earlier Millis) time.Duration {
	return time.Duration(t-earlier) * time.Millisecond
}

// LargePayload is the size above which a payload is shared and never copied.
// Whoever makes such a payload must never write to its memory again.
const LargePayload = 64 << 10

// MaxAttributes bounds the size of a message's headers and properties together. Protocols refuse more.
const MaxAttributes = 192 << 10

// Message is what every protocol publishes and receives. Its slices are
// borrowed, usually from a read buffer: Clone one to keep it past a call.
type Message struct {
	Topic      []byte     `cbor:"1,keyasint"`
	Payload    []byte     `cbor:"2,keyasint,omitempty"`
	Headers    Headers    `cbor:"3,keyasint,omitempty"`
	Properties Properties `cbor:"4,keyasint,omitempty"`
	// Time is when this broker took the message.
	Time Millis `cbor:"5,keyasint,omitempty"`
	// Expires is when the message stops being deliverable; zero means never.
	Expires Millis `cbor:"6,keyasint,omitempty"`
	QoS     QoS    `cbor:"7,keyasint,omitempty"`
	// Retain asks that the message be kept for future subscribers of its topic.
	Retain bool `cbor:"8,keyasint,omitempty"`
	// Replayed marks a retained message that is sent because of a new subscription.
	Replayed bool `cbor:"9,keyasint,omitempty"`
}

// Size is the number of bytes that the message refers to.
func (m *Message) Size() int {
	return len(m.Topic) + len(m.Payload) + len(m.Headers) + len(m.Properties)
}

// Expired reports whether the message's lifetime has passed.
func (m *Message) Expired(now Millis) bool { return m.Expires != 0 && now > m.Expires }

// Clone returns a message that borrows nothing.
func (m *Message) Clone() Message {
	c := *m
	c.Topic, c.Headers, c.Properties = bytes.Clone(m.Topic), bytes.Clone(m.Headers), bytes.Clone(m.Properties)
	if len(m.Payload) <= LargePayload {
		c.Payload = bytes.Clone(m.Payload)
	}
	return c
}

// CloneInto is Clone, but appends what it copies to arena, and returns that.
func (m *Message) CloneInto(arena []byte) (Message, []byte) {
	keep := func(data []byte) []byte {
		arena = append(arena, data...)
		return arena[len(arena)-len(data) : len(arena) : len(arena)]
	}
	c := *m
	c.Topic, c.Headers, c.Properties = keep(m.Topic), keep(m.Headers), keep(m.Properties)
	if len(m.Payload) <= LargePayload {
		c.Payload = keep(m.Payload)
	}
	return c, arena
}
