package mqtt_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func TestDeliveryIsInOrderAtTheLowerQoS(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		for granted := range core.ExactlyOnce + 1 {
			for sent := range core.ExactlyOnce + 1 {
				name := fmt.Sprintf("q/%d/%d", granted, sent)
				sub := s.subscriber("sub", name, granted)
				messages, payloads := series(name, sent, 20, 0)
				s.publish(messages...)
				for _, payload := range payloads {
					m := sub.Take(payload)
					if m.QoS != min(granted, sent) || m.Duplicate || m.Retain || string(m.Topic) != name {
						s.Fatalf("%s: got %+v", name, m)
					}
				}
				sub.Disconnect()
			}
		}
	})
}

func TestWildcardsAndUnsubscribing(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		sub := s.subscriber("sub", "+/x/#", 1)
		sub.Subscribe("end", 1)
		s.publish(message("$SYS/x", "dollar", 1), message("a/y", "other", 1), message("a/x", "parent", 1), message("/x/b/c", "deep", 1))
		sub.Take("parent", "deep")
		got := sub.Request(packet.TypeUnsubscribe, nil, packet.Filter{Text: []byte("+/x/#")}, packet.Filter{Text: []byte("never")})
		var want []packet.Reason
		if s.version == packet.V5 {
			want = []packet.Reason{packet.Success, packet.NoSubscriptionExisted}
		}
		if !slices.Equal(got, want) {
			s.Fatalf("UNSUBACK has %v, want %v", got, want)
		}
		s.publish(message("a/x", "late", 1), message("end", "end", 1))
		sub.Take("end")
	})
}

func TestRepeatedExactlyOncePublishIsRoutedOnce(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		s.subscriber("sub", "t", 2, durable).Disconnect()
		m := message("t", "once", 2)
		m.ID = 7
		for range 2 {
			pub := s.connect("pub", durable)
			for range 2 {
				pub.Post(m)
				pub.ExpectAck(packet.TypePubrec, 7, packet.Success)
				m.Duplicate = true
			}
			s.restart()
		}
		pub := s.connect("pub", durable)
		pub.SendAck(packet.TypePubrel, 7, packet.Success)
		pub.ExpectAck(packet.TypePubcomp, 7, packet.Success)
		m.Payload, m.Duplicate = []byte("same id, new message"), false
		pub.Publish(m)
		s.connect("sub", durable).Take("once", "same id, new message")
	})
}

func TestAcknowledgementWaitsForTheDiskAndPingDoesNot(t *testing.T) {
	timed(t, versions, func(s *site) {
		sub, pub := s.subscriber("sub", "t", 1, durable), s.connect("pub")
		resume := s.broker.Disk.Stall()
		defer resume()
		first, second := pub.Post(message("t", "one", 1)), pub.Post(message("t", "two", 2))
		pub.Ping()
		pub.ExpectQuiet(time.Minute)
		sub.ExpectQuiet(time.Minute)
		resume()
		pub.ExpectAck(packet.TypePuback, first, packet.Success)
		pub.ExpectAck(packet.TypePubrec, second, packet.Success)
		sub.Take("one", "two")
	})
}

func TestNothingIsRepeatedOnALiveConnection(t *testing.T) {
	timed(t, versions, func(s *site) {
		sub := s.subscriber("sub", "t", 2, durable)
		s.publish(message("t", "one", 1), message("t", "two", 2))
		sub.Want("one")
		sub.Want("two")
		sub.ExpectQuiet(24 * time.Hour)
	})
}

func TestPacketsSplitAtEveryByte(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		sub, pub := s.subscriber("sub", "t", 0), s.raw()
		m := message("t", noise(1, 300), 0)
		stream := (&packet.Connect{Version: s.version, ClientID: []byte("pub"), CleanStart: true}).Append(nil)
		for _, b := range m.Append(m.Append(stream, s.version), s.version) {
			pub.Send([]byte{b})
		}
		sub.Take(string(m.Payload), string(m.Payload))
	})
}

func TestPacketsBehindConnectAreAnsweredInOrder(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		connect := packet.Connect{Version: s.version, ClientID: []byte("hasty"), Properties: number(packet.SessionExpiry, 60)}
		request := packet.Subscribe{Type: packet.TypeSubscribe, ID: 1}
		request.Add(s.version, packet.Filter{Text: []byte("t"), QoS: 1})
		m := message("t", "own", 1)
		m.ID = 2
		c := s.raw()
		c.Send(m.Append(request.Append(connect.Append(nil), s.version), s.version))
		c.Expect(packet.TypeConnack)
		c.Expect(packet.TypeSuback)
		c.ExpectAck(packet.TypePuback, 2, packet.Success)
		c.Take("own")
	})
}

func TestLargePayloads(t *testing.T) {
	var payloads []string
	for i, size := range []int{core.LargePayload - 8, core.LargePayload, core.LargePayload + 1, 300 << 10, 3 << 20} {
		payloads = append(payloads, noise(uint64(i), size), "small")
	}
	everywhere(t, oldAndNew, func(s *site) {
		s.subscriber("absent", "big/#", 1, durable).Disconnect()
		unreliable, reliable := s.subscriber("qos0", "big/#", 0), s.subscriber("qos2", "big/#", 2)
		for i, payload := range payloads {
			s.publish(retained(fmt.Sprint("big/", i), payload, 2))
			unreliable.Take(payload)
			reliable.Take(payload)
		}
		s.restart()
		s.connect("absent", durable).Take(payloads...)
		s.subscriber("late0", "big/#", 0).Take(payloads...)
		s.subscriber("late1", "big/#", 1).Take(payloads...)
	})
}

func TestRetainedMessages(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		live := s.subscriber("live", "r/a", 1)
		s.publish(retained("r/a", "old", 1), retained("r/a", "new", 2), message("r/a", "passing", 1),
			retained("r/b", "gone", 1), retained("r/b", "", 1), retained("r/c", "weak", 0), retained("$r/d", "dollar", 1))
		equal(s, "retain flag of a live message", live.Take("old").Retain, false)
		s.restart()

		sub := s.subscriber("late", "+/+", 1)
		got := map[string]string{}
		for range 2 {
			m := sub.Receive()
			got[string(m.Topic)] = fmt.Sprint(string(m.Payload), " ", m.QoS, m.Retain)
		}
		equal(s, "replayed", fmt.Sprint(got), "map[r/a:new 1 true r/c:weak 0 true]")
		s.publish(message("r/z", "end", 1))
		sub.Take("end")
	})
}

func TestThousandsOfRetainedMessagesAreReplayed(t *testing.T) {
	messages, payloads := series("", 1, 3000, 100)
	for i := range messages {
		messages[i].Topic, messages[i].Retain = fmt.Appendf(nil, "r/%04d", i), true
	}
	everywhere(t, only5, func(s *site) {
		s.publish(messages...)
		s.subscriber("qos0", "r/#", 0).Take(payloads...)
		s.subscriber("qos1", "r/+", 1, durable, with(packet.ReceiveMaximum, 50)).Take(payloads...)
	})
}

func TestReplayGoesOnAfterAReconnect(t *testing.T) {
	messages, payloads := series("", 1, 200, 2000)
	for i := range messages {
		messages[i].Topic, messages[i].Retain = fmt.Appendf(nil, "r/%04d", i), true
	}
	everywhere(t, only5, func(s *site) {
		s.publish(messages...)
		sub := s.subscriber("sub", "r/#", 1, durable, with(packet.ReceiveMaximum, 1))
		sub.Take(payloads[:5]...)
		sub.Disconnect()
		s.connect("sub", durable).Take(payloads[5:]...)
	})
}

func TestRetainHandling(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		s.publish(retained("r", "kept", 0))
		for handling, replays := range map[core.Replay][2]bool{
			core.ReplayAlways: {true, true}, core.ReplayIfNew: {true, false}, core.ReplayNever: {false, false},
		} {
			sub := s.connect("sub")
			for _, replayed := range replays {
				sub.SubscribeWith(nil, packet.Filter{Text: []byte("r"), RetainHandling: handling})
				if sub.Publish(message("r", "end", 0)); replayed {
					sub.Take("kept")
				}
				sub.Take("end")
			}
			sub.Disconnect()
		}
	})
}
