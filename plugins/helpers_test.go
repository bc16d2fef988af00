package plugins

import (
	"log/slog"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
)

const messageTime core.Millis = 1_772_357_400_123

// engine is a value for Spec.Interpret.
type engine bool

const (
	fastest     engine = false
	interpreter engine = true
)

// engines lists those that this platform has. 32-bit ARM and 386 have only the interpreter.
func engines() map[string]engine {
	all := map[string]engine{"interpreter": interpreter}
	if runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64" {
		all["compiler"] = fastest
	}
	return all
}

func onBothEngines(t *testing.T, test func(*testing.T, engine)) {
	for name, engine := range engines() {
		t.Run(name, func(t *testing.T) { test(t, engine) })
	}
}

func newCall() *stage.Call {
	call := &stage.Call{State: stage.NewState(256 << 10)}
	call.Reset(0)
	return call
}

func interpreted(t *testing.T) bool { return strings.Contains(t.Name(), "/interpreter") }

func mustLoad(t testing.TB, spec Spec, engine engine) *Plugin {
	t.Helper()
	spec.Interpret = bool(engine)
	p, err := Load(spec)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}

// outcome is "pass", "drop" or the error's text.
func outcome(p *Plugin, topic, payload string) string {
	verdict, err := p.Handle(&core.Message{Topic: []byte(topic), Payload: []byte(payload), Time: messageTime}, newCall())
	switch {
	case err != nil:
		return err.Error()
	case verdict == stage.Pass:
		return "pass"
	default:
		return "drop"
	}
}

func fixture(t *testing.T, name string) Spec {
	t.Helper()
	wasm, err := os.ReadFile("testdata/" + name + ".wasm")
	if err != nil {
		t.Fatal(err)
	}
	return Spec{Name: name, WASM: wasm}
}

// capture makes the plugin log, at every level and without times, to the buffer that it returns.
func capture(spec *Spec) *strings.Builder {
	var log strings.Builder
	spec.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{
		Level: slog.LevelDebug,
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
	return &log
}

// allocatedBy returns how many bytes f allocates on the Go heap, garbage included.
func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}
