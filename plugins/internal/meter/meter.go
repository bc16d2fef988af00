// Package meter rewrites a WebAssembly module so that its host can bound the
// time and the stack that it uses. wazero has no fuel, and Go cannot preempt
// compiled guest code: one unmetered loop stops the whole process at the next
// garbage collection.
//
// The rewriter decodes every section and instruction and encodes it again, so
// the engine never sees bytes that the rewriter read differently or not at
// all. It checks every index against the original module, which keeps its own
// additions out of the guest's reach. Type checking is left to the engine.
package meter

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/core/wire"
)

// The names that join a rewritten module to its host. A guest may use none that begins with Module.
const (
	// Module is where the two added imports come from. Both have the type () -> ().
	Module = "sluice:meter"
	// Refuel is called when Fuel is below zero. It must raise Fuel or panic.
	Refuel = "refuel"
	// TooDeep is called when Depth is used up. It must panic.
	TooDeep = "too_deep"

	// Fuel is an exported i64 global that falls by about one for each instruction.
	Fuel = Module + ".fuel"
	// Depth is an exported i32 global: the room left for call frames, each of which takes
	// at least MinFrame. Returning does not restore it, so the host sets it before every call.
	Depth = Module + ".depth"
	// Start is the export that replaces a start section, so that instantiation runs no guest code.
	Start = Module + ".start"
)

// Rewritten is a metered module, and what a host needs to know before compiling it.
type Rewritten struct {
	WASM []byte
	// Imports and Exports list the original's functions.
	Imports []Import
	Exports []Export
	// InitialMemory is the size in bytes that the linear memory starts with.
	InitialMemory int64
	// CodeBytes is the size of the metered functions, and Complexity that of the one that is costliest to compile.
	CodeBytes, Complexity int64
}

// Import is a function that the guest needs.
type Import struct {
	Module, Name string
	Type         Signature
}

// Export is a function that the guest offers.
type Export struct {
	Name string
	Type Signature
}

const header = "\x00asm\x01\x00\x00\x00"

// Section ids.
const (
	sectionCustom = iota
	sectionType
	sectionImport
	sectionFunction
	sectionTable
	sectionMemory
	sectionGlobal
	sectionExport
	sectionStart
	sectionElement
	sectionCode
	sectionData
	sectionDataCount
	sectionTag
)

// sectionOrder lists the ids as the specification orders them.
const sectionOrder = "\x01\x02\x03\x04\x05\x06\x07\x08\x09\x0c\x0a\x0b"

// rewriter holds the original module's index spaces and the output so far.
type rewriter struct {
	result Rewritten

	types          []Signature
	functions      []uint32 // the type index of each, imports first
	globals        uint32
	mutableGlobals uint32
	totalLocals    uint64
	totalElements  uint64

	// names holds what is known of each function's name, by original index.
	names map[uint32]string
	// referenced lists the functions that code takes with ref.func; referenceSlot is its inverse.
	referenced    []uint32
	referenceSlot map[uint32]uint32

	out [sectionTag]vector
}

// Rewrite returns a metered module that computes what wasm does. It accepts WebAssembly 2.0.
func Rewrite(wasm []byte) (*Rewritten, error) {
	switch {
	case !bytes.HasPrefix(wasm, []byte(header[:4])):
		return nil, errors.New(`not a WebAssembly module: it does not begin with "\0asm"`)
	case !bytes.HasPrefix(wasm, []byte(header)):
		return nil, errors.New("not a core WebAssembly module of binary version 1 (components are not supported)")
	case len(wasm) > maxModuleSize:
		return nil, fmt.Errorf("the module has %d bytes; the limit is %d", len(wasm), maxModuleSize)
	}
	w := &rewriter{names: map[uint32]string{}, referenceSlot: map[uint32]uint32{}}
	w.readNames(newReader(wasm[len(header):]))
	if err := w.sections(newReader(wasm[len(header):])); err != nil {
		return nil, err
	}
	if declared, bodies := w.out[sectionFunction].count, w.out[sectionCode].count; declared != bodies {
		return nil, fmt.Errorf("the module declares %d functions but has code for %d", declared, bodies)
	}
	w.addMeter()
	result := w.result
	result.WASM, result.CodeBytes = w.assemble(), int64(len(w.out[sectionCode].items))
	return &result, nil
}

func (w *rewriter) sections(r *reader) error {
	for expected := []byte(sectionOrder); r.Len() > 0; {
		id, content := r.Byte(), newReader(r.Bytes())
		if r.Err() != nil {
			return fmt.Errorf("the module is cut short in section %d", id)
		}
		if id == sectionCustom {
			continue
		}
		if id == sectionTag {
			return unsupported("exception handling")
		}
		var inOrder bool
		if _, expected, inOrder = bytes.Cut(expected, []byte{id}); !inOrder {
			return fmt.Errorf("section %d is unknown, repeated or out of order", id)
		}
		name := w.section(id, content)
		if content.Len() > 0 {
			content.failf("%d bytes are left over", content.Len())
		}
		if err := content.Err(); err != nil {
			return fmt.Errorf("%s section: %w", name, err)
		}
	}
	return nil
}

// section rewrites one section and returns its name.
func (w *rewriter) section(id byte, r *reader) string {
	each := func(name string, limit int, item func(r *reader, dst []byte) []byte) string {
		for n := r.count("entries", limit); n > 0 && r.Err() == nil; n-- {
			w.out[id].push(item(r, w.out[id].items))
		}
		return name
	}
	switch id {
	case sectionType:
		return each("type", maxTypes, w.functionType)
	case sectionImport:
		return each("import", maxImports, w.importEntry)
	case sectionFunction:
		return each("function", maxFunctions, w.declaration)
	case sectionTable:
		return each("table", maxTables, table)
	case sectionMemory:
		return each("memory", 1, w.memory)
	case sectionGlobal:
		return each("global", maxGlobals, w.global)
	case sectionExport:
		return each("export", maxExports, w.export)
	case sectionElement:
		return each("element", maxSegments, w.elementSegment)
	case sectionCode:
		// Metering seldom adds half, and growing by steps would leave several times the code as garbage.
		w.out[id].items = make([]byte, 0, r.Len()+r.Len()/2)
		return each("code", int(w.out[sectionFunction].count), w.code)
	case sectionData:
		w.out[id].items = make([]byte, 0, r.Len())
		return each("data", maxSegments, w.dataSegment)
	case sectionStart:
		w.start(r)
		return "start"
	default:
		// A count with no items after it has the same encoding as this section.
		w.out[id].count = r.u32()
		return "data count"
	}
}

func (w *rewriter) assemble() []byte {
	names := w.nameSection()
	size := len(header) + len(names) + 16*len(w.out)
	for _, section := range w.out {
		size += len(section.items)
	}
	wasm := append(make([]byte, 0, size), header...)
	for _, id := range []byte(sectionOrder) {
		if section := w.out[id]; section.count > 0 {
			wasm = section.appendSized(append(wasm, id))
		}
	}
	return wire.AppendBytes(append(wasm, sectionCustom), names)
}

func unsupported(feature string) error {
	return fmt.Errorf("the module uses %s, which Sluice does not support: build it for WebAssembly 2.0", feature)
}
