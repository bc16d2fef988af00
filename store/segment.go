package store

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sluicemq/sluice/core/pack"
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

// segmentWriter keeps the scratch space that building segments needs.
type segmentWriter struct {
	blocks      pack.Writer
	raw, packed []byte
}

// pack returns a segment that is valid until the next call.
func (w *segmentWriter) pack(p packer, records []pack.Numbered) []byte {
	w.raw = w.blocks.Append(recycle(w.raw), records)
	w.packed = p.encoder.EncodeAll(w.raw, recycle(w.packed))
	return w.packed
}

// segment is an unpacked segment. It never changes.
type segment struct {
	pack.Block
	number uint64
}

func unpackSegment(p packer, number uint64, packed []byte) (*segment, error) {
	s := &segment{number: number}
	raw, err := p.decoder.DecodeAll(packed, nil)
	if err == nil {
		err = s.Parse(raw, maxTailMessages)
	}
	return s, damaged("a segment", err)
}

func (s *segment) records() []pack.Numbered {
	records := make([]pack.Numbered, len(s.Entries))
	for i, e := range s.Entries {
		records[i] = pack.Numbered{Seq: e.Seq, Record: s.Record(e)}
	}
	return records
}

func (s *segment) size() int { return cap(s.Raw) + 16*len(s.Entries) }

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
