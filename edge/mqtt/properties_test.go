package mqtt_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func TestPropertiesArriveUnchanged(t *testing.T) {
	properties := number(packet.PayloadFormat, 1).
		WithData(packet.ContentType, []byte("text/plain")).
		WithData(packet.ResponseTopic, []byte("reply/7")).
		WithData(packet.CorrelationData, []byte{0, 0xff}).
		WithUser([]byte("k"), []byte("2")).WithUser(nil, nil).WithUser([]byte("k"), []byte("1"))
	everywhere(t, only5, func(s *site) {
		s.subscriber("absent", "t", 1, durable).Disconnect()
		unreliable, reliable := s.subscriber("qos0", "t", 0), s.subscriber("qos2", "t", 2)
		s.version = packet.V311
		old := s.subscriber("old", "t", 0)
		s.version = packet.V5
		s.publish(carrying(retained("t", "with", 2), properties), message("t", "without", 2))
		old.Take("with", "without")
		equal(s, "live at QoS 0", string(unreliable.Take("with").Properties), string(properties))
		equal(s, "the next message's", string(unreliable.Take("without").Properties), "")
		equal(s, "live at QoS 2", string(reliable.Take("with").Properties), string(properties))
		s.restart()
		equal(s, "stored", string(s.connect("absent", durable).Take("with").Properties), string(properties))
		equal(s, "retained", string(s.subscriber("late", "t", 1).Take("with").Properties), string(properties))
	})
}

func TestMessageExpiry(t *testing.T) {
	timed(t, only5, func(s *site) {
		s.subscriber("sub", "t/#", 1, durable).Disconnect()
		s.publish(carrying(retained("t/short", "short", 1), number(packet.MessageExpiry, 10)),
			carrying(retained("t/long", "long", 1), number(packet.MessageExpiry, 100)), message("t/end", "end", 1))
		time.Sleep(20 * time.Second)
		s.restart()
		time.Sleep(10 * time.Second)

		sub := s.connect("sub", durable)
		equal(s, "seconds left", sub.Take("long").Properties.Number(packet.MessageExpiry, 0), 70)
		sub.Take("end")
		s.wantDrops("sub", core.DropExpired, 1)
		late := s.subscriber("late", "t/#", 0)
		equal(s, "seconds left of the retained one", late.Take("long").Properties.Number(packet.MessageExpiry, 0), 70)
		late.ExpectQuiet(time.Second)
		s.wantDrops(core.OwnerRetained, core.DropExpired, 1)
	})
}

func TestNoLocalAndRetainAsPublished(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		for qos := range core.ExactlyOnce + 1 {
			c := s.connect("c")
			c.SubscribeWith(nil, packet.Filter{Text: []byte("t"), QoS: qos, NoLocal: true, RetainAsPublished: true, RetainHandling: core.ReplayNever})
			c.Publish(message("t", "own", qos))
			c.Ping()
			s.publish(retained("t", "kept", qos), message("t", "plain", qos))
			equal(s, "retain flag", c.Take("kept").Retain, true)
			equal(s, "retain flag", c.Take("plain").Retain, false)
			c.Disconnect()
		}
	})
}

func TestMosquittoBridgeFlagImpliesThoseOptions(t *testing.T) {
	everywhere(t, versions[:2], func(s *site) {
		c := s.subscriber("bridge", "t", 1, func(c *packet.Connect) { c.Bridge = true })
		c.Publish(message("t", "own", 1))
		s.publish(retained("t", "kept", 1))
		equal(s, "retain flag", c.Take("kept").Retain, true)
	})
}

func subscriptionIDs(m packet.Publish) string {
	var ids []uint32
	for id, value := range m.Properties.All() {
		if id == packet.SubscriptionID {
			ids = append(ids, value.Number)
		}
	}
	slices.Sort(ids)
	return fmt.Sprint(ids)
}

func TestOverlappingSubscriptionsGiveOneMessageWithAllIdentifiers(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		sub := s.connect("sub", durable)
		sub.SubscribeWith(number(packet.SubscriptionID, 1), packet.Filter{Text: []byte("a/#"), QoS: 1})
		sub.SubscribeWith(number(packet.SubscriptionID, packet.MaxBody), packet.Filter{Text: []byte("a/+"), QoS: 2})
		for range 2 {
			for qos := range core.ExactlyOnce + 1 {
				s.publish(message("a/b", "both", qos), message("a", "one", qos))
				both, one := sub.Take("both"), sub.Take("one")
				equal(s, "both", fmt.Sprint(subscriptionIDs(both), both.QoS), fmt.Sprint("[1 268435455]", qos))
				equal(s, "one", fmt.Sprint(subscriptionIDs(one), one.QoS), fmt.Sprint("[1]", min(qos, 1)))
			}
			sub.Disconnect()
			s.restart()
			sub = s.connect("sub", durable)
		}
		sub.Subscribe("a/#", 1)
		s.publish(message("a/b", "replaced", 1))
		equal(s, "after subscribing again with none", subscriptionIDs(sub.Take("replaced")), "[268435455]")
	})
}

func TestAliasesFromAClient(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		sub, pub := s.subscriber("sub", "#", 0), s.connect("pub", durable)
		alias := number(packet.TopicAlias, pub.Connack.Properties.Number(packet.TopicAliasMaximum, 0))
		var together []byte
		for _, name := range []string{"a", "", "b", ""} {
			m := carrying(message(name, "x", 0), alias)
			together = m.Append(together, packet.V5)
		}
		pub.Send(together)
		for _, want := range []string{"a", "a", "b", "b"} {
			m := sub.Take("x")
			equal(s, "topic and properties", string(m.Topic)+string(m.Properties), want)
		}
		pub = s.connect("pub", durable)
		pub.Post(carrying(message("", "x", 0), alias))
		equal(s, "an alias of the last connection", pub.ExpectClose(), packet.ProtocolError)
	})
}

func TestAliasesToAClient(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		for qos := range core.ExactlyOnce {
			sub := s.subscriber("sub", "#", qos, with(packet.TopicAliasMaximum, 2))
			var got []string
			for _, name := range []string{"a", "b", "c", "a", "b", "c"} {
				s.publish(message(name, name, qos))
				m := sub.Take(name)
				got = append(got, fmt.Sprintf("%s:%d", m.Topic, m.Properties.Number(packet.TopicAlias, 0)))
			}
			equal(s, "topics and aliases", strings.Join(got, " "), "a:1 b:2 c:0 :1 :2 c:0")
			sub.Disconnect()
		}
	})
}

func TestClientsReceiveMaximumIsKept(t *testing.T) {
	timed(t, only5, func(s *site) {
		sub := s.subscriber("sub", "t", 2, durable, with(packet.ReceiveMaximum, 2))
		s.publish(message("t", "a", 2), message("t", "b", 1), message("t", "c", 1), message("t", "d", 2))
		a, _ := sub.Want("a"), sub.Want("b")
		sub.SendAck(packet.TypePubrec, a.ID, packet.Success)
		sub.ExpectAck(packet.TypePubrel, a.ID, packet.Success)
		sub.ExpectQuiet(time.Minute)
		s.publish(message("t", "not counted", 0))
		sub.Take("not counted")
		sub.SendAck(packet.TypePubcomp, a.ID, packet.Success)
		sub.Want("c")
		sub.ExpectQuiet(time.Minute)

		sub = s.connect("sub", durable, with(packet.ReceiveMaximum, 1))
		for _, payload := range []string{"b", "c", "d"} {
			m := sub.Want(payload)
			sub.ExpectQuiet(time.Minute)
			sub.Acknowledge(m)
		}
	})
}

func TestRefusedDeliveryIsNotRepeated(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		sub := s.subscriber("sub", "t", 2, durable, with(packet.ReceiveMaximum, 1))
		s.publish(message("t", "one", 1), message("t", "two", 2), message("t", "end", 1))
		sub.SendAck(packet.TypePuback, sub.Want("one").ID, packet.UnspecifiedError)
		sub.SendAck(packet.TypePubrec, sub.Want("two").ID, packet.UnspecifiedError)
		sub.Want("end")
		s.connect("sub", durable).Take("end")
	})
}

func TestBrokersReceiveMaximumBindsOnlyQoS2(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		pub := s.connect("pub")
		most := uint16(pub.Connack.Properties.Number(packet.ReceiveMaximum, 0))
		burst := func(qos core.QoS, count uint16) {
			var packets []byte
			for id := range count {
				packets = (&packet.Publish{Topic: []byte("t"), QoS: qos, ID: id + 1}).Append(packets, packet.V5)
			}
			pub.Send(packets)
			for id := range count {
				pub.ExpectAck(packet.TypePuback+packet.Type(qos-1), id+1, packet.Success)
			}
		}
		burst(1, most+100)
		burst(2, most)
		burst(2, 1) // a repeat takes no more
		pub.Post(packet.Publish{Topic: []byte("t"), QoS: 2, ID: most + 1})
		equal(s, "reason", pub.ExpectClose(), packet.ReceiveMaximumExceeded)
	})
}

func TestClientsMaximumPacketSizeIsKept(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		const limit = 100
		for qos := range core.ExactlyOnce + 1 {
			name, fits := fmt.Sprint("sub", qos), message("t", "", qos)
			fits.Payload = []byte(noise(0, limit-fits.Length(packet.V5)))
			sub := s.subscriber(name, "t", qos, with(packet.MaximumPacketSize, limit), with(packet.ReceiveMaximum, 1))
			s.publish(message("t", string(fits.Payload)+"!", qos), fits, message("t", "end", qos))
			sub.Take(string(fits.Payload), "end")
			sub.Disconnect()
			s.wantDrops(name, core.DropTooLarge, 1)
		}
	})
}

func TestBrokersMaximumPacketSizeIsExact(t *testing.T) {
	inBubble(t, packet.V5, mqtttest.Settings{MaxPacket: 100}, func(s *site) {
		c, m := s.connect("c"), message("t", "", 1)
		equal(s, "stated limit", c.Connack.Properties.Number(packet.MaximumPacketSize, 0), 100)
		m.Payload = make([]byte, 100-m.Length(packet.V5))
		c.Publish(m)
		m.Payload = append(m.Payload, 0)
		c.Post(m)
		equal(s, "reason", c.ExpectClose(), packet.PacketTooLarge)
	})
}
