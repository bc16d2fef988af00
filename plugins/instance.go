package plugins

import (
	"context"
	"errors"
	"fmt"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/sluicemq/sluice/plugins/internal/meter"
)

// Budgets are in fuel, about one unit to an instruction, so that a verdict never depends on load.
const (
	fuelToStart    = 200_000_000
	fuelPerMessage = 50_000_000
	fuelPerByte    = 100 // of payload, or on a tick of state

	// fuelSlice is how much a guest runs between calls to the host. Go cannot
	// preempt compiled guest code, so a garbage collection may wait this long.
	fuelSlice = 50_000

	costHostCall    = 100
	costScannedByte = 2
	costCBORByte    = 8 // since every byte may be an item
	bytesPerUnit    = 8 // for a plain copy

	// depthBudget allows 1,638 of the smallest frames. That is below the
	// interpreter's own limit of 2,000, so both engines stop at the same call.
	depthBudget = 1 << 16
)

// instance is one running copy of a module, with its meter.
type instance struct {
	module api.Module
	memory *linearMemory

	fuel, depth api.MutableGlobal
	// budget is the fuel allowed for the present task, and used what has been counted against it.
	// What the guest has burnt of its current slice is counted when the slice ends.
	budget, used int64

	handle, buffer api.Function // buffer is nil if the guest wants no copy of its input
	tick           api.Function // may be nil
	// The guest's input buffer, as it last described it.
	inputAt, inputSize uint32

	stack [1]uint64
}

// instantiate runs no guest code: the rewriter has turned any start function into an export.
func instantiate(runtime wazero.Runtime, compiled wazero.CompiledModule, memoryLimit int64) (*instance, error) {
	memory, err := reserveMemory(int(memoryLimit))
	if err != nil {
		return nil, fmt.Errorf("reserving %s for its memory: %w", sizeText(memoryLimit), err)
	}
	module, err := instantiateIn(memory, runtime, compiled)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the module cannot be instantiated: %s", plainText(err.Error())), memory.release())
	}
	fuel, _ := module.ExportedGlobal(meter.Fuel).(api.MutableGlobal)
	depth, _ := module.ExportedGlobal(meter.Depth).(api.MutableGlobal)
	fuel.Set(fuelSlice)
	return &instance{
		module: module, memory: memory, fuel: fuel, depth: depth,
		handle: module.ExportedFunction(exportHandle),
		tick:   module.ExportedFunction(exportTick),
		buffer: module.ExportedFunction(exportBuffer),
	}, nil
}

func instantiateIn(memory *linearMemory, runtime wazero.Runtime, compiled wazero.CompiledModule) (module api.Module, err error) {
	// wazero panics if the system refuses the initial memory.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	ctx := experimental.WithMemoryAllocator(context.Background(), memory)
	return runtime.InstantiateModule(ctx, compiled, wazero.NewModuleConfig().WithName("").WithStartFunctions())
}

func (g *instance) close() error {
	return errors.Join(g.module.Close(context.Background()), g.memory.release())
}

// begin starts a task, which may take several calls.
func (g *instance) begin(budget int64) {
	g.budget, g.memory.refused = budget, 0
}

// settle returns the fuel used since it was last called, and starts a new slice.
func (g *instance) settle() int64 {
	used := g.used + fuelSlice - int64(g.fuel.Get())
	g.used = 0
	g.fuel.Set(fuelSlice)
	return used
}

// call runs an export. An error is a trap, after which the instance must not run again.
func (g *instance) call(f api.Function, argument int64) (int32, error) {
	g.depth.Set(depthBudget)
	g.stack[0] = uint64(argument)
	if err := f.CallWithStack(context.Background(), g.stack[:]); err != nil {
		return 0, err
	}
	return api.DecodeI32(g.stack[0]), nil
}

// refuel counts a finished slice and grants another.
func (g *instance) refuel() {
	burnt := fuelSlice - int64(g.fuel.Get())
	g.fuel.Set(fuelSlice)
	g.charge(burnt)
}

// charge may be called only from within a call, since it traps.
func (g *instance) charge(cost int64) {
	if g.used += cost; g.used > g.budget {
		panic(trap(fmt.Sprintf("out of fuel after %d units", g.budget)))
	}
}

// bytes returns guest memory named by an import's arguments, or traps.
func (g *instance) bytes(address, size uint64) []byte {
	b, inside := g.memory.slice(uint32(address), uint32(size))
	if !inside {
		panic(errBadPointer)
	}
	return b
}

// read is bytes, with the charge for copying them.
func (g *instance) read(address, size uint64) []byte {
	b := g.bytes(address, size)
	g.charge(int64(len(b) / bytesPerUnit))
	return b
}

// giveIfFound is the result of an import that returns a size or -1.
func giveIfFound[T string | []byte](g *instance, address, capacity uint64, text T, found bool) uint64 {
	if !found {
		return absent
	}
	return uint64(give(g, address, capacity, text))
}

// give copies as much of text as fits into the guest's buffer, and returns its whole length.
func give[T string | []byte](g *instance, address, capacity uint64, text T) uint32 {
	g.charge(int64(copy(g.bytes(address, capacity), text) / bytesPerUnit))
	return uint32(len(text))
}
