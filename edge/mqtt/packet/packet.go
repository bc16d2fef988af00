// Package packet encodes and decodes MQTT 3.1, 3.1.1 and 5 packets. It does no I/O, and
// decoded packets borrow from their input. Clause numbers are those of the MQTT 5.0 standard.
package packet

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/wire"
)

// Version is a protocol level.
type Version uint8

// The versions.
const (
	V31  Version = 3
	V311 Version = 4
	V5   Version = 5
)

func (v Version) String() string { return [...]string{V31: "3.1", V311: "3.1.1", V5: "5"}[v] }

// Type is a packet's type.
type Type uint8

// The types.
const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

func (t Type) String() string {
	return [...]string{
		"packet type 0", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
		"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
	}[t]
}

// firstByte returns the first byte of any packet but PUBLISH (2.1.3).
func (t Type) firstByte() byte {
	if t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		return byte(t)<<4 | 2
	}
	return byte(t) << 4
}

// MaxBody is the longest that a packet can be after its fixed header.
const MaxBody = 1<<28 - 1

// Frame is one packet, not yet decoded.
type Frame struct {
	Body  []byte
	First byte
}

// Type returns the packet's type.
func (f *Frame) Type() Type { return Type(f.First >> 4) }

// Split finds the packet at the start of data and returns its whole length, or zero if data is too
// short to tell. The frame's body is set only if the length is at most len(data).
func Split(data []byte) (f Frame, length int, err error) {
	body := 0
	for i := 1; i < len(data); i++ {
		body |= int(data[i]&0x7f) << (7 * (i - 1))
		if data[i] < 0x80 {
			f.First, length = data[0], i+1+body
			if length <= len(data) {
				f.Body = data[i+1 : length : length]
			}
			return f, length, nil
		}
		if i == 4 {
			return f, 0, malformed("its remaining length takes more than four bytes") // 1.5.5
		}
	}
	return f, 0, nil
}

// CheckFlags refuses reserved bits in the first byte [MQTT-2.1.3-1].
func (f *Frame) CheckFlags(v Version) error {
	first := f.First
	if v == V31 {
		first &^= flagDuplicate // 3.1 sets it on any packet that is sent again
	}
	if t := f.Type(); t != TypePublish && first != t.firstByte() {
		return malformed("%s has reserved flags set", t)
	}
	return nil
}

// reader adds MQTT's field types to a wire.Reader.
type reader struct{ wire.Reader }

func newReader(body []byte) reader { return reader{wire.NewReader(body)} }

func (r *reader) binary() []byte { return r.Take(uint64(r.Uint16())) }

// text reads a UTF-8 string [MQTT-1.5.4-1, MQTT-1.5.4-2].
func (r *reader) text() []byte {
	text := r.binary()
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		r.Fail(malformed("a string is not UTF-8 text free of NUL"))
	}
	return text
}

func (r *reader) varint() uint32 {
	before := r.Len()
	n := r.Uvarint()
	if before-r.Len() > 4 {
		r.Fail(malformed("a variable byte integer takes more than four bytes"))
	}
	return uint32(n)
}

// finish returns the first failure, or refuses bytes left over.
func (r *reader) finish(t Type) error {
	switch err := r.Err(); {
	case err == wire.ErrShort: //nolint:errorlint // never wrapped, and this is the hot path
		return malformed("%s ends inside a field", t)
	case err == nil && r.Len() > 0:
		return malformed("%s has %d bytes after its last field", t, r.Len())
	default:
		return err
	}
}

func appendField[T ~string | ~[]byte](dst []byte, field T) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(field))), field...)
}

func appendVarint(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func varintLength(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func appendFrame(dst []byte, t Type, body []byte) []byte {
	return append(appendVarint(append(dst, t.firstByte()), len(body)), body...)
}

// AppendEmpty appends a packet that has no body: PINGREQ or PINGRESP.
func AppendEmpty(dst []byte, t Type) []byte { return appendFrame(dst, t, nil) }
