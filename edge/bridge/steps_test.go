package bridge_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

type handler func(m *core.Message, call *stage.Call) (stage.Verdict, error)

func (h handler) Handle(m *core.Message, call *stage.Call) (stage.Verdict, error) { return h(m, call) }
func (handler) Interval() time.Duration                                           { return 0 }
func (handler) Tick(core.Millis, *stage.Call) error                               { return nil }

var passing handler = func(*core.Message, *stage.Call) (stage.Verdict, error) { return stage.Pass, nil }

// splitting makes a message of each of a payload's words, if it has several.
var splitting handler = func(m *core.Message, call *stage.Call) (verdict stage.Verdict, err error) {
	words := bytes.Fields(m.Payload)
	if len(words) < 2 {
		return stage.Pass, nil
	}
	for _, word := range words {
		out := *m
		out.Payload = word
		err = errors.Join(err, call.Emit(&out))
	}
	return stage.Drop, err
}

// joining gathers payloads in its state, and emits them each minute. It fails, too late, on "late".
type joining struct{}

var joined = []byte("joined")

func (joining) Interval() time.Duration { return time.Minute }

func (joining) Handle(m *core.Message, call *stage.Call) (stage.Verdict, error) {
	before, _ := call.State.Get(joined)
	err := call.State.Set(joined, fmt.Appendf(nil, "%s<%s>", before, m.Payload))
	if string(m.Payload) == "late" {
		err = errors.New("trapped")
	}
	return stage.Drop, err
}

func (joining) Tick(_ core.Millis, call *stage.Call) (err error) {
	if all, found := call.State.Get(joined); found {
		err = call.Emit(&core.Message{Topic: []byte("site/all"), Payload: all, QoS: core.AtLeastOnce})
		call.State.Delete(joined)
	}
	return err
}

func steps(stages ...stage.Stage) (all []bridge.Step) {
	for i, s := range stages {
		all = append(all, bridge.Step{Name: fmt.Sprint("step", i), Stage: s, StateBytes: 1 << 10})
	}
	return all
}

func (g *gateway) retryAll() {
	equal(g, "retrying", g.bridge.Aside().Review(g.Context(), func(*bridge.Kept) bridge.Fate { return bridge.Retry }), nil)
}

func TestEmittedAndPassedMessagesKeepTheirOrder(t *testing.T) {
	s := setup{steps: steps(splitting, dropping("noise")), unreachable: true}
	run(t, s, func(g *gateway) {
		var sent, want []string
		for i := range 300 {
			a, b, c := fmt.Sprint("a", i), fmt.Sprint("b", i), fmt.Sprint("c", i)
			sent, want = append(sent, a, b+" noise "+c), append(want, a, b, c)
		}
		g.readings(sent...)
		g.restart(setup{steps: steps(passing)})
		g.readings("last")
		g.accept().Take(append(want, "last")...)
	})
}

func TestStepIsShownOnlyItsTopics(t *testing.T) {
	s := setup{steps: steps(dropping(""))}
	s.steps[0].Topics = []string{"site/+/raw"}
	run(t, s, func(g *gateway) {
		g.publish(message("site/a/raw", "dropped", 1), message("site/a", "passed", 1))
		g.accept().Take("passed")
		equal(g, "counts", g.status().Steps[0], bridge.StepStatus{Name: "step0", Dropped: 1})
	})
}

func TestStateOutlivesRestartsAndReloadsButNotFailures(t *testing.T) {
	s := setup{steps: steps(joining{}), unreachable: true}
	run(t, s, func(g *gateway) {
		synctest.Wait() // for the tick at the start
		g.readings("a", "late")
		g.status()
		g.restart(setup{steps: s.steps})
		link := g.accept()
		link.Take("<a>")
		g.readings("b")
		equal(g, "reloaded", g.bridge.Reload(bridge.Forwarding, s.steps[0]), true)
		g.readings("c")
		link.ExpectQuiet(50 * time.Second)
		link.Take("<b><c>")
		link.ExpectQuiet(3 * time.Minute)
		equal(g, "counts", g.status().Steps[0], bridge.StepStatus{Name: "step0", Dropped: 2, Emitted: 2, Reloads: 1})
	})
}

func TestBacklogIsTickedByItsOwnTime(t *testing.T) {
	run(t, setup{unreachable: true}, func(g *gateway) {
		g.readings("a", "b")
		time.Sleep(time.Minute)
		g.readings("c")
		time.Sleep(time.Minute)
		g.restart(setup{steps: steps(joining{})})
		g.accept().Take("<a><b>", "<c>")
	})
}

func TestRetriedMessageGoesOnFromTheStepThatFailed(t *testing.T) {
	var marking handler = func(m *core.Message, call *stage.Call) (stage.Verdict, error) {
		out := *m
		out.Payload = fmt.Appendf(nil, "%s!", m.Payload)
		return stage.Drop, call.Emit(&out)
	}
	run(t, setup{steps: steps(splitting, marking, dropping("noise"))}, func(g *gateway) {
		link := g.accept()
		g.readings("a bad b")
		link.Take("a!", "b!")
		equal(g, "reason", g.aside()["bad!"], `plugin "step2": trapped`)
		g.bridge.Reload(bridge.Forwarding, bridge.Step{Name: "step2", Stage: passing})
		g.retryAll()
		link.Take("bad!")
	})
}

func TestStepsCannotMultiplyAMessageWithoutBound(t *testing.T) {
	var copying handler = func(m *core.Message, call *stage.Call) (verdict stage.Verdict, err error) {
		for range 40 {
			err = errors.Join(err, call.Emit(m))
		}
		return stage.Drop, err
	}
	run(t, setup{steps: steps(copying, copying), unreachable: true}, func(g *gateway) {
		g.readings("a")
		g.wantCounts(bridge.Status{Backlog: 25 * 40, SetAside: 15})
		equal(g, "reason", strings.Contains(g.aside()["a"], "for one that entered the pipeline"), true)
	})
}

func TestStepsRunOnReceivedMessages(t *testing.T) {
	s := setup{receive: []string{"site/#"}, receiveSteps: steps(splitting, dropping("noise"))}
	run(t, s, func(g *gateway) {
		app, link := g.subscriber("#"), g.granted(packet.V5)
		link.Publish(message("site/a", "a noise b", 1), retained("site/b", "noise", 1), message("site/a", "bad", 1), retained("site/c", "c", 1))
		app.Take("a", "b", "c")
		link.Publish(message("site/a", "quick", 0))
		app.Take("quick")
		equal(g, "reason", g.aside()["bad"], `plugin "step1": trapped`)

		g.bridge.Reload(bridge.Receiving, bridge.Step{Name: "step1", Stage: passing})
		g.retryAll()
		app.Take("bad")
		link.ExpectQuiet(time.Minute)

		later := g.local("later")
		later.Subscribe("#", 1)
		later.Take("c")
		later.ExpectQuiet(time.Second)
	})
}

func TestReceivedMessagesThatWaitOutliveTheirSteps(t *testing.T) {
	payloads := numbered("bad", 40)
	run(t, setup{receive: commands.receive, receiveSteps: steps(dropping("noise"))}, func(g *gateway) {
		g.subscriber("#").Disconnect()
		link := g.granted(packet.V5)
		for _, payload := range payloads {
			link.Publish(message("cmd/a", payload, 1))
		}
		g.restart(commands)
		g.local("app").Take(payloads[32:]...)
	})
}

func TestFullStateWaitsForATickAndDoesNotHoldTheBacklog(t *testing.T) {
	run(t, setup{steps: steps(joining{})}, func(g *gateway) {
		link, large := g.accept(), strings.Repeat("x", 920)
		g.readings(large)
		g.readings(numbered("no room", 50)...)
		link.ExpectQuiet(50 * time.Second)
		link.Take("<" + large + ">")
		g.readings("a")
		link.ExpectQuiet(55 * time.Second)
		link.Take("<a>")
		g.wantCounts(bridge.Status{Forwarded: 2, Filtered: 2, SetAside: 50})
	})
}

// That is what a board with no clock shows when it starts.
func TestTicksAtTheFirstMomentOf1970(t *testing.T) {
	run(t, setup{unreachable: true}, func(g *gateway) {
		g.readings("a")
		g.broker.ClockStep.Store(-int64(g.broker.Core.Store().Clock().Stamp().Wall) * int64(time.Millisecond))
		g.restart(setup{steps: steps(joining{})})
		link := g.accept()
		link.Take("<a>")
		g.readings("b")
		link.ExpectQuiet(50 * time.Second)
		link.Take("<b>")
	})
}
