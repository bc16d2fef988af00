package store

import (
	"cmp"
	"encoding/binary"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/pack"
	"github.com/sluicemq/sluice/core/wire"
)

// claim is what one reader still wants from one segment. Its position is the highest sequence number
// that the segment covers, so a reader's claims sort in log order and one seek finds a message's claim.
type claim struct {
	position uint64
	segment  uint64
	bytes    int64
	seqs     set
}

func (c *claim) appendTo(dst []byte) []byte {
	return c.seqs.appendTo(binary.AppendUvarint(binary.AppendUvarint(dst, c.segment), uint64(c.bytes)))
}

func decodeClaim(k, value []byte) (*claim, error) {
	r := wire.NewReader(value)
	c := &claim{position: keyNumber(k, 1), segment: r.Uvarint(), bytes: int64(r.Uvarint()), seqs: readSet(&r)}
	return c, damaged("a claim", r.Err())
}

// scanClaims visits claims in key order while visit returns true.
func (l *Log) scanClaims(low, high []byte, visit func(core.ReaderID, *claim) bool) error {
	var decodeErr error
	err := l.kv.Scan(low, high, func(k, value []byte) bool {
		var c *claim
		c, decodeErr = decodeClaim(k, value)
		return decodeErr == nil && visit(core.ReaderID(keyNumber(k, 0)), c)
	})
	return cmp.Or(err, decodeErr)
}

// claimFrom returns a reader's first claim with a message at or after seq, or nil.
func (l *Log) claimFrom(id core.ReaderID, seq uint64) (found *claim, err error) {
	err = l.scanClaims(claimKey(id, seq), claimKey(id+1, 0), func(_ core.ReaderID, c *claim) bool {
		if c.seqs.end() > seq {
			found = c
		}
		return found == nil
	})
	return found, err
}

// holders says who has a claim on a segment, and what goes with it.
type holders struct {
	position uint64
	messages uint64
	// bytes is the size of its messages, and packed that of the segment with its large payloads, about.
	bytes, packed int64
	readers       set
	// whole are the readers that were given every message, so that a claim of theirs that is lost can be made again.
	whole    set
	filtered []filterBytes
	bodies   []pack.Body
}

// filterBytes is how much of a segment a limit on topics counts.
type filterBytes struct {
	filter uint64 // a hash of it
	bytes  int64
}

// describe sets all that follows from a segment's content.
func (h *holders) describe(records []pack.Numbered, filtered []*meter) {
	h.messages, h.bytes, h.bodies, h.filtered = uint64(len(records)), 0, nil, nil
	for _, r := range records {
		h.bytes += recordSize(r.Record)
		if body := pack.BodyOf(r.Record); body.Size > 0 {
			h.bodies = append(h.bodies, body)
		}
	}
	for _, m := range filtered {
		counted := filterBytes{filter: m.hash}
		for _, r := range records {
			if m.selects(r.Record) {
				counted.bytes += recordSize(r.Record)
			}
		}
		if counted.bytes > 0 {
			h.filtered = append(h.filtered, counted)
		}
	}
}

func (h *holders) bytesOf(m *meter) int64 {
	for _, counted := range h.filtered {
		if counted.filter == m.hash {
			return counted.bytes
		}
	}
	return 0
}

func (h *holders) appendTo(dst []byte) []byte {
	for _, n := range [...]uint64{h.position, h.messages, uint64(h.bytes), uint64(h.packed), uint64(len(h.filtered))} {
		dst = binary.AppendUvarint(dst, n)
	}
	for _, counted := range h.filtered {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, counted.filter), uint64(counted.bytes))
	}
	dst = h.whole.appendTo(h.readers.appendTo(dst))
	for _, body := range h.bodies {
		dst = body.AppendTo(dst)
	}
	return dst
}

func decodeHolders(value []byte) (*holders, error) {
	r := wire.NewReader(value)
	h := &holders{position: r.Uvarint(), messages: r.Uvarint(), bytes: int64(r.Uvarint()), packed: int64(r.Uvarint())}
	for range r.Count() {
		h.filtered = append(h.filtered, filterBytes{r.Uvarint(), int64(r.Uvarint())})
	}
	h.readers, h.whole = readSet(&r), readSet(&r)
	for r.Len() > 0 {
		h.bodies = append(h.bodies, pack.ReadBody(&r))
	}
	return h, damaged("a segment's holders", r.Err())
}

// scanHolders visits the segments from a number on, while visit returns true.
func (l *Log) scanHolders(from uint64, visit func(number uint64, h *holders) bool) error {
	var decodeErr error
	err := l.kv.Scan(key(kindHolders, from), key(kindHolders+1), func(k, value []byte) bool {
		var h *holders
		h, decodeErr = decodeHolders(value)
		return decodeErr == nil && visit(keyNumber(k, 0), h)
	})
	return cmp.Or(err, decodeErr)
}

// Shares implements core.Store.
func (l *Log) Shares(visit func(reader core.ReaderID, held core.Backlog, share float64)) error {
	total := int64(0)
	err := l.scanHolders(0, func(_ uint64, h *holders) bool {
		total += h.bytes
		return true
	})
	var reader core.ReaderID
	var held core.Backlog
	report := func() {
		if held.Messages > 0 {
			visit(reader, held, min(1, float64(held.Bytes)/float64(max(total, 1))))
		}
	}
	err = cmp.Or(err, l.scanClaims(key(kindClaim), key(kindClaim+1), func(id core.ReaderID, c *claim) bool {
		if id != reader {
			report()
			reader, held = id, core.Backlog{}
		}
		held.Messages += c.seqs.count()
		held.Bytes += c.bytes
		return true
	}))
	report()
	return err
}
