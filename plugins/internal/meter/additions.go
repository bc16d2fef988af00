package meter

// Each addition goes at the end of its index space, so only the guest's own
// functions move: imports come before them, and there are two more.
const addedImports = 2

// Costs in fuel, beyond the one unit of an ordinary instruction.
const (
	costCheck  = 10  // the added code that charges fuel
	costCall   = 5   // a call's own overhead
	costEngine = 100 // an instruction that leaves compiled code, such as memory.grow

	// A bulk operation costs its length shifted right by one of these.
	shiftBytes   = 3
	shiftEntries = 0
)

func (w *rewriter) imported() uint32 { return uint32(len(w.result.Imports)) }

func (w *rewriter) refuelFunction() uint32  { return w.imported() }
func (w *rewriter) tooDeepFunction() uint32 { return w.imported() + 1 }
func (w *rewriter) fuelGlobal() uint32      { return w.globals }
func (w *rewriter) depthGlobal() uint32     { return w.globals + 1 }

// renumber maps a function's index in the original to its index in the output.
func (w *rewriter) renumber(function uint32) uint32 {
	if function < w.imported() {
		return function
	}
	return function + addedImports
}

// referenceGlobal returns a constant global that holds a reference to the function. Code reads
// that in place of running ref.func, at which wazero's compiler allocates, and never frees.
func (w *rewriter) referenceGlobal(r *reader, function uint32) uint32 {
	slot, found := w.referenceSlot[function]
	if !found {
		slot = uint32(len(w.referenced))
		if slot == maxReferences {
			r.failf("the code takes references to over %d functions", maxReferences)
		}
		w.referenceSlot[function] = slot
		w.referenced = append(w.referenced, function)
	}
	return w.depthGlobal() + 1 + slot
}

// addMeter declares what the rewritten code uses.
func (w *rewriter) addMeter() {
	types, imports := &w.out[sectionType], &w.out[sectionImport]
	globals, exports := &w.out[sectionGlobal], &w.out[sectionExport]

	types.push(append(types.items, typeFunction, 0, 0))
	imports.push(appendImport(imports.items, Module, Refuel, types.count-1))
	imports.push(appendImport(imports.items, Module, TooDeep, types.count-1))

	globals.push(append(globals.items, typeI64, 1, opI64Const, 0, opEnd))
	globals.push(append(globals.items, typeI32, 1, opI32Const, 0, opEnd))
	for _, function := range w.referenced {
		globals.push(append(appendIndexed(append(globals.items, typeFuncRef, 0), opRefFunc, w.renumber(function)), opEnd))
	}
	exports.push(appendExport(exports.items, Fuel, kindGlobal, w.fuelGlobal()))
	exports.push(appendExport(exports.items, Depth, kindGlobal, w.depthGlobal()))
}

// chargeWidth is the fixed size of a charge's amount, which is written once its body has been read.
const chargeWidth = 5

// appendCharge appends code that takes fuel, and returns where setCharge is to put the amount.
func (w *rewriter) appendCharge(dst []byte) (code []byte, amountAt int) {
	dst = append(appendIndexed(dst, opGlobalGet, w.fuelGlobal()), opI64Const)
	return w.appendSettle(append(dst, make([]byte, chargeWidth)...)), len(dst)
}

func setCharge(code []byte, amountAt int, amount int64) {
	for i := range chargeWidth {
		code[amountAt+i] = byte(amount>>(7*i)) | 0x80
	}
	code[amountAt+chargeWidth-1] &^= 0x80
}

// appendInstalment appends code that takes fuel without looking at what is left:
// nothing can repeat without passing the head of a loop or a function, which looks.
func (w *rewriter) appendInstalment(dst []byte, amount int64) []byte {
	dst = append(appendIndexed(dst, opGlobalGet, w.fuelGlobal()), opI64Const)
	return appendIndexed(append(appendSigned(dst, amount), opI64Sub), opGlobalSet, w.fuelGlobal())
}

// appendLengthCharge appends code that takes fuel for the length on top of the stack, and leaves it there.
func (w *rewriter) appendLengthCharge(dst []byte, scratchLocal uint32, shift byte) []byte {
	dst = appendIndexed(dst, opLocalTee, scratchLocal)
	dst = appendIndexed(dst, opGlobalGet, w.fuelGlobal())
	dst = appendIndexed(dst, opLocalGet, scratchLocal)
	return w.appendSettle(append(dst, opI32Const, shift, opI32ShrU, opI64ExtendI32U))
}

// appendSettle follows code that has pushed the fuel and an amount.
func (w *rewriter) appendSettle(dst []byte) []byte {
	dst = appendIndexed(append(dst, opI64Sub), opGlobalSet, w.fuelGlobal())
	dst = appendIndexed(dst, opGlobalGet, w.fuelGlobal())
	dst = append(dst, opI64Const, 0, opI64LtS, opIf, typeNone)
	return append(appendIndexed(dst, opCall, w.refuelFunction()), opEnd)
}

// appendFrame appends code that keeps in a local the depth left beneath this frame.
// Each call hands that on through the global, so no way out of a function needs code.
func (w *rewriter) appendFrame(dst []byte, depthLocal uint32, weight int64) []byte {
	dst = appendIndexed(dst, opGlobalGet, w.depthGlobal())
	dst = append(appendSigned(append(dst, opI32Const), weight), opI32Sub)
	dst = appendIndexed(dst, opLocalTee, depthLocal)
	dst = append(dst, opI32Const, 0, opI32LtS, opIf, typeNone)
	return append(appendIndexed(dst, opCall, w.tooDeepFunction()), opEnd)
}

func (w *rewriter) appendHandDown(dst []byte, depthLocal uint32) []byte {
	return appendIndexed(appendIndexed(dst, opLocalGet, depthLocal), opGlobalSet, w.depthGlobal())
}
