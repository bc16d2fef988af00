package store

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/wire"
)

// A record is one encoded message. It has the same bytes in a commit, in a segment and
// as a retained value. Its length is kept outside it, which lets zstd match longer runs.
const (
	flagQoS        = 0b11
	flagRetain     = 1 << 2
	flagReplayed   = 1 << 3
	flagExpires    = 1 << 4
	flagAttributes = 1 << 5
	flagBody       = 1 << 6
)

// bodyRef stands for a large payload that is stored in chunks. The zero value is none.
type bodyRef struct{ id, size uint64 }

func (b bodyRef) appendTo(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, b.id), b.size)
}

func readBodyRef(r *wire.Reader) bodyRef { return bodyRef{r.Uvarint(), r.Uvarint()} }

func appendRecord(dst []byte, m *core.Message, body bodyRef) []byte {
	at := len(dst)
	flags := byte(m.QoS)
	if m.Retain {
		flags |= flagRetain
	}
	if m.Replayed {
		flags |= flagReplayed
	}
	dst = binary.AppendUvarint(append(dst, 0), uint64(m.Time))
	dst = wire.AppendBytes(dst, m.Topic)
	if m.Expires != 0 {
		flags |= flagExpires
		dst = binary.AppendVarint(dst, int64(m.Expires-m.Time))
	}
	if len(m.Headers)+len(m.Properties) > 0 {
		flags |= flagAttributes
		dst = wire.AppendBytes(wire.AppendBytes(dst, m.Headers), m.Properties)
	}
	if body.size > 0 {
		dst[at] = flags | flagBody
		return body.appendTo(dst)
	}
	dst[at] = flags
	return append(dst, m.Payload...)
}

var errRecord = errors.New("a message has no topic or an unknown QoS")

// decodeRecord fills m with slices of record. If the result is not zero, it stands for the payload.
func decodeRecord(record []byte, m *core.Message) (body bodyRef, err error) {
	r := wire.NewReader(record)
	flags := r.Byte()
	m.QoS, m.Retain, m.Replayed = core.QoS(flags&flagQoS), flags&flagRetain != 0, flags&flagReplayed != 0
	m.Time, m.Topic = core.Millis(r.Uvarint()), r.Bytes()
	m.Expires, m.Headers, m.Properties = 0, nil, nil
	if flags&flagExpires != 0 {
		m.Expires = m.Time + core.Millis(r.Varint())
	}
	if flags&flagAttributes != 0 {
		m.Headers, m.Properties = r.Bytes(), r.Bytes()
	}
	if flags&flagBody != 0 {
		body = readBodyRef(&r)
	}
	m.Payload = r.Rest()
	if len(m.Topic) == 0 || m.QoS > core.ExactlyOnce {
		r.Fail(errRecord)
	}
	return body, damaged("a message", r.Err())
}

func recordTopic(record []byte) []byte {
	r := wire.NewReader(record)
	r.Byte()
	r.Uvarint()
	return r.Bytes()
}

func recordTime(record []byte) core.Millis {
	r := wire.NewReader(record)
	r.Byte()
	return core.Millis(r.Uvarint())
}

func recordBody(record []byte) bodyRef {
	if len(record) == 0 || record[0]&flagBody == 0 {
		return bodyRef{}
	}
	body, _ := decodeRecord(record, &core.Message{})
	return body
}

// recordSize is what a message counts for in a backlog.
func recordSize(record []byte) int64 { return int64(len(record)) + int64(recordBody(record).size) }

func damaged(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s: %w", ErrDamaged, what, err)
}
