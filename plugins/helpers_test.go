package plugins

import (
	"log/slog"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	"github.com/sluicemq/sluice/core"
)

const messageTime core.Millis = 1_772_357_400_123

// engines lists those that this platform has. 32-bit ARM and 386 have only the interpreter.
func engines() map[string]wazero.RuntimeConfig {
	all := map[string]wazero.RuntimeConfig{"interpreter": wazero.NewRuntimeConfigInterpreter()}
	if runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64" {
		all["compiler"] = wazero.NewRuntimeConfigCompiler()
	}
	return all
}

func onBothEngines(t *testing.T, test func(*testing.T, wazero.RuntimeConfig)) {
	for name, engine := range engines() {
		t.Run(name, func(t *testing.T) { test(t, engine) })
	}
}

func interpreted(t *testing.T) bool { return strings.Contains(t.Name(), "/interpreter") }

func mustLoad(t testing.TB, spec Spec, engine wazero.RuntimeConfig) *Plugin {
	t.Helper()
	p, err := load(spec, engine)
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
	verdict, err := p.Handle(&core.Message{Topic: []byte(topic), Payload: []byte(payload), Time: messageTime})
	switch {
	case err != nil:
		return err.Error()
	case verdict == core.Pass:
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
