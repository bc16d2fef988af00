package simulation

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// summing is the setting of the gateway's bridge that names the stock aggregate plugin, if one does.
// The plugin is shown only readings. The usual workload passes it in the same lanes, and is judged as usual.
type summing string

const (
	sumsForwarded summing = "plugins"
	sumsReceived  summing = "receive_plugins"
)

const readingFilter = "+/+/+/sum"

func isReading(name string) bool { return strings.HasSuffix(name, "/sum") }

// The name puts it in `make soak`. Each direction has a tenth of the cuts.
func TestPowerCutsLeaveTotalsExact(t *testing.T) {
	for _, where := range []summing{sumsForwarded, sumsReceived} {
		t.Run(string(where), func(t *testing.T) {
			total := runSeeds(t, linkMode, 10, func(s *scenario) {
				s.summing, s.plugin = where, false
				// A copy of the disk would rightly count a reading again, and the accountant's backlog needs room.
				s.copyUse, s.smallQuota, s.smallHub, s.hoarding, s.leaps, s.large = noCopy, false, false, false, false, min(s.large, 2)
			})
			if total.readings == 0 {
				t.Error("no reading was counted")
			}
		})
	}
}

// castMeters adds meters, whose readings are QoS 2 in sessions that never end, so each is in the end acknowledged once.
// Summaries are QoS 1, so the accountant stays away until the faults have stopped: what it then gets twice was stored twice.
func (w *world) castMeters() {
	from, to := w.gateway, w.hub
	if w.summing == sumsReceived {
		from, to = to, from
	}
	// Only MQTT 5 clients are ever made to start afresh.
	w.accountant = w.addClient(to, "accountant", 0, core.Forever)
	w.accountant.version, w.accountant.inbox.filters, w.accountant.inbox.qos = packet.V311, []string{readingFilter}, core.AtLeastOnce
	for i := range 2 {
		c := w.addClient(from, "meter", i, core.Forever)
		c.version, c.pace, c.meters = packet.V311, 30, true
	}
}

// hides reports whether the client is the accountant, has subscribed, and must be away.
func (c *client) hides() bool { return c == c.world.accountant && c.world.stormy && c.inbox.subscribed }

// mixInReadings turns some of a meter's burst into readings, once their summaries are sure to be kept.
func (w *world) mixInReadings(c *client, burst []draft) {
	if !w.accountant.hides() || w.accountant.link != nil {
		return
	}
	root := "site/" + c.name
	if c.site == w.hub {
		root = "cmd/" + string(gatewayName)
	}
	for i := range burst {
		if w.chance(60) {
			burst[i] = draft{topic: fmt.Sprintf("%s/%d/sum", root, w.random.IntN(3)), qos: core.ExactlyOnce}
		}
	}
}

// total is of the readings on a topic. A reading's value is its message's id.
type total struct{ Count, Sum float64 }

func (t total) plus(more total) total { return total{t.Count + more.Count, t.Sum + more.Sum} }

type summary struct {
	topic string
	total
}

func parseSummary(p *packet.Publish) (_ summary, ok bool) {
	var fields struct{ ID total }
	if !isReading(string(p.Topic)) || json.Unmarshal(p.Payload, &fields) != nil {
		return summary{}, false
	}
	return summary{string(p.Topic), fields.ID}, true
}

func (s *scenario) summingSettings() string {
	window := time.Second
	if s.cuts%2 == 0 {
		window = 200 * time.Millisecond
	}
	return fmt.Sprintf("%s = ['sums']\n[[plugin]]\nname = 'sums'\nstock = 'aggregate'\ntopics = [%q]\nconfig = { field = 'id', window = '%v' }",
		s.summing, readingFilter, window)
}

func checkTotals(h *history, report reporter) {
	if len(h.stalls) > 0 {
		return // what has not come yet is late, not lost
	}
	totals := map[string]struct{ sent, got total }{}
	for _, m := range h.messages {
		if t := totals[m.topic]; isReading(m.topic) && m.acknowledged != 0 {
			t.sent = t.sent.plus(total{1, float64(m.id)})
			totals[m.topic] = t
		}
	}
	for _, s := range h.summaries {
		t := totals[s.topic]
		t.got = t.got.plus(s.total)
		totals[s.topic] = t
	}
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		if t := totals[name]; t.sent != t.got {
			report("the readings on %s come to %+v, and the summaries to %+v", name, t.sent, t.got)
		}
	}
}
