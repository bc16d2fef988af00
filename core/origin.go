package core

import (
	"encoding/binary"
	"slices"

	"github.com/sluicemq/sluice/core/wire"
)

// Hop names a broker on a message's way.
type Hop [8]byte

// MaxHops is how many brokers may have forwarded a message.
const MaxHops = 16

// Origin is where a forwarded message comes from. It is kept in HeaderOrigin.
type Origin struct {
	// ID is the message's id at the broker that took it first. It is zero if a plugin here has made the message from a forwarded one.
	ID MessageID
	// Hops are the brokers that have forwarded it, back to back, first first.
	Hops []byte
}

// Unnamed reports whether the message is known by its id at the broker that has it.
func (o *Origin) Unnamed() bool { return o.ID == MessageID{} }

// Visited reports whether a broker has forwarded the message.
func (o *Origin) Visited(hop Hop) bool {
	for rest := o.Hops; len(rest) >= len(hop); rest = rest[len(hop):] {
		if Hop(rest) == hop {
			return true
		}
	}
	return false
}

// AppendTo appends the header's value. The sequence number comes last, so that all before it compresses away.
func (o *Origin) AppendTo(dst []byte) []byte {
	dst = binary.BigEndian.AppendUint64(append(dst, o.ID.Store[:]...), o.ID.Epoch)
	return binary.BigEndian.AppendUint64(wire.AppendBytes(dst, o.Hops), uint64(o.ID.Seq))
}

// Origin returns where a message comes from, if it was forwarded. The result borrows from h.
func (h Headers) Origin() (o Origin, found bool) {
	if len(h) == 0 {
		return o, false
	}
	value, _ := h.Get(HeaderOrigin)
	r := wire.NewReader(value)
	copy(o.ID.Store[:], r.Take(uint64(len(o.ID.Store))))
	o.ID.Epoch, o.Hops, o.ID.Seq = r.Uint64(), r.Bytes(), Seq(r.Uint64())
	return o, r.Err() == nil && r.Len() == 0 && len(o.Hops)%len(Hop{}) == 0
}

// AppendWithout appends all of other but one header.
func (h Headers) AppendWithout(other Headers, name Header) Headers {
	h = slices.Grow(h, len(other))
	for have, value := range other.All() {
		if have != name {
			h = h.Append(have, value)
		}
	}
	return h
}
