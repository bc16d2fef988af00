// Package stocktest tests the committed stock plugins through the public API.
// It is apart from their sources because Go refuses a package with C files that it does not compile.
package stocktest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
	"github.com/sluicemq/sluice/plugins"
)

// rig is a stock plugin in the 1 MiB that each must fit, with a state that outlives it.
type rig struct {
	t    testing.TB
	spec plugins.Spec
	*plugins.Plugin
	call stage.Call
}

func specOf(name, settings string) plugins.Spec {
	wasm, _ := plugins.Stock(name)
	return plugins.Spec{Name: name, WASM: wasm, Config: []byte(settings), MemoryLimit: 1 << 20}
}

func start(t testing.TB, name, settings string) *rig {
	t.Helper()
	r := &rig{t: t, spec: specOf(name, settings), call: stage.Call{State: stage.NewState(256 << 10)}}
	r.reload(settings)
	t.Cleanup(r.stop)
	return r
}

func (r *rig) stop() {
	if r.Plugin != nil {
		if err := r.Close(); err != nil {
			r.t.Error(err)
		}
	}
}

// reload loses the guest's variables and keeps its state.
func (r *rig) reload(settings string) {
	r.t.Helper()
	r.stop()
	r.spec.Config = []byte(settings)
	var err error
	if r.Plugin, err = plugins.Load(r.spec); err != nil {
		r.t.Fatal(err)
	}
}

// handle returns all that goes on down the pipeline, valid until the next call.
func (r *rig) handle(m core.Message) ([]core.Message, error) {
	r.call.Reset(m.Size())
	verdict, err := r.Handle(&m, &r.call)
	if err != nil {
		r.call.State.Undo()
		return nil, err
	}
	if r.call.State.Keep(); verdict == stage.Pass {
		return append(r.call.Emitted, m), nil
	}
	return r.call.Emitted, nil
}

func (r *rig) tick(now core.Millis) []core.Message {
	r.t.Helper()
	r.call.Reset(0)
	if err := r.Tick(now, &r.call); err != nil {
		r.t.Fatal(err)
	}
	r.call.State.Keep()
	return r.call.Emitted
}

func message(time core.Millis, topic, payload string) core.Message {
	return core.Message{Time: time, Topic: []byte(topic), Payload: []byte(payload), Retain: payload == ""}
}

func describe(out []core.Message, err error) string {
	if err != nil {
		return "error: " + err.Error()
	}
	lines := make([]string, len(out))
	for i, m := range out {
		lines[i] = strings.TrimSpace(fmt.Sprintf("%s %s", m.Topic, m.Payload))
	}
	return strings.Join(lines, " | ")
}

// play runs lines of "TIME TOPIC PAYLOAD => OUTPUT", "TIME tick => OUTPUT" and "0 reload SETTINGS =>".
// It runs them compiled, and then interpreted with a new instance for each line, where only state can carry anything over.
func play(t *testing.T, name, settings, script string) {
	t.Helper()
	for _, forgetful := range []bool{false, true} {
		r := start(t, name, settings)
		r.spec.Interpret = forgetful
		for line := range strings.Lines(strings.TrimSpace(script)) {
			if forgetful {
				r.reload(string(r.spec.Config))
			}
			input, want, _ := strings.Cut(line, "=>")
			words := append(strings.SplitN(strings.TrimSpace(input), " ", 3), "")
			var now core.Millis
			if _, err := fmt.Sscan(words[0], &now); err != nil {
				t.Fatal(err)
			}
			var got string
			switch words[1] {
			case "tick":
				got = describe(r.tick(now), nil)
			case "reload":
				r.reload(words[2])
			default:
				got = describe(r.handle(message(now, words[1], words[2])))
			}
			if got != strings.TrimSpace(want) {
				t.Errorf("%s %s (forgetful: %t): %s\n got: %s", name, settings, forgetful, strings.TrimSpace(line), got)
			}
		}
	}
}
