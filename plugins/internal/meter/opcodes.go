package meter

// The opcodes that the rewriter must tell apart.
const (
	opUnreachable        = 0x00
	opNop                = 0x01
	opBlock              = 0x02
	opLoop               = 0x03
	opIf                 = 0x04
	opElse               = 0x05
	opTry                = 0x06
	opCatch              = 0x07
	opThrow              = 0x08
	opEnd                = 0x0b
	opBr                 = 0x0c
	opBrIf               = 0x0d
	opBrTable            = 0x0e
	opReturn             = 0x0f
	opCall               = 0x10
	opCallIndirect       = 0x11
	opReturnCall         = 0x12
	opReturnCallIndirect = 0x13
	opDrop               = 0x1a
	opSelect             = 0x1b
	opSelectTyped        = 0x1c
	opTryTable           = 0x1f
	opLocalGet           = 0x20
	opLocalSet           = 0x21
	opLocalTee           = 0x22
	opGlobalGet          = 0x23
	opGlobalSet          = 0x24
	opTableGet           = 0x25
	opTableSet           = 0x26
	opFirstAccess        = 0x28 // i32.load
	opLastAccess         = 0x3e // i64.store32
	opMemorySize         = 0x3f
	opMemoryGrow         = 0x40
	opI32Const           = 0x41
	opI64Const           = 0x42
	opF32Const           = 0x43
	opF64Const           = 0x44
	opFirstNumeric       = 0x45 // i32.eqz
	opI32LtS             = 0x48
	opI64LtS             = 0x53
	opI32Sub             = 0x6b
	opI32ShrU            = 0x76
	opI64Sub             = 0x7d
	opI64ExtendI32U      = 0xad
	opLastNumeric        = 0xc4 // i64.extend32_s
	opRefNull            = 0xd0
	opRefIsNull          = 0xd1
	opRefFunc            = 0xd2
	opMisc               = 0xfc
	opVector             = 0xfd
	opAtomic             = 0xfe
)

// Opcodes after opMisc.
const (
	miscLastConversion = 7 // i64.trunc_sat_f64_u
	miscMemoryInit     = 8
	miscDataDrop       = 9
	miscMemoryCopy     = 10
	miscMemoryFill     = 11
	miscTableInit      = 12
	miscElemDrop       = 13
	miscTableCopy      = 14
	miscTableGrow      = 15
	miscTableSize      = 16
	miscTableFill      = 17
)

// Opcodes after opVector.
const (
	vectorStore           = 0x0b // all before it are loads
	vectorConst           = 0x0c
	vectorShuffle         = 0x0d
	vectorFirstLane       = 0x15 // i8x16.extract_lane_s
	vectorLastLane        = 0x22 // f64x2.replace_lane
	vectorFirstLaneAccess = 0x54 // v128.load8_lane
	vectorLastLaneAccess  = 0x5b // v128.store64_lane
	vectorLoad32Zero      = 0x5c
	vectorLoad64Zero      = 0x5d
	vectorLast            = 0xff
)

// mayTrap reports whether op is an integer division, or a conversion from float that does not saturate.
func mayTrap(op byte) bool {
	return op >= 0x6d && op <= 0x70 || op >= 0x7f && op <= 0x82 || op >= 0xa8 && op <= 0xab || op >= 0xae && op <= 0xb1
}
