package mqtt_test

import (
	"testing"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func TestWhatWasStoredAtQoS2StaysSoAfterUnsubscribing(t *testing.T) {
	timed(t, only5, func(s *site) {
		c := s.subscriber("c", "t", 2, durable, with(packet.ReceiveMaximum, 1))
		c.Subscribe("other", 1)
		s.publish(message("other", "first", 1), message("t", "stored", 2), message("other", "last", 2))
		c.Want("first")
		c.Request(packet.TypeUnsubscribe, nil, packet.Filter{Text: []byte("t")})
		s.restart()
		c = s.connect("c", durable)
		equal(s, "QoS", c.Take("first", "stored").QoS, core.ExactlyOnce)
		equal(s, "QoS of the other", c.Take("last").QoS, core.AtLeastOnce)
	})
}
