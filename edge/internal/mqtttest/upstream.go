package mqtttest

import (
	"net"
	"testing"
	"time"

	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// Upstream is a broker for a bridge to connect to, whose every answer the test gives.
type Upstream struct {
	t     testing.TB
	conns chan net.Conn
}

// NewUpstream takes over a listener, and closes it when the test ends.
func NewUpstream(t testing.TB, listener net.Listener) *Upstream {
	const backlog = 64
	u := &Upstream{t: t, conns: make(chan net.Conn, backlog)}
	go func() {
		defer close(u.conns)
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			u.conns <- conn
		}
	}()
	t.Cleanup(func() {
		_ = listener.Close()
		for conn := range u.conns {
			_ = conn.Close()
		}
	})
	return u
}

// Link is the upstream's end of one connection. It reads far ahead of the test, as a socket's buffer would.
type Link struct {
	*Peer
	Connect packet.Connect
}

// Next returns the next connection, with its CONNECT read and not answered.
func (u *Upstream) Next() *Link {
	u.t.Helper()
	const ahead = 16 << 10
	select {
	case conn := <-u.conns:
		l := &Link{Peer: newPeer(u.t, conn, 0, ahead)}
		l.check(l.Connect.Decode(l.Expect(packet.TypeConnect).Body))
		l.Version = l.Connect.Version
		l.AnswerPings(true)
		return l
	case <-time.After(Patience):
		u.t.Fatalf("waited %v for a connection", Patience)
		return nil
	}
}

// Accept answers the next CONNECT in a version, and refuses those in others as an old broker does.
func (u *Upstream) Accept(version packet.Version, answer packet.Connack) *Link {
	u.t.Helper()
	for {
		l := u.Next()
		if l.Version == version {
			l.Send(answer.Append(nil, version))
			return l
		}
		l.Send((&packet.Connack{Reason: packet.UnsupportedProtocolVersion}).Append(nil, packet.V311))
		l.Cut()
	}
}

// AnswerPings says whether pings are answered without the test's seeing them, as they are at first.
func (l *Link) AnswerPings(on bool) { l.answersPings.Store(on) }

// StopReading leaves the connection open and reads no more from it. The link is of no further use.
func (l *Link) StopReading() {
	l.t.Helper()
	l.check(l.Conn.SetReadDeadline(time.Unix(1, 0)))
}

// Grant waits for a SUBSCRIBE, grants it and returns its filters.
func (l *Link) Grant() (filters []packet.Filter) {
	l.t.Helper()
	var request packet.Subscribe
	l.check(request.Decode(l.Version, l.Expect(packet.TypeSubscribe)))
	answer := packet.Suback{Type: packet.TypeSuback, ID: request.ID}
	for f := range request.Filters() {
		filters, answer.Reasons = append(filters, f), append(answer.Reasons, packet.Reason(f.QoS))
	}
	l.Send(answer.Append(nil, l.Version))
	return filters
}
