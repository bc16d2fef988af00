package mqtttest

import (
	"bufio"
	"bytes"
	"net"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// serviceLink is one connection to a Service, whose mutex guards it.
type serviceLink struct {
	service *Service
	conn    net.Conn
	ended   chan struct{}
	replies chan transit

	version packet.Version
	will    *packet.Publish
	aliases map[uint32][]byte
	// inFlight and inFlightBytes are of the QoS 1 messages whose PUBACK has not arrived.
	inFlight, inFlightBytes int
}

// transit is a packet on the network.
type transit struct {
	frame packet.Frame
	data  []byte // of a reply
	due   time.Time
	// frees is the size of the message that a PUBACK answers.
	frees int
}

// serve takes whatever is written at once, as a network with deep buffers does.
func (s *Service) serve(conn net.Conn) *serviceLink {
	const depth = 8 << 10
	l := &serviceLink{service: s, conn: conn, ended: make(chan struct{}), replies: make(chan transit, depth), aliases: map[uint32][]byte{}}
	requests, rate := make(chan transit, depth), s.rules.LinkRate
	s.running.Go(func() {
		defer close(requests)
		var due time.Time
		input := bufio.NewReader(conn)
		for f, err := readFrame(input); err == nil; f, err = readFrame(input) {
			if now := time.Now(); due.Before(now) {
				due = now
			}
			if rate > 0 {
				due = due.Add(time.Duration(wireLength(&f)) * time.Second / time.Duration(rate))
			}
			s.mu.Lock()
			s.bytes += wireLength(&f)
			s.mu.Unlock()
			requests <- transit{frame: f, due: due}
		}
	})
	s.running.Go(func() {
		for r := range requests {
			l.arrive(&r, func() bool { return l.handle(&r.frame) })
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		l.end()
		close(l.replies)
	})
	s.running.Go(func() {
		for r := range l.replies {
			if l.arrive(&r, func() bool { return l.free(r.frees) }) {
				_, _ = conn.Write(r.data) // the read fails too
			}
		}
	})
	return l
}

func wireLength(f *packet.Frame) int {
	n := 2 + len(f.Body)
	for rest := len(f.Body) >> 7; rest > 0; rest >>= 7 {
		n++
	}
	return n
}

// arrive waits until a packet is due, and reports whether the link outlived it.
func (l *serviceLink) arrive(t *transit, act func() bool) bool {
	if wait := time.Until(t.due); wait > 0 {
		select {
		case <-time.After(wait):
		case <-l.ended:
		}
	}
	s := l.service
	s.mu.Lock()
	defer s.mu.Unlock()
	alive := s.current == l && (s.rules.Cuts == nil || !s.rules.Cuts(&t.frame)) && act()
	if !alive {
		l.end()
	}
	return alive
}

func (l *serviceLink) end() {
	if l == nil || l.service.current != l {
		return
	}
	l.service.current = nil
	close(l.ended)
	_ = l.conn.Close()
	if l.will != nil {
		l.service.deliver(*l.will)
	}
}

func (l *serviceLink) free(size int) bool {
	if size > 0 {
		l.inFlight, l.inFlightBytes = l.inFlight-1, l.inFlightBytes-size
	}
	return true
}

func (l *serviceLink) reply(data []byte, frees int) bool {
	f, _, _ := packet.Split(data)
	l.replies <- transit{f, data, time.Now().Add(l.service.rules.RoundTrip), frees}
	return true
}

func (l *serviceLink) valid(err error) bool {
	if err != nil {
		l.service.t.Errorf("the upstream was sent a bad packet: %v", err)
	}
	return err == nil
}

// handle reports whether the link goes on.
func (l *serviceLink) handle(f *packet.Frame) bool {
	s := l.service
	switch f.Type() {
	case packet.TypeConnect:
		var c packet.Connect
		return l.valid(c.Decode(f.Body)) && l.greet(&c)
	case packet.TypePublish:
		var p packet.Publish
		return l.valid(p.Decode(l.version, f)) && l.resolve(&p) && !s.misfit(&p, wireLength(f)) && (s.overRate(wireLength(f)) || l.take(&p, wireLength(f)))
	case packet.TypePubrel:
		var ack packet.Ack
		if !l.valid(ack.Decode(l.version, f)) {
			return false
		}
		reason := packet.PacketIdentifierNotFound
		if p, found := s.unreleased[ack.ID]; found {
			reason = packet.Success
			delete(s.unreleased, ack.ID)
			s.deliver(p)
		}
		return l.reply(packet.AppendAck(nil, l.version, packet.TypePubcomp, ack.ID, reason), 0)
	case packet.TypeSubscribe:
		var request packet.Subscribe
		return l.valid(request.Decode(l.version, f)) && l.grant(&request)
	case packet.TypePingreq:
		return l.reply(packet.AppendEmpty(nil, packet.TypePingresp), 0)
	case packet.TypeDisconnect:
		var farewell packet.Disconnect
		if l.valid(farewell.Decode(l.version, f.Body)) && farewell.Reason == packet.Success {
			l.will = nil
		}
		return false
	default:
		return l.valid(packet.Errorf(packet.ProtocolError, "an unexpected %s", f.Type()))
	}
}

func (l *serviceLink) greet(c *packet.Connect) bool {
	s, keepAlive := l.service, time.Duration(c.KeepAlive)*time.Second
	r, last := &s.rules, s.connected
	s.connected = time.Now()
	if over(s, "the longest keep-alive", keepAlive, r.MaxKeepAlive) || over(s, "the shortest keep-alive", r.MinKeepAlive, keepAlive) ||
		over(s, "connecting often", r.ConnectInterval, max(time.Since(last), 1)) {
		return false
	}
	if r.Old && c.Version == packet.V5 {
		return l.reply((&packet.Connack{Reason: packet.UnsupportedProtocolVersion}).Append(nil, packet.V311), 0)
	}
	ack := packet.Connack{SessionPresent: s.hasSession && !c.CleanStart, Properties: r.Stated}
	if !ack.SessionPresent {
		clear(s.unreleased)
	}
	l.version, l.will = c.Version, c.Will
	s.hasSession = c.Version < packet.V5 && !c.CleanStart || c.Properties.Number(packet.SessionExpiry, 0) > 0
	return l.reply(ack.Append(nil, l.version), 0)
}

func (l *serviceLink) grant(request *packet.Subscribe) bool {
	answer := packet.Suback{Type: packet.TypeSuback, ID: request.ID}
	for f := range request.Filters() {
		answer.Reasons = append(answer.Reasons, packet.Reason(f.QoS))
	}
	return !over(l.service, "filters in a request", len(answer.Reasons), l.service.rules.FiltersPerSubscribe) && l.reply(answer.Append(nil, l.version), 0)
}

// resolve gives a message the topic that its alias stands for.
func (l *serviceLink) resolve(p *packet.Publish) bool {
	alias, aliased := p.Properties.Get(packet.TopicAlias)
	if aliased && len(p.Topic) > 0 {
		l.aliases[alias.Number] = bytes.Clone(p.Topic)
	} else if aliased {
		p.Topic = l.aliases[alias.Number]
	}
	if len(p.Topic) == 0 || aliased && (alias.Number == 0 || alias.Number > l.service.rules.Stated.Number(packet.TopicAliasMaximum, 0)) {
		return l.valid(packet.Errorf(packet.TopicAliasInvalid, "alias %d", alias.Number))
	}
	return true
}

func (l *serviceLink) take(p *packet.Publish, size int) bool {
	s := l.service
	switch p.QoS {
	case core.AtMostOnce:
		s.deliver(*p)
		return true
	case core.AtLeastOnce:
		l.inFlight, l.inFlightBytes = l.inFlight+1, l.inFlightBytes+size
		s.deliver(*p)
		l.reply(packet.AppendAck(nil, l.version, packet.TypePuback, p.ID, packet.Success), size)
	case core.ExactlyOnce:
		if _, repeat := s.unreleased[p.ID]; !repeat {
			s.unreleased[p.ID] = *p
		}
		l.reply(packet.AppendAck(nil, l.version, packet.TypePubrec, p.ID, packet.Success), 0)
	}
	n := l.inFlight + len(s.unreleased)
	return !over(s, "messages in flight", n, s.rules.InFlight) && !over(s, "Receive Maximum", n, int(s.rules.Stated.Number(packet.ReceiveMaximum, 0))) &&
		(l.inFlight == 1 || !over(s, "bytes in flight", l.inFlightBytes, s.rules.InFlightBytes))
}
