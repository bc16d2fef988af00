// A tour of the SDK. The guests in the other languages do the same.
package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"guest/sluice"
)

var prefix string

func to(topic string) sluice.Draft { return sluice.Draft{}.Topic(prefix + "/" + topic) }

func configure(settings sluice.Settings) (err error) {
	prefix, _, err = settings.Text("prefix")
	window, _, windowErr := settings.Number("window")
	return cmp.Or(settings.Allow("prefix", "window"), err, windowErr,
		sluice.TickEvery(time.Duration(cmp.Or(window, 1000))*time.Millisecond))
}

func echo(m sluice.Message) {
	sluice.Log(sluice.Warn, fmt.Sprint("echo at ", m.Time().UnixMilli()))
	for name := range m.PropertyNames() {
		value, _ := m.Property(name)
		to(name).Clear().Emit([]byte(value))
	}
	to("whole").Emit(m.Payload())
	to("tail").Emit(m.ReadPayload(max(m.PayloadSize()-3, 0), make([]byte, 8)))
	to("copy").Property("by", "tour").WithoutProperty("unit").ContentType("text/plain").QoS(0).Retain(!m.Retained()).EmitOriginal()
}

func total(room string) uint32 {
	if value, found := sluice.State.Get(room); found {
		return binary.LittleEndian.Uint32(value)
	}
	return 0
}

func handle(m sluice.Message) (sluice.Verdict, error) {
	var fields sluice.Document
	switch m.Topic() {
	case "json":
		fields = m.JSON()
	case "cbor":
		fields = m.CBOR()
	case "crash":
		panic("as asked")
	default:
		echo(m)
		return sluice.Drop, nil
	}
	room, found, err := fields.Text("room")
	if !found {
		return sluice.Drop, cmp.Or(err, errors.New("no room"))
	}
	n, _, numberErr := fields.Number("n")
	ok, _, boolErr := fields.Bool("ok")
	err = sluice.State.Set(room, binary.LittleEndian.AppendUint32(nil, total(room)+uint32(n)))
	return sluice.PassIf(ok), cmp.Or(numberErr, boolErr, err)
}

func tick(now time.Time) error {
	for room := range sluice.State.Keys() {
		to(room).Emit(fmt.Append(nil, total(room), " at ", now.UnixMilli()))
		sluice.State.Delete(room)
	}
	return nil
}

func init() { sluice.Register(sluice.Plugin{Init: configure, Handle: handle, Tick: tick}) }

func main() {}
