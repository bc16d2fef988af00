package mqtt_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

const share = "$share/g/t"

func TestSharedSubscriptionTakesTurns(t *testing.T) {
	everywhere(t, oldAndNew, func(s *site) {
		s.publish(retained("t", "never replayed to a group", 1))
		for qos := range core.ExactlyOnce + 1 {
			members := []*mqtttest.Client{s.subscriber("a", share, qos), s.subscriber("b", share, qos), s.subscriber("c", share, qos)}
			other := s.subscriber("other", "$share/other/t", qos)
			messages, payloads := series("t", qos, 30, 0)
			s.publish(messages...)
			seen := map[string]bool{}
			for _, member := range members {
				for range 10 {
					m := member.Receive()
					member.Acknowledge(m)
					equal(s, "QoS", m.QoS, qos)
					seen[string(m.Payload)] = true
				}
			}
			for _, payload := range payloads {
				equal(s, "a member got "+payload, seen[payload], true)
			}
			other.Take(payloads...)
			for _, c := range append(members, other) {
				c.Disconnect()
			}
		}
	})
}

func TestDeadMembersMessagesGoToAnother(t *testing.T) {
	for name, session := range map[string]option{"clean": keepAlive(0), "durable": durable} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, oldAndNew, func(s *site) {
				dying := s.subscriber("dying", share, 1, session)
				messages, payloads := series("t", 1, 10, 0)
				s.publish(messages...)
				dying.Take(payloads[:3]...)
				dying.Want(payloads[3])
				survivor := s.subscriber("survivor", share, 1)
				s.cut("dying", dying)
				survivor.Take(payloads[3:]...)
			})
		})
	}
}

// [MQTT-4.8.2-4], [MQTT-4.8.2-5]
func TestSharedExactlyOnceDeliveryStaysWithItsMember(t *testing.T) {
	everywhere(t, oldAndNew, func(s *site) {
		first := s.subscriber("first", share, 2, durable)
		s.publish(message("t", "begun", 2))
		begun := first.Want("begun")
		s.subscriber("second", share, 2, durable)
		s.cut("first", first)
		s.restart()
		second := s.connect("second", durable)
		s.publish(message("t", "next", 2))
		second.Take("next")
		equal(s, "identifier", s.connect("first", durable).Take("begun").ID, begun.ID)

		clean := s.subscriber("clean", "$share/h/u", 2)
		s.publish(message("u", "dies with its member", 2))
		clean.Receive()
		second.Subscribe("$share/h/u", 2)
		s.cut("clean", clean)
		s.publish(message("u", "end", 2))
		second.Take("end")
	})
}

func TestGroupKeepsItsBacklogForAnyMember(t *testing.T) {
	for qos := core.AtLeastOnce; qos <= core.ExactlyOnce; qos++ {
		everywhere(t, only5, func(s *site) {
			s.subscriber("a", share, qos, durable).Disconnect()
			s.subscriber("b", share, qos, durable).Disconnect()
			messages, payloads := series("t", qos, 300, 0)
			s.publish(messages...)
			s.restart()
			b := s.connect("b", durable)
			b.Take(payloads...)
			b.Disconnect()
			s.restart()
			s.publish(message("t", "end", qos))
			s.connect("a", durable).Take("end")
		})
	}
}

func TestGroupEndsWithItsLastMember(t *testing.T) {
	everywhere(t, only5, func(s *site) {
		c := s.subscriber("c", share, 1, durable, with(packet.ReceiveMaximum, 1))
		s.publish(message("t", "in flight", 1), message("t", "queued", 1))
		inFlight := c.Want("in flight")
		equal(s, "UNSUBACK", c.Request(packet.TypeUnsubscribe, nil, packet.Filter{Text: []byte(share)})[0], packet.Success)
		c.Acknowledge(inFlight)
		c.SubscribeWith(number(packet.SubscriptionID, 9), packet.Filter{Text: []byte(share), QoS: 1})
		s.publish(message("t", "end", 1))
		equal(s, "subscription identifiers", subscriptionIDs(c.Take("end")), "[9]")
	})
}

func TestStalledMemberDoesNotStarveTheGroup(t *testing.T) {
	timed(t, only5, func(s *site) {
		s.subscriber("stalled", share, 1, with(packet.ReceiveMaximum, 2))
		// The client's reader takes the first, and the second stays in the broker's output.
		enough, _ := series("t", 1, 2, 1<<20)
		s.publish(enough[0])
		synctest.Wait()
		s.publish(enough[1])
		synctest.Wait()
		healthy := s.subscriber("healthy", share, 1)
		healthy.ExpectQuiet(time.Second)
		s.publish(message("t", "next", 1))
		healthy.Take("next")
	})
}
