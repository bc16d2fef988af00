package edge_test

import (
	"context"
	"fmt"
	"net"
	"testing"

	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func TestARunningBrokerRetriesWhatItSetAside(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	upstream := mqtttest.NewUpstream(t, listener)
	b := open(t, settings(t, fmt.Sprintf("[[bridge]]\nname = 'up'\nurl = 'mqtt://%s'\nforward = ['#']\n", listener.Addr())))
	if b.Aside("down") != nil || b.LinkAddr() != nil {
		t.Error("there is a bridge or a listener that the settings lack")
	}
	link, c := upstream.Accept(packet.V5, packet.Connack{}), connect(t, b, "c")
	c.Publish(mqtttest.Message("t", "refused", 1), mqtttest.Message("t", "taken", 1))
	link.SendAck(packet.TypePuback, link.Want("refused").ID, packet.NotAuthorized)
	link.Take("taken")

	// Nothing says when the move has been synced, and a review shows only what has.
	ctx, cancel := context.WithTimeout(t.Context(), mqtttest.Patience)
	defer cancel()
	for found := false; !found; {
		check(t, b.Aside("up").Review(ctx, func(*bridge.Kept) bridge.Fate {
			found = true
			return bridge.Retry
		}))
	}
	link.Take("refused")
}
