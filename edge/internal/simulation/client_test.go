package simulation

import (
	"fmt"
	"math"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// client is a device or an application. It keeps its own state through its broker's power cuts.
type client struct {
	peer
	// id is its client id, which a twin at the clone shares.
	id string
	// expiry is how long its session outlives a connection.
	expiry    time.Duration
	keepAlive time.Duration
	hasWill   bool
	willDelay time.Duration
	// window bounds its flights in each direction.
	window int
	// pace is the chance in a hundred that it publishes on a turn.
	pace int
	// meters is set if some of that is readings for the aggregate plugin.
	meters bool
	// agenda is what it has yet to publish.
	agenda []draft
	outbox outbox
	inbox  inbox

	// awayUntil is when it will next connect, and leaving is set once it has sent DISCONNECT.
	awayUntil time.Time
	leaving   bool
	greeted   bool
	pinged    time.Time
	will      *message
	// putOff are its wills with a long delay that only the end of its session could have published.
	putOff []*message
	// fresh is set until the broker has acknowledged the end of any earlier session.
	fresh bool
	// asked is the last CONNECT, and held the last that was accepted for a session that outlives it.
	asked, held attempt
}

type attempt struct {
	moment moment
	time   time.Time
}

func (c *client) step() {
	w := c.world
	if c.link == nil {
		hoards := w.hoarding && w.stormy && c.inbox.republished != nil && c.inbox.subscribed
		if !hoards && !c.hides() && !time.Now().Before(c.awayUntil) {
			c.connect()
		}
		return
	}
	if !c.exchange(c.handle) || c.leaving && len(c.out) == 0 {
		c.disconnect()
		return
	}
	if c.hides() {
		c.leave(0)
	}
	if !c.greeted || c.leaving {
		return
	}
	if w.stormy && len(c.agenda) == 0 && w.chance(c.pace) {
		if c.agenda = w.burst(c); c.meters {
			w.mixInReadings(c, c.agenda)
		}
	}
	for len(c.agenda) > 0 && len(c.outbox.flights) < c.window && len(c.out)+c.link.unread() < 4*socketBytes {
		c.outbox.send(&c.peer, w.compose(&c.peer, c.agenda[0]))
		c.agenda = c.agenda[1:]
	}
	// After the publishes, so that an acknowledgement may be stuck behind one that has to wait.
	c.acknowledge()
	if c.keepAlive > 0 && time.Since(c.pinged) > c.keepAlive/2 {
		c.out, c.pinged = packet.AppendEmpty(c.out, packet.TypePingreq), time.Now()
	}
}

func (c *client) connect() {
	w := c.world
	if c.link = c.site.process.connect(mqttAddress); c.link == nil {
		return
	}
	// A CONNECT whose answer was lost may have replaced an expired session with an empty one, which would pass for it.
	if unanswered := c.asked != c.held; unanswered && c.held.moment != 0 && c.resumption().mayHaveExpired() {
		c.abandonSession()
	}
	hello := packet.Connect{
		Version: c.version, ClientID: []byte(c.id), CleanStart: c.fresh || c.expiry == 0, KeepAlive: uint16(c.keepAlive / time.Second),
	}
	hello.Properties = hello.Properties.
		WithNumber(packet.SessionExpiry, uint32(min(c.expiry/time.Second, math.MaxUint32))).
		WithNumber(packet.ReceiveMaximum, uint32(c.window))
	if c.will = nil; c.hasWill {
		c.will = w.composeWill(&c.peer)
		hello.Will = c.will.packet()
		if c.willDelay > 0 {
			hello.Will.Properties = hello.Will.Properties.WithNumber(packet.WillDelay, uint32(c.willDelay/time.Second))
		}
	}
	c.out, c.asked = hello.Append(c.out), attempt{w.history.tick(), time.Now()}
	w.trace("%s connects, clean start %v, will %v", c.name, hello.CleanStart, c.will)
}

// disconnect lets virtual time pass before the next CONNECT, so that the broker cannot read the last one after it.
func (c *client) disconnect() {
	w := c.world
	if c.greeted && !c.leaving && c.will != nil && c.willDelay == 0 {
		c.will.acknowledged = w.history.tick()
	}
	if c.will != nil && c.willDelay == longLife {
		c.putOff = append(c.putOff, c.will)
	}
	if c.expiry == 0 {
		c.inbox.end()
	}
	c.hangUp()
	c.greeted, c.leaving = false, false
	if soonest := time.Now().Add(w.between(time.Millisecond, 60*time.Millisecond)); c.awayUntil.Before(soonest) {
		c.awayUntil = soonest
	}
}

// leave says goodbye if it can, and stays away for a while.
func (c *client) leave(away time.Duration) {
	c.awayUntil = time.Now().Add(away)
	if c.greeted && !c.leaving {
		c.out, c.leaving = (&packet.Disconnect{}).Append(c.out, c.version), true
	}
}

func (c *client) startAfresh() {
	if c.link != nil {
		c.disconnect()
	}
	c.abandonSession()
}

func (c *client) abandonSession() {
	c.inbox.end()
	c.fresh, c.held = true, attempt{}
}

func (c *client) resumption() resumption {
	leapt := c.site == c.world.gateway && c.held.moment < c.world.history.leapt
	return resumption{client: c.name, since: c.held.moment, away: time.Since(c.held.time), expiry: c.expiry, leapt: leapt}
}

func (c *client) handle(f *packet.Frame) error {
	switch t := f.Type(); {
	case t == packet.TypeConnack && !c.greeted:
		return c.handleConnack(f)
	case !c.greeted:
		return fmt.Errorf("%s before CONNACK", t)
	case t == packet.TypePublish:
		return c.handlePublish(f)
	case t == packet.TypeSuback || t == packet.TypeUnsuback:
		return c.handleSuback(f)
	case t == packet.TypePingresp:
		return nil
	case t == packet.TypeDisconnect:
		return new(packet.Disconnect).Decode(c.version, f.Body)
	}
	var ack packet.Ack
	if err := ack.Decode(c.version, f); err != nil {
		return err
	}
	if ack.Type == packet.TypePubrel {
		c.handlePubrel(ack.ID)
		return nil
	}
	return c.outbox.answered(&c.peer, &ack)
}

func (c *client) handleConnack(f *packet.Frame) error {
	w := c.world
	var ack packet.Connack
	if err := ack.Decode(c.version, f.Body); err != nil || ack.Reason.Failed() {
		return err
	}
	w.trace("%s is connected, session present %v", c.name, ack.SessionPresent)
	if r := c.resumption(); r.since != 0 && !ack.SessionPresent {
		w.history.endedSessions = append(w.history.endedSessions, r)
	}
	if c.expiry > 0 {
		if c.held = c.asked; c.site == w.gateway {
			w.clock.stored(c.asked.moment)
		}
	}
	for _, will := range c.putOff {
		will.cancelled = ack.SessionPresent && will.sent > w.history.leapt
	}
	c.greeted, c.fresh, c.putOff = true, false, nil
	if !ack.SessionPresent {
		c.inbox.end()
	}
	if !c.leaving {
		c.outbox.resume(&c.peer, ack.SessionPresent)
		c.subscribe()
	}
	return nil
}

// pending describes what the client still waits for, or is empty.
func (c *client) pending() string {
	switch {
	case !c.greeted || c.leaving || !c.darkUntil.IsZero():
		return "is not connected"
	case len(c.inbox.filters) > 0 && !c.inbox.subscribed:
		return "has no SUBACK"
	case c.inbox.quitting():
		return "has no UNSUBACK"
	case len(c.outbox.flights) > 0:
		return fmt.Sprintf("has %d publishes in flight, from %v", len(c.outbox.flights), c.outbox.flights[0].message)
	case len(c.agenda)+len(c.owed) > 0:
		return "has more to send"
	case len(c.inbox.unreleased) > 0:
		return fmt.Sprintf("awaits PUBREL for %v", c.inbox.unreleased)
	default:
		return ""
	}
}

func (c *client) persistent() bool { return c.expiry == core.Forever }
