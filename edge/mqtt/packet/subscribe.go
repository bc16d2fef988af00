package packet

import (
	"encoding/binary"
	"iter"

	"github.com/sluicemq/sluice/core"
)

// Filter is one entry of a SUBSCRIBE packet, or with no options of an UNSUBSCRIBE packet.
type Filter struct {
	Text              []byte
	QoS               core.QoS
	NoLocal           bool
	RetainAsPublished bool
	// RetainHandling's values are the same on the wire.
	RetainHandling core.Replay
}

const (
	optionNoLocal           = 1 << 2
	optionRetainAsPublished = 1 << 3
)

// Subscribe is a SUBSCRIBE (3.8) or an UNSUBSCRIBE (3.10) packet.
type Subscribe struct {
	Type       Type
	ID         uint16
	Properties Properties
	// filters stay encoded, so that a packet of many costs no more memory than it has taken.
	filters []byte
}

// Decode fills in s.
func (s *Subscribe) Decode(v Version, f *Frame) error {
	r := newReader(f.Body)
	s.Type, s.ID = f.Type(), r.Uint16()
	s.Properties, s.filters = r.properties(v, 1<<s.Type), r.Rest()
	if r.Err() != nil {
		return r.finish(s.Type)
	}
	if len(s.filters) == 0 {
		return Errorf(ProtocolError, "%s has no topic filter", s.Type) // [MQTT-3.8.3-2, MQTT-3.10.3-2]
	}
	for r = newReader(s.filters); r.Len() > 0; {
		if r.text(); s.Type == TypeUnsubscribe {
			continue
		}
		switch options := r.Byte(); {
		case options>>6 != 0 || v < V5 && options>>2 != 0: // [MQTT-3.8.3-5]
			r.Fail(malformed("SUBSCRIBE has reserved option bits set"))
		case options&3 == 3 || options>>4 == 3:
			r.Fail(Errorf(ProtocolError, "SUBSCRIBE asks for QoS 3 or for retain handling 3"))
		}
	}
	return r.finish(s.Type)
}

// Filters yields the packet's entries.
func (s *Subscribe) Filters() iter.Seq[Filter] {
	return func(yield func(Filter) bool) {
		for r := newReader(s.filters); r.Len() > 0; {
			f := Filter{Text: r.binary()}
			if s.Type == TypeSubscribe {
				options := r.Byte()
				f.QoS, f.RetainHandling = core.QoS(options&3), core.Replay(options>>4)
				f.NoLocal, f.RetainAsPublished = options&optionNoLocal != 0, options&optionRetainAsPublished != 0
			}
			if !yield(f) {
				return
			}
		}
	}
}

// Add adds an entry. Before MQTT 5 the only option is the QoS.
func (s *Subscribe) Add(v Version, f Filter) {
	s.filters = appendField(s.filters, f.Text)
	if s.Type == TypeUnsubscribe {
		return
	}
	options := byte(f.QoS)
	if v == V5 {
		options |= flagIf(f.NoLocal, optionNoLocal) | flagIf(f.RetainAsPublished, optionRetainAsPublished) | byte(f.RetainHandling)<<4
	}
	s.filters = append(s.filters, options)
}

// Append appends the packet.
func (s *Subscribe) Append(dst []byte, v Version) []byte {
	return appendFrame(dst, s.Type, append(appendProperties(binary.BigEndian.AppendUint16(nil, s.ID), v, s.Properties), s.filters...))
}

// Suback is a SUBACK (3.9) or an UNSUBACK (3.11) packet.
type Suback struct {
	Type Type
	ID   uint16
	// Reasons has one for each filter. A subscription's success is the QoS granted.
	Reasons []Reason
}

// Decode fills in s.
func (s *Suback) Decode(v Version, f *Frame) error {
	r := newReader(f.Body)
	s.Type, s.ID, s.Reasons = f.Type(), r.Uint16(), nil
	r.properties(v, 1<<s.Type)
	for _, code := range r.Rest() {
		s.Reasons = append(s.Reasons, Reason(code))
	}
	return r.finish(s.Type)
}

// Append appends the packet. Before MQTT 5 there is one code for failure, and UNSUBACK has no codes.
func (s *Suback) Append(dst []byte, v Version) []byte {
	body := appendProperties(binary.BigEndian.AppendUint16(nil, s.ID), v, nil)
	for _, reason := range s.Reasons {
		if v == V5 {
			body = append(body, byte(reason))
		} else if s.Type == TypeSuback {
			body = append(body, byte(min(reason, UnspecifiedError)))
		}
	}
	return appendFrame(dst, s.Type, body)
}
