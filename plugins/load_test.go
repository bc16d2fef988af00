package plugins

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/sluicemq/sluice/plugins/internal/meter"
	w "github.com/sluicemq/sluice/plugins/internal/wasmtest"
)

// guest describes a small module. Its zero value is a plugin that passes everything.
type guest struct {
	marker, handler string // export names
	imports         [][]byte
	exports         [][]byte
	memory, start   []byte // whole sections
	data            []byte
	void, handle    []byte // the bodies of functions 0 and 1, after the imports
}

const typeVoid, typeHandle = 0, 1

var (
	returnOne   = []byte{0x41, 1}
	endlessLoop = []byte{0x03, 0x40, 0x0c, 0, 0x0b}
)

func (g guest) build() []byte {
	if g.void == nil {
		g.void = w.Body(0)
	}
	if g.handle == nil {
		g.handle = w.Body(0, returnOne)
	}
	first := len(g.imports)
	return w.Module(
		w.Section(w.Types, w.Type("", ""), w.Type(w.I32, w.I32)),
		w.Section(w.Imports, g.imports...),
		w.Section(w.Functions, w.U32(typeVoid), w.U32(typeHandle)),
		g.memory,
		w.Section(w.Exports, append(g.exports,
			w.Export(cmp.Or(g.marker, exportMarker), first), w.Export(cmp.Or(g.handler, exportHandle), first+1))...),
		g.start,
		w.Section(w.Code, g.void, g.handle),
		g.data,
	)
}

func one(item []byte) [][]byte { return [][]byte{item} }

func TestLoadSaysWhatIsWrong(t *testing.T) {
	pages := func(n int) []byte { return w.Section(w.Memories, append([]byte{0}, w.U32(n)...)) }
	cases := []struct {
		spec  Spec
		guest guest
		want  string
	}{
		{spec: Spec{WASM: []byte("\x7fELF")}, want: `not a WebAssembly module: it does not begin with "\0asm"`},
		{spec: Spec{Config: []byte(`[1]`)}, want: "its settings are not a JSON object"},
		{spec: Spec{Config: []byte(`{"a":1}`)}, want: `it takes no settings (it does not export sluice_init), but was given "a"`},
		{spec: Spec{MemoryLimit: 1000}, want: "its memory limit is 1000 bytes, and must be from 64KiB to 1024MiB"},
		{guest: guest{marker: "other"}, want: "the module is not a Sluice plugin: it does not export the function sluice_abi_v1"},
		{guest: guest{marker: "sluice_abi_v2"}, want: "the module is for ABI version 2, and this Sluice has version 1"},
		{guest: guest{handler: "other"}, want: "the module does not export the function sluice_handle"},
		{
			guest: guest{exports: one(w.Export(exportInit, 0))},
			want:  "the module exports sluice_init as () -> (), which must be (i32) -> (i32)",
		},
		{
			guest: guest{exports: one(w.Export(exportCommand, 0))},
			want:  "the module is a program (it exports _start): build it as a library or a WASI reactor",
		},
		{
			guest: guest{imports: one(w.Import("env", "printf", typeVoid))},
			want:  `the module imports "printf" from "env", which Sluice does not provide`,
		},
		{
			guest: guest{imports: one(w.Import("sluice", "time", typeHandle))},
			want:  "the module imports sluice.time as (i32) -> (i32), which must be () -> (i64)",
		},
		{guest: guest{memory: pages(160)}, want: "it needs at least 10MiB of memory, and its limit is 8MiB: raise the plugin's `memory` setting"},
		{
			guest: guest{exports: one(w.Export(exportInit, 1))},
			want:  "it refused its settings: sluice_init returned 1, which has no meaning in ABI version 1",
		},
		{guest: guest{handle: w.Body(0)}, want: "the module is not valid: invalid function"},
		{
			guest: guest{memory: pages(0), data: w.Section(w.Data, []byte{0, 0x41, 0, 0x0b, 1, 'x'})},
			want:  "the module cannot be instantiated: data[0]: out of bounds memory access",
		},
		{
			guest: guest{void: w.Body(0, endlessLoop), start: w.Raw(w.Start, w.U32(0))},
			want:  "starting: out of fuel after 200000000 units, in sluice_abi_v1",
		},
		{
			guest: guest{void: w.Body(0, []byte{0x10, 0}), exports: one(w.Export(exportReactor, 0))},
			want:  "starting: calls nested too deeply, in " + exportReactor,
		},
		{
			guest: guest{handle: w.Body(0, []byte{0x00}), exports: one(w.Export(exportInit, 1))},
			want:  "initialising: trapped: unreachable, in sluice_init",
		},
	}
	for _, c := range cases {
		if c.spec.Name = "p"; c.spec.WASM == nil {
			c.spec.WASM = c.guest.build()
		}
		_, err := Load(c.spec)
		if want := `plugin "p": ` + c.want; err == nil || !strings.HasPrefix(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got  %v\nwant %s", err, want)
		}
	}
}

func TestSmallestPluginNeedsNoMemory(t *testing.T) {
	onBothEngines(t, func(t *testing.T, engine engine) {
		p := mustLoad(t, Spec{Name: "all", WASM: guest{}.build()}, engine)
		if got := outcome(p, "a", "b"); got != "pass" || p.Name() != "all" {
			t.Errorf("%s gave %s", p.Name(), got)
		}
	})
}

// The largest functions that the rewriter accepts must be ones that a gateway can afford to compile.
func TestCompilingAtTheLimitIsAffordable(t *testing.T) {
	repeated := func(code ...byte) func(int) []byte {
		return func(n int) []byte { return w.Body(0, []byte{0x20, 0}, bytes.Repeat(code, n)) }
	}
	tangled := func(locals int) func(int) []byte {
		return func(n int) []byte { return w.Body(locals, w.Tangle(locals, n), returnOne) }
	}
	for name, body := range map[string]func(n int) []byte{
		"branches":    tangled(1),
		"many locals": tangled(1000),
		"loops":       repeated(0x03, 0x40, 0x20, 0, 0x0d, 0, 0x0b),
		"loads":       repeated(0x28, 0, 0),
		"divisions":   repeated(0x20, 0, 0x6d),
		"sums":        repeated(0x20, 0, 0x6a),
		"calls":       repeated(0x10, 1),
		"fills":       repeated(0x20, 0, 0x20, 0, 0x20, 0, 0xfc, 11, 0),
	} {
		build := func(n int) []byte {
			return guest{memory: w.Section(w.Memories, []byte{0, 1}), handle: body(n)}.build()
		}
		n := sort.Search(1<<17, func(n int) bool {
			_, err := meter.Rewrite(build(n + 1))
			return err != nil
		})
		wasm := build(n)
		allocated := allocatedBy(func() { _ = mustLoad(t, Spec{WASM: wasm}, fastest).Close() })
		t.Logf("%d %s: %d MiB", n, name, allocated>>20)
		if n < 100 || allocated > 96<<20 {
			t.Errorf("%d %s allocated %d MiB, garbage included", n, name, allocated>>20)
		}
	}
}

func TestWASIStubsHaveTheStandardTypes(t *testing.T) {
	rt := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer rt.Close(t.Context())
	standard, err := wasi_snapshot_preview1.NewBuilder(rt).Compile(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	ours := new(host).wasiImports()
	for name, want := range standard.ExportedFunctions() {
		if f := ours[name]; f.call == nil || f.params != string(want.ParamTypes()) || f.results != string(want.ResultTypes()) {
			t.Errorf("%s is missing or has the wrong type", name)
		}
	}
}

func TestStockNamesWhatItHas(t *testing.T) {
	if names := StockNames(); !slices.Equal(names, []string{"aggregate", "batch", "deadband", "downsample", "json-to-cbor", "pick", "threshold"}) {
		t.Errorf("got %q", names)
	}
	for _, name := range []string{"", "dead-band", "../stock/threshold"} {
		if _, found := Stock(name); found {
			t.Errorf("found %q", name)
		}
	}
}
