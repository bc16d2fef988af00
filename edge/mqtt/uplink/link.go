package uplink

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

const (
	outputBytes = 32 << 10
	// Message number n has packet identifier n%publishIDs+1.
	publishIDs  = 1 << 15
	subscribeID = publishIDs + 1
)

// link implements bridge.Link. The bridge's goroutine does all the writing, and one of its own reads.
type link struct {
	uplink  *Uplink
	conn    net.Conn
	line    *bridge.Line
	version packet.Version
	inlet   *bridge.Inlet
	waker   core.Waker

	window    int
	maxPacket int
	retains   bool
	keepAlive time.Duration

	// These are the writer's.
	output     []byte
	properties packet.Properties

	// These are the reader's.
	input    *bufio.Reader
	consumed int

	mu      sync.Mutex
	sent    uint64 // messages so far
	awaited map[uint16]bridge.Answer
	answers []bridge.Answer
	owed    []owedAcks
	// declining is set once a received message has found no room. It and all after it are left
	// unacknowledged, so that the upstream sends them again, in order, on the next link.
	declining bool
}

// owedAcks are packets to send once a commit is synced.
type owedAcks struct {
	packets []byte
	after   core.Ticket
}

func (l *link) start(ctx context.Context, in *bridge.Inlet, w core.Waker) {
	l.inlet, l.waker = in, w
	l.line.Start(ctx, l.keepAlive, w, l.read)
}

// Close implements bridge.Link.
func (l *link) Close() {
	l.line.Close((&packet.Disconnect{}).Append(nil, l.version))
	l.uplink.echoes.linkEnded(l.awaits)
}

// Room implements bridge.Link.
func (l *link) Room(bridge.Lane) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, taken := l.awaited[l.nextID()]; taken {
		return 0
	}
	return l.window - len(l.awaited)
}

func (l *link) nextID() uint16 { return uint16(l.sent%publishIDs + 1) }

// Send implements bridge.Link. Every message goes at QoS 1, because only an acknowledgement may release it.
func (l *link) Send(out *bridge.Outgoing) error {
	m := &out.Message
	p := packet.Publish{Topic: m.Topic, Payload: m.Payload, QoS: core.AtLeastOnce, Retain: m.Retain && l.retains}
	if l.version == packet.V5 {
		if l.properties = l.properties[:0]; m.Expires != 0 || len(m.Headers)+len(m.Properties) > 0 {
			l.properties = l.properties.WithMessage(m, l.inlet.Now())
		}
		p.Properties = l.properties
	}
	p.ID = l.nextID()
	l.uplink.markOwn(&p, l.version)
	length := p.Length(l.version)

	l.mu.Lock()
	l.sent++
	if length > l.maxPacket {
		defer l.mu.Unlock()
		tooLarge := fmt.Errorf("it takes %d bytes, and the upstream's limit is %d", length, l.maxPacket)
		l.answers = append(l.answers, bridge.Answer{Lane: out.Lane, Seq: out.ID.Seq, Refusal: tooLarge, Final: true})
		return nil
	}
	l.awaited[p.ID] = bridge.Answer{Lane: out.Lane, Seq: out.ID.Seq}
	l.mu.Unlock()

	if l.output = p.AppendHead(l.output, l.version); len(l.output)+len(p.Payload) < outputBytes {
		l.output = append(l.output, p.Payload...)
		return nil
	}
	if err := l.flush(); err != nil {
		return err
	}
	return l.write(p.Payload)
}

// awaits reports whether a packet identifier is unanswered. The link has ended.
func (l *link) awaits(id uint16) bool {
	_, awaited := l.awaited[id]
	return awaited
}

// answer notes the upstream's word on a packet identifier, unless none is awaited. The caller holds mu.
func (l *link) answer(ack *packet.Ack) {
	a, awaited := l.awaited[ack.ID]
	if !awaited {
		return
	}
	delete(l.awaited, ack.ID)
	switch {
	case ack.Reason == packet.QuotaExceeded:
		// It may well be taken later, and later messages must not get ahead of it.
		l.line.Fail(refusal("a message", ack.Reason, ack.Properties))
		return
	case ack.Reason.Failed():
		a.Refusal = refusal("a message", ack.Reason, ack.Properties)
		a.Final = ack.Reason == packet.TopicNameInvalid || ack.Reason == packet.PayloadFormatInvalid
	}
	l.answers = append(l.answers, a)
}

var errRoomAgain = errors.New("reconnecting to be sent again the messages that there was no room for")

// Poll implements bridge.Link.
func (l *link) Poll(answers []bridge.Answer) ([]bridge.Answer, error) {
	l.mu.Lock()
	for len(l.owed) > 0 && l.inlet.Synced(l.owed[0].after, l.waker) {
		l.output, l.owed = append(l.output, l.owed[0].packets...), l.owed[1:]
	}
	ping, err := l.line.Check(len(l.awaited) > 0)
	if ping {
		l.output = packet.AppendEmpty(l.output, packet.TypePingreq)
	}
	if err == nil && l.declining && len(l.owed) == 0 && l.inlet.HasRoom() {
		err = errRoomAgain
	}
	failed := l.line.Failure() != nil
	l.mu.Unlock()
	if !failed {
		err = cmp.Or(err, l.flush())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	answers, l.answers = append(answers, l.answers...), l.answers[:0]
	return answers, err
}

func (l *link) flush() error {
	err := l.write(l.output)
	l.output = l.output[:0]
	return err
}

func (l *link) write(data []byte) error { return hangUp(l.line.Write(data)) }

// hangUp marks a broken connection as one that a message may have caused.
func hangUp(err error) error {
	if bridge.Broken(err) {
		return bridge.ErrHungUp
	}
	return err
}
