package meter

import "fmt"

// function rewrites one body.
type function struct {
	w    *rewriter
	r    *reader
	flow flow
	out  []byte

	locals uint32 // parameters included; the two added locals follow
	// calls is set by a call that can reach guest code, and bulk by a charge for a length.
	calls, bulk bool

	// What the compiler's work and the frame's size depend on. A check is a way to trap.
	operations, branches, callSites, checks, widestBlock int64
}

func (f *function) depthLocal() uint32   { return f.locals }
func (f *function) scratchLocal() uint32 { return f.locals + 1 }

func (w *rewriter) code(r *reader, dst []byte) []byte {
	index := w.imported() + w.out[sectionCode].count
	f := function{w: w, r: newReader(r.Bytes())}
	dst = f.rewrite(dst, w.signature(index))
	if err := f.r.Err(); err != nil {
		r.Fail(fmt.Errorf("%s: %w", w.name(index), err))
	}
	return dst
}

func (f *function) rewrite(dst []byte, t Signature) []byte {
	locals := f.declarations(len(t.Params))
	f.widestBlock = int64(len(t.Results))

	var chargeAt int
	f.out, chargeAt = f.w.appendCharge(make([]byte, 0, 64+f.r.Len()*5/4))
	f.flow.openLoop(chargeAt)
	f.flow.spend(costCheck + int64(f.locals))
	for len(f.flow.scopes) > 0 && f.r.Err() == nil {
		f.instruction()
		if f.operations++; f.operations > maxOperations {
			f.r.failf("it has over %d operations: split it, or build with less inlining", maxOperations)
		}
	}
	if f.r.Len() > 0 {
		f.r.failf("%d bytes follow its end", f.r.Len())
	}
	f.checkComplexity()

	if f.calls || f.bulk {
		locals.push(append(locals.items, 2, typeI32))
	}
	head := append(appendU32(nil, locals.count), locals.items...)
	if f.calls {
		head = f.w.appendFrame(head, f.depthLocal(), f.frameWeight())
	}
	return append(append(appendU32(dst, uint32(len(head)+len(f.out))), head...), f.out...)
}

func (f *function) declarations(params int) vector {
	var groups vector
	total := uint64(params)
	for range f.r.count("groups of locals", maxLocals) {
		n, valueType := f.r.u32(), f.r.valueType()
		total += uint64(n)
		groups.push(append(appendU32(groups.items, n), valueType))
	}
	f.w.totalLocals += total
	switch {
	case total > maxLocals:
		f.r.failf("it has %d locals; the limit is %d", total, maxLocals)
	case f.w.totalLocals > maxTotalLocals:
		f.r.failf("the module has over %d locals in all", maxTotalLocals)
	default:
		f.locals = uint32(total)
	}
	return groups
}

// checkComplexity estimates the compiler's memory. It keeps a record for each variable at each branch,
// where mutable globals, block values and a few of its own and ours count as variables, and it loads
// the globals again after every call. The weights were measured, in units of one such record.
func (f *function) checkComplexity() {
	const hidden, perBranch, perCall, perCheck, perOperation = 6, 25, 6, 20, 2
	globals := int64(f.w.mutableGlobals) + hidden
	variables := int64(f.locals) + f.widestBlock + globals
	n := (variables+perBranch)*f.branches + (globals+perCall)*f.callSites + perCheck*f.checks + perOperation*f.operations
	if f.w.result.Complexity = max(f.w.result.Complexity, n); n > maxComplexity {
		f.r.failf("with %d locals, %d branches and %d operations it would take too much memory to compile "+
			"(complexity %d; the limit is %d): split it, or build with less inlining",
			f.locals, f.branches, f.operations, n, maxComplexity)
	}
}

// frameWeight stands for the frame's size. Locals alone would not do:
// the compiler also spills operands, and the values that meet where branches join.
func (f *function) frameWeight() int64 {
	locals := int64(f.locals)
	return MinFrame + locals + f.operations/8 + locals*f.branches/64
}
