package plugins

import (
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
