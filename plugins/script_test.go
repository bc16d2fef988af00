package plugins

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
	w "github.com/sluicemq/sluice/plugins/internal/wasmtest"
)

// importCall is an import's name and then its arguments: an int, a string for
// its address and size, or an output for a buffer of that capacity.
type (
	importCall []any
	output     int
)

// script is a guest that makes a fixed list of calls in each export, and then succeeds unless told to fail.
type script struct {
	init, handle, tick []importCall
	fail, repeat       bool
}

// Each call of a script has a slot at the start of memory: its result, and then its output.
const (
	slotSize = 64
	textAt   = 4096
)

func constant(n int) []byte {
	return []byte{0x41, byte(n) | 0x80, byte(n>>7) | 0x80, byte(n>>14) | 0x80, byte(n>>21) & 0x7f}
}

func (s script) build() []byte {
	offered := new(host).sluiceImports()
	types := [][]byte{w.Type("", ""), w.Type(w.I32, w.I32), w.Type(w.I64, w.I32)}
	var imports [][]byte
	var text string
	body := func(calls []importCall, result int) []byte {
		var code []byte
		for slot, call := range calls {
			name, _ := call[0].(string)
			f := offered[name]
			if f.results != "" {
				code = append(code, constant(slot*slotSize)...)
			}
			for _, argument := range call[1:] {
				switch a := argument.(type) {
				case int:
					code = append(code, constant(a)...)
				case string:
					code, text = slices.Concat(code, constant(textAt+len(text)), constant(len(a))), text+a
				case output:
					code = slices.Concat(code, constant(slot*slotSize+8), constant(int(a)))
				}
			}
			code = append(append(code, 0x10), w.U32(len(imports))...)
			code = append(code, map[string][]byte{i32: {0x36, 0, 0}, i64: {0x37, 0, 0}}[f.results]...) // store
			imports, types = append(imports, w.Import(moduleSluice, name, len(types))), append(types, w.Type(f.params, f.results))
		}
		if s.repeat && len(calls) > 0 {
			code = slices.Concat([]byte{0x03, 0x40}, code, []byte{0x0c, 0, 0x0b})
		}
		return w.Body(0, code, constant(result))
	}
	verdict, status := resultPass, resultReady
	if s.fail {
		verdict, status = resultError, resultError
	}
	code := w.Section(w.Code, w.Body(0), body(s.init, resultReady), body(s.handle, verdict), body(s.tick, status))
	n := len(imports)
	exports := [][]byte{w.Export(exportMarker, n), w.Export(exportInit, n+1), w.Export(exportHandle, n+2)}
	if s.tick != nil {
		exports = append(exports, w.Export(exportTick, n+3))
	}
	return w.Module(
		w.Section(w.Types, types...), w.Section(w.Imports, imports...),
		w.Section(w.Functions, w.U32(0), w.U32(1), w.U32(1), w.U32(2)),
		w.Section(w.Memories, []byte{0, 8}), w.Section(w.Exports, exports...), code,
		w.Section(w.Data, slices.Concat([]byte{0}, constant(textAt), []byte{0x0b}, w.Name(text))),
	)
}

func (s script) load(t *testing.T, engine engine) *Plugin {
	t.Helper()
	return mustLoad(t, Spec{WASM: s.build()}, engine)
}

// slotText shows what a script's call returned and wrote.
func slotText(p *Plugin, slot int) string {
	b := p.host.guest.bytes(uint64(slot*slotSize), slotSize)
	return strings.TrimRight(fmt.Sprintf("%d %s", int32(binary.LittleEndian.Uint32(b)), b[8:]), " \x00")
}

// richMessage has every part that a draft copies.
func richMessage() *core.Message {
	return &core.Message{
		Topic: []byte("in"), Payload: []byte("body"), Time: 5, Expires: 9, QoS: core.ExactlyOnce, Retain: true,
		Headers: core.Headers{}.Append(core.HeaderText, nil).Append(core.HeaderContentType, []byte("text/plain")).Append(core.HeaderReplyTo, []byte("r")),
		Properties: core.Properties{}.Append([]byte("a"), core.StringValue([]byte("one"))).
			Append([]byte("n"), core.IntValue(-42)).Append([]byte("a"), core.StringValue([]byte("two"))),
	}
}

// emittedText shows a line for each message.
func emittedText(call *stage.Call) string {
	var b strings.Builder
	for _, m := range call.Emitted {
		fmt.Fprintf(&b, "%s %q time=%d expires=%d qos=%d retain=%t", m.Topic, m.Payload, m.Time, m.Expires, m.QoS, m.Retain)
		for name, value := range m.Headers.All() {
			fmt.Fprintf(&b, " %d:%s", name, value)
		}
		for name, value := range m.Properties.All() {
			fmt.Fprintf(&b, " %s=%s", name, value.AppendText(nil))
		}
		b.WriteByte('\n')
	}
	return b.String()
}
