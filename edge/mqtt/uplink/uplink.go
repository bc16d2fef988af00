// Package uplink connects a bridge to any MQTT broker.
package uplink

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/topic"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

const (
	connectPatience = 15 * time.Second
	// oldWindow is the window for MQTT 3.1.1, where an upstream cannot state one.
	oldWindow = 64
	maxWindow = 4096
	// receiveMaximum is how many messages the upstream may have unacknowledged.
	receiveMaximum = 256
)

// Options describe an upstream.
type Options struct {
	// URL names it in logs.
	URL string
	// Dial opens a connection to it.
	Dial               func(context.Context) (net.Conn, error)
	ClientID           string
	Username, Password string
	KeepAlive          time.Duration
	// QoS is the highest at which messages are sent and received.
	QoS core.QoS
	// StatusTopic, if not empty, is the upstream's name for a topic on which it retains bridge.Online or bridge.Offline.
	StatusTopic string
	Limits      Limits
	// Receive is the filters to subscribe to, as the upstream names them. They must be valid.
	Receive []string
	// MaxPacket is the longest packet that may be received.
	MaxPacket int
	Logger    *slog.Logger
}

// Uplink implements bridge.Uplink.
type Uplink struct {
	options Options
	// receive is options.Receive without the names of shared subscriptions, and shared is those that had one.
	receive, shared []string
	echoes          echoes
	// fellBack is set if at the last attempt the upstream hung up on MQTT 5 and then took 3.1.1.
	fellBack bool
	// subscribed is set once the upstream's session is known to have this run's filters.
	subscribed bool
}

// New returns an uplink. It connects only when asked.
func New(options Options) *Uplink {
	u := &Uplink{options: options}
	for _, text := range options.Receive {
		group, filter, _ := topic.SplitShare(text)
		if u.receive = append(u.receive, filter); group != "" {
			u.shared = append(u.shared, filter)
		}
	}
	return u
}

func (u *Uplink) String() string { return u.options.URL }

var (
	errVersion    = errors.New("the upstream does not speak this version of MQTT")
	errUnanswered = errors.New("waiting for CONNACK")
	errMaybeOld   = errors.New("the upstream hung up on MQTT 5 and took 3.1.1; trying 5 once more")
)

// Connect implements bridge.Uplink. It tries MQTT 5 first each time, since the upstream may have been upgraded.
func (u *Uplink) Connect(ctx context.Context, in *bridge.Inlet, w core.Waker) (bridge.Link, error) {
	l, err := u.connect(ctx, packet.V5)
	hungUp, again := errors.Is(err, errUnanswered), u.fellBack
	if hungUp || errors.Is(err, errVersion) {
		l, err = u.connect(ctx, packet.V311)
	}
	if u.fellBack = hungUp && err == nil; u.fellBack && !again {
		// Some old brokers hang up instead of refusing, but so does a new one that is
		// starting. A link in 3.1.1 carries no properties, so it has to happen twice.
		_ = l.conn.Close()
		err = errMaybeOld
	}
	if err != nil {
		return nil, err
	}
	l.start(ctx, in, w)
	return l, nil
}

func (u *Uplink) connect(ctx context.Context, version packet.Version) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, connectPatience)
	defer cancel()
	conn, err := u.options.Dial(ctx)
	if err != nil {
		return nil, err
	}
	l := &link{uplink: u, conn: conn, line: bridge.NewLine(conn), version: version, awaited: map[uint16]bridge.Answer{}}
	l.input = bufio.NewReaderSize(l.line, inputBytes)
	disarm := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = l.greet(ctx)
	if !disarm() {
		err = fmt.Errorf("the upstream did not answer CONNECT: %w", ctx.Err())
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return l, nil
}

func (u *Uplink) connectPacket(version packet.Version) *packet.Connect {
	o := &u.options
	c := &packet.Connect{
		Version: version, ClientID: []byte(o.ClientID), KeepAlive: uint16(o.KeepAlive / time.Second),
		// The upstream needs a session only to keep what waits for this broker.
		CleanStart: len(o.Receive) == 0,
	}
	if !c.CleanStart {
		c.Properties = c.Properties.WithNumber(packet.SessionExpiry, math.MaxUint32).WithNumber(packet.ReceiveMaximum, receiveMaximum)
	}
	if o.Username != "" {
		c.Username = []byte(o.Username)
	}
	if o.Password != "" {
		c.Password = []byte(o.Password)
	}
	return c
}

// greet exchanges CONNECT and CONNACK, and takes on the limits that the upstream states.
func (l *link) greet(ctx context.Context) error {
	u := l.uplink
	if _, err := l.conn.Write(u.connectPacket(l.version).Append(nil)); err != nil {
		return err
	}
	f, _, err := l.readFrame(ctx)
	var ack packet.Connack
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", errUnanswered, err)
	case f.Type() != packet.TypeConnack:
		return fmt.Errorf("the upstream answered CONNECT with %s: is it an MQTT broker?", f.Type())
	}
	if err := ack.Decode(l.version, f.Body); err != nil {
		return err
	}
	// An old broker may misread the properties and find fault with some other field. Its refusal has the old length.
	const oldLength = 2
	switch {
	case ack.Reason == packet.UnsupportedProtocolVersion, l.version == packet.V5 && ack.Reason.Failed() && len(f.Body) == oldLength:
		return errVersion
	case ack.Reason.Failed():
		return refusal("the connection", ack.Reason, ack.Properties)
	case ack.Properties.Number(packet.MaximumQoS, 1) == 0:
		return errors.New("the upstream takes only QoS 0, so it could never acknowledge a message")
	}
	l.window = oldWindow
	if l.version == packet.V5 {
		l.window = int(min(ack.Properties.Number(packet.ReceiveMaximum, maxWindow), maxWindow))
	}
	l.maxPacket = int(min(ack.Properties.Number(packet.MaximumPacketSize, packet.MaxBody), packet.MaxBody))
	l.retains = ack.Properties.Number(packet.RetainAvailable, 1) == 1
	l.keepAlive = u.options.KeepAlive
	if seconds := ack.Properties.Number(packet.ServerKeepAlive, 0); seconds > 0 {
		l.keepAlive = min(l.keepAlive, time.Duration(seconds)*time.Second)
	}
	if u.subscribed = u.subscribed && ack.SessionPresent; !u.subscribed && len(u.options.Receive) > 0 {
		request := packet.Subscribe{Type: packet.TypeSubscribe, ID: subscribeID}
		for i, filter := range u.options.Receive {
			request.Add(l.version, packet.Filter{
				Text: []byte(filter), QoS: core.AtLeastOnce, NoLocal: filter == u.receive[i], // [MQTT-3.8.3-4]
				RetainAsPublished: true, RetainHandling: core.ReplayIfNew,
			})
		}
		l.output = request.Append(l.output, l.version)
	}
	return nil
}

func refusal(what string, reason packet.Reason, properties packet.Properties) error {
	if text, found := properties.Get(packet.ReasonString); found {
		return fmt.Errorf("the upstream refused %s: %v (%.200q)", what, reason, text.Data)
	}
	return fmt.Errorf("the upstream refused %s: %v", what, reason)
}
