package sdk_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tetratelabs/wazero/api"
)

// standIn is just enough of a host for the guests in testdata, and records what they ask of it.
type standIn struct {
	topic, payload string
	fields         map[string]any // of the settings, and then of the payload
	state          map[string]string
	events         []string
}

func (h *standIn) function(name string, definition api.FunctionDefinition) api.GoModuleFunc {
	return func(_ context.Context, m api.Module, stack []uint64) {
		for i, kind := range definition.ParamTypes() {
			if kind == api.ValueTypeI32 {
				stack[i] = uint64(uint32(stack[i])) // The upper half is undefined.
			}
		}
		h.events = append(h.events, fmt.Sprint(name, stack[:len(definition.ParamTypes())]))
		if result := h.answer(name, m.Memory(), stack); len(definition.ResultTypes()) > 0 {
			stack[0] = api.EncodeI32(int32(result))
		}
	}
}

func (h *standIn) answer(name string, memory api.Memory, stack []uint64) int {
	span := func(at int) []byte {
		b, _ := memory.Read(uint32(stack[at]), uint32(stack[at+1]))
		return b
	}
	give := func(at int, text string) int {
		copy(span(at), text)
		return len(text)
	}
	switch name {
	case "topic":
		return give(0, h.topic)
	case "payload":
		give(1, h.payload[stack[0]:])
		return len(h.payload)
	case "setting_name", "property_name":
		if stack[0] > 0 {
			return -1
		}
		return give(1, "prefix")
	case "property":
		return give(2, "a value")
	case "format_number":
		return give(1, strconv.FormatFloat(api.DecodeF64(stack[0]), 'f', -1, 64))
	case "emit":
		h.events = append(h.events, "emitted "+string(span(0)))
	case "state_set":
		h.state[string(span(0))] = string(span(2))
	case "state_delete":
		delete(h.state, string(span(0)))
	case "state_get":
		if value, found := h.state[string(span(0))]; found {
			return give(2, value)
		}
		return -1
	case "state_next":
		for _, key := range slices.Sorted(maps.Keys(h.state)) {
			if key > string(span(0)) {
				return give(2, key)
			}
		}
		return -1
	case "json_number", "cbor_number", "setting_number", "json_text", "cbor_text", "setting_text":
		const boolean, number, text = 2, 3, 4
		switch value := h.fields[string(span(0))].(type) {
		case bool:
			memory.WriteFloat64Le(uint32(stack[2]), map[bool]float64{true: 1}[value])
			return boolean
		case float64:
			memory.WriteFloat64Le(uint32(stack[2]), value)
			return number
		case string:
			if strings.HasSuffix(name, "_text") {
				memory.WriteUint32Le(uint32(stack[4]), uint32(give(2, value)))
			}
			return text
		}
	}
	return 0
}
