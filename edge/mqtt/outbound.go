package mqtt

import (
	"slices"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
	"github.com/sluicemq/sluice/edge/transport"
)

const (
	// longestAliased keeps a client's table of aliases small.
	longestAliased = 256
	// gatherBytes is how much is encoded before it is moved to the output.
	gatherBytes = 12 << 10
)

// Room implements core.Client.
func (c *client) Room(qos core.QoS) int { return c.conn.Room(qos == core.AtMostOnce) }

// Offer implements core.Client. Clients that would get the same bytes share one encoding of the run.
func (c *client) Offer(run *core.Run, grant core.Grant) (dropped core.Dropped) {
	if c.conn.Stalled() {
		return core.Dropped{Slow: len(run.Messages)}
	}
	var shared []byte
	if c.mostAliases == 0 && len(grant.IDs) == 0 {
		shared = c.sharedEncoding(run, grant)
	}
	switch out := c.conn.Lock(); {
	case !c.greeted:
		dropped.Absent = len(run.Messages)
	case len(shared) > 0 && len(shared) <= c.maxPacket:
		out.Add(shared, nil, len(run.Messages))
	default:
		e := c.newEncoder(out)
		for i := range run.Messages {
			if !e.add(&core.Delivery{Message: &run.Messages[i], Grant: grant}, true) {
				dropped.TooLarge++
			}
		}
		e.finish()
	}
	dropped.Slow = c.conn.Unlock()
	return dropped
}

// sharedEncoding returns nil for a run that is too large to be worth copying whole.
func (c *client) sharedEncoding(run *core.Run, grant core.Grant) []byte {
	layout := core.Layout{'M', byte(max(c.version, packet.V311)) << 1}
	if grant.KeepRetain {
		layout[1] |= 1
	}
	encoded := run.Encoding(layout)
	if len(*encoded) > 0 {
		return *encoded
	}
	out, size := *encoded, 0
	var p packet.Publish
	var w *scratch
	for i := range run.Messages {
		m := &run.Messages[i]
		if size += m.Size(); size > core.LargePayload {
			out = out[:0]
			break
		}
		p.Topic, p.Payload, p.Retain, p.Properties = m.Topic, m.Payload, retainFlag(m, grant), nil
		if c.version == packet.V5 && hasProperties(m) {
			if w == nil {
				w = c.server.borrow()
			}
			w.properties = w.properties[:0].WithMessage(m, c.server.store.Clock().Now())
			p.Properties = w.properties
		}
		out = p.Append(out, c.version)
	}
	if w != nil {
		c.server.giveBack(w)
	}
	*encoded = out
	return out
}

func hasProperties(m *core.Message) bool {
	return m.Expires != 0 || len(m.Headers)+len(m.Properties) > 0
}

// retainFlag follows [MQTT-3.3.1-12], [MQTT-3.3.1-13] and 3.3.1.3.
func retainFlag(m *core.Message, grant core.Grant) bool {
	return m.Replayed || m.Retain && grant.KeepRetain
}

// Deliver implements core.Client.
func (c *client) Deliver(deliveries []core.Delivery) {
	e := c.newEncoder(c.conn.Lock())
	for i := range deliveries {
		deliveries[i].TooLarge = !e.add(&deliveries[i], false)
	}
	e.finish()
	c.conn.Release()
}

// encoder writes PUBLISH packets for one client, whose output is locked.
type encoder struct {
	client    *client
	out       *transport.Output
	scratch   *scratch
	now       core.Millis
	droppable int // messages in scratch.out, if they may be dropped
}

func (c *client) newEncoder(out *transport.Output) encoder {
	e := encoder{client: c, out: out, scratch: c.server.borrow()}
	e.scratch.out = e.scratch.out[:0]
	return e
}

// add reports whether the message is within the client's limit [MQTT-3.1.2-25].
func (e *encoder) add(d *core.Delivery, mayDrop bool) bool {
	c, m, w := e.client, d.Message, e.scratch
	p := packet.Publish{Topic: m.Topic, Payload: m.Payload, ID: uint16(d.ID), QoS: d.QoS, Retain: retainFlag(m, d.Grant), Duplicate: d.Again}
	if c.version == packet.V5 {
		p.Properties = e.properties(d)
	}
	length := p.Length(c.version)
	if length > c.maxPacket {
		return false
	}
	const aliasBytes = 5
	if c.mostAliases > 0 && length+aliasBytes <= c.maxPacket && c.useAlias(&p) {
		mayDrop = false // later packets depend on this one
	}
	if len(w.out) > 0 && (len(w.out)+length > gatherBytes || mayDrop != (e.droppable > 0)) {
		e.flush(nil)
	}
	if mayDrop {
		e.droppable++
	}
	if w.out = p.AppendHead(w.out, c.version); len(p.Payload) > core.LargePayload {
		e.flush(p.Payload)
	} else {
		w.out = append(w.out, p.Payload...)
	}
	return true
}

func (e *encoder) properties(d *core.Delivery) packet.Properties {
	const aliasRoom = 3
	properties := slices.Grow(e.scratch.properties[:0], aliasRoom)
	if hasProperties(d.Message) {
		if e.now == 0 {
			e.now = e.client.server.store.Clock().Now()
		}
		properties = properties.WithMessage(d.Message, e.now)
	}
	for _, id := range d.IDs {
		properties = properties.WithNumber(packet.SubscriptionID, id)
	}
	e.scratch.properties = properties
	return properties
}

// useAlias gives the first topics that a client is sent an alias each, for good.
// It reports whether the packet sets one up.
func (c *client) useAlias(p *packet.Publish) (isNew bool) {
	alias, known := c.aliasesOut[string(p.Topic)]
	switch {
	case known:
		p.Topic = nil
	case len(c.aliasesOut) == c.mostAliases || len(p.Topic) > longestAliased:
		return false
	default:
		if c.aliasesOut == nil {
			c.aliasesOut = map[string]uint16{}
		}
		alias = uint16(len(c.aliasesOut) + 1)
		c.aliasesOut[string(p.Topic)] = alias
		c.aliasBytes.Add(int32(aliasOverhead + len(p.Topic)))
	}
	p.Properties = p.Properties.WithNumber(packet.TopicAlias, uint32(alias))
	return !known
}

func (e *encoder) flush(largePayload []byte) {
	e.out.Add(e.scratch.out, largePayload, e.droppable)
	e.scratch.out, e.droppable = e.scratch.out[:0], 0
}

func (e *encoder) finish() {
	e.flush(nil)
	e.client.server.giveBack(e.scratch)
}
