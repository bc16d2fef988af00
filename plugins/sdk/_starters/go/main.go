package main

import (
	"cmp"

	"guest/sluice"
)

var minimum = 2800.0

func configure(settings sluice.Settings) error {
	value, found, err := settings.Number("minimum")
	if found {
		minimum = value
	}
	return cmp.Or(err, settings.Allow("minimum"))
}

func handle(m sluice.Message) (sluice.Verdict, error) {
	millivolts, found, err := m.JSON().Number("battery_mv")
	return sluice.PassIf(found && millivolts < minimum), err
}

func init() { sluice.Register(sluice.Plugin{Init: configure, Handle: handle}) }

func main() {}
