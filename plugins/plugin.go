// Package plugins runs WebAssembly filters in a sandbox that bounds their time, stack,
// memory and logging. docs/plugin-abi.md describes the ABI and the limits.
package plugins

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tetratelabs/wazero"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
	"github.com/sluicemq/sluice/plugins/internal/field"
	"github.com/sluicemq/sluice/plugins/internal/meter"
)

const (
	defaultMemoryLimit = 8 << 20
	// maxMemoryLimit keeps every size within a 32-bit int.
	maxMemoryLimit = 1 << 30
)

// Spec describes a plugin to Load.
type Spec struct {
	Name string
	WASM []byte
	// Config is the plugin's settings: a JSON object, or nil for none.
	Config []byte
	// MemoryLimit bounds the guest's linear memory, in bytes. Zero means 8 MiB.
	MemoryLimit int64
	// Logger takes what the guest logs or prints. Nil discards it.
	Logger *slog.Logger
	// Interpret uses the interpreter even where there is a compiler, as a 32-bit gateway does.
	Interpret bool
}

// Plugin is a loaded module. One goroutine uses it at a time, Close included,
// so each pipeline loads its own.
type Plugin struct {
	name        string
	config      []byte
	memoryLimit int64
	interval    time.Duration

	runtime  wazero.Runtime // nil once closed
	compiled wazero.CompiledModule
	host     host
}

var _ stage.Stage = (*Plugin)(nil)

var errClosed = errors.New("the plugin is closed")

// Load meters, checks and compiles a module, and initialises it with its settings.
// Its errors begin with the plugin's name.
func Load(spec Spec) (*Plugin, error) {
	engine := wazero.NewRuntimeConfig()
	if spec.Interpret {
		engine = wazero.NewRuntimeConfigInterpreter()
	}
	p := &Plugin{name: spec.Name, config: bytes.Clone(spec.Config), memoryLimit: spec.MemoryLimit}
	if len(p.config) == 0 {
		p.config = []byte("{}")
	}
	if p.memoryLimit == 0 {
		p.memoryLimit = defaultMemoryLimit
	}
	p.host.settings.Reset(p.config)
	p.host.log = newGuestLog(spec.Logger, spec.Name)

	if err := p.open(spec.WASM, engine); err != nil {
		return nil, errors.Join(fmt.Errorf("plugin %q: %w", spec.Name, err), p.Close())
	}
	p.interval = p.host.interval
	return p, nil
}

func (p *Plugin) open(wasm []byte, engine wazero.RuntimeConfig) error {
	if p.memoryLimit < meter.PageSize || p.memoryLimit > maxMemoryLimit {
		return fmt.Errorf("its memory limit is %s, and must be from %s to %s",
			sizeText(p.memoryLimit), sizeText(meter.PageSize), sizeText(maxMemoryLimit))
	}
	if settings, _ := p.host.settings.Lookup(nil); settings.Kind != field.Object {
		return errors.New("its settings are not a JSON object")
	}
	module, err := meter.Rewrite(wasm)
	if err != nil {
		return err
	}
	if err := checkExports(module.Exports); err != nil {
		return err
	}
	imports, err := p.host.resolve(module.Imports)
	if err != nil {
		return err
	}
	if module.InitialMemory > p.memoryLimit {
		return errors.New(needsMemory(module.InitialMemory, p.memoryLimit))
	}

	p.runtime = wazero.NewRuntimeWithConfig(context.Background(), engine.WithDebugInfoEnabled(false))
	if err := p.host.link(p.runtime, imports); err != nil {
		return err
	}
	if p.compiled, err = compile(p.runtime, module.WASM); err != nil {
		return fmt.Errorf("the module is not valid: %s", plainText(err.Error()))
	}
	return p.start()
}

// compile keeps a module that makes the compiler panic from ending the broker.
func compile(runtime wazero.Runtime, wasm []byte) (compiled wazero.CompiledModule, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the compiler failed: %v", cause)
		}
	}()
	return runtime.CompileModule(context.Background(), wasm)
}

// start gives the host a new, initialised instance.
func (p *Plugin) start() (err error) {
	h := &p.host
	if h.guest, err = instantiate(p.runtime, p.compiled, p.memoryLimit); err != nil {
		return err
	}
	if err := h.initialise(p.config); err != nil {
		return errors.Join(err, h.discard())
	}
	return nil
}

// Name returns the name that the plugin was loaded with.
func (p *Plugin) Name() string { return p.name }

// Handle asks the guest for its verdict on m. An error is one line, without the plugin's name,
// and the caller then discards what the call emitted and undoes its changes to the state.
func (p *Plugin) Handle(m *core.Message, call *stage.Call) (stage.Verdict, error) {
	if err := p.ready(); err != nil {
		return stage.Drop, err
	}
	return p.host.handle(m, call)
}

// Interval returns how often the guest asked for a tick when it was loaded, or zero.
func (p *Plugin) Interval() time.Duration { return p.interval }

// Tick tells the guest that every message up to now has been handled. Its errors are as Handle's.
func (p *Plugin) Tick(now core.Millis, call *stage.Call) error {
	if err := p.ready(); err != nil || p.interval == 0 {
		return err
	}
	return p.host.tick(now, call)
}

// ready makes a new instance after a trap, since the old one's memory cannot be trusted.
func (p *Plugin) ready() error {
	if p.runtime == nil {
		return errClosed
	}
	if p.host.guest == nil {
		if err := p.start(); err != nil {
			return fmt.Errorf("restarting after a trap: %w", err)
		}
	}
	return nil
}

// Stats is what a plugin has cost.
type Stats struct {
	// Fuel is the total so far, initialisation included.
	Fuel int64
	// MemoryBytes is the size of the linear memory now: zero between a trap and the next call.
	MemoryBytes int64
}

// Stats must not be called while another goroutine uses the plugin.
func (p *Plugin) Stats() Stats {
	stats := Stats{Fuel: p.host.spent}
	if g := p.host.guest; g != nil {
		stats.MemoryBytes = int64(g.memory.size)
	}
	return stats
}

// Close frees the guest's memory and code. It may be called again.
func (p *Plugin) Close() error {
	if p.runtime == nil {
		return nil
	}
	p.host.log.reportSuppressed()
	err := errors.Join(p.host.discard(), p.runtime.Close(context.Background()))
	p.runtime, p.compiled = nil, nil
	return err
}
