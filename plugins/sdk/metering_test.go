package sdk_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/sluicemq/sluice/plugins/internal/meter"
	"github.com/sluicemq/sluice/plugins/sdk"
	"github.com/sluicemq/sluice/plugins/sdk/sdktest"
)

// The real host runs only rewritten modules, so both forms run on a stand-in. They must make the same
// calls with the same arguments, give the same results, and have the same memory after every call.
func TestToolchainsGiveTheSameResultsRewrittenAsNot(t *testing.T) {
	sdktest.Each(t, func(t *testing.T, language sdk.Language) {
		original, err := os.ReadFile(sdktest.Build(t, language, "testdata"))
		if err != nil {
			t.Fatal(err)
		}
		rewritten, err := meter.Rewrite(original)
		if err != nil {
			t.Fatal(err)
		}
		engines := map[string]wazero.RuntimeConfig{"interpreter": wazero.NewRuntimeConfigInterpreter()}
		if runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64" {
			engines["compiler"] = wazero.NewRuntimeConfigCompiler()
		}
		for name, engine := range engines {
			want, _ := trace(t, engine, original)
			got, refuels := trace(t, engine, rewritten.WASM)
			for _, event := range []string{"sluice_handle [1] <nil>", "sluice_handle [0] <nil>", "emitted 70 at 5000", "unreachable"} {
				if !slices.ContainsFunc(want, func(line string) bool { return strings.Contains(line, event) }) {
					t.Errorf("%s: the workload never led to %q", name, event)
				}
			}
			if refuels == 0 {
				t.Errorf("%s: the meter never ran", name)
			}
			for i := range min(len(got), len(want)) {
				if got[i] != want[i] {
					t.Fatalf("%s: event %d is %q rewritten, and %q as built", name, i, got[i], want[i])
				}
			}
			if len(got) != len(want) {
				t.Errorf("%s: %d events rewritten, and %d as built", name, len(got), len(want))
			}
		}
	})
}

// trace runs the workload. wazero's WASI has a repeatable clock and random source unless it is given real ones.
func trace(t *testing.T, engine wazero.RuntimeConfig, wasm []byte) (events []string, refuels int) {
	t.Helper()
	ctx := t.Context()
	rt := wazero.NewRuntimeWithConfig(ctx, engine)
	defer rt.Close(ctx)
	compiled, err := rt.CompileModule(ctx, wasm)
	if err != nil {
		t.Fatal(err)
	}
	wasi_snapshot_preview1.MustInstantiate(ctx, rt)

	host := &standIn{state: map[string]string{}}
	imports := rt.NewHostModuleBuilder("sluice")
	for _, f := range compiled.ImportedFunctions() {
		if from, name, _ := f.Import(); from == "sluice" {
			imports.NewFunctionBuilder().WithGoModuleFunction(host.function(name, f), f.ParamTypes(), f.ResultTypes()).Export(name)
		}
	}
	// So little fuel at a time that the guest is interrupted all over its code.
	refuel := func(_ context.Context, m api.Module) {
		refuels++
		m.ExportedGlobal(meter.Fuel).(api.MutableGlobal).Set(200)
	}
	metering := rt.NewHostModuleBuilder(meter.Module).
		NewFunctionBuilder().WithFunc(refuel).Export(meter.Refuel).
		NewFunctionBuilder().WithFunc(func() { panic("too deep") }).Export(meter.TooDeep)
	for _, builder := range []wazero.HostModuleBuilder{imports, metering} {
		if _, err := builder.Instantiate(ctx); err != nil {
			t.Fatal(err)
		}
	}
	guest, err := rt.InstantiateModule(ctx, compiled, wazero.NewModuleConfig().WithStartFunctions())
	if err != nil {
		t.Fatal(err)
	}

	call := func(name string, arguments ...uint64) {
		if depth, metered := guest.ExportedGlobal(meter.Depth).(api.MutableGlobal); metered {
			depth.Set(1 << 16)
		}
		results, err := guest.ExportedFunction(name).Call(ctx, arguments...)
		cause, _, _ := strings.Cut(fmt.Sprint(err), "\n")
		memory, _ := guest.Memory().Read(0, guest.Memory().Size())
		host.events = append(host.events, fmt.Sprintf("%s %v %s, memory %x", name, results, cause, crc32.ChecksumIEEE(memory)))
	}
	const start = "_initialize" //nolint:misspell // WASI's name
	if guest.ExportedFunction(start) != nil {
		call(start)
	}
	handle := func(topic, payload string, fields map[string]any) {
		host.topic, host.payload, host.fields = topic, payload, fields
		call("sluice_handle", uint64(len(payload)))
	}
	host.fields = map[string]any{"prefix": "out", "window": 1000.0}
	call("sluice_init", 0)
	for i := range 100 {
		handle("echo", strings.Repeat("é", 5*i), nil)
		handle([]string{"json", "cbor"}[i%2], "", map[string]any{"room": fmt.Sprint("room", i%10), "n": 7.0, "ok": i%3 == 0})
		handle("json", "", map[string]any{"room": "hall", "n": "many"})
	}
	call("sluice_tick", 5000)
	handle("crash", "", nil)
	return host.events, refuels
}
