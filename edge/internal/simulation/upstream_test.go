package simulation

import (
	"fmt"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// upstream is the central broker. It keeps the bridge's session for ever, and sends it commands.
type upstream struct {
	peer
	window int
	pace   int
	feed   *subscription
	outbox outbox

	greeted    bool
	subscribed bool
}

func (u *upstream) step() {
	w := u.world
	if l := u.site.process.accept(); l != nil {
		u.disconnect()
		u.link = l
	}
	if u.link == nil {
		return
	}
	if !u.exchange(u.handle) {
		u.disconnect()
		return
	}
	const mostCommands = 16
	for u.greeted && u.subscribed && w.stormy && (w.hub == nil || w.gateway.known) && len(u.outbox.flights) < mostCommands && w.chance(u.pace) {
		u.outbox.send(&u.peer, w.compose(&u.peer, draft{topic: "cmd/gateway/set", qos: core.AtLeastOnce, size: w.size()}))
	}
	u.acknowledge()
}

func (u *upstream) disconnect() {
	if u.greeted = false; u.link != nil {
		u.hangUp()
	}
}

func (u *upstream) handle(f *packet.Frame) error {
	switch t := f.Type(); {
	case t == packet.TypeConnect && !u.greeted:
		return u.handleConnect(f)
	case !u.greeted:
		return fmt.Errorf("%s before CONNECT", t)
	case t == packet.TypePublish:
		var p packet.Publish
		if err := p.Decode(u.version, f); err != nil {
			return err
		}
		u.record(u.feed, &p)
		u.owe(packet.TypePuback, p.ID)
	case t == packet.TypePuback:
		var ack packet.Ack
		if err := ack.Decode(u.version, f); err != nil {
			return err
		}
		return u.outbox.answered(&u.peer, &ack)
	case t == packet.TypeSubscribe:
		var request packet.Subscribe
		if err := request.Decode(u.version, f); err != nil {
			return err
		}
		granted := packet.Suback{Type: packet.TypeSuback, ID: request.ID, Reasons: []packet.Reason{packet.Reason(core.AtLeastOnce)}}
		u.out, u.subscribed = granted.Append(u.out, u.version), true
	case t == packet.TypePingreq:
		u.out = packet.AppendEmpty(u.out, packet.TypePingresp)
	case t != packet.TypeDisconnect:
		return fmt.Errorf("an unexpected %s", t)
	}
	return nil
}

func (u *upstream) handleConnect(f *packet.Frame) error {
	var hello packet.Connect
	if err := hello.Decode(f.Body); err != nil {
		return err
	}
	if hello.Version > u.version {
		u.out = (&packet.Connack{Reason: packet.UnsupportedProtocolVersion}).Append(u.out, u.version)
		return nil
	}
	u.world.trace("the bridge is connected")
	ack := packet.Connack{SessionPresent: u.subscribed}
	ack.Properties = ack.Properties.WithNumber(packet.ReceiveMaximum, uint32(u.window))
	u.out, u.greeted = ack.Append(u.out, u.version), true
	u.outbox.resume(&u.peer, true)
	return nil
}

// pending describes what the upstream still waits for, or is empty.
func (u *upstream) pending() string {
	switch {
	case !u.greeted || !u.darkUntil.IsZero():
		return "has no link from the bridge"
	case len(u.outbox.flights) > 0:
		return fmt.Sprintf("has %d commands in flight, from %v", len(u.outbox.flights), u.outbox.flights[0].message)
	default:
		return ""
	}
}
