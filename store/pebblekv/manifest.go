package pebblekv

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/sluicemq/sluice/core/wire"
)

const bottomLevel = 6

// table is what a manifest says of one.
type table struct {
	number, level, size uint64
	smallest, largest   pebble.InternalKey
	oldest, newest      pebble.SeqNum
}

func (t table) name() string { return tableFile.name(t.number) }

// catalogue is the sum of a manifest's edits.
type catalogue struct {
	tables   map[uint64]table
	dropped  map[uint64]bool
	firstWAL uint64 // those before it have been flushed
	nextFile uint64
	lastSeq  pebble.SeqNum
}

func newCatalogue() catalogue {
	return catalogue{tables: map[uint64]table{}, dropped: map[uint64]bool{}}
}

func (c *catalogue) mentions(number uint64) bool {
	_, live := c.tables[number]
	return live || c.dropped[number]
}

// The tags in a version edit that Pebble writes under our options. Its own decoder is not exported.
const (
	tagComparer     = 1
	tagFirstWAL     = 2
	tagNextFile     = 3
	tagLastSeq      = 4
	tagDropTable    = 6
	tagPreviousWAL  = 9
	tagAddTable     = 100
	tagAddWithNotes = 103

	noteEnd, firstVitalNote = 1, 64
)

var errBadEdit = errors.New("an edit makes no sense")

// apply takes in one version edit. Pebble writes the tables that it drops first, so one that moves stays.
func (c *catalogue) apply(edit []byte) error {
	r := wire.NewReader(edit)
	for r.Len() > 0 {
		switch tag := r.Uvarint(); tag {
		case tagComparer:
			r.Bytes()
		case tagPreviousWAL:
			r.Uvarint()
		case tagFirstWAL:
			c.firstWAL = r.Uvarint()
		case tagNextFile:
			c.nextFile = r.Uvarint()
		case tagLastSeq:
			c.lastSeq = pebble.SeqNum(r.Uvarint())
		case tagDropTable:
			_, number := r.Uvarint(), r.Uvarint()
			delete(c.tables, number)
			c.dropped[number] = true
		case tagAddTable, tagAddWithNotes:
			if t := readTable(&r, tag == tagAddWithNotes); r.Err() == nil {
				c.tables[t.number] = t
				delete(c.dropped, t.number)
			}
		default:
			r.Fail(errBadEdit)
		}
	}
	return r.Err()
}

func readTable(r *wire.Reader, withNotes bool) table {
	t := table{level: r.Uvarint(), number: r.Uvarint(), size: r.Uvarint(), smallest: readKey(r), largest: readKey(r)}
	t.oldest, t.newest = pebble.SeqNum(r.Uvarint()), pebble.SeqNum(r.Uvarint())
	if t.level > bottomLevel {
		r.Fail(errBadEdit)
	}
	for withNotes && r.Err() == nil {
		switch note := r.Uvarint(); {
		case note == noteEnd:
			return t
		case note >= firstVitalNote:
			r.Fail(errBadEdit)
		default:
			r.Bytes()
		}
	}
	return t
}

const trailerBytes = 8

func readKey(r *wire.Reader) pebble.InternalKey {
	packed := r.Bytes()
	split := len(packed) - trailerBytes
	if split < 0 {
		r.Fail(errBadEdit)
		return pebble.InternalKey{}
	}
	return pebble.InternalKey{UserKey: packed[:split], Trailer: pebble.InternalKeyTrailer(binary.LittleEndian.Uint64(packed[split:]))}.Clone()
}

// snapshot returns one edit that builds the whole catalogue.
func (c *catalogue) snapshot() []byte {
	edit := wire.AppendBytes([]byte{tagComparer}, pebble.DefaultComparer.Name)
	numbers := func(all ...uint64) {
		for _, n := range all {
			edit = binary.AppendUvarint(edit, n)
		}
	}
	numbers(tagFirstWAL, c.firstWAL, tagNextFile, c.nextFile, tagLastSeq, uint64(c.lastSeq))
	for _, t := range c.tables {
		numbers(tagAddTable, t.level, t.number, t.size)
		for _, k := range [...]pebble.InternalKey{t.smallest, t.largest} {
			numbers(uint64(len(k.UserKey) + trailerBytes))
			edit = binary.LittleEndian.AppendUint64(append(edit, k.UserKey...), uint64(k.Trailer))
		}
		numbers(uint64(t.oldest), uint64(t.newest))
	}
	return edit
}
