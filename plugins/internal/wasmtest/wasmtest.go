// Package wasmtest builds modules from bytes, for tests of what no compiler would emit.
package wasmtest

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sluicemq/sluice/core/wire"
)

// Section ids.
const (
	Custom byte = iota
	Types
	Imports
	Functions
	Tables
	Memories
	Globals
	Exports
	Start
	Elements
	Code
	Data
)

// Value types.
const (
	I32 = "\x7f"
	I64 = "\x7e"
)

// Module puts the header before sections.
func Module(sections ...[]byte) []byte {
	return append([]byte("\x00asm\x01\x00\x00\x00"), slices.Concat(sections...)...)
}

// Section encodes a section that is a list of items.
func Section(id byte, items ...[]byte) []byte {
	return Raw(id, U32(len(items)), slices.Concat(items...))
}

// Raw encodes a section with any content.
func Raw(id byte, content ...[]byte) []byte {
	return wire.AppendBytes([]byte{id}, slices.Concat(content...))
}

// U32 encodes a count or an index.
func U32(n int) []byte { return binary.AppendUvarint(nil, uint64(n)) }

// Name encodes text after its length.
func Name(text string) []byte { return wire.AppendBytes(nil, text) }

// Type encodes a function type.
func Type(params, results string) []byte {
	return slices.Concat([]byte{0x60}, Name(params), Name(results))
}

// Import encodes the import of a function.
func Import(module, name string, typeIndex int) []byte {
	return slices.Concat(Name(module), Name(name), []byte{0}, U32(typeIndex))
}

// Export encodes the export of a function.
func Export(name string, function int) []byte {
	return slices.Concat(Name(name), []byte{0}, U32(function))
}

// Body encodes a function with that many i32 locals, and adds its final end.
func Body(locals int, code ...[]byte) []byte {
	return wire.AppendBytes(nil, slices.Concat([]byte{1}, U32(locals), []byte(I32), slices.Concat(code...), []byte{0x0b}))
}

// Tangle is code that joins branches and then reads every local: the worst case for a compiler's memory.
func Tangle(locals, joins int) []byte {
	code := bytes.Repeat([]byte{0x20, 0, 0x04, 0x40, 0x0b}, joins) // local.get 0; if; end
	for i := range locals {
		code = slices.Concat(code, []byte{0x20}, U32(i), []byte{0x1a}) // local.get i; drop
	}
	return code
}
