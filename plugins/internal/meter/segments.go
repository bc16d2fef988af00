package meter

import "github.com/sluicemq/sluice/core/wire"

// constant copies a constant expression. In WebAssembly 2.0 that is one instruction, and
// global.get may name only an imported global, of which a guest has none.
func (w *rewriter) constant(r *reader, dst []byte) []byte {
	switch op := r.Byte(); op {
	case opI32Const, opI64Const, opF32Const, opF64Const, opRefNull:
		dst = appendLiteral(r, dst, op)
	case opRefFunc:
		index, _ := r.index("function", len(w.functions))
		dst = appendIndexed(dst, op, w.renumber(index))
	case opVector:
		if r.u32() != vectorConst {
			r.failf("a vector instruction is not a constant")
		}
		dst = append(append(dst, op, vectorConst), r.Take(16)...)
	default:
		r.failf("the instruction %#x is not a constant", op)
	}
	if r.Byte() != opEnd {
		r.Fail(unsupported("extended constant expressions"))
	}
	return append(dst, opEnd)
}

// appendLiteral copies an instruction that pushes a scalar written in its immediate.
func appendLiteral(r *reader, dst []byte, op byte) []byte {
	dst = append(dst, op)
	switch op {
	case opI32Const:
		return appendSigned(dst, r.signed(32))
	case opI64Const:
		return appendSigned(dst, r.signed(64))
	case opF32Const:
		return append(dst, r.Take(4)...)
	case opF64Const:
		return append(dst, r.Take(8)...)
	default:
		return append(dst, r.referenceType())
	}
}

func (w *rewriter) elementSegment(r *reader, dst []byte) []byte {
	const inactive, explicit, expressions = 1, 2, 4
	flags := r.u32()
	if flags > inactive|explicit|expressions {
		r.failf("a segment has the flags %#x", flags)
	}
	dst = appendU32(dst, flags)
	if flags&inactive == 0 {
		if flags&explicit != 0 {
			dst = appendU32(dst, r.u32())
		}
		dst = w.constant(r, dst)
	}
	switch {
	case flags&(inactive|explicit) == 0:
	case flags&expressions != 0:
		dst = append(dst, r.referenceType())
	default:
		dst = append(dst, r.Byte())
	}

	n := r.count("elements", maxElements)
	if w.totalElements += uint64(n); w.totalElements > maxElements {
		r.failf("the segments have over %d elements", maxElements)
	}
	for dst = appendU32(dst, uint32(n)); n > 0 && r.Err() == nil; n-- {
		if flags&expressions != 0 {
			dst = w.constant(r, dst)
		} else {
			index, _ := r.index("function", len(w.functions))
			dst = appendU32(dst, w.renumber(index))
		}
	}
	return dst
}

func (w *rewriter) dataSegment(r *reader, dst []byte) []byte {
	const active, passive, explicit = 0, 1, 2
	flags := r.u32()
	dst = appendU32(dst, flags)
	switch flags {
	case active:
		dst = w.constant(r, dst)
	case passive:
	case explicit:
		dst = w.constant(r, appendU32(dst, r.u32()))
	default:
		r.failf("a segment has the flags %#x", flags)
	}
	return wire.AppendBytes(dst, r.Bytes())
}
