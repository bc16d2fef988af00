package meter

import (
	"strings"

	"github.com/sluicemq/sluice/core/wire"
)

// Kinds of import and export.
const (
	kindFunction = iota
	kindTable
	kindMemory
	kindGlobal
)

func (w *rewriter) functionType(r *reader, dst []byte) []byte {
	if r.Byte() != typeFunction {
		r.Fail(unsupported("garbage-collected types"))
	}
	list := func(what string) string {
		types := make([]byte, r.count(what, maxArity))
		for i := range types {
			types[i] = r.valueType()
		}
		return string(types)
	}
	t := Signature{Params: list("parameters"), Results: list("results")}
	w.types = append(w.types, t)
	return wire.AppendBytes(wire.AppendBytes(append(dst, typeFunction), t.Params), t.Results)
}

func (w *rewriter) importEntry(r *reader, dst []byte) []byte {
	module, name := string(r.Bytes()), string(r.Bytes())
	if r.Byte() != kindFunction {
		r.failf("%.80q from %.80q is not a function, and a plugin can import nothing else", name, module)
	}
	if strings.HasPrefix(module, Module) {
		r.failf("the module name %.80q is reserved", module)
	}
	typeIndex, ok := r.index("type", len(w.types))
	if !ok {
		return dst
	}
	w.functions = append(w.functions, typeIndex)
	w.result.Imports = append(w.result.Imports, Import{module, name, w.types[typeIndex]})
	return appendImport(dst, module, name, typeIndex)
}

func appendImport(dst []byte, module, name string, typeIndex uint32) []byte {
	return appendIndexed(wire.AppendBytes(wire.AppendBytes(dst, module), name), kindFunction, typeIndex)
}

func (w *rewriter) declaration(r *reader, dst []byte) []byte {
	typeIndex, _ := r.index("type", len(w.types))
	w.functions = append(w.functions, typeIndex)
	return appendU32(dst, typeIndex)
}

// limits reads a table's or a memory's sizes. The maximum that it returns is at most ceiling.
func limits(r *reader, ceiling uint32) (initial, maximum uint32) {
	switch flags := r.Byte(); flags {
	case 0:
		return r.u32(), ceiling
	case 1:
		return r.u32(), min(r.u32(), ceiling)
	case 2, 3:
		r.Fail(unsupported("threads"))
	default:
		r.Fail(unsupported("64-bit addresses"))
	}
	return 0, 0
}

// table gives every table a maximum, which is what bounds table.grow.
func table(r *reader, dst []byte) []byte {
	elementType := r.referenceType()
	initial, maximum := limits(r, maxTableSize)
	if initial > maxTableSize {
		r.failf("a table has %d entries; the limit is %d", initial, maxTableSize)
	}
	return appendU32(appendU32(append(dst, elementType, 1), initial), maximum)
}

func (w *rewriter) memory(r *reader, dst []byte) []byte {
	const addressablePages = 1 << 16
	initial, maximum := limits(r, addressablePages)
	w.result.InitialMemory = int64(initial) * PageSize
	return appendU32(appendU32(append(dst, 1), initial), maximum)
}

func (w *rewriter) global(r *reader, dst []byte) []byte {
	valueType, mutable := r.valueType(), r.Byte()
	if mutable > 1 {
		r.failf("a global has the flags %#x", mutable)
	}
	dst = w.constant(r, append(dst, valueType, mutable))
	w.globals++
	w.mutableGlobals += uint32(mutable)
	return dst
}

func (w *rewriter) export(r *reader, dst []byte) []byte {
	name, kind := string(r.Bytes()), r.Byte()
	if strings.HasPrefix(name, Module) {
		r.failf("the name %.80q is reserved", name)
	}
	var index uint32
	switch kind {
	case kindFunction:
		original, ok := r.index("function", len(w.functions))
		if !ok {
			return dst
		}
		w.result.Exports = append(w.result.Exports, Export{name, w.signature(original)})
		if _, named := w.names[original]; !named {
			w.names[original] = plainName(name)
		}
		index = w.renumber(original)
	case kindGlobal:
		index, _ = r.index("global", int(w.globals))
	case kindTable, kindMemory:
		index = r.u32()
	default:
		r.failf("%.80q has the unknown kind %d", name, kind)
	}
	return appendExport(dst, name, kind, index)
}

func appendExport(dst []byte, name string, kind byte, index uint32) []byte {
	return appendIndexed(wire.AppendBytes(dst, name), kind, index)
}

func (w *rewriter) start(r *reader) {
	index, ok := r.index("function", len(w.functions))
	if !ok {
		return
	}
	if t := w.signature(index); t != (Signature{}) {
		r.failf("the function has the type %s", t)
	}
	exports := &w.out[sectionExport]
	exports.push(appendExport(exports.items, Start, kindFunction, w.renumber(index)))
}

func (w *rewriter) signature(function uint32) Signature { return w.types[w.functions[function]] }
