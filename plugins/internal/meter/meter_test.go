package meter

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"

	w "github.com/sluicemq/sluice/plugins/internal/wasmtest"
)

func features(t testing.TB) []byte {
	t.Helper()
	wasm, err := os.ReadFile("testdata/features.wasm")
	if err != nil {
		t.Fatal(err)
	}
	return wasm
}

// single is a module with a page of memory and one function, "f", of the type (i32) -> ().
func single(locals int, code ...[]byte) []byte {
	return w.Module(
		w.Section(w.Types, w.Type(w.I32, "")),
		w.Section(w.Functions, w.U32(0)),
		w.Section(w.Memories, []byte{0, 1}),
		w.Section(w.Exports, w.Export("f", 0)),
		w.Section(w.Code, w.Body(locals, code...)),
	)
}

func TestRewrittenModuleGivesTheSameResults(t *testing.T) {
	rewritten, err := Rewrite(features(t))
	if err != nil || len(rewritten.Exports) != 7 {
		t.Fatal(rewritten, err)
	}
	for name, engine := range engines() {
		original, err := newMachine(t, engine, features(t))
		if err != nil {
			t.Fatal(err)
		}
		m := metered(t, engine, features(t))
		for _, export := range rewritten.Exports {
			returned := 0
			for _, n := range []uint32{0, 1, 2, 3, 4, 5, 6, 7, 33, 255, 1000, 1001, 70_000, 1 << 31, 1<<32 - 1} {
				want, _ := original.observe(export.Name, n)
				if got, _ := m.observe(export.Name, n); got != want {
					t.Errorf("%s: %s(%d)\ngot  %s\nwant %s", name, export.Name, n, got, want)
				}
				returned += strings.Count(want, "<nil>")
			}
			if returned < 4 {
				t.Errorf("%s: %s nearly always traps, so it shows little", name, export.Name)
			}
		}
	}
}

func TestFuelFollowsThePathTaken(t *testing.T) {
	const size = 1000
	work := bytes.Repeat([]byte{opNop}, size)
	block, loop, end := []byte{opBlock, typeNone}, []byte{opLoop, typeNone}, []byte{opEnd}
	branchIf := []byte{opLocalGet, 0, opIf, typeNone}
	countDown := []byte{opLocalGet, 0, opI32Const, 1, opI32Sub, opLocalTee, 0, opBrIf, 0}

	// Each function is called with 10, and must pay for that many runs of work and little else.
	for name, c := range map[string]struct {
		runs int64
		code [][]byte
	}{
		"straight":           {2, [][]byte{work, work}},
		"loop":               {10, [][]byte{loop, work, countDown, end}},
		"around a loop":      {12, [][]byte{work, loop, work, countDown, end, work}},
		"longer arm first":   {3, [][]byte{branchIf, work, work, {opElse}, work, end, work}},
		"longer arm second":  {2, [][]byte{branchIf, work, {opElse}, work, work, end, work}},
		"arm that returns":   {2, [][]byte{work, branchIf, work, {opReturn}, end, work, work}},
		"jump over the rest": {2, [][]byte{block, work, {opBr, 0}, end, work}},
		"jump out of a loop": {3, [][]byte{block, work, loop, work, {opBr, 1}, end, {opUnreachable}, end, work}},
		"switch": {2, [][]byte{
			block, block, block, work, {opLocalGet, 0, opBrTable, 2, 0, 1, 2},
			end, work, {opReturn}, end, work, {opReturn}, end, work,
		}},
		"bulk memory": {2, [][]byte{{opI32Const, 0, opI32Const, 0}, appendSigned([]byte{opI32Const}, 16*size), {opMisc, miscMemoryFill, 0}}},
	} {
		m := metered(t, wazero.NewRuntimeConfig(), single(0, c.code...))
		if _, err := m.call("f", 10); err != nil || m.used < c.runs*size || m.used > c.runs*size*11/10 {
			t.Errorf("%s: used %d for %d runs; error %v", name, m.used, c.runs, err)
		}
	}
}

func TestDepthIsWeightedAndGivenBack(t *testing.T) {
	// if (n) { f(n-1); f(0); f(0); ... }
	recurse := slices.Concat(
		[]byte{opLocalGet, 0, opIf, typeNone, opLocalGet, 0, opI32Const, 1, opI32Sub, opCall, 0},
		bytes.Repeat([]byte{opI32Const, 0, opCall, 0}, 5), []byte{opEnd})
	operands := slices.Concat(bytes.Repeat([]byte{opLocalGet, 0}, 2000), recurse, bytes.Repeat([]byte{opDrop}, 2000))
	for name, engine := range engines() {
		for _, c := range []struct {
			wasm        []byte
			fits, fails uint64
		}{
			{single(0, recurse), 80, 100},
			{single(400, recurse), 7, 10},
			{single(0, operands), 5, 10},
		} {
			m := metered(t, engine, c.wasm)
			if _, err := m.call("f", c.fits); err != nil {
				t.Errorf("%s: depth %d: %v", name, c.fits, err)
			}
			if _, err := m.call("f", c.fails); !errors.Is(err, errDepth) {
				t.Errorf("%s: depth %d: got %v", name, c.fails, err)
			}
		}
	}
}

func TestBacktracesKeepTheirNames(t *testing.T) {
	names := slices.Concat(w.Name("name"), w.Section(functionNames, append(w.U32(1), w.Name("inner\n\xff ")...)))
	m := metered(t, wazero.NewRuntimeConfig(), w.Module(
		w.Section(w.Types, w.Type("", ""), w.Type(w.I32, w.I32)),
		w.Section(w.Imports, w.Import("env", "triple", 1)),
		w.Section(w.Functions, w.U32(0), w.U32(0), w.U32(0)),
		w.Section(w.Exports, w.Export("outer", 3)),
		w.Section(w.Code, w.Body(0, []byte{opUnreachable}), w.Body(0, []byte{opCall, 1}), w.Body(0, []byte{opCall, 2})),
		w.Raw(w.Custom, names),
	))
	_, err := m.call("outer")
	if want := "\t.inner?\ufffd()\n\t.func[2]()\n\t.outer()"; err == nil || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %v", err)
	}
}

// wazero would read this opcode as another, and then the constant's 16 bytes as code: an unmetered loop.
func TestLongOpcodeCannotHideCode(t *testing.T) {
	hidden := append([]byte{opLoop, typeNone, opBr, 0, opEnd}, bytes.Repeat([]byte{opNop}, 11)...)
	rewritten, err := Rewrite(single(0, []byte{opVector, vectorConst | 0x80, 0}, hidden, []byte{opDrop}))
	if err != nil || !bytes.Contains(rewritten.WASM, append([]byte{opVector, vectorConst}, hidden...)) {
		t.Errorf("the opcode was not shortened; error %v", err)
	}
}

// FuzzRewrite checks that any input is either refused or comes out as a module that
// stops, and that computes what the original does whenever the meter lets it finish.
func FuzzRewrite(f *testing.F) {
	f.Add(features(f))
	f.Add(single(3, []byte{opLoop, typeNone, opLocalGet, 0, opCall, 0, opBr, 0, opEnd}))
	for _, c := range refusals() {
		if len(c.wasm) < 200 {
			f.Add(c.wasm)
		}
	}
	engine := wazero.NewRuntimeConfigInterpreter()
	f.Fuzz(func(t *testing.T, wasm []byte) {
		rewritten, err := Rewrite(wasm)
		if err != nil {
			return
		}
		m, meteredErr := newMachine(t, engine, rewritten.WASM)
		if errors.Is(meteredErr, errFuel) || errors.Is(meteredErr, errDepth) {
			return
		}
		original, err := newMachine(t, engine, withoutCustomSections(wasm))
		if err == nil && meteredErr != nil {
			t.Fatalf("rewriting broke the module: %v", meteredErr)
		}
		if meteredErr != nil {
			return
		}
		for _, export := range rewritten.Exports {
			if export.Type.Params != w.I32 || export.Type.Results != "" && export.Type.Results != w.I64 {
				continue
			}
			got, finished := m.observe(export.Name, 2)
			if !finished || err != nil {
				return
			}
			if want, _ := original.observe(export.Name, 2); got != want {
				t.Fatalf("%s\ngot  %s\nwant %s", export.Name, got, want)
			}
		}
	})
}

// withoutCustomSections protects the test itself: wazero trusts the counts in a name section.
func withoutCustomSections(wasm []byte) []byte {
	var kept [][]byte
	for r := newReader(wasm[len(header):]); r.Len() > 0; {
		if id, content := r.Byte(), r.Bytes(); id != sectionCustom {
			kept = append(kept, w.Raw(id, content))
		}
	}
	return w.Module(kept...)
}
