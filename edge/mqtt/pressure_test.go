package mqtt_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// flood is more than the broker and the kernel together buffer for a subscriber that does not read.
func flood(qos core.QoS) ([]packet.Publish, []string) { return series("t", qos, 2000, 8<<10) }

func TestSlowQoS0SubscriberLosesTheOldestAndSlowsNobody(t *testing.T) {
	messages, payloads := flood(0)
	everywhere(t, only5, func(s *site) {
		slow, quick, pub := s.subscriber("slow", "t", 0, with(packet.TopicAliasMaximum, 1)), s.subscriber("quick", "t", 0), s.connect("pub")
		const step = 20
		for i := 0; i < len(messages); i += step {
			pub.Publish(messages[i : i+step]...)
			quick.Take(payloads[i : i+step]...)
		}
		pub.Ping()
		received := 0
		for last := -1; last < len(messages)-1; received++ {
			m := slow.Receive()
			text, _, _ := strings.Cut(string(m.Payload), " ")
			n, err := strconv.Atoi(text)
			if err != nil || n <= last || string(m.Payload) != payloads[n] || received == 0 && len(m.Topic) == 0 {
				s.Fatalf("after message %d came %.20q on %q", last, m.Payload, m.Topic)
			}
			last = n
		}
		equal(s, "some were dropped", received < len(messages), true)
		s.wantDrops("slow", core.DropSlow, int64(len(messages)-received))
		s.wantDrops("quick", core.DropSlow, 0)
	})
}

func TestSlowCleanQoS1SubscriberLosesNothing(t *testing.T) {
	messages, payloads := flood(1)
	everywhere(t, only5, func(s *site) {
		slow := s.subscriber("slow", "t", 1)
		s.publish(messages...)
		if s.broker != nil {
			equal(s, "the backlog has spilled to the disk", s.broker.Disk.Usage() > 1<<20, true)
		}
		slow.Take(payloads...)
		equal(s, "kinds of drop", len(s.drops()), 0)
	})
}

const quota = 4 << 20

func TestProducerWaitsAtTheQuotaAndResumes(t *testing.T) {
	messages, payloads := series("t", 1, 600, 8<<10)
	for _, version := range oldAndNew {
		inBubble(t, version, mqtttest.Settings{Quota: quota}, func(s *site) {
			s.subscriber("sub", "t", 1, durable).Disconnect()
			pub := s.connect("pub", keepAlive(2))
			var packets []byte
			for i, m := range messages {
				m.ID = uint16(i + 1)
				packets = m.Append(packets, version)
			}
			written := make(chan error, 1)
			go func() {
				_, err := pub.Conn.Write(packets)
				written <- err
			}()
			pub.ExpectAck(packet.TypePuback, 1, packet.Success)
			select {
			case err := <-written:
				s.Fatalf("the broker took more than its quota: %v", err)
			case <-time.After(time.Minute):
			}
			equal(s, "within the quota", s.broker.Disk.Usage() <= quota, true)

			s.connect("sub", durable).Take(payloads...)
			for id := 2; id <= len(messages); id++ {
				pub.ExpectAck(packet.TypePuback, uint16(id), packet.Success)
			}
			s.check(<-written)
			equal(s, "kinds of drop", len(s.drops()), 0)
		})
	}
}

// fillDisk leaves only the reserve, and restarts so that the store measures it.
func (s *site) fillDisk() {
	s.broker.Disk.Foreign.Store(quota * 5 / 8)
	s.restart()
}

func TestFullDiskHoldsBackOnlyWhatNeedsIt(t *testing.T) {
	inBubble(t, packet.V5, mqtttest.Settings{Quota: quota}, func(s *site) {
		s.subscriber("c", "stored", 2, durable).Disconnect()
		s.publish(message("stored", "owed", 1))
		s.fillDisk()
		live, c := s.subscriber("live", "live", 1), s.connect("c", durable, with(packet.ReceiveMaximum, 1))
		owed, long := c.Want("owed"), noise(0, 1000) // more than the delivery earns of the reserve
		first, second := c.Post(message("stored", long, 2)), c.Post(message("stored", "second", 1))
		c.Post(message("live", "overtakes", 0))
		live.Take("overtakes")
		s.publish(message("live", "needs no disk", 1), retained("other", "not kept", 0))
		live.Take("needs no disk")
		s.wantDrops(core.OwnerRetained, core.DropNoRoom, 1)
		c.Acknowledge(owed)
		c.Ping()
		c.ExpectQuiet(time.Minute)

		s.broker.Disk.Foreign.Store(0)
		c.ExpectAck(packet.TypePubrec, first, packet.Success)
		c.ExpectAck(packet.TypePuback, second, packet.Success)
		c.Take(long, "second")
	})
}

func TestAcknowledgementsBehindBlockedPublishesAreStillRead(t *testing.T) {
	inBubble(t, packet.V5, mqtttest.Settings{Quota: quota}, func(s *site) {
		s.subscriber("c", "t", 1, durable).Disconnect()
		s.subscriber("sink", "u", 1, durable).Disconnect()
		s.publish(message("t", "owed", 1), message("t", "next", 1))
		s.fillDisk()
		c := s.connect("c", durable, with(packet.ReceiveMaximum, 1))
		owed := c.Want("owed")
		messages, payloads := series("u", 1, 3, 60<<10)
		first := c.Post(messages[0])
		c.Post(messages[1])
		c.Post(messages[2])
		c.Acknowledge(owed)
		c.Want("next")

		s.broker.Disk.Foreign.Store(0)
		c.ExpectAck(packet.TypePuback, first, packet.Success)
		equal(s, "reason", c.ExpectClose(), packet.QuotaExceeded)
		s.logs.Await("client=c ", "the store was full")
		s.publish(messages[1:]...)
		s.connect("sink", durable).Take(payloads...)
	})
}

func TestARelayThatAcknowledgesLastDrainsAFullStore(t *testing.T) {
	messages, payloads := series("in", 1, 20, 1000)
	inBubble(t, packet.V5, mqtttest.Settings{Quota: quota}, func(s *site) {
		s.subscriber("relay", "in", 1, durable).Disconnect()
		s.subscriber("sink", "out", 1, durable).Disconnect()
		s.publish(messages...)
		time.Sleep(time.Second)
		s.fillDisk()
		relay := s.connect("relay", durable, with(packet.ReceiveMaximum, 1))
		for _, payload := range payloads {
			m := relay.Want(payload)
			relay.Publish(message("out", payload, 1))
			relay.Acknowledge(m)
		}
		relay.Post(message("out", "unearned", 1))
		relay.ExpectQuiet(time.Minute)
		s.connect("sink", durable).Take(payloads...)
	})
}
