package uplink

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

const (
	outputBytes = 32 << 10
	// Message number n has packet identifier n%publishIDs+1. The bridge never has as many unsettled.
	publishIDs  = 1 << 15
	subscribeID = publishIDs + 1
)

// link implements bridge.Link. The bridge's goroutine does all the writing, and one of its own reads.
type link struct {
	uplink  *Uplink
	conn    net.Conn
	version packet.Version
	inlet   *bridge.Inlet
	waker   core.Waker
	stop    context.CancelFunc
	closed  chan struct{}
	running sync.WaitGroup

	window    int
	maxPacket int
	retains   bool
	keepAlive time.Duration

	// These are the writer's.
	output     []byte
	properties packet.Properties
	wrote      time.Time
	pinged     time.Time // zero unless a ping is unanswered
	tick       *time.Timer
	tickAt     time.Time
	torn       bool // a packet may be half written

	// These are the reader's.
	input    *bufio.Reader
	consumed int

	mu         sync.Mutex
	sent       uint64 // messages so far
	awaited    [publishIDs / 64]uint64
	unanswered int
	answers    []bridge.Answer
	owed       []owedAcks
	heard      time.Time
	// declining is set once a received message has found no room. It and all after it are left
	// unacknowledged, so that the upstream sends them again, in order, on the next link.
	declining bool
	failure   error
}

// owedAcks are packets to send once a commit is synced.
type owedAcks struct {
	packets []byte
	after   core.Ticket
}

func (l *link) start(ctx context.Context, in *bridge.Inlet, w core.Waker) {
	l.inlet, l.waker, l.wrote, l.heard = in, w, time.Now(), time.Now()
	l.tick = time.AfterFunc(l.keepAlive/4, w.Wake)
	ctx, l.stop = context.WithCancel(ctx)
	l.closed = make(chan struct{})
	l.running.Go(func() {
		// Ending ctx frees a blocked reader or writer, after a moment to say goodbye.
		<-ctx.Done()
		select {
		case <-l.closed:
		case <-time.After(goodbyePatience):
		}
		_ = l.conn.Close()
	})
	l.running.Go(func() {
		err := l.read(ctx)
		l.mu.Lock()
		l.failure = cmp.Or(l.failure, err)
		l.mu.Unlock()
		w.Wake()
	})
}

const goodbyePatience = 200 * time.Millisecond

// Close implements bridge.Link. Nothing depends on the goodbye's arriving.
func (l *link) Close() {
	l.tick.Stop()
	l.stop()
	if !l.torn {
		_, _ = l.conn.Write((&packet.Disconnect{}).Append(nil, l.version))
	}
	close(l.closed)
	l.running.Wait()
	l.uplink.echoes.linkEnded(l.awaits)
}

// Window implements bridge.Link.
func (l *link) Window() int { return l.window }

// Send implements bridge.Link. Every message goes at QoS 1, because only an acknowledgement may release it.
func (l *link) Send(m *core.Message) error {
	p := packet.Publish{Topic: m.Topic, Payload: m.Payload, QoS: core.AtLeastOnce, Retain: m.Retain && l.retains}
	if l.version == packet.V5 {
		if l.properties = l.properties[:0]; m.Expires != 0 || len(m.Headers)+len(m.Properties) > 0 {
			l.properties = l.properties.WithMessage(m, l.inlet.Now())
		}
		p.Properties = l.properties
	}
	number := l.sent // only this goroutine changes it
	slot := number % publishIDs
	p.ID = uint16(slot + 1)
	l.uplink.markOwn(&p, l.version)
	length := p.Length(l.version)

	l.mu.Lock()
	l.sent++
	if length > l.maxPacket {
		defer l.mu.Unlock()
		tooLarge := fmt.Errorf("it takes %d bytes, and the upstream's limit is %d", length, l.maxPacket)
		l.answers = append(l.answers, bridge.Answer{Number: number, Refusal: tooLarge, Final: true})
		return nil
	}
	l.awaited[slot/64] |= 1 << (slot % 64)
	l.unanswered++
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

// awaits reports whether a packet identifier is unanswered. The caller holds mu, or the link has ended.
func (l *link) awaits(id uint16) bool {
	slot := uint64(id) - 1
	return slot < publishIDs && l.awaited[slot/64]&(1<<(slot%64)) != 0
}

// answer notes the upstream's word on a packet identifier, unless none is awaited. The caller holds mu.
func (l *link) answer(ack *packet.Ack) {
	if !l.awaits(ack.ID) {
		return
	}
	slot := uint64(ack.ID) - 1
	l.awaited[slot/64] &^= 1 << (slot % 64)
	l.unanswered--
	a := bridge.Answer{Number: l.sent - 1 - (l.sent-1-slot)%publishIDs}
	switch {
	case ack.Reason == packet.QuotaExceeded:
		// It may well be taken later, and later messages must not get ahead of it.
		l.failure = refusal("a message", ack.Reason, ack.Properties)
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
	err := cmp.Or(l.failure, l.keepUp(time.Now()))
	if err == nil && l.declining && len(l.owed) == 0 && l.inlet.HasRoom() {
		err = errRoomAgain
	}
	failed := l.failure != nil
	l.mu.Unlock()
	if !failed {
		err = cmp.Or(err, l.flush())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	answers, l.answers = append(answers, l.answers...), l.answers[:0]
	return answers, err
}

// keepUp pings when either direction has been quiet. An unanswered ping ends the link only while no
// message is unanswered: it may be queued behind one, and then the bridge's own deadline applies.
func (l *link) keepUp(now time.Time) error {
	// On a coarse clock the answer may bear the same time as the ping.
	if !l.heard.Before(l.pinged) || l.unanswered > 0 {
		l.pinged = time.Time{}
	}
	quiet := l.keepAlive * 3 / 4
	switch {
	case !l.pinged.IsZero() && now.Sub(l.pinged) > l.keepAlive/2:
		return fmt.Errorf("the upstream has not answered a ping in %v", l.keepAlive/2)
	case now.Sub(l.wrote) >= quiet || l.pinged.IsZero() && l.unanswered == 0 && now.Sub(l.heard) >= quiet:
		l.output, l.pinged = packet.AppendEmpty(l.output, packet.TypePingreq), cmp.Or(l.pinged, now)
	}
	if now.After(l.tickAt) {
		l.tickAt = now.Add(l.keepAlive / 8)
		l.tick.Reset(l.keepAlive / 4)
	}
	return nil
}

func (l *link) flush() error {
	err := l.write(l.output)
	l.output = l.output[:0]
	return err
}

// write fails only if the link takes nothing at all for a whole keep-alive and a half.
func (l *link) write(data []byte) error {
	for len(data) > 0 {
		patience := l.keepAlive * 3 / 2
		_ = l.conn.SetWriteDeadline(time.Now().Add(patience)) // a closed connection fails the write too
		n, err := l.conn.Write(data)
		data, l.wrote = data[n:], time.Now()
		switch timedOut := errors.Is(err, os.ErrDeadlineExceeded); {
		case timedOut && n == 0:
			l.torn = true
			return fmt.Errorf("the upstream has taken no bytes in %v", patience)
		case err != nil && !timedOut:
			l.torn = true
			return err
		}
	}
	return nil
}
