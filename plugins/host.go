package plugins

import (
	"errors"
	"fmt"

	"github.com/tetratelabs/wazero/api"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/plugins/internal/field"
	"github.com/sluicemq/sluice/plugins/internal/meter"
)

// host calls a guest's exports, and holds what its imports can see. It outlives each instance.
type host struct {
	guest    *instance // nil between a trap and the next message
	settings field.Document
	log      guestLog

	// The message being handled. All are empty during initialisation.
	topic   []byte
	time    core.Millis
	payload field.Document

	// reason is what the guest has passed to fail during the present task.
	reason []byte
	// monotonic is the WASI clock of that name, in nanoseconds.
	monotonic uint64
}

func (h *host) begin(budget int64) {
	h.reason = h.reason[:0]
	h.guest.begin(budget)
}

func (h *host) initialise(config []byte) error {
	h.begin(fuelToStart)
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

func (h *host) handle(m *core.Message) (core.Verdict, error) {
	h.begin(fuelPerMessage + fuelPerByte*int64(len(m.Payload)))
	h.topic, h.time = m.Topic, m.Time
	h.payload.Reset(m.Payload)
	result, err := h.callWith(h.guest.handle, m.Payload)
	h.topic, h.time = nil, 0
	h.payload.Reset(nil)

	switch {
	case err != nil:
		return core.Drop, err
	case result == resultPass:
		return core.Pass, nil
	case result == resultDrop:
		return core.Drop, nil
	default:
		return core.Drop, h.failure(exportHandle, result)
	}
}

// callWith passes the input's size to f, after copying the input if the guest has a buffer for it.
func (h *host) callWith(f api.Function, input []byte) (int32, error) {
	if h.guest.buffer != nil && len(input) > 0 {
		if err := h.fillBuffer(input); err != nil {
			return 0, err
		}
	}
	return h.call(f, len(input))
}

// fillBuffer asks for the buffer only when the input is larger than any that it has held.
func (h *host) fillBuffer(input []byte) error {
	g, size := h.guest, uint32(len(input))
	if size > g.inputSize {
		g.inputSize = 0
		address, err := h.call(g.buffer, len(input))
		if err != nil {
			return err
		}
		if address == 0 {
			return fmt.Errorf("it has no room for %d bytes of input%s", size, g.memory.shortage())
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

func (h *host) call(f api.Function, argument int) (int32, error) {
	result, err := h.guest.call(f, argument)
	h.log.flush()
	if err == nil {
		return result, nil
	}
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
		return fmt.Errorf("%s failed and gave no reason%s", export, h.guest.memory.shortage())
	default:
		return errors.New(plainText(string(h.reason)) + h.guest.memory.shortage())
	}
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
	return g.close()
}
