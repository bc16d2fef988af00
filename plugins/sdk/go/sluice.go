//go:build wasip1

// Package sluice is the SDK for Sluice plugins, ABI version 1. Call [Register] from an init function.
//
// It does not import fmt, which would add to the memory that every plugin takes to load.
package sluice

import (
	"errors"
	"math"
	"time"
)

// Verdict is what becomes of the handled message. To change one, emit the new message and drop the old.
type Verdict int32

// The verdicts.
const (
	Drop Verdict = iota
	Pass
)

// PassIf returns Pass if the condition holds, and otherwise Drop.
func PassIf(condition bool) Verdict {
	if condition {
		return Pass
	}
	return Drop
}

// Plugin is what the broker calls. An error undoes all that the call emitted and did to the [State].
// Variables are lost at a restart, a reload or a panic; the State is not.
type Plugin struct {
	// Init is optional, and cannot use the State. Without it, all settings are refused.
	Init func(Settings) error
	// Handle is required.
	Handle func(Message) (Verdict, error)
	// Tick is called as often as Init asked with [TickEvery]. Every message up to now has been handled.
	Tick func(now time.Time) error
}

var plugin Plugin

// Register sets the module's plugin. The main function never runs, so call this from init.
func Register(p Plugin) { plugin = p }

// TickEvery asks for ticks, from 10 ms to 24 days apart. Only Init may call it.
func TickEvery(interval time.Duration) error {
	switch {
	case plugin.Tick == nil:
		return errors.New("the plugin has no Tick function")
	case interval < 10*time.Millisecond || interval > math.MaxInt32*time.Millisecond:
		return errors.New("the interval must be from 10 ms to 24 days")
	}
	hostTickEvery(int32(interval.Milliseconds()))
	return nil
}

// Level is the weight of a line in the log.
type Level int32

// The levels.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Log writes a line to the broker's log.
func Log(level Level, text string) { hostLog(int32(level), text) }

// Only the host calls these, which linters cannot see.
var _ = []any{exportVersion, exportInit, exportHandle, exportTick}

//go:wasmexport sluice_abi_v1
func exportVersion() {}

//go:wasmexport sluice_init
func exportInit(int32) int32 {
	switch {
	case plugin.Handle == nil:
		return status(0, errors.New("no Handle function: call sluice.Register from init, not from main"))
	case plugin.Init == nil:
		return status(0, settings.Allow())
	}
	return status(0, plugin.Init(settings))
}

//go:wasmexport sluice_handle
func exportHandle(int32) int32 {
	verdict, err := plugin.Handle(Message{})
	return status(int32(verdict), err)
}

//go:wasmexport sluice_tick
func exportTick(now int64) int32 { return status(0, plugin.Tick(time.UnixMilli(now))) }

func status(success int32, err error) int32 {
	if err != nil {
		hostFail(err.Error())
		return -1
	}
	return success
}
