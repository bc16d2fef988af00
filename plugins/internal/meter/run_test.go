package meter

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"runtime"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

var errFuel, errDepth = errors.New("out of fuel"), errors.New("too deep")

func engines() map[string]wazero.RuntimeConfig {
	all := map[string]wazero.RuntimeConfig{"interpreter": wazero.NewRuntimeConfigInterpreter()}
	if runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64" {
		all["compiler"] = wazero.NewRuntimeConfigCompiler()
	}
	return all
}

// machine runs one module, rewritten or not. It offers the import env.triple.
type machine struct {
	module api.Module
	// Each call gets slices grants of slice fuel; used counts what the last call burnt.
	slice, slices, refuels, used int64
}

func newMachine(t *testing.T, engine wazero.RuntimeConfig, wasm []byte) (*machine, error) {
	t.Helper()
	ctx := context.Background()
	rt := wazero.NewRuntimeWithConfig(ctx, engine.WithMemoryLimitPages(16))
	t.Cleanup(func() { _ = rt.Close(ctx) })

	m := &machine{slice: 100, slices: 1000}
	i32 := []api.ValueType{api.ValueTypeI32}
	triple := api.GoFunc(func(_ context.Context, s []uint64) { s[0] = uint64(uint32(s[0]) * 3) })
	refuel := api.GoFunc(func(context.Context, []uint64) { m.refuel() })
	tooDeep := api.GoFunc(func(context.Context, []uint64) { panic(errDepth) })
	for _, builder := range []wazero.HostModuleBuilder{
		rt.NewHostModuleBuilder("env").NewFunctionBuilder().WithGoFunction(triple, i32, i32).Export("triple"),
		rt.NewHostModuleBuilder(Module).
			NewFunctionBuilder().WithGoFunction(refuel, nil, nil).Export(Refuel).
			NewFunctionBuilder().WithGoFunction(tooDeep, nil, nil).Export(TooDeep),
	} {
		if _, err := builder.Instantiate(ctx); err != nil {
			t.Fatal(err)
		}
	}
	var err error
	if m.module, err = rt.InstantiateWithConfig(ctx, wasm, wazero.NewModuleConfig().WithName("").WithStartFunctions()); err != nil {
		return nil, err
	}
	if m.module.ExportedFunction(Start) != nil {
		_, err = m.call(Start)
	}
	return m, err
}

func metered(t *testing.T, engine wazero.RuntimeConfig, wasm []byte) *machine {
	t.Helper()
	rewritten, err := Rewrite(wasm)
	if err != nil {
		t.Fatal(err)
	}
	m, err := newMachine(t, engine, rewritten.WASM)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func (m *machine) global(name string) api.MutableGlobal {
	g, _ := m.module.ExportedGlobal(name).(api.MutableGlobal)
	return g
}

func (m *machine) settle() {
	m.used += m.slice - int64(m.global(Fuel).Get())
	m.global(Fuel).Set(uint64(m.slice))
}

func (m *machine) refuel() {
	if m.refuels++; m.refuels > m.slices {
		panic(errFuel)
	}
	m.settle()
}

func (m *machine) call(name string, args ...uint64) ([]uint64, error) {
	if m.global(Fuel) != nil {
		m.used, m.refuels = 0, 0
		m.global(Fuel).Set(uint64(m.slice))
		m.global(Depth).Set(100 * MinFrame)
		defer m.settle()
	}
	return m.module.ExportedFunction(name).Call(context.Background(), args...)
}

// observe calls an (i32) -> (i64) export, and describes its result or trap and the memory afterwards.
// It returns false if the meter stopped the call.
func (m *machine) observe(name string, argument uint32) (seen string, finished bool) {
	results, err := m.call(name, uint64(argument))
	cause, _, _ := strings.Cut(fmt.Sprint(err), "\n")
	var content []byte
	if memory := m.module.ExportedMemory("memory"); memory != nil {
		content, _ = memory.Read(0, memory.Size())
	}
	seen = fmt.Sprintf("%v, error %s, %d bytes of memory with checksum %x", results, cause, len(content), crc32.ChecksumIEEE(content))
	return seen, !errors.Is(err, errFuel) && !errors.Is(err, errDepth)
}
