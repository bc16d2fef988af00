package field

import (
	"math"
	"strconv"
)

// The major types of RFC 8949, section 3.1.
const (
	majorUnsigned = iota
	majorNegative
	majorBytes
	majorText
	majorArray
	majorMap
	majorTag
	majorSimple
)

// The additional information that has a meaning of its own.
const (
	infoFalse      = 20
	infoTrue       = 21
	infoOneByte    = 24
	infoHalf       = 25
	infoSingle     = 26
	infoDouble     = 27
	infoIndefinite = 31

	stopCode = 0xff
)

// CBOR is one data item that is checked for being well formed once, at its first lookup.
type CBOR struct {
	data    string
	checked bool
	fault   Kind // TooDeep, Malformed or zero
	key     [MaxPath]byte
	// joined holds a string that came in chunks.
	joined []byte
}

// Reset makes d read data, which must not change until the next Reset.
func (d *CBOR) Reset(data []byte) {
	const mostKept = 4 << 10
	if d.data, d.checked = view(data), false; cap(d.joined) > mostKept {
		d.joined = nil
	}
}

// Lookup is as Document's. Tags are looked through, and a step in decimal also finds an integer key.
// A Value's Text is the content of a text or byte string, or any other value's CBOR, and is valid until the next lookup.
func (d *CBOR) Lookup(path []byte) (value Value, scanned int64) {
	if !d.checked {
		rest, fault := skip(d.data, MaxDepth)
		if fault == 0 && rest != "" {
			fault = Malformed
		}
		d.checked, d.fault, scanned = true, fault, int64(len(d.data))
	}
	if d.fault != 0 {
		return Value{Kind: d.fault}, scanned
	}
	item := d.data
	for more := len(path) > 0; more && item != ""; {
		var key []byte
		key, path, more = cut(d.key[:0], path)
		scanned += int64(len(item))
		item = d.step(item, view(key))
	}
	if item == "" {
		return Value{}, scanned
	}
	return d.describe(item), scanned + int64(len(item))
}

// head is the start of an item.
type head struct {
	major, info byte
	argument    uint64
}

// readHead passes over tags, of which only the last item's head is of use.
func readHead(data string) (h head, rest string, ok bool) {
	for data != "" {
		h, data = head{data[0] >> 5, data[0] & 31, uint64(data[0] & 31)}, data[1:]
		switch {
		case h.info == infoIndefinite:
			return h, data, h.major >= majorBytes && h.major <= majorMap
		case h.info > infoDouble:
			return h, "", false
		case h.info >= infoOneByte:
			size := 1 << (h.info - infoOneByte)
			if len(data) < size {
				return h, "", false
			}
			h.argument = 0
			for i := range size {
				h.argument = h.argument<<8 | uint64(data[i])
			}
			data = data[size:]
		}
		if h.major != majorTag {
			return h, data, h.major != majorSimple || h.info != infoOneByte || h.argument >= 32
		}
	}
	return h, "", false
}

// ends reports whether a container or a chunked string has no more after that many entries.
func (h head) ends(entries uint64, rest string) bool {
	if h.info == infoIndefinite {
		return rest != "" && rest[0] == stopCode
	}
	return entries == h.argument
}

// skip returns what follows the first item, which may hold that many levels of containers.
// Every turn of its loop takes a byte, so a false count costs nothing.
func skip(data string, levels int) (rest string, fault Kind) {
	h, rest, ok := readHead(data)
	isString := h.major == majorBytes || h.major == majorText
	switch {
	case !ok:
		return "", Malformed
	case isString && h.info != infoIndefinite:
		if h.argument > uint64(len(rest)) {
			return "", Malformed
		}
		return rest[h.argument:], 0
	case !isString && h.major != majorArray && h.major != majorMap:
		return rest, 0
	case !isString && levels == 0:
		return "", TooDeep
	}
	for n := uint64(0); !h.ends(n, rest); n++ {
		if isString && (rest == "" || rest[0]>>5 != h.major || rest[0]&31 == infoIndefinite) {
			return "", Malformed
		}
		if rest, fault = skip(rest, levels-1); fault == 0 && h.major == majorMap {
			rest, fault = skip(rest, levels-1)
		}
		if fault != 0 {
			return "", fault
		}
	}
	if h.info == infoIndefinite {
		rest = rest[1:]
	}
	return rest, 0
}

// split parts the first item of checked data from the rest.
func split(data string) (item, rest string) {
	rest, _ = skip(data, MaxDepth)
	return data[:len(data)-len(rest)], rest
}

// step returns a member of a container, or "".
func (d *CBOR) step(container, key string) string {
	h, rest, _ := readHead(container)
	index, isIndex := arrayIndex(key)
	if h.major != majorMap && (h.major != majorArray || !isIndex) {
		return ""
	}
	for n := uint64(0); !h.ends(n, rest); n++ {
		var item string
		item, rest = split(rest)
		found := n == uint64(index)
		if h.major == majorMap {
			found = d.isKey(item, key)
			item, rest = split(rest)
		}
		if found {
			return item
		}
	}
	return ""
}

func (d *CBOR) isKey(item, key string) bool {
	var digits [20]byte
	switch h, rest, _ := readHead(item); {
	case h.major == majorText:
		return d.content(h, rest) == key
	case h.major == majorUnsigned:
		return string(strconv.AppendUint(digits[:0], h.argument, 10)) == key
	case h.major == majorNegative && h.argument <= math.MaxInt64:
		return string(strconv.AppendInt(digits[:0], -1-int64(h.argument), 10)) == key
	default:
		return false
	}
}

// content returns the bytes of a string.
func (d *CBOR) content(h head, rest string) string {
	if h.info != infoIndefinite {
		return rest[:h.argument]
	}
	for d.joined = d.joined[:0]; rest[0] != stopCode; rest = rest[h.argument:] {
		h, rest, _ = readHead(rest)
		d.joined = append(d.joined, rest[:h.argument]...)
	}
	return view(d.joined)
}

func (d *CBOR) describe(item string) Value {
	h, rest, _ := readHead(item)
	switch h.major {
	case majorUnsigned:
		return Value{Number, float64(h.argument), item}
	case majorNegative:
		return Value{Number, -1 - float64(h.argument), item}
	case majorBytes, majorText:
		return Value{String, 0, d.content(h, rest)}
	case majorArray:
		return Value{Array, 0, item}
	case majorMap:
		return Value{Object, 0, item}
	}
	switch h.info {
	case infoFalse, infoTrue:
		return Value{Bool, float64(h.info - infoFalse), item}
	case infoHalf:
		return Value{Number, half(uint16(h.argument)), item}
	case infoSingle:
		return Value{Number, float64(math.Float32frombits(uint32(h.argument))), item}
	case infoDouble:
		return Value{Number, math.Float64frombits(h.argument), item}
	default:
		return Value{Null, 0, item}
	}
}

// half widens a 16-bit float, as in RFC 8949, appendix D.
func half(bits uint16) (value float64) {
	switch exponent, fraction := int(bits>>10&31), float64(bits&1023); {
	case exponent == 0:
		value = math.Ldexp(fraction, -24)
	case exponent < 31:
		value = math.Ldexp(fraction+1024, exponent-25)
	case fraction == 0:
		value = math.Inf(1)
	default:
		value = math.NaN()
	}
	if bits>>15 == 1 {
		return -value
	}
	return value
}
