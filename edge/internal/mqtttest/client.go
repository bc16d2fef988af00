package mqtttest

import (
	"net"
	"testing"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// Client is the client's end of a connection. It reads hardly more than it is asked for,
// so a test makes a slow subscriber by leaving it alone.
type Client struct {
	*Peer
	// Connack is the answer to Connect.
	Connack packet.Connack
}

// NewClient takes over a connection, and closes it when the test ends. It sends nothing yet.
func NewClient(t testing.TB, conn net.Conn, version packet.Version) *Client {
	return &Client{Peer: newPeer(t, conn, version, 0)}
}

// Connect sends CONNECT in the client's version, and returns the reason in the answer.
func (c *Client) Connect(connect packet.Connect) packet.Reason {
	c.t.Helper()
	connect.Version = c.Version
	c.Send(connect.Append(nil))
	c.check(c.Connack.Decode(c.Version, c.Expect(packet.TypeConnack).Body))
	return c.Connack.Reason
}

// Request sends a SUBSCRIBE or an UNSUBSCRIBE, and returns the reasons in the answer.
func (c *Client) Request(t packet.Type, properties packet.Properties, filters ...packet.Filter) []packet.Reason {
	c.t.Helper()
	request := packet.Subscribe{Type: t, ID: c.newID(), Properties: properties}
	for _, f := range filters {
		request.Add(c.Version, f)
	}
	c.Send(request.Append(nil, c.Version))
	var answer packet.Suback
	if c.check(answer.Decode(c.Version, c.Expect(t+1))); answer.ID != request.ID {
		c.t.Fatalf("%s has identifier %d, want %d", answer.Type, answer.ID, request.ID)
	}
	return answer.Reasons
}

// SubscribeWith requires that the filter is granted as asked.
func (c *Client) SubscribeWith(properties packet.Properties, f packet.Filter) {
	c.t.Helper()
	if got := c.Request(packet.TypeSubscribe, properties, f); len(got) != 1 || got[0] != packet.Reason(f.QoS) {
		c.t.Fatalf("subscribing to %q at QoS %d: got %v", f.Text, f.QoS, got)
	}
}

// Subscribe is SubscribeWith no options.
func (c *Client) Subscribe(filter string, qos core.QoS) {
	c.t.Helper()
	c.SubscribeWith(nil, packet.Filter{Text: []byte(filter), QoS: qos})
}

// Ping returns once the broker has read all that was sent before.
func (c *Client) Ping() {
	c.t.Helper()
	c.Send(packet.AppendEmpty(nil, packet.TypePingreq))
	c.Expect(packet.TypePingresp)
}

// Disconnect says goodbye, and returns once the broker has closed the connection.
func (c *Client) Disconnect() {
	c.t.Helper()
	c.Send((&packet.Disconnect{}).Append(nil, c.Version))
	if reason := c.ExpectClose(); reason != packet.Success {
		c.t.Fatalf("the answer to DISCONNECT was %v", reason)
	}
}
