package bridge_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
	"github.com/sluicemq/sluice/edge/bridge"
)

// dropping is a stage that drops the payloads that start with its name, and fails on those that start with "bad".
type dropping string

func (dropping) Interval() time.Duration             { return 0 }
func (dropping) Tick(core.Millis, *stage.Call) error { return nil }

func (d dropping) Handle(m *core.Message, _ *stage.Call) (stage.Verdict, error) {
	switch {
	case bytes.HasPrefix(m.Payload, []byte(d)):
		return stage.Drop, nil
	case bytes.HasPrefix(m.Payload, []byte("bad")):
		return stage.Pass, errors.New("trapped")
	default:
		return stage.Pass, nil
	}
}

var filtered = setup{steps: []bridge.Step{{Name: "noise", Stage: dropping("noise")}, {Name: "hum", Stage: dropping("hum")}}}

func TestStagesRunWhileTheLinkIsDown(t *testing.T) {
	run(t, setup{steps: filtered.steps, unreachable: true}, func(g *gateway) {
		app := g.subscriber("#")
		payloads := []string{"a", "noise", "bad", "hum", "b"}
		g.readings(payloads...)
		app.Take(payloads...)
		g.wantCounts(bridge.Status{Backlog: 2, Filtered: 2, SetAside: 1})
		equal(g, "reason", g.aside()["bad"], `plugin "noise": trapped`)

		g.restart(filtered)
		link := g.accept()
		link.Take("a", "b")
		g.readings("noise", "c")
		link.Take("c")
		g.wantCounts(bridge.Status{Forwarded: 3, Filtered: 1})
	})
}

func TestStageThatAlwaysFailsHoldsTheBacklog(t *testing.T) {
	const setAsideFirst = 32
	payloads := numbered("bad", 300)
	holding := func(test func(g *gateway)) func(*testing.T) {
		return func(t *testing.T) {
			run(t, filtered, func(g *gateway) {
				g.readings(payloads...)
				g.wantCounts(bridge.Status{Backlog: 300 - setAsideFirst, SetAside: setAsideFirst})
				equal(g, "the error names the cause", strings.Contains(g.status().LastError, "fails on every message"), true)
				test(g)
			})
		}
	}
	t.Run("until it handles one", holding(func(g *gateway) {
		g.readings("good")
		g.accept().Take("good")
		g.wantStatus(bridge.Status{Name: "up", Connected: true, Forwarded: 1, SetAside: 300})
		equal(g, "kept aside", len(g.aside()), 300)
	}))
	t.Run("until it is reloaded", holding(func(g *gateway) {
		g.bridge.Reload(bridge.Forwarding, bridge.Step{Name: "noise", Stage: passing})
		g.bridge.Reload(bridge.Forwarding, bridge.Step{Name: "hum", Stage: passing})
		g.accept().Take(payloads[setAsideFirst:]...)
		equal(g, "error", g.status().LastError, "")
	}))
	t.Run("until it is mended", holding(func(g *gateway) {
		link := g.accept()
		g.restart(setup{steps: []bridge.Step{{Name: "noise", Stage: passing}}})
		link.ExpectClose()
		g.accept().Take(payloads[setAsideFirst:]...)
	}))
}

func TestHoldingNeverKeepsProducersWaiting(t *testing.T) {
	run(t, setup{steps: filtered.steps, policy: core.Policy{MaxBytes: 1 << 10}}, func(g *gateway) {
		link := g.accept()
		for _, payload := range append(numbered("bad", 200), "good") {
			g.readings(payload)
		}
		link.Take("good")
		g.wantCounts(bridge.Status{Forwarded: 1, SetAside: 200})
	})
}

func TestOrderHoldsWhenStagesComeAndGo(t *testing.T) {
	for name, last := range map[string]setup{"added": filtered, "removed": {}} {
		t.Run(name, func(t *testing.T) {
			run(t, setup{unreachable: true}, func(g *gateway) {
				first, second, third := numbered("first", 300), numbered("second", 300), numbered("third", 300)
				g.readings(append([]string{"noise before there was a stage"}, first...)...)
				g.restart(setup{steps: filtered.steps, unreachable: true})
				g.readings(second...)
				g.wantCounts(bridge.Status{Backlog: 600, Filtered: 1})
				g.restart(setup{unreachable: true})
				g.readings(third...)
				g.restart(last)
				g.accept().Take(slices.Concat(first, second, third)...)
				g.wantCounts(bridge.Status{Forwarded: 900})
			})
		})
	}
}
