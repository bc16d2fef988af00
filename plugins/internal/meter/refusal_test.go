package meter

import (
	"bytes"
	"runtime"
	"slices"
	"strings"
	"testing"

	w "github.com/sluicemq/sluice/plugins/internal/wasmtest"
)

type refusal struct {
	wasm []byte
	want string
}

func refusals() []refusal {
	const huge = 1<<31 - 1
	types, declared := w.Section(w.Types, w.Type(w.I32, "")), w.Section(w.Functions, w.U32(0))
	with := func(section []byte) []byte { return w.Module(types, declared, section) }
	code := func(instructions ...byte) []byte { return single(0, instructions) }
	zero := []byte{opI32Const, 0, opEnd}
	return []refusal{
		// What is not a module.
		{nil, "not a WebAssembly module"},
		{[]byte("\x00asm\x0d\x00\x01\x00"), "components are not supported"},
		{w.Module(make([]byte, maxModuleSize)), "the limit is 16777216"},
		{w.Module([]byte{w.Types, 9, 0}), "cut short in section 1"},
		{w.Module(types, types), "section 1 is unknown, repeated or out of order"},
		{w.Module(w.Raw(w.Types, []byte{0, 0})), "type section: 1 bytes are left over"},
		{w.Module(types, declared), "declares 1 functions but has code for 0"},
		{w.Module(w.Section(w.Code, w.Body(0))), "it has 1 entries; the limit is 0"},
		{code(opEnd, opNop), "f: 2 bytes follow its end"},
		{code(opBlock, typeNone), "runs past the end"},
		{code(opElse), "an else has no if"},
		{code(opI32Const, 0x80, 0x80, 0x80, 0x80, 0x10), "an integer is too large"},
		{with(w.Raw(w.Start, w.U32(0))), "the function has the type (i32) -> ()"},

		// A few bytes that ask for much memory.
		{w.Module(w.Raw(w.Imports, w.U32(huge))), "import section: it claims 2147483647 entries in 0 bytes"},
		{w.Module(w.Section(w.Types, append([]byte{typeFunction}, w.U32(huge)...))), "claims 2147483647 parameters"},
		{w.Module(w.Section(w.Elements, append([]byte{1, 0}, w.U32(huge)...))), "claims 2147483647 elements"},
		{w.Module(w.Section(w.Data, append([]byte{1}, w.U32(huge)...))), "data section: a field runs past the end"},
		{single(0, []byte{opBrTable}, w.U32(huge)), "claims 2147483647 branch targets"},
		{w.Module(w.Section(w.Tables, append([]byte{typeFuncRef, 0}, w.U32(50_000_000)...))), "a table has 50000000 entries"},
		{w.Module(w.Section(w.Tables, slices.Repeat([][]byte{{typeFuncRef, 0, 1}}, 5)...)), "it has 5 entries; the limit is 4"},
		{single(5_000_000), "f: it has 5000001 locals; the limit is 5000"},
		{w.Module(types, w.Section(w.Functions, slices.Repeat([][]byte{{0}}, 300)...),
			w.Section(w.Code, slices.Repeat([][]byte{w.Body(4000)}, 300)...)), "locals in all"},
		{single(1000, w.Tangle(1000, 2000)), "too much memory to compile"},
		{single(0, bytes.Repeat([]byte{opNop}, maxOperations)), "it has over 100000 operations"},
		{w.Module(types, declared,
			w.Section(w.Globals, slices.Repeat([][]byte{append([]byte{typeI32, 1}, zero...)}, 1000)...),
			w.Section(w.Code, w.Body(0, bytes.Repeat([]byte{opLocalGet, 0, opCall, 0}, 2000)))), "too much memory to compile"},

		// Reaching for what the rewriter adds.
		{code(opI64Const, 0, opGlobalSet, 0), "there is no global 0"},
		{code(opGlobalGet, 1), "there is no global 1"},
		{code(opI32Const, 0, opLocalSet, 1, opLocalGet, 0, opCall, 0), "there is no local 1"},
		{code(opCall, 1), "there is no function 1"},
		{code(opCall, 0xfe, 0xff, 0xff, 0xff, 0x0f), "there is no function 4294967294"},
		{code(opRefFunc, 1), "there is no function 1"},
		{code(opCallIndirect, 1, 0), "there is no type 1"},
		{code(opBlock, 1, opEnd), "there is no block type 1"},
		{code(opBr, 1), "there is no label 1"},
		{w.Module(types, w.Section(w.Functions, w.U32(1))), "there is no type 1"},
		{with(w.Section(w.Exports, append(w.Name("g"), kindGlobal, 0))), "there is no global 0"},
		{with(w.Section(w.Exports, w.Export("g", 1))), "there is no function 1"},
		{with(w.Section(w.Exports, w.Export(Start, 0))), "is reserved"},
		{with(w.Raw(w.Start, w.U32(1))), "there is no function 1"},
		{with(w.Section(w.Elements, slices.Concat([]byte{0}, zero, []byte{1, 1}))), "there is no function 1"},
		{with(w.Section(w.Globals, []byte{typeFuncRef, 0, opRefFunc, 1, opEnd})), "there is no function 1"},
		{with(w.Section(w.Globals, []byte{typeI64, 0, opGlobalGet, 1, opEnd})), "is not a constant"},
		{w.Module(types, w.Section(w.Imports, w.Import(Module, Refuel, 0))), "is reserved"},
		{w.Module(w.Section(w.Imports, slices.Concat(w.Name("env"), w.Name("memory"), []byte{kindMemory, 0, 1}))), `"memory" from "env" is not a function`},

		// Later proposals, some of which could loop or wait without paying.
		{code(opReturnCall, 0), "uses tail calls"},
		{code(opTryTable), "uses exception handling"},
		{code(opAtomic, 1), "uses threads"},
		{code(opVector, 0x80, 0x02), "uses relaxed SIMD"},
		{code(opMemorySize, 1), "uses multiple memories"},
		{code(0x14, 0), "uses the instruction 0x14"},
		{w.Module(w.Section(w.Memories, []byte{3, 1, 1})), "uses threads"},
		{w.Module(w.Section(w.Memories, []byte{4, 1})), "uses 64-bit addresses"},
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range refusals() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Rewrite(c.wasm)
		runtime.ReadMemStats(&after)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 {
			t.Errorf("%s: refusing took %d bytes", c.want, allocated)
		}
	}
}

func TestFalseCountInNamesNeverReachesTheEngine(t *testing.T) {
	names := w.Raw(w.Custom, w.Name("name"), w.Raw(functionNames, w.U32(1<<31-1)))
	plain, err := Rewrite(single(0))
	if err != nil {
		t.Fatal(err)
	}
	if damaged, err := Rewrite(append(single(0), names...)); err != nil || !bytes.Equal(damaged.WASM, plain.WASM) {
		t.Errorf("the damaged section left a trace; error %v", err)
	}
}
