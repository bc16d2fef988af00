package plugins

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"

	"github.com/sluicemq/sluice/plugins/internal/meter"
)

// ABI version 1 grows only by new imports and new optional exports. A guest that needs
// a newer host is then told, when it is loaded, which import this one lacks.
const (
	markerPrefix = "sluice_abi_v"
	abiVersion   = "1"

	exportMarker  = markerPrefix + abiVersion
	exportInit    = "sluice_init"
	exportHandle  = "sluice_handle"
	exportTick    = "sluice_tick"
	exportBuffer  = "sluice_buffer"
	exportReactor = "_initialize" //nolint:misspell // WASI fixes the name.
	exportCommand = "_start"

	moduleSluice = "sluice"
	moduleWASI   = "wasi_snapshot_preview1"
)

// What sluice_init, sluice_tick and sluice_handle return.
const (
	resultError = -1
	resultReady = 0
	resultDrop  = 0
	resultPass  = 1
)

// Value types, as strings so that they join into a meter.Signature.
const (
	i32 = string(rune(api.ValueTypeI32))
	i64 = string(rune(api.ValueTypeI64))
)

func checkExports(exports []meter.Export) error {
	has := func(name string) bool {
		return slices.ContainsFunc(exports, func(e meter.Export) bool { return e.Name == name })
	}
	if !has(exportMarker) {
		for _, e := range exports {
			if version, found := strings.CutPrefix(e.Name, markerPrefix); found {
				return fmt.Errorf("the module is for ABI version %s, and this Sluice has version %s", plainText(version), abiVersion)
			}
		}
		return fmt.Errorf("the module is not a Sluice plugin: it does not export the function %s", exportMarker)
	}
	if !has(exportHandle) {
		return fmt.Errorf("the module does not export the function %s", exportHandle)
	}
	if has(exportCommand) && !has(exportReactor) {
		return fmt.Errorf("the module is a program (it exports %s): build it as a library or a WASI reactor", exportCommand)
	}
	for _, e := range exports {
		var want meter.Signature
		switch e.Name {
		case exportInit, exportHandle, exportBuffer:
			want = meter.Signature{Params: i32, Results: i32}
		case exportTick:
			want = meter.Signature{Params: i64, Results: i32}
		case exportMarker, exportReactor:
		default:
			continue
		}
		if e.Type != want {
			return fmt.Errorf("the module exports %s as %s, which must be %s", e.Name, e.Type, want)
		}
	}
	return nil
}

// hostFunction is an import's implementation. It takes its arguments from the stack,
// leaves its result in stack[0], and traps by panicking with a trap.
type hostFunction struct {
	params, results string
	call            func(stack []uint64)
}

// hostModules maps a module's name, then a function's, to the implementation.
type hostModules map[string]map[string]hostFunction

// resolve finds the guest's imports. Only those are linked, since each costs compiled code.
func (h *host) resolve(imports []meter.Import) (hostModules, error) {
	offered := hostModules{moduleSluice: h.sluiceImports(), moduleWASI: h.wasiImports()}
	needed := hostModules{meter.Module: {
		meter.Refuel:  {call: func([]uint64) { h.guest.refuel() }},
		meter.TooDeep: {call: func([]uint64) { panic(errTooDeep) }},
	}}
	for _, wanted := range imports {
		f, found := offered[wanted.Module][wanted.Name]
		if !found {
			return nil, fmt.Errorf("the module imports %.80q from %.80q, which Sluice does not provide", wanted.Name, wanted.Module)
		}
		if have := (meter.Signature{Params: f.params, Results: f.results}); wanted.Type != have {
			return nil, fmt.Errorf("the module imports %s.%s as %s, which must be %s", wanted.Module, wanted.Name, wanted.Type, have)
		}
		if needed[wanted.Module] == nil {
			needed[wanted.Module] = map[string]hostFunction{}
		}
		needed[wanted.Module][wanted.Name] = f
	}
	return needed, nil
}

func (h *host) link(runtime wazero.Runtime, modules hostModules) error {
	for module, functions := range modules {
		builder := runtime.NewHostModuleBuilder(module)
		for name, f := range functions {
			charged := func(_ context.Context, stack []uint64) {
				h.guest.charge(costHostCall)
				f.call(stack)
			}
			builder.NewFunctionBuilder().WithGoFunction(api.GoFunc(charged), []byte(f.params), []byte(f.results)).Export(name)
		}
		if _, err := builder.Instantiate(context.Background()); err != nil {
			return fmt.Errorf("linking %s: %w", module, err)
		}
	}
	return nil
}
