package pebblekv

import (
	"encoding/binary"
	"hash/crc32"
	"iter"
	"slices"
)

// A journal is a manifest or a write-ahead log. Its records are split into chunks, which do not cross
// the boundaries of blocks. Pebble's own reader stops at the first bad chunk, mostly without saying so.
//
//	checksum(4) length(2) type(1) [log number(4) [synced offset(8)]] payload
type journal struct {
	data   []byte
	number uint32 // of a write-ahead log, whose file may still hold chunks of an earlier one
	// durable is an offset up to which the file is known to have been synced.
	// A bad chunk before it is damage. One after it is where a power cut tore the file.
	durable int
}

const (
	journalBlock = 32 << 10
	// The three sizes of header. Each has four types, in this order: whole record, first, middle and last chunk.
	plainHeader, numberedHeader, syncedHeader = 7, 11, 19
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// mask turns a CRC into the checksum that Pebble stores.
func mask(crc uint32) uint32 { return (crc>>15 | crc<<17) + 0xa282ead8 }

func checksum(data []byte) uint32 { return mask(crc32.Checksum(data, castagnoli)) }

type chunk struct {
	start, end   int
	bad          bool
	first, last  bool
	payload      []byte
	syncedBefore uint64
}

// newJournal takes the length that a witness vouches for. Later chunks may prove more.
func newJournal(data []byte, number uint64, witnessed int64) journal {
	j := journal{data: data, number: uint32(number), durable: int(min(witnessed, int64(len(data))+1))}
	for c := range j.chunks() {
		if c.syncedBefore <= uint64(c.start) {
			j.durable = max(j.durable, int(c.syncedBefore))
		}
	}
	return j
}

// chunks steps over a bad chunk by its length, or else to the next block. It never searches for a
// header, because a publisher could have put something that looks like one in a message.
func (j journal) chunks() iter.Seq[chunk] {
	return func(yield func(chunk) bool) {
		for at := 0; at < len(j.data); {
			blockEnd := at - at%journalBlock + journalBlock
			rest := j.data[at:min(blockEnd, len(j.data))]
			room := blockEnd - at
			if room < plainHeader || room < syncedHeader && len(rest) == room && !slices.ContainsFunc(rest, func(b byte) bool { return b != 0 }) {
				at = blockEnd // padding
				continue
			}
			c, closing := j.parseChunk(rest)
			c.start, c.end = at, at+c.end
			if !yield(c) || closing {
				return
			}
			at = c.end
		}
	}
}

// parseChunk also reports the empty chunk that closes a write-ahead log.
func (j journal) parseChunk(rest []byte) (c chunk, closing bool) {
	le := binary.LittleEndian
	if len(rest) < plainHeader || rest[6] < 1 || rest[6] > 12 {
		return chunk{end: len(rest), bad: true}, false
	}
	kind := int(rest[6] - 1)
	header := [...]int{plainHeader, numberedHeader, syncedHeader}[kind/4]
	c.end = header + int(le.Uint16(rest[4:]))
	switch {
	case c.end > len(rest):
		return chunk{end: len(rest), bad: true}, false
	case kind == 4 && c.end == header && le.Uint32(rest) == 0 && le.Uint32(rest[7:]) == j.number+1:
		return c, true
	case header > plainHeader && le.Uint32(rest[7:]) != j.number, le.Uint32(rest) != checksum(rest[6:c.end]):
		c.bad = true
		return c, false
	case header == syncedHeader:
		c.syncedBefore = le.Uint64(rest[11:])
	}
	c.first, c.last, c.payload = kind%4 <= 1, kind%4 == 0 || kind%4 == 3, rest[header:c.end]
	return c, false
}

// ending is how far a journal could be read.
type ending struct {
	length  int  // to the end of the last good chunk
	damaged bool // some of what had been synced is gone
	torn    bool // it ends in a part of a record, or in what is not one
}

// records visits each whole record up to the tear, if there is one, and says whether damage came before it.
func (j journal) records(visit func(record []byte, afterDamage bool)) (end ending) {
	var record []byte
	inside := false
	for c := range j.chunks() {
		switch {
		case c.bad && c.start >= j.durable:
			end.torn = true
			return end
		case c.bad:
			end.damaged, inside = true, false
			continue
		case c.first:
			record, inside = record[:0], true
		}
		if end.length = c.end; inside {
			if record = append(record, c.payload...); c.last {
				visit(record, end.damaged)
				inside = false
			}
		}
	}
	// A synced length may take in the padding after the last chunk.
	end.torn = inside
	end.damaged = end.damaged || j.durable > len(j.data) || j.durable >= end.length+syncedHeader
	return end
}
