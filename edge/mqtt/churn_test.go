package mqtt_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// receiver is the client's half of a session, which outlives its connections.
type receiver struct {
	// open are the identifiers of QoS 2 messages that have not been released.
	open map[uint16]bool
	got  []string
}

func (r *receiver) handleNext(s *site, c *mqtttest.Client) {
	f := c.Next()
	if f.Type() == packet.TypePubrel {
		var release packet.Ack
		s.check(release.Decode(s.version, f))
		delete(r.open, release.ID)
		c.SendAck(packet.TypePubcomp, release.ID, packet.Success)
		return
	}
	var m packet.Publish
	equal(s, "packet", f.Type(), packet.TypePublish)
	s.check(m.Decode(s.version, f))
	equal(s, "QoS", m.QoS, core.ExactlyOnce)
	if !r.open[m.ID] {
		r.open[m.ID], r.got = true, append(r.got, string(m.Payload))
	}
	c.SendAck(packet.TypePubrec, m.ID, packet.Success)
}

func TestExactlyOnceHoldsThroughCutsTakeoversAndRestarts(t *testing.T) {
	for name, filter := range map[string]string{"own": "t", "shared": share} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, oldAndNew, func(s *site) {
				const rounds, each = 30, 15
				random, r := rand.New(rand.NewPCG(uint64(s.version), 1)), receiver{open: map[uint16]bool{}}
				messages, payloads := series("t", 2, rounds*each, 0)
				c := s.subscriber("sub", filter, 2, durable)
				for round := range rounds {
					s.publish(messages[round*each:][:each]...)
					for until := len(r.got) + random.IntN(each+1); len(r.got) < until; {
						r.handleNext(s, c)
					}
					switch random.IntN(8) {
					case 0:
						s.restart()
					case 1, 2, 3, 4:
						c.Cut()
					}
					c = s.connect("sub", durable, with(packet.ReceiveMaximum, 1+random.Uint32N(20)))
				}
				for len(r.got) < len(payloads) || len(r.open) > 0 {
					r.handleNext(s, c)
				}
				for i, payload := range r.got {
					equal(s, "message "+strconv.Itoa(i), payload, payloads[i])
				}
			})
		})
	}
}

func TestConcurrentPublishersKeepTheirOwnOrder(t *testing.T) {
	const publishers, each = 4, 500
	everywhere(t, only5, func(s *site) {
		subscribers := []*mqtttest.Client{s.subscriber("qos0", "#", 0), s.subscriber("clean", "#", 1), s.subscriber("durable", "+", 1, durable)}
		written := make(chan error, publishers)
		for i := range publishers {
			var packets []byte
			for n := range each {
				m := message(strconv.Itoa(i), strconv.Itoa(n), 1)
				m.ID = uint16(n + 1)
				packets = m.Append(packets, s.version)
			}
			conn := s.connect("pub" + strconv.Itoa(i)).Conn
			go func() {
				_, err := conn.Write(packets)
				written <- err
			}()
		}
		for _, sub := range subscribers {
			next := map[string]int{}
			for range publishers * each {
				m := sub.Receive()
				sub.Acknowledge(m)
				equal(s, "from "+string(m.Topic), string(m.Payload), strconv.Itoa(next[string(m.Topic)]))
				next[string(m.Topic)]++
			}
		}
		for range publishers {
			s.check(<-written)
		}
	})
}
