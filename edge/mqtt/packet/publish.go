package packet

import (
	"encoding/binary"

	"github.com/sluicemq/sluice/core"
)

// Publish is a PUBLISH packet (3.3).
type Publish struct {
	// Topic is not checked by Decode, so that a run of packets with one topic pays for one check.
	Topic      []byte
	Properties Properties
	Payload    []byte
	ID         uint16
	QoS        core.QoS
	Retain     bool
	Duplicate  bool
}

const (
	flagRetain    = 1
	flagDuplicate = 8
)

// Decode fills in p.
func (p *Publish) Decode(v Version, f *Frame) error {
	p.QoS, p.Retain, p.Duplicate = core.QoS(f.First>>1&3), f.First&flagRetain != 0, f.First&flagDuplicate != 0
	r := newReader(f.Body)
	p.Topic, p.ID, p.Properties = r.binary(), 0, nil
	if p.QoS > core.AtMostOnce {
		p.ID = r.Uint16()
	}
	if v == V5 {
		p.Properties = r.properties(v, inPublish)
	}
	p.Payload = r.Rest()
	if p.QoS > core.ExactlyOnce {
		return malformed("PUBLISH has QoS 3") // [MQTT-3.3.1-4]
	}
	if r.Err() != nil {
		return r.finish(TypePublish)
	}
	return nil
}

func (p *Publish) bodyLength(v Version) int {
	n := 2 + len(p.Topic) + len(p.Payload)
	if p.QoS > core.AtMostOnce {
		n += 2
	}
	if v == V5 {
		n += varintLength(len(p.Properties)) + len(p.Properties)
	}
	return n
}

// Length returns the length of the whole packet.
func (p *Publish) Length(v Version) int {
	body := p.bodyLength(v)
	return 1 + varintLength(body) + body
}

// AppendHead appends all of the packet but its payload.
func (p *Publish) AppendHead(dst []byte, v Version) []byte {
	first := byte(TypePublish)<<4 | byte(p.QoS)<<1 | flagIf(p.Retain, flagRetain) | flagIf(p.Duplicate, flagDuplicate)
	dst = appendField(appendVarint(append(dst, first), p.bodyLength(v)), p.Topic)
	if p.QoS > core.AtMostOnce {
		dst = binary.BigEndian.AppendUint16(dst, p.ID)
	}
	return appendProperties(dst, v, p.Properties)
}

// Append appends the packet.
func (p *Publish) Append(dst []byte, v Version) []byte {
	return append(p.AppendHead(dst, v), p.Payload...)
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP packet (3.4 to 3.7).
type Ack struct {
	Properties Properties
	ID         uint16
	Type       Type
	Reason     Reason
}

// Decode fills in a.
func (a *Ack) Decode(v Version, f *Frame) error {
	r := newReader(f.Body)
	a.Type, a.ID = f.Type(), r.Uint16()
	a.Reason, a.Properties = r.outcome(v, a.Type)
	return r.finish(a.Type)
}

// AppendAck appends an acknowledgement. Before MQTT 5 it cannot carry the reason.
func AppendAck(dst []byte, v Version, t Type, id uint16, reason Reason) []byte {
	if v < V5 || reason == Success {
		return append(dst, t.firstByte(), 2, byte(id>>8), byte(id))
	}
	return append(dst, t.firstByte(), 3, byte(id>>8), byte(id), byte(reason))
}
