package meter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/tetratelabs/wazero/api"

	"github.com/sluicemq/sluice/core/wire"
)

// Value types.
const (
	typeI32       = 0x7f
	typeI64       = 0x7e
	typeF32       = 0x7d
	typeF64       = 0x7c
	typeV128      = 0x7b
	typeFuncRef   = 0x70
	typeExternRef = 0x6f
	typeNone      = 0x40
	typeFunction  = 0x60
)

// Signature is a function's type. Each byte is a value type as the binary format writes it.
type Signature struct{ Params, Results string }

// String returns the type in the form "(i32, i32) -> (i64)".
func (s Signature) String() string {
	list := func(types string) string {
		names := make([]string, len(types))
		for i, t := range []byte(types) {
			switch t {
			case typeV128:
				names[i] = "v128"
			case typeFuncRef:
				names[i] = "funcref"
			default:
				names[i] = api.ValueTypeName(t)
			}
		}
		return "(" + strings.Join(names, ", ") + ")"
	}
	return list(s.Params) + " -> " + list(s.Results)
}

var errInteger = errors.New("an integer is too large")

// reader adds the binary format's own encodings to wire.Reader.
type reader struct{ wire.Reader }

func newReader(data []byte) *reader { return &reader{wire.NewReader(data)} }

func (r *reader) failf(format string, args ...any) { r.Fail(fmt.Errorf(format, args...)) }

func (r *reader) u32() uint32 {
	v := r.Uvarint()
	if v > math.MaxUint32 {
		r.Fail(errInteger)
		return 0
	}
	return uint32(v)
}

// signed reads a signed LEB128 integer of the given width.
func (r *reader) signed(bits int) int64 {
	var v int64
	for shift := 0; shift < bits; shift += 7 {
		b := r.Byte()
		v |= int64(b&0x7f) << shift
		if b&0x80 != 0 {
			continue
		}
		if b&0x40 != 0 {
			v |= -1 << (shift + 7)
		}
		if high := v >> (bits - 1); high == 0 || high == -1 {
			return v
		}
		break
	}
	r.Fail(errInteger)
	return 0
}

// count reads a vector's length, which is within both limit and the bytes left.
func (r *reader) count(what string, limit int) int {
	n := r.u32()
	switch {
	case int64(n) > int64(r.Len()):
		r.failf("it claims %d %s in %d bytes", n, what, r.Len())
	case int(n) > limit:
		r.failf("it has %d %s; the limit is %d", n, what, limit)
	default:
		return int(n)
	}
	return 0
}

// index reads an index into a space of the given size.
func (r *reader) index(space string, size int) (index uint32, ok bool) {
	index = r.u32()
	if int64(index) >= int64(size) {
		r.failf("there is no %s %d", space, index)
	}
	return index, r.Err() == nil
}

func (r *reader) valueType() byte {
	t := r.Byte()
	if !isValueType(t) {
		r.Fail(unsupported(fmt.Sprintf("the value type %#x", t)))
	}
	return t
}

func (r *reader) referenceType() byte {
	t := r.Byte()
	if t != typeFuncRef && t != typeExternRef {
		r.Fail(unsupported(fmt.Sprintf("the reference type %#x", t)))
	}
	return t
}

func isValueType(t byte) bool {
	return t >= typeV128 && t <= typeI32 || t == typeFuncRef || t == typeExternRef
}

func appendU32(dst []byte, v uint32) []byte { return binary.AppendUvarint(dst, uint64(v)) }

func appendSigned(dst []byte, v int64) []byte {
	for v < -0x40 || v >= 0x40 {
		dst = append(dst, byte(v)|0x80)
		v >>= 7
	}
	return append(dst, byte(v)&0x7f)
}

// appendIndexed appends an instruction whose only immediate is an index.
func appendIndexed(dst []byte, op byte, index uint32) []byte {
	return appendU32(append(dst, op), index)
}

// vector is an encoded list that can still grow.
type vector struct {
	count uint32
	items []byte
}

// push takes the items with one more appended.
func (v *vector) push(items []byte) {
	v.count++
	v.items = items
}

// appendSized appends the vector after its size in bytes.
func (v *vector) appendSized(dst []byte) []byte {
	count := appendU32(nil, v.count)
	dst = appendU32(dst, uint32(len(count)+len(v.items)))
	return append(append(dst, count...), v.items...)
}
