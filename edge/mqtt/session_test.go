package mqtt_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// told returns the reason that a client of the site's version learns for a close.
func (s *site) told(reason packet.Reason) packet.Reason {
	if s.version < packet.V5 {
		return packet.Success
	}
	return reason
}

func TestSessionKeepsMessagesUntilACleanStart(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		sub := s.subscriber("sub", "t", 2, durable)
		equal(s, "a new session is present", sub.Connack.SessionPresent, false)
		sub.Disconnect()
		s.publish(message("t", "zero", 0), message("t", "one", 1), message("t", "two", 2))
		s.wantDrops(core.OwnerAbsent, core.DropAbsent, 1)
		s.restart()

		sub = s.connect("sub", durable)
		equal(s, "the session is present", sub.Connack.SessionPresent, s.version > packet.V31)
		sub.Take("one", "two")
		sub.Disconnect()
		s.publish(message("t", "forgotten", 1))
		s.connect("sub").Disconnect()

		sub = s.subscriber("sub", "end", 1, durable)
		equal(s, "the session is present after a clean start", sub.Connack.SessionPresent, false)
		s.publish(message("t", "unsubscribed", 1), message("end", "end", 1))
		sub.Take("end")
	})
}

func TestRedeliveryKeepsIdentifiersAndStages(t *testing.T) {
	for name, interrupt := range map[string]func(*site, *mqtttest.Client){
		"cut":      func(s *site, c *mqtttest.Client) { s.cut("sub", c) },
		"takeover": func(_ *site, c *mqtttest.Client) { c.Ping() },
		"restart":  func(s *site, c *mqtttest.Client) { c.Ping(); s.restart() },
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, versions, func(s *site) {
				sub := s.subscriber("sub", "t", 2, durable)
				s.publish(message("t", "a", 1), message("t", "done", 1), message("t", "confirmed", 2), message("t", "b", 2), message("t", "c", 1))
				a, done, confirmed, b, c := sub.Want("a"), sub.Want("done"), sub.Want("confirmed"), sub.Want("b"), sub.Want("c")
				sub.Acknowledge(done)
				sub.SendAck(packet.TypePubrec, confirmed.ID, packet.Success)
				sub.ExpectAck(packet.TypePubrel, confirmed.ID, packet.Success)
				interrupt(s, sub)

				sub = s.connect("sub", durable)
				sub.ExpectAck(packet.TypePubrel, confirmed.ID, packet.Success)
				sub.SendAck(packet.TypePubcomp, confirmed.ID, packet.Success)
				for _, first := range []packet.Publish{a, b, c} {
					if again := sub.Take(string(first.Payload)); again.ID != first.ID || again.QoS != first.QoS || !again.Duplicate {
						s.Fatalf("%+v came again as %+v", first, again)
					}
				}
				sub.Disconnect()
				s.publish(message("t", "end", 1))
				equal(s, "a new message is a duplicate", s.connect("sub", durable).Take("end").Duplicate, false)
			})
		})
	}
}

func TestTakeover(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		watcher := s.subscriber("watcher", "will", 1)
		old := s.subscriber("same", "t", 1, durable, will(message("will", "replaced", 1)))
		successor := s.connect("same", durable)
		equal(s, "reason", old.ExpectClose(), s.told(packet.SessionTakenOver))
		s.logs.Await("client=same ", "took over")
		watcher.Take("replaced")
		s.publish(message("t", "inherited", 1))
		successor.Take("inherited")
	})
}

func TestStoppingTellsClientsAndKeepsTheirWills(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		s.subscriber("watcher", "will", 1, durable).Disconnect()
		device := s.connect("device", will(message("will", "gone", 1)))
		s.restart()
		equal(s, "reason", device.ExpectClose(), s.told(packet.ServerShuttingDown))
		s.restart()
		s.publish(message("will", "end", 1))
		s.connect("watcher", durable).Take("gone", "end")
	})
}

func TestWillFollowsAnyCloseButAGoodbye(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		watcher := s.subscriber("watcher", "will/#", 2)
		s.connect("polite", will(message("will/polite", "polite", 1))).Disconnect()
		s.connect("cut", will(retained("will/cut", "cut", 2))).Cut()
		equal(s, "the will's QoS", watcher.Take("cut").QoS, 2)
		s.connect("rude", will(message("will/rude", "rude", 1))).Send([]byte{0, 0})
		watcher.Take("rude")
		if s.version == packet.V5 {
			properties := packet.Properties(nil).WithData(packet.ContentType, []byte("text")).WithUser([]byte("k"), []byte("v"))
			asking := s.connect("asking", will(carrying(message("will/asking", "asking", 1), properties)))
			asking.Send((&packet.Disconnect{Reason: packet.DisconnectWithWill}).Append(nil, packet.V5))
			equal(s, "the will's properties", string(watcher.Take("asking").Properties), string(properties))
		}
		equal(s, "the will is retained", s.subscriber("late", "will/#", 0).Take("cut").Retain, true)
	})
}

func TestWillDelay(t *testing.T) {
	delayed := will(carrying(message("will", "gone", 1), number(packet.WillDelay, 20).WithNumber(packet.MessageExpiry, 5)))
	for name, c := range map[string]struct {
		session option
		after   time.Duration
	}{
		"runs in full":          {durable, 20 * time.Second},
		"ends with the session": {lasting(7), 7 * time.Second},
		"needs a session":       {lasting(0), 0},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, packet.V5, mqtttest.Settings{}, func(s *site) {
				watcher, began := s.subscriber("watcher", "will", 1), time.Now()
				s.connect("device", c.session, delayed).Cut()
				equal(s, "lifetime", watcher.Take("gone").Properties.Number(packet.MessageExpiry, 0), 5)
				equal(s, "delay", time.Since(began), c.after)
				watcher.ExpectQuiet(time.Hour)
			})
		})
	}
	t.Run("is cancelled by resuming and cut short by a clean start", func(t *testing.T) {
		inBubble(t, packet.V5, mqtttest.Settings{}, func(s *site) {
			watcher := s.subscriber("watcher", "will", 1)
			s.connect("device", durable, delayed).Cut()
			watcher.ExpectQuiet(19 * time.Second)
			s.connect("device", durable, delayed)
			watcher.ExpectQuiet(time.Hour)
			s.connect("device", durable, delayed)
			watcher.ExpectQuiet(time.Hour)
			began := time.Now()
			s.connect("device")
			watcher.Take("gone")
			equal(s, "delay", time.Since(began), 0)
		})
	})
}

func TestSessionExpiry(t *testing.T) {
	timed(t, only5, func(s *site) {
		presentAfter := func(away time.Duration, meanwhile func()) bool {
			time.Sleep(away / 2)
			meanwhile()
			time.Sleep(away / 2)
			c := s.connect("c", lasting(60))
			c.Disconnect()
			return c.Connack.SessionPresent
		}
		c := s.connect("c", lasting(60))
		c.ExpectQuiet(time.Hour)
		c.Disconnect()
		equal(s, "present after 59 s", presentAfter(59*time.Second, func() {}), true)
		equal(s, "present after 61 s", presentAfter(61*time.Second, func() {}), false)
		for seconds, want := range map[uint32]bool{0: false, 600: true} {
			c = s.connect("c", lasting(60))
			c.Send((&packet.Disconnect{Properties: number(packet.SessionExpiry, seconds)}).Append(nil, packet.V5))
			c.ExpectClose()
			equal(s, "present after DISCONNECT changed the expiry", presentAfter(time.Duration(seconds)*time.Second/2, s.restart), want)
		}
		equal(s, "present after 61 s and a restart", presentAfter(61*time.Second, s.restart), false)
	})
}

func TestKeepAliveAllowsOneAndAHalfPeriods(t *testing.T) {
	timed(t, versions, func(s *site) {
		watcher := s.subscriber("watcher", "will", 0)
		c := s.connect("device", keepAlive(11), will(message("will", "silent", 0)))
		const allowed = 16500 * time.Millisecond
		for range 3 {
			c.ExpectQuiet(allowed - time.Millisecond)
			c.Ping()
		}
		began := time.Now()
		equal(s, "reason", c.ExpectClose(), s.told(packet.KeepAliveTimeout))
		equal(s, "silence", time.Since(began), allowed)
		s.logs.Await("client=device ", "silent for too long")
		watcher.Take("silent")
		watcher.ExpectQuiet(48 * time.Hour)
	})
}

func TestServerKeepAlive(t *testing.T) {
	inBubble(t, packet.V5, mqtttest.Settings{MaxKeepAlive: 10 * time.Second}, func(s *site) {
		for asked, want := range map[uint16]struct {
			told    uint32
			silence time.Duration
		}{0: {10, 15 * time.Second}, 60: {10, 15 * time.Second}, 4: {0, 6 * time.Second}} {
			c, began := s.connect("c", keepAlive(asked)), time.Now()
			equal(s, "Server Keep Alive", c.Connack.Properties.Number(packet.ServerKeepAlive, 0), want.told)
			equal(s, "reason", c.ExpectClose(), packet.KeepAliveTimeout)
			equal(s, "silence", time.Since(began), want.silence)
		}
	})
}

func TestStalledConnectionsAreClosed(t *testing.T) {
	timed(t, only5, func(s *site) {
		began := time.Now()
		s.raw().ExpectClose()
		equal(s, "wait for CONNECT", time.Since(began), 10*time.Second)

		c := s.connect("torn")
		c.Send([]byte{0x30, 20, 0})
		c.ExpectQuiet(29 * time.Second)
		c.ExpectClose()
		s.logs.Await("client=torn ", "middle of a packet")
	})
}

func TestClientIdentifiers(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		s.connect(strings.Repeat("long", 100))
		if s.version < packet.V5 {
			equal(s, "a lasting session with no name", s.raw().Connect(packet.Connect{CleanStart: s.version == packet.V31}), packet.ClientIdentifierNotValid)
		}
		if s.version == packet.V31 {
			return
		}
		first, second := s.connect("", with(packet.SessionExpiry, 60)), s.connect("")
		first.Ping()
		second.Ping()
		if s.version == packet.V5 {
			name, _ := first.Connack.Properties.Get(packet.AssignedClientID)
			equal(s, "the assigned name resumes", s.connect(string(name.Data), durable).Connack.SessionPresent, true)
			equal(s, "reason", first.ExpectClose(), packet.SessionTakenOver)
		}
	})
}
