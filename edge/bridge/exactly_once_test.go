package bridge_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
	"github.com/sluicemq/sluice/edge/mqtt/uplink"
	"github.com/sluicemq/sluice/store"
)

func cappedAt(qos core.QoS, receive ...string) setup {
	return setup{receive: receive, mqtt: func(o *uplink.Options) { o.QoS = qos }}
}

var (
	exactly   = cappedAt(core.ExactlyOnce)
	mosquitto = mqtttest.Rules{Stated: stating(packet.ReceiveMaximum, 20).WithNumber(packet.TopicAliasMaximum, 10), RoundTrip: 50 * time.Millisecond}
)

// interruptions are the ways that a link can end. Each is called while it is still up.
var interruptions = map[string]func(g *gateway, s setup, cut func()){
	"cut": func(_ *gateway, _ setup, cut func()) { cut() },
	"restart": func(g *gateway, s setup, cut func()) {
		cut()
		g.restart(s)
	},
	"power cut": func(g *gateway, s setup, cut func()) {
		synctest.Wait()
		disk := g.snapshot()
		cut()
		g.restartFrom(disk, s)
	},
}

func (g *gateway) resumed(version packet.Version) *mqtttest.Link {
	return g.upstream.Accept(version, packet.Connack{SessionPresent: true})
}

func TestExchangeResumesAtItsStage(t *testing.T) {
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			inBothVersions(t, exactly, func(g *gateway, version packet.Version) {
				g.publishOn("site/a", 2, "other", "once")
				link := g.upstream.Accept(version, packet.Connack{})
				equal(g, "clean start", link.Connect.CleanStart, false)
				other, first := link.Want("other"), link.Want("once")
				equal(g, "QoS and duplicate flag", fmt.Sprint(first.QoS, first.Duplicate), "2 false")
				link.Acknowledge(other)
				g.status()

				interrupt(g, exactly, link.Cut)
				link = g.resumed(version)
				again := link.Want("once")
				equal(g, "the repeat", fmt.Sprint(again.ID, again.QoS, again.Duplicate), fmt.Sprint(first.ID, 2, true))
				link.SendAck(packet.TypePubrec, first.ID, packet.Success)
				link.ExpectAck(packet.TypePubrel, first.ID, packet.Success)
				equal(g, "backlog before PUBCOMP", g.status().Backlog, 1)

				interrupt(g, exactly, link.Cut)
				link = g.resumed(version)
				link.ExpectAck(packet.TypePubrel, first.ID, packet.Success)
				link.SendAck(packet.TypePubcomp, first.ID, packet.PacketIdentifierNotFound)
				link.ExpectQuiet(time.Second)

				interrupt(g, exactly, link.Cut)
				g.resumed(version).ExpectQuiet(time.Minute)
				equal(g, "backlog", g.status().Backlog, 0)
			})
		})
	}
}

func TestExchangeWaitsForItsRecords(t *testing.T) {
	run(t, exactly, func(g *gateway) {
		g.publishOn("site/a", 2, "once")
		g.status()
		resume := g.broker.Disk.Stall()
		defer func() { resume() }()
		link := g.accept()
		link.ExpectQuiet(time.Second)
		resume()
		id := link.Want("once").ID
		resume = g.broker.Disk.Stall()
		link.SendAck(packet.TypePubrec, id, packet.Success)
		link.ExpectQuiet(time.Second)
		resume()
		link.ExpectAck(packet.TypePubrel, id, packet.Success)
	})
}

// The link breaks, and the power may go, as a packet of each of the four kinds is about to arrive.
func TestMixedBacklogKeepsItsOrderAndRepeatsNoExchange(t *testing.T) {
	for _, at := range []packet.Type{packet.TypePublish, packet.TypePubrec, packet.TypePubrel, packet.TypePubcomp} {
		for _, power := range []bool{false, true} {
			t.Run(fmt.Sprintf("%v, power cut %v", at, power), func(t *testing.T) {
				runSite(t, exactly, mosquitto, func(s *site) {
					random := rand.New(rand.NewPCG(uint64(at), 0))
					var messages []packet.Publish
					var all, once []string
					for i := range 300 {
						qos := core.QoS(min(random.IntN(8), 2))
						payload := fmt.Sprintf("%d:%d", qos, i) + strings.Repeat(" ", i/299*core.LargePayload)
						if messages, all = append(messages, message("site/sensor", payload, qos)), append(all, payload); qos == 2 {
							once = append(once, payload)
						}
					}
					s.publish(messages...)
					for range 6 {
						left, disks := 1+random.IntN(20), make(chan *store.Memory, 1)
						s.service.SetCuts(func(f *packet.Frame) bool {
							if f.Type() != at {
								return false
							} else if left--; left == 0 {
								disks <- s.snapshot()
							}
							return left <= 0
						})
						s.service.SetDown(false)
						disk := <-disks
						if s.service.SetDown(true); power {
							s.restartFrom(disk, s.setup)
						}
					}
					s.service.SetCuts(nil)
					s.drain(time.Minute)
					wantList(s.gateway, "first deliveries", firsts(s.service.Payloads()), all)
					wantList(s.gateway, "QoS 2", slices.DeleteFunc(s.service.Payloads(), func(p string) bool { return p[0] != '2' }), once)
					equal(s.gateway, "exchanges left open", s.service.Usage().Unreleased, 0)
				})
			})
		}
	}
}

// leaveUnreleased has the upstream hold some messages for a PUBREL that does not come, and takes it down.
func (s *site) leaveUnreleased(lost packet.Type, n int) {
	s.Helper()
	s.service.SetCuts(func(f *packet.Frame) bool { return f.Type() == lost })
	s.service.SetDown(false)
	s.await("the first link to break", time.Minute, func() bool { return s.service.Usage().Unreleased == n && !s.bridge.Status().Connected })
	s.service.SetDown(true)
	s.service.SetCuts(nil)
}

func TestLostSessionStartsOver(t *testing.T) {
	for _, lost := range []packet.Type{packet.TypePubrec, packet.TypePubrel} {
		runSite(t, exactly, mosquitto, func(s *site) {
			s.publishOn("site/a", 2, "a", "b")
			s.leaveUnreleased(lost, 2)
			s.service.LoseSession()
			s.drain(time.Minute)
			s.wantDelivered("a", "b")
		})
	}
}

func TestExchangesOfExpiredMessagesAreEnded(t *testing.T) {
	runSite(t, exactly, mosquitto, func(s *site) {
		brief := message("site/a", "brief", 2)
		brief.Properties = stating(packet.MessageExpiry, 30)
		s.publish(brief)
		s.leaveUnreleased(packet.TypePubrec, 1)
		time.Sleep(time.Minute)
		s.restart(s.setup)
		s.connect()
		s.await("the identifier to be freed", keepAlive, func() bool { return s.service.Usage().Unreleased == 0 })
	})
}

func TestAlarmDoesNotOverrunExchangesLeftOpen(t *testing.T) {
	lanes := exactly
	lanes.change = withLanes
	runSite(t, lanes, mosquitto, func(s *site) {
		backlog := numbered("", 30)
		s.publishOn("site/a", 2, backlog...)
		s.leaveUnreleased(packet.TypePubrec, 19)
		s.publishOn("site/alarm", 1, "fire", "flood")
		s.status()
		s.drain(time.Minute)
		wantList(s.gateway, "delivered", slices.Sorted(slices.Values(s.service.Payloads())), slices.Sorted(slices.Values(append(backlog, "fire", "flood"))))
	})
}

func TestExchangesOutliveAChangeOfSettings(t *testing.T) {
	runSite(t, exactly, mosquitto, func(s *site) {
		s.publishOn("site/a", 2, "a", "b")
		s.leaveUnreleased(packet.TypePubrec, 2)
		s.setup.mqtt = nil
		s.again(withLanes)
		s.drain(time.Minute)
		s.wantDelivered("a", "b")
		equal(s.gateway, "exchanges left open", s.service.Usage().Unreleased, 0)
	})
}

func TestIdentifierThatOnlyTheUpstreamRemembersSwallowsNothing(t *testing.T) {
	runSite(t, exactly, mosquitto, func(s *site) {
		s.status()
		backup := s.snapshot()
		s.publishOn("site/a", 2, "before")
		s.leaveUnreleased(packet.TypePubrec, 1)
		s.restartFrom(backup, s.setup)
		s.publishOn("site/a", 2, "after")
		s.drain(time.Minute)
		s.wantDelivered("before", "after")
	})
}

func TestEachUpstreamHasItsOwnExchanges(t *testing.T) {
	run(t, exactly, func(g *gateway) {
		g.publishOn("site/a", 2, "once")
		link := g.accept()
		id := link.Want("once").ID
		link.SendAck(packet.TypePubrec, id, packet.Success)
		link.ExpectAck(packet.TypePubrel, id, packet.Success)

		g.restart(setup{mqtt: func(o *uplink.Options) { o.QoS, o.URL = core.ExactlyOnce, "mqtt://second" }})
		equal(g, "a repeat at the other upstream", g.accept().Take("once").Duplicate, false)
		g.status()

		g.restart(exactly)
		link = g.resumed(packet.V5)
		link.ExpectAck(packet.TypePubrel, id, packet.Success)
		link.SendAck(packet.TypePubcomp, id, packet.Success)
		link.ExpectQuiet(time.Minute)
	})
}

func TestRefusedExchangeIsSetAside(t *testing.T) {
	run(t, exactly, func(g *gateway) {
		g.publishOn("site/a", 2, "forbidden", "held", "good")
		link := g.accept()
		link.Want("forbidden")
		link.Cut()
		link = g.resumed(packet.V5)
		forbidden, held, good := link.Want("forbidden"), link.Want("held"), link.Want("good")
		link.SendAck(packet.TypePubrec, forbidden.ID, packet.NotAuthorized)
		link.SendAck(packet.TypePubrec, held.ID, packet.PacketIdentifierInUse)
		link.ExpectAck(packet.TypePubrel, held.ID, packet.Success)
		link.SendAck(packet.TypePubcomp, held.ID, packet.Success)
		link.Acknowledge(good)
		g.wantCounts(bridge.Status{Forwarded: 2, SetAside: 1})
		equal(g, "reason", g.aside()["forbidden"], "the upstream refused a message: not authorized")
	})
}

func TestReceivedExchangeIsTakenOnce(t *testing.T) {
	receiving := cappedAt(core.ExactlyOnce, "cmd/#")
	for name, interrupt := range interruptions {
		t.Run(name, func(t *testing.T) {
			inBothVersions(t, receiving, func(g *gateway, version packet.Version) {
				g.subscriber("cmd/#").Disconnect()
				link := g.upstream.Accept(version, packet.Connack{})
				equal(g, "QoS asked for", link.Grant()[0].QoS, core.ExactlyOnce)
				reconnect := func(present bool) {
					interrupt(g, receiving, link.Cut)
					if link = g.upstream.Accept(version, packet.Connack{SessionPresent: present}); !present || name != "cut" {
						link.Grant()
					}
				}
				post := func(payload string) {
					m := message("cmd/a", payload, 2)
					m.ID = 7
					link.ExpectAck(packet.TypePubrec, link.Post(m), packet.Success)
				}
				post("first")
				reconnect(true)
				post("first")
				for range 2 {
					link.SendAck(packet.TypePubrel, 7, packet.Success)
					link.ExpectAck(packet.TypePubcomp, 7, packet.Success)
					reconnect(true)
				}
				post("second")
				reconnect(false)
				post("third")

				app := g.local("app")
				app.Take("first", "second", "third")
				app.ExpectQuiet(time.Second)
			})
		})
	}
}

func TestReceivedExchangeIsAnsweredOnceOnDisk(t *testing.T) {
	run(t, cappedAt(core.ExactlyOnce, "cmd/#"), func(g *gateway) {
		link := g.granted(packet.V5)
		resume := g.broker.Disk.Stall()
		defer func() { resume() }()
		id := link.Post(message("cmd/a", "reboot", 2))
		link.ExpectQuiet(time.Second)
		resume()
		link.ExpectAck(packet.TypePubrec, id, packet.Success)
		resume = g.broker.Disk.Stall()
		link.SendAck(packet.TypePubrel, id, packet.Success)
		link.ExpectQuiet(time.Second)
		resume()
		link.ExpectAck(packet.TypePubcomp, id, packet.Success)
	})
}
