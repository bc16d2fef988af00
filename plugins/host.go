package plugins

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tetratelabs/wazero/api"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
	"github.com/sluicemq/sluice/plugins/internal/field"
	"github.com/sluicemq/sluice/plugins/internal/meter"
)

// goGuestMemory lets Go's collector, which first runs at a heap of 4 MiB, keep up with small messages.
const goGuestMemory = 16 << 20

// host calls a guest's exports, and holds what its imports can see. It outlives each instance.
type host struct {
	guest     *instance // nil between a trap and the next message
	settings  field.Document
	log       guestLog
	builtByGo bool

	// interval is what the latest instance gave to tick_every.
	interval time.Duration

	// message is the one being handled. Outside sluice_handle it is blank, which has at most a time and a QoS.
	message *core.Message
	blank   core.Message
	json    field.Document
	cbor    field.CBOR
	// effects is nil during initialisation.
	effects *stage.Call
	draft   draft
	// scratch holds a property's value as text.
	scratch []byte

	// Of the present task: what the guest has passed to fail, why state_set
	// was last refused, and how often it has called state_delete.
	reason    []byte
	stateFull error
	deleted   int64

	// spent is the fuel of all finished tasks.
	spent int64
	// monotonic is the WASI clock of that name, in nanoseconds.
	monotonic uint64
}

func newHost(wasm []byte, logger *slog.Logger, plugin string) *host {
	// Go's linker begins a module with a section of this name.
	builtByGo := bytes.Contains(wasm[:min(len(wasm), 32)], []byte("go:buildid"))
	return &host{log: newGuestLog(logger, plugin), builtByGo: builtByGo}
}

// begin starts a task, which end must follow.
func (h *host) begin(budget int64, m *core.Message, effects *stage.Call) {
	h.reason, h.stateFull, h.deleted = h.reason[:0], nil, 0
	h.show(m, effects)
	h.guest.begin(budget)
}

// end leaves the host with no reference to the message.
func (h *host) end() {
	if h.guest != nil {
		h.spent += h.guest.settle()
	}
	if h.draft.begun {
		h.draft.forget()
	}
	h.show(&h.blank, nil)
}

func (h *host) show(m *core.Message, effects *stage.Call) {
	h.message, h.effects = m, effects
	h.json.Reset(m.Payload)
	h.cbor.Reset(m.Payload)
}

func (h *host) initialise(config []byte) error {
	h.blank, h.interval = core.Message{}, 0
	h.begin(fuelToStart, &h.blank, nil)
	defer h.end()
	for _, name := range []string{meter.Start, exportReactor} {
		if f := h.guest.module.ExportedFunction(name); f != nil {
			if _, err := h.call(f, 0); err != nil {
				return fmt.Errorf("starting: %w", err)
			}
		}
	}
	f := h.guest.module.ExportedFunction(exportInit)
	if f == nil {
		if name, found := h.settings.Key(0); found {
			return fmt.Errorf("it takes no settings (it does not export %s), but was given %q", exportInit, name)
		}
		return nil
	}
	switch result, err := h.callWith(f, config); {
	case err != nil:
		return fmt.Errorf("initialising: %w", err)
	case result != resultReady:
		return fmt.Errorf("it refused its settings: %w", h.failure(exportInit, result))
	}
	return nil
}

func (h *host) handle(m *core.Message, effects *stage.Call) (stage.Verdict, error) {
	h.begin(fuelPerMessage+fuelPerByte*int64(len(m.Payload)), m, effects)
	result, err := h.callWith(h.guest.handle, m.Payload)
	h.end()

	switch {
	case err != nil:
		return stage.Drop, err
	case result == resultPass:
		return stage.Pass, nil
	case result == resultDrop:
		return stage.Drop, nil
	default:
		return stage.Drop, h.failure(exportHandle, result)
	}
}

func (h *host) tick(now core.Millis, effects *stage.Call) error {
	budget := int64(fuelPerMessage)
	if effects.State != nil {
		budget += fuelPerByte * int64(effects.State.Bytes())
	}
	h.blank = core.Message{Time: now, QoS: core.AtLeastOnce}
	h.begin(budget, &h.blank, effects)
	result, err := h.call(h.guest.tick, int64(now))
	h.end()

	if err == nil && result != resultReady {
		return h.failure(exportTick, result)
	}
	return err
}

// callWith passes the input's size to f, after copying the input if the guest has a buffer for it.
func (h *host) callWith(f api.Function, input []byte) (int32, error) {
	if h.guest.buffer != nil && len(input) > 0 {
		if err := h.fillBuffer(input); err != nil {
			return 0, err
		}
	}
	return h.call(f, int64(len(input)))
}

// fillBuffer asks for the buffer only when the input is larger than any that it has held.
func (h *host) fillBuffer(input []byte) error {
	g, size := h.guest, uint32(len(input))
	if size > g.inputSize {
		g.inputSize = 0
		address, err := h.call(g.buffer, int64(size))
		if err != nil {
			return err
		}
		if address == 0 {
			return fmt.Errorf("it has no room for %d bytes of input%s", size, h.shortage())
		}
		g.inputAt, g.inputSize = uint32(address), size
	}
	buffer, inside := g.memory.slice(g.inputAt, size)
	if !inside {
		return h.abandon(fmt.Errorf("%s returned an address outside its memory", exportBuffer))
	}
	copy(buffer, input)
	return nil
}

func (h *host) call(f api.Function, argument int64) (int32, error) {
	result, err := h.guest.call(f, argument)
	h.log.flush()
	if err == nil {
		return result, nil
	}
	err = explainTrap(err, h.shortage())
	// A panic handler can give its message to fail before it traps.
	if len(h.reason) > 0 {
		err = fmt.Errorf("%s: %w", plainText(string(h.reason)), err)
	}
	return 0, h.abandon(err)
}

// failure is the error of a guest that returned neither success nor a verdict.
func (h *host) failure(export string, result int32) error {
	switch {
	case result != resultError:
		return fmt.Errorf("%s returned %d, which has no meaning in ABI version %s", export, result, abiVersion)
	case len(h.reason) == 0:
		return fmt.Errorf("%s failed and gave no reason%s", export, h.shortage())
	default:
		return errors.New(plainText(string(h.reason)) + h.shortage())
	}
}

// shortage is a note to end an error with, if a limit that the guest met may have led to it.
func (h *host) shortage() string {
	var note string
	if m := h.guest.memory; m.refused > 0 {
		note = " (" + h.needsMemory(m.refused, int64(len(m.reserved))) + ")"
	}
	if h.stateFull != nil {
		note += fmt.Sprintf(" (%v: raise the plugin's `state` setting)", h.stateFull)
	}
	return note
}

func (h *host) needsMemory(needed, limit int64) string {
	text := fmt.Sprintf("it needs at least %s of memory, and its limit is %s: raise the plugin's `memory` setting", sizeText(needed), sizeText(limit))
	// Go's heap grows in steps, so the size that was refused is seldom the last.
	if h.builtByGo && needed < goGuestMemory {
		text += "; a Go plugin usually needs " + sizeText(goGuestMemory)
	}
	return text
}

// abandon discards the instance because of cause.
func (h *host) abandon(cause error) error {
	if err := h.discard(); err != nil {
		return fmt.Errorf("%w; freeing the instance: %w", cause, err)
	}
	return cause
}

func (h *host) discard() error {
	g := h.guest
	if g == nil {
		return nil
	}
	h.guest = nil
	h.spent += g.settle()
	return g.close()
}
