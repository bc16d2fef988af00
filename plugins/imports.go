package plugins

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math"

	"github.com/tetratelabs/wazero/api"

	"github.com/sluicemq/sluice/plugins/internal/field"
)

// sluiceImports is the ABI's own module. sdk/c/sluice.h declares the same functions.
func (h *host) sluiceImports() map[string]hostFunction {
	return map[string]hostFunction{
		"topic":          {i32 + i32, i32, func(s []uint64) { s[0] = uint64(give(h.guest, s[0], s[1], h.topic)) }},
		"time":           {"", i64, func(s []uint64) { s[0] = uint64(h.time) }},
		"json_number":    h.numberImport(&h.payload),
		"json_text":      h.textImport(&h.payload),
		"setting_number": h.numberImport(&h.settings),
		"setting_text":   h.textImport(&h.settings),
		"setting_name":   {i32 + i32 + i32, i32, h.settingName},
		"log":            {i32 + i32 + i32, "", h.logLine},
		"fail":           {i32 + i32, "", h.fail},
	}
}

// numberImport is (path, path_size, number_out) -> kind.
func (h *host) numberImport(document *field.Document) hostFunction {
	return hostFunction{i32 + i32 + i32, i32, func(s []uint64) {
		value := h.lookup(document, s[0], s[1])
		out := h.guest.bytes(s[2], 8)
		if value.Kind == field.Number || value.Kind == field.Bool {
			binary.LittleEndian.PutUint64(out, math.Float64bits(value.Number))
		}
		s[0] = api.EncodeI32(int32(value.Kind))
	}}
}

// textImport is (path, path_size, buffer, capacity, size_out) -> kind.
func (h *host) textImport(document *field.Document) hostFunction {
	return hostFunction{i32 + i32 + i32 + i32 + i32, i32, func(s []uint64) {
		value := h.lookup(document, s[0], s[1])
		size := give(h.guest, s[2], s[3], value.Text)
		binary.LittleEndian.PutUint32(h.guest.bytes(s[4], 4), size)
		s[0] = api.EncodeI32(int32(value.Kind))
	}}
}

func (h *host) lookup(document *field.Document, address, size uint64) field.Value {
	path := h.guest.bytes(address, size)
	if len(path) > field.MaxPath {
		panic(trap(fmt.Sprintf("a field path of %d bytes is over the limit of %d", len(path), field.MaxPath)))
	}
	value, scanned := document.Lookup(path)
	h.guest.charge(costHostCall + costScannedByte*(scanned+int64(len(path))))
	return value
}

// settingName is (index, buffer, capacity) -> size, or -1 past the last setting.
func (h *host) settingName(s []uint64) {
	h.guest.charge(costScannedByte * int64(h.settings.Size()))
	if name, found := h.settings.Key(uint32(s[0])); found {
		s[0] = uint64(give(h.guest, s[1], s[2], name))
	} else {
		s[0] = api.EncodeI32(-1)
	}
}

// logLine is (level, text, size). The ABI's levels 0 to 3 are debug, info, warn and error.
func (h *host) logLine(s []uint64) {
	const step = slog.LevelInfo - slog.LevelDebug
	h.guest.charge(costLogLine)
	h.log.line(slog.LevelDebug+step*slog.Level(min(uint32(s[0]), 3)), h.guest.bytes(s[1], s[2]))
}

// fail is (text, size). It adds to the reason, so a guest can build one without formatting.
func (h *host) fail(s []uint64) { h.reason = appendCapped(h.reason, h.guest.bytes(s[0], s[1])) }
