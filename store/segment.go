package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sluicemq/sluice/core/wire"
)

const (
	// segmentBytes is about how much a segment holds before compression.
	segmentBytes = 128 << 10
	// maxUnpacked bounds what stored bytes may expand to, whatever their header says.
	maxUnpacked = 16 << 20
)

// packer compresses segments and chunks. Each zstd frame carries a checksum of its content.
type packer struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
}

func newPacker() (packer, error) {
	encoder, encoderErr := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(segmentBytes), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(true))
	decoder, decoderErr := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
		zstd.WithDecoderMaxMemory(maxUnpacked))
	return packer{encoder, decoder}, errors.Join(encoderErr, decoderErr)
}

// numbered is a record with its sequence number.
type numbered struct {
	seq    uint64
	record []byte
}

// segmentWriter keeps the scratch space that building segments needs.
type segmentWriter struct {
	topics      map[string]int32
	groups      []topicGroup
	next        []int32
	raw, packed []byte
}

// topicGroup is a list, linked through segmentWriter.next, of the records of one topic.
type topicGroup struct{ first, last int32 }

// pack returns a segment that is valid until the next call. Records are grouped by
// topic, because a device's readings resemble each other most; reading restores their order.
func (w *segmentWriter) pack(p packer, records []numbered) []byte {
	w.group(records)
	w.raw = binary.AppendUvarint(recycle(w.raw), uint64(len(records)))
	each := func(write func(*numbered)) {
		for _, g := range w.groups {
			for i := g.first; i >= 0; i = w.next[i] {
				write(&records[i])
			}
		}
	}
	previous := uint64(0)
	each(func(n *numbered) { w.raw, previous = binary.AppendVarint(w.raw, int64(n.seq-previous)), n.seq })
	length := 0
	each(func(n *numbered) {
		w.raw, length = binary.AppendVarint(w.raw, int64(len(n.record)-length)), len(n.record)
	})
	each(func(n *numbered) { w.raw = append(w.raw, n.record...) })
	w.packed = p.encoder.EncodeAll(w.raw, recycle(w.packed))
	return w.packed
}

func (w *segmentWriter) group(records []numbered) {
	if w.topics == nil {
		w.topics = map[string]int32{}
	}
	defer clear(w.topics)
	w.groups, w.next = w.groups[:0], w.next[:0]
	var previous []byte
	var g int32
	for i := range int32(len(records)) {
		w.next = append(w.next, -1)
		if name := recordTopic(records[i].record); i == 0 || string(name) != string(previous) {
			var known bool
			previous = name
			if g, known = w.topics[string(name)]; !known {
				g = int32(len(w.groups))
				w.topics[string(name)] = g
				w.groups = append(w.groups, topicGroup{i, i})
				continue
			}
		}
		w.next[w.groups[g].last], w.groups[g].last = i, i
	}
}

// segment is an unpacked segment. It never changes.
type segment struct {
	number  uint64
	raw     []byte
	entries []segmentEntry // ascending by seq
}

type segmentEntry struct {
	seq        uint64
	start, end uint32
}

func unpackSegment(p packer, number uint64, packed []byte) (*segment, error) {
	raw, err := p.decoder.DecodeAll(packed, nil)
	if err != nil {
		return nil, damaged("a segment", err)
	}
	return parseSegment(number, raw)
}

func parseSegment(number uint64, raw []byte) (*segment, error) {
	r := wire.NewReader(raw)
	entries := make([]segmentEntry, r.Count())
	seq, length := uint64(0), int64(0)
	for i := range entries {
		seq += uint64(r.Varint())
		entries[i].seq = seq
	}
	for i := range entries {
		length += r.Varint()
		entries[i].end = uint32(length)
	}
	for i := range entries {
		e := &entries[i]
		e.start = uint32(len(raw) - r.Len())
		e.end = e.start + uint32(len(r.Take(uint64(e.end))))
	}
	slices.SortFunc(entries, func(a, b segmentEntry) int { return cmp.Compare(a.seq, b.seq) })
	return &segment{number, raw, entries}, damaged("a segment", r.Err())
}

// from returns the entries at or after seq.
func (s *segment) from(seq uint64) []segmentEntry {
	i, _ := slices.BinarySearchFunc(s.entries, seq, func(e segmentEntry, seq uint64) int { return cmp.Compare(e.seq, seq) })
	return s.entries[i:]
}

func (s *segment) record(e segmentEntry) []byte { return s.raw[e.start:e.end:e.end] }

func (s *segment) records() []numbered {
	records := make([]numbered, len(s.entries))
	for i, e := range s.entries {
		records[i] = numbered{e.seq, s.record(e)}
	}
	return records
}

func (s *segment) size() int { return cap(s.raw) + 16*len(s.entries) }

// segmentCache keeps the segments that cursors read last. A rewritten segment is a subset of
// what it was, so to them a stale copy is as good as a fresh one.
type segmentCache struct {
	mu       sync.Mutex
	segments []*segment // least recently used first
	bytes    int
}

const segmentCacheBytes = 1 << 20

func (c *segmentCache) get(number uint64) *segment {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, s := range slices.Backward(c.segments) {
		if s.number == number {
			c.segments = append(slices.Delete(c.segments, i, i+1), s)
			return s
		}
	}
	return nil
}

func (c *segmentCache) put(s *segment) {
	const mostSegments = 64
	c.mu.Lock()
	defer c.mu.Unlock()
	c.segments, c.bytes = append(c.segments, s), c.bytes+s.size()
	for len(c.segments) > mostSegments || c.bytes > segmentCacheBytes && len(c.segments) > 1 {
		c.bytes -= c.segments[0].size()
		c.segments = slices.Delete(c.segments, 0, 1)
	}
}

func (c *segmentCache) forget(number uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.segments = slices.DeleteFunc(c.segments, func(s *segment) bool {
		if s.number == number {
			c.bytes -= s.size()
		}
		return s.number == number
	})
}

var errMissing = errors.New("it is missing")

func (l *Log) cachedSegment(number uint64) (s *segment, err error) {
	if s = l.cache.get(number); s == nil {
		if s, err = l.segment(number); err == nil {
			l.cache.put(s)
		}
	}
	return s, err
}

// segment reads a segment from the disk.
func (l *Log) segment(number uint64) (*segment, error) {
	var s *segment
	unpackErr := damaged("a segment", errMissing)
	err := l.kv.Get(key(kindSegment, number), func(packed []byte) { s, unpackErr = unpackSegment(l.packer, number, packed) })
	return s, cmp.Or(err, unpackErr)
}
