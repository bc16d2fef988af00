package bridge_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func withLanes(o *bridge.Options) {
	o.Topics.Alarms, o.Topics.Priority = []string{"site/alarm", "spBv1.0/+/NDEATH/#"}, []string{"site/high", "site/middle"}
}

// cellular is 256 kbit/s, to an upstream with no window of its own.
var cellular = mqtttest.Rules{LinkRate: 32_000, RoundTrip: 200 * time.Millisecond}

// waitOf publishes a message, and returns how long it took to reach the upstream.
func (s *site) waitOf(topic, payload string) time.Duration {
	s.Helper()
	began := time.Now()
	s.publishOn(topic, 1, payload)
	for ; time.Since(began) < time.Hour; time.Sleep(500 * time.Millisecond) {
		for _, d := range s.service.Delivered() {
			if string(d.Payload) == payload {
				return d.At.Sub(began)
			}
		}
	}
	s.Fatalf("%q has not arrived", payload)
	return 0
}

func starting(prefix string, payloads []string) []string {
	return slices.DeleteFunc(payloads, func(p string) bool { return !strings.HasPrefix(p, prefix) })
}

func TestLanesGoInTurnAndEachInOrder(t *testing.T) {
	runSite(t, setup{change: withLanes}, mosquitto, func(s *site) {
		var messages []packet.Publish
		for i := range 50 {
			for _, name := range []string{"plain", "middle", "high", "alarm"} {
				messages = append(messages, message("site/"+name, numbered(name, 50)[i], 1))
			}
		}
		s.publish(messages...)
		s.publish(message("spBv1.0/g/NDATA/n", "data", 1), message("spBv1.0/g/NDEATH/n", "death", 1))
		s.status()
		s.drain(time.Minute)
		s.wantDelivered(slices.Concat(numbered("alarm", 50), numbered("high", 50), numbered("middle", 50), numbered("plain", 50), []string{"data", "death"})...)
	})
}

func TestAlarmPassesABacklogOnASlowLink(t *testing.T) {
	for name, c := range map[string]struct {
		rules mqtttest.Rules
		cap   int64
	}{"a slow network": {cellular, 0}, "a cap": {mqtttest.Rules{RoundTrip: cellular.RoundTrip}, 32_000}} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{change: withLanes, rate: c.cap}, c.rules, func(s *site) {
				backlog := padded("r", 10_000, 150)
				s.publishOn("site/a", 0, backlog...)
				s.status()
				s.connect()
				began := time.Now()
				for _, payload := range numbered("a", 10) {
					between(s.gateway, "an alarm's wait", s.waitOf("site/alarm", payload), 0, 2*time.Second-1)
					between(s.gateway, "a priority's wait", s.waitOf("site/high", "high "+payload), 0, 2*time.Second-1)
					time.Sleep(1234 * time.Millisecond)
				}
				between(s.gateway, "backlog meanwhile", s.bridge.Status().Backlog, 1000, 10_000)
				s.drain(time.Minute)
				wantList(s.gateway, "the backlog", starting("r", s.service.Payloads()), backlog)
				// The short queue must not leave the link idle.
				busy := time.Duration(s.service.Usage().Bytes) * time.Second / 32_000
				between(s.gateway, "time taken", time.Since(began), busy-time.Second, busy+3*time.Second)
			})
		})
	}
}

func TestMessageIsNotOverdueWhileThoseAheadOfItAreTaken(t *testing.T) {
	run(t, setup{change: withLanes}, func(g *gateway) {
		g.readings("plain")
		g.publishOn("site/alarm", 1, "a", "b", "c")
		g.status()
		link := g.accept()
		for _, m := range []packet.Publish{link.Want("a"), link.Want("b"), link.Want("c"), link.Want("plain")} {
			link.ExpectQuiet(patience - time.Second)
			link.Acknowledge(m)
		}
		g.wantStatus(bridge.Status{Name: "up", Connected: true, Forwarded: 4})
	})
}

func TestLanesMayChangeBetweenRuns(t *testing.T) {
	runSite(t, setup{}, mosquitto, func(s *site) {
		s.readings(numbered("first", 30)...)
		s.publishOn("site/alarm", 1, "stored unsorted")
		s.again(withLanes)
		s.readings(numbered("second", 30)...)
		s.publishOn("site/high", 1, "sorted")
		s.status()
		s.again(nil)
		s.readings(numbered("third", 30)...)
		s.publishOn("site/alarm", 1, "no alarm now")
		s.wantCounts(bridge.Status{Backlog: 93})
		s.drain(time.Minute)
		s.wantDelivered(slices.Concat([]string{"stored unsorted", "sorted"}, numbered("first", 30), numbered("second", 30), numbered("third", 30), []string{"no alarm now"})...)
	})
}

func TestLiveFirstLeavesRetainedAndSparkplugInOrder(t *testing.T) {
	runSite(t, setup{change: func(o *bridge.Options) { o.LiveFirst = true }}, cellular, func(s *site) {
		backlog := padded("old", 2000, 150)
		s.readings(backlog...)
		s.publish(retained("site/state", "old state", 1), message("spBv1.0/g/NDATA/n", "old data", 1))
		s.status()
		s.connect()
		s.publish(retained("site/state", "new state", 1), message("spBv1.0/g/NDATA/n", "new data", 1))
		live := numbered("live", 3)
		for _, payload := range live {
			between(s.gateway, "a live message's wait", s.waitOf("site/a", payload), 0, 2*time.Second)
		}
		s.drain(time.Minute)
		rest := slices.DeleteFunc(s.service.Payloads(), func(p string) bool { return slices.Contains(live, p) })
		wantList(s.gateway, "the rest", rest, append(backlog, "old state", "old data", "new state", "new data"))
	})
}
