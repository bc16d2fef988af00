package meter

// PageSize is the unit in which linear memory grows.
const PageSize = 64 << 10

// MinFrame is the least that a function which calls others takes from Depth.
const MinFrame = 40

// These bound what a few bytes of module can make the engine allocate.
const (
	maxModuleSize  = 16 << 20
	maxTypes       = 10_000
	maxArity       = 100 // parameters, and results, of one type
	maxImports     = 500
	maxExports     = 10_000
	maxFunctions   = 50_000
	maxGlobals     = 1000
	maxReferences  = 1000 // distinct functions that code takes with ref.func
	maxTables      = 4
	maxTableSize   = 1 << 16
	maxSegments    = 100_000
	maxElements    = 2 * maxTableSize // in all element segments together
	maxLocals      = 5000
	maxTotalLocals = 1 << 20
	maxNameLength  = 120

	// maxOperations bounds one function, counting each instruction and each value that a call moves.
	maxOperations = 100_000
	// maxComplexity bounds one function's cost to the compiler, at about 200 bytes allocated for
	// each unit. The largest functions of Go's standard library come to about three quarters of it.
	maxComplexity = 350_000
)
