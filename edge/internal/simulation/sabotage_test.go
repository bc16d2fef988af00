package simulation

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core"
)

// These tests show that the checkers can fail.

func TestCheckersCatchSyncsThatDoNothing(t *testing.T) {
	for name, c := range map[string]struct {
		skipsSync func(file string) bool
		// Each of these checkers has to object to some run.
		want []string
	}{
		"in any file":            {func(string) bool { return true }, []string{"loss"}},
		"in the write-ahead log": {func(file string) bool { return strings.HasSuffix(file, ".log") }, []string{"loss", "duplicates"}},
	} {
		t.Run(name, func(t *testing.T) {
			const mostSeeds = 40
			silent := c.want
			for seed := uint64(1); len(silent) > 0 && seed <= mostSeeds; seed++ {
				sabotage := func(s *scenario) { *s = scenario{cuts: 10, skipsSync: c.skipsSync} }
				simulate(t, seed, sabotage, func(t *testing.T, w *world) {
					breaches := judge(w.history)
					t.Logf("seed %d\n%s", seed, describe(breaches))
					silent = slices.DeleteFunc(silent, func(name string) bool { return len(breaches[name]) > 0 })
				})
			}
			if len(silent) > 0 {
				t.Errorf("in %d runs, no objection from %q", mostSeeds, silent)
			}
		})
	}
}

// soundHistory has two readings and two values of a retained topic, all delivered as they should be.
func soundHistory() (h *history, reader, auditor *subscription) {
	h = &history{starts: 1, leftovers: map[byte]int{'A': 1, 'B': 1, 'E': 1, 'P': 1}}
	reader = &subscription{filters: []string{"site/#"}, qos: core.ExactlyOnce, asked: h.tick(), granted: h.tick()}
	var all []delivery
	for id, name := range []string{"site/a", "site/a", "state/a", "state/a"} {
		m := &message{
			id: id, topic: name, qos: core.ExactlyOnce, retain: isStateTopic(name), payload: []byte{byte(id)},
			sends: 1, sent: h.tick(), acknowledged: h.tick(),
		}
		h.messages = append(h.messages, m)
		all = append(all, delivery{at: h.tick(), id: id, topic: name, checksum: checksum(m.payload), qos: m.qos, replayed: m.retain})
	}
	auditor = &subscription{filters: []string{"state/#"}, qos: core.ExactlyOnce, asked: h.tick(), granted: h.tick(), audit: true}
	reader.deliveries, auditor.deliveries = all[:2:2], all[3:]
	h.subscriptions = []*subscription{reader, auditor}
	return h, reader, auditor
}

func TestEachCheckerCatchesItsOwnBreachAndNoOther(t *testing.T) {
	type parts struct {
		*history
		reader, auditor *subscription
	}
	for _, c := range []struct {
		name, want string
		spoil      func(parts)
	}{
		{"nothing wrong", "", func(parts) {}},
		{"the last message missing", "loss", func(p parts) { p.reader.deliveries = p.reader.deliveries[:1] }},
		{"a session that ended before it", "", func(p parts) { p.reader.deliveries, p.reader.ended = p.reader.deliveries[:1], true }},
		{"a gap in a session that ended", "loss", func(p parts) { p.reader.deliveries, p.reader.ended = p.reader.deliveries[1:], true }},
		{"early expiry", "loss", func(p parts) { p.reader.deliveries, p.messages[0].lifetime = p.reader.deliveries[1:], longLife }},
		{"a session forgotten", "loss", func(p parts) { p.endedSessions = []resumption{{since: 1, away: shortLife, expiry: longLife}} }},
		{"a retained value missing", "loss", func(p parts) { p.auditor.deliveries = nil }},
		{"a stale retained value", "loss", func(p parts) {
			p.auditor.deliveries[0].id, p.auditor.deliveries[0].checksum = 2, checksum(p.messages[2].payload)
		}},
		{"a repeat at QoS 2", "duplicates", func(p parts) { p.reader.deliveries = append(p.reader.deliveries, p.reader.deliveries[0]) }},
		{"two messages swapped", "order", func(p parts) { slices.Reverse(p.reader.deliveries) }},
		{"a changed payload", "garbling", func(p parts) { p.reader.deliveries[0].checksum++ }},
		{"a message that the plugin should have stopped", "garbling", func(p parts) { p.reader.onlyStuffy = true }},
		{"a segment left behind", "leaked space", func(p parts) { p.leftovers['S'] = 1 }},
		{"a stall", "progress", func(p parts) { p.stalls = []string{"stuck"} }},
	} {
		h, reader, auditor := soundHistory()
		c.spoil(parts{h, reader, auditor})
		if got := strings.Join(slices.Sorted(maps.Keys(judge(h))), ", "); got != c.want {
			t.Errorf("%s: objections from %q, want %q", c.name, got, c.want)
		}
	}
}
