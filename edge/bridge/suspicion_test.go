package bridge_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// touchy hangs up on a bad message, before the answers to those ahead of it have arrived.
var touchy = mqtttest.Rules{RoundTrip: 100 * time.Millisecond, Cuts: func(f *packet.Frame) bool {
	return f.Type() == packet.TypePublish && bytes.Contains(f.Body, []byte("bad"))
}}

func cutsAtEveryMessage(f *packet.Frame) bool { return f.Type() == packet.TypePublish }

func (s *site) wantAside(payloads ...string) {
	s.Helper()
	wantList(s.gateway, "set aside", slices.Sorted(maps.Keys(s.aside())), payloads)
}

func TestCulpritIsSetAsideAndTheRestFlow(t *testing.T) {
	for _, queue := range []string{"good bad good", "bad good", "good bad bad good", "bad good bad good", "good good good good good bad good good good"} {
		for _, qos := range []core.QoS{0, 1, 2} {
			for _, size := range []int{10, 20_000} {
				t.Run(fmt.Sprintf("%s at QoS %d, %d bytes", queue, qos, size), func(t *testing.T) {
					runSite(t, cappedAt(qos), touchy, func(s *site) {
						var payloads []string
						for i, kind := range strings.Fields(queue) {
							payloads = append(payloads, fmt.Sprintf("%-*s", size, fmt.Sprint(kind, i)))
						}
						s.publishOn("site/a", 2, payloads...)
						s.drain(30 * time.Second)
						bad := starting("bad", slices.Clone(payloads))
						s.wantAside(bad...)
						wantList(s.gateway, "delivered", firsts(s.service.Payloads()), starting("good", payloads))
						equal(s.gateway, "reason", s.aside()[bad[0]], "the upstream hangs up whenever it is sent this message: the upstream closed the connection")
					})
				})
			}
		}
	}
}

func TestFullWindowReturnsAfterACulprit(t *testing.T) {
	runSite(t, setup{change: withLanes}, touchy, func(s *site) {
		good := numbered("good", 3000)
		s.publishOn("site/alarm", 1, "bad alarm")
		s.readings(slices.Insert(slices.Clone(good), 10, "bad")...)
		s.status()
		s.drain(30 * time.Second)
		s.wantAside("bad", "bad alarm")
		wantList(s.gateway, "delivered", firsts(s.service.Payloads()), good)
	})
}

// Until another message is taken, nothing tells the last one from an upstream that hangs up on everything.
func TestLastMessageIsSetAsideOnceAnotherComes(t *testing.T) {
	runSite(t, setup{}, touchy, func(s *site) {
		bad := padded("bad", 1, 100_000)[0]
		s.readings("good", bad)
		s.service.SetDown(false)
		time.Sleep(time.Hour)
		s.wantCounts(bridge.Status{Backlog: 1, Forwarded: 1})
		between(s.gateway, "times sent in an hour", s.service.Usage().Bytes/len(bad), 4, 9)
		s.readings("later")
		s.drain(30 * time.Second)
		s.wantAside(bad)
		wantList(s.gateway, "delivered", firsts(s.service.Payloads()), []string{"good", "later"})
	})
}

func TestUpstreamThatHangsUpOnEverythingCostsLittleAndLosesNothing(t *testing.T) {
	runSite(t, setup{}, mqtttest.Rules{RoundTrip: touchy.RoundTrip, Cuts: cutsAtEveryMessage}, func(s *site) {
		payloads := padded("", 1000, 150)
		s.readings(payloads...)
		s.service.SetDown(false)
		time.Sleep(time.Minute)
		before := s.service.Usage().Bytes
		time.Sleep(time.Hour)
		between(s.gateway, "bytes in an hour", s.service.Usage().Bytes-before, 1, 100_000)
		s.wantCounts(bridge.Status{Backlog: 1000})
		s.service.SetCuts(nil)
		s.drain(30 * time.Second)
		s.wantDelivered(payloads...)
		s.wantAside()
	})
}

func TestOutageSetsNothingAside(t *testing.T) {
	runSite(t, setup{}, mosquitto, func(s *site) {
		payloads := numbered("", 1000)
		s.readings(payloads...)
		for range 10 {
			s.connect()
			s.service.SetDown(true)
			time.Sleep(10 * time.Minute)
		}
		s.drain(30 * time.Second)
		wantList(s.gateway, "delivered", firsts(s.service.Payloads()), payloads)
		s.wantAside()
	})
}

func TestFlakyLinkSetsNothingAside(t *testing.T) {
	for seed := range uint64(4) {
		runSite(t, setup{}, mosquitto, func(s *site) {
			payloads, random := numbered("", 400), rand.New(rand.NewPCG(seed, 0))
			s.readings(payloads...)
			s.service.SetCuts(func(f *packet.Frame) bool { return f.Type() == packet.TypePublish && random.IntN(4) == 0 })
			s.drain(time.Hour)
			s.wantAside()
			wantList(s.gateway, "delivered", slices.Sorted(slices.Values(firsts(s.service.Payloads()))), slices.Sorted(slices.Values(payloads)))
		})
	}
}

func TestWhatIsSetAsideCanBeKeptRetriedOrDiscarded(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		retry := message("site/a", "retry", 1)
		retry.Properties = packet.Properties(nil).WithUser([]byte("k"), []byte("v"))
		many := padded("discard", 40, 100)
		g.publish(retry, message("site/a", "keep", 1))
		g.readings(many...)
		link := g.acceptWith(packet.MaximumPacketSize, 10)
		g.wantCounts(bridge.Status{SetAside: 42})

		review := func() (shown []string) {
			equal(g, "reviewing", g.bridge.Aside().Review(g.Context(), func(kept *bridge.Kept) bridge.Fate {
				shown = append(shown, string(kept.Payload))
				return map[string]bridge.Fate{"retr": bridge.Retry, "keep": bridge.Keep, "disc": bridge.Discard}[string(kept.Payload[:4])]
			}), nil)
			return shown
		}
		wantList(g, "shown", review(), append([]string{"retry", "keep"}, many...))
		g.wantCounts(bridge.Status{SetAside: 43})
		equal(g, "reason, the second time", g.aside()["retry"], "it takes 25 bytes, and the upstream's limit is 10")

		link.Cut()
		link = g.accept()
		wantList(g, "shown", review(), []string{"keep", "retry"})
		g.restartFrom(g.snapshot(), setup{})
		link.ExpectClose()
		equal(g, "properties", string(g.accept().Take("retry").Properties), string(retry.Properties))
		wantList(g, "shown", review(), []string{"keep"})
	})
}

// A Sluice hub would take the suspect for a repeat if it came behind a witness.
func TestNothingIsSkippedAtAFallbackThatHasNeverHungUp(t *testing.T) {
	run(t, setup{unreachable: true}, func(g *gateway) {
		services := g.withFallbacks(false)
		services[0].SetCuts(cutsAtEveryMessage)
		services[1].SetDown(true)
		services[2].SetDown(true)
		payloads := padded("", 5, 10_000)
		g.readings(payloads...)
		g.await("a suspect", time.Minute, func() bool { return services[0].Usage().Links == 5 })
		services[0].SetDown(true)
		services[1].SetDown(false)
		g.await("an empty backlog", time.Hour, func() bool { return g.bridge.Status().Backlog == 0 })
		wantList(g, "delivered", services[1].Payloads(), payloads)
	})
}
