package meter

import "fmt"

// instruction copies one instruction, with whatever must be added around it.
func (f *function) instruction() {
	if amount, due := f.flow.instalment(); due {
		f.out = f.w.appendInstalment(f.out, amount)
	}
	r := f.r
	op := r.Byte()
	switch op {
	case opBlock, opLoop, opIf, opElse, opEnd:
		f.structure(op)
		return
	}
	f.flow.spend(1)

	switch op {
	case opNop, opDrop, opSelect, opRefIsNull:
		f.out = append(f.out, op)
	case opUnreachable, opReturn, opBr, opBrIf, opBrTable:
		f.jump(op)
	case opCall, opCallIndirect:
		f.call(op)
	case opSelectTyped:
		if r.u32() != 1 {
			r.failf("a select does not have exactly one type")
		}
		f.out = append(f.out, op, 1, r.valueType())
	case opLocalGet, opLocalSet, opLocalTee:
		index, _ := r.index("local", int(f.locals))
		f.out = appendIndexed(f.out, op, index)
	case opGlobalGet, opGlobalSet:
		index, _ := r.index("global", int(f.w.globals))
		f.out = appendIndexed(f.out, op, index)
	case opTableGet, opTableSet:
		f.checks++
		f.out = appendIndexed(f.out, op, r.u32())
	case opMemorySize:
		f.out = append(f.out, op, f.memoryIndex())
	case opMemoryGrow:
		f.flow.spend(costEngine)
		f.out = append(f.out, op, f.memoryIndex())
	case opI32Const, opI64Const, opF32Const, opF64Const, opRefNull:
		f.out = appendLiteral(r, f.out, op)
	case opRefFunc:
		index, _ := r.index("function", len(f.w.functions))
		f.out = appendIndexed(f.out, opGlobalGet, f.w.referenceGlobal(r, index))
	case opMisc:
		f.misc()
	case opVector:
		f.vector()
	case opTry, opCatch, opThrow, opTryTable:
		r.Fail(unsupported("exception handling"))
	case opReturnCall, opReturnCallIndirect:
		r.Fail(unsupported("tail calls"))
	case opAtomic:
		r.Fail(unsupported("threads"))
	default:
		f.out = append(f.out, op)
		switch {
		case op >= opFirstAccess && op <= opLastAccess:
			f.address()
		case mayTrap(op):
			f.checks++
		case op < opFirstNumeric || op > opLastNumeric:
			r.Fail(unsupported(fmt.Sprintf("the instruction %#x", op)))
		}
	}
}

func (f *function) structure(op byte) {
	f.out = append(f.out, op)
	switch op {
	case opBlock:
		f.blockType()
		f.flow.open(op)
	case opIf:
		f.blockType()
		f.flow.spend(1)
		f.flow.open(op)
	case opLoop:
		f.blockType()
		var chargeAt int
		f.out, chargeAt = f.w.appendCharge(f.out)
		f.flow.openLoop(chargeAt)
		f.flow.spend(costCheck)
		f.branches++
		f.callSites++
	case opElse:
		if !f.flow.otherwise() {
			f.r.failf("an else has no if")
		}
	case opEnd:
		if closed := f.flow.end(); closed.op == opLoop {
			setCharge(f.out, closed.chargeAt, closed.longest)
		}
	}
}

// blockType copies a type index, or a single type, which reads as a small negative number.
func (f *function) blockType() {
	f.branches++
	t := f.r.signed(33)
	switch single := byte(t & 0x7f); {
	case t >= 0 && t < int64(len(f.w.types)):
		arity := int64(len(f.w.types[t].Params) + len(f.w.types[t].Results))
		f.widestBlock = max(f.widestBlock, arity)
		f.operations += arity
		f.flow.spend(arity)
	case t < 0 && t >= -0x40 && (single == typeNone || isValueType(single)):
	default:
		f.r.failf("there is no block type %d", t)
	}
	f.out = appendSigned(f.out, t)
}

func (f *function) jump(op byte) {
	f.out = append(f.out, op)
	labels := 0
	switch op {
	case opBr, opBrIf:
		labels = 1
	case opBrTable:
		n := f.r.count("branch targets", maxOperations)
		f.out = appendU32(f.out, uint32(n))
		labels = n + 1
	}
	f.branches += int64(labels)
	for range labels {
		label, ok := f.r.index("label", len(f.flow.scopes))
		if !ok {
			return
		}
		f.flow.branch(label)
		f.out = appendU32(f.out, label)
	}
	if op != opBrIf {
		f.flow.stop()
	}
}

func (f *function) call(op byte) {
	var t Signature
	if op == opCall {
		index, ok := f.r.index("function", len(f.w.functions))
		if !ok {
			return
		}
		t = f.w.signature(index)
		if index >= f.w.imported() {
			f.handDown()
		}
		f.out = appendIndexed(f.out, op, f.w.renumber(index))
	} else {
		index, ok := f.r.index("type", len(f.w.types))
		if !ok {
			return
		}
		t = f.w.types[index]
		f.checks += 3
		f.handDown()
		f.out = appendU32(appendIndexed(f.out, op, index), f.r.u32())
	}
	arity := int64(len(t.Params) + len(t.Results))
	f.callSites++
	f.operations += arity
	f.flow.spend(costCall + arity)
}

func (f *function) handDown() {
	f.calls = true
	f.out = f.w.appendHandDown(f.out, f.depthLocal())
}

func (f *function) misc() {
	r := f.r
	op := r.u32()
	switch op {
	case miscMemoryInit, miscMemoryCopy, miscMemoryFill:
		f.chargeLength(shiftBytes)
	case miscTableInit, miscTableCopy, miscTableFill:
		f.chargeLength(shiftEntries)
	case miscTableGrow:
		// The table's maximum bounds all its growth together.
		f.flow.spend(costEngine)
	}

	f.out = appendIndexed(f.out, opMisc, op)
	switch op {
	case miscMemoryInit:
		f.out = append(appendU32(f.out, r.u32()), f.memoryIndex())
	case miscMemoryCopy:
		f.out = append(f.out, f.memoryIndex(), f.memoryIndex())
	case miscMemoryFill:
		f.out = append(f.out, f.memoryIndex())
	case miscTableInit, miscTableCopy:
		f.out = appendU32(appendU32(f.out, r.u32()), r.u32())
	case miscDataDrop, miscElemDrop, miscTableGrow, miscTableSize, miscTableFill:
		f.out = appendU32(f.out, r.u32())
	default:
		if op > miscLastConversion {
			r.Fail(unsupported(fmt.Sprintf("the instruction %#x %#x", opMisc, op)))
		}
	}
}

func (f *function) chargeLength(shift byte) {
	f.bulk = true
	// The charge branches and calls, and the compiler may make a loop of the operation itself.
	f.branches += 5
	f.checks += 3
	f.flow.spend(2 * costCheck)
	f.out = f.w.appendLengthCharge(f.out, f.scratchLocal(), shift)
}

// vector relies on the shortest encoding of the opcode: wazero reads only its
// first byte, and takes the 0x01 that ends a two-byte opcode for a nop.
func (f *function) vector() {
	r := f.r
	op := r.u32()
	f.out = appendIndexed(f.out, opVector, op)
	switch {
	case op <= vectorStore, op == vectorLoad32Zero, op == vectorLoad64Zero:
		f.address()
	case op == vectorConst, op == vectorShuffle:
		f.out = append(f.out, r.Take(16)...)
	case op >= vectorFirstLane && op <= vectorLastLane:
		f.out = append(f.out, r.Byte())
	case op >= vectorFirstLaneAccess && op <= vectorLastLaneAccess:
		f.address()
		f.out = append(f.out, r.Byte())
	case op > vectorLast:
		r.Fail(unsupported("relaxed SIMD"))
	}
}

// address copies the alignment and offset of a load or a store.
func (f *function) address() {
	const widestAlignment = 4
	f.checks++
	alignment := f.r.u32()
	if alignment > widestAlignment {
		f.r.failf("a memory access has the alignment flags %#x", alignment)
	}
	f.out = appendU32(appendU32(f.out, alignment), f.r.u32())
}

func (f *function) memoryIndex() byte {
	if f.r.u32() != 0 {
		f.r.Fail(unsupported("multiple memories"))
	}
	return 0
}
