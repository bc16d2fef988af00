package pebblekv

import (
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/block"
	"github.com/cockroachdb/pebble/v2/sstable/colblk"
	"github.com/cockroachdb/pebble/v2/vfs"
)

var tableOptions = sync.OnceValue(func() *pebble.Options {
	o := options(slog.New(slog.DiscardHandler))
	o.EnsureDefaults()
	return o
})

// readEntries visits, in order, the entries of every block of a table whose checksum holds, and reports
// whether that was all of it. An error is the disk's and says nothing of the table.
func (f folder) readEntries(name string, visit func(key pebble.InternalKey, value []byte) bool) (whole bool, err error) {
	file, err := f.files.Open(f.path(name))
	if err != nil {
		return false, err
	}
	defer file.Close()
	blocks, whole, err := indexedBlocks(file)
	if err == nil && !whole {
		blocks, err = findBlocks(file)
	}
	if err != nil {
		return false, err
	}
	o := tableOptions()
	schema := o.KeySchemas[o.KeySchema]
	var (
		data    []byte
		decoder colblk.DataBlockDecoder
		entries colblk.DataBlockIter
	)
	entries.InitOnce(schema, o.Comparer, nil)
	for _, b := range blocks {
		data = slices.Grow(data[:0], int(b.Length)+block.TrailerLen)[:b.Length+block.TrailerLen]
		if _, err := file.ReadAt(data, int64(b.Offset)); err != nil {
			return false, err
		}
		if checksum(data[:b.Length+1]) != binary.LittleEndian.Uint32(data[b.Length+1:]) {
			whole = false
			continue
		}
		decoder.Init(schema, data[:b.Length])
		if err := entries.Init(&decoder, block.IterTransforms{}); err != nil {
			return false, err
		}
		for entry := entries.First(); entry != nil; entry = entries.Next() {
			if !visit(entry.K, entry.InPlaceValue()) {
				return whole, nil
			}
		}
	}
	return whole, nil
}

// watchedFile tells the disk's errors from Pebble's opinions of what it read.
type watchedFile struct {
	vfs.File
	err error
}

func (w *watchedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.File.ReadAt(p, offset)
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

func (w *watchedFile) Close() error { return nil }

// indexedBlocks lists a table's data blocks, if its footer, properties and index are sound.
func indexedBlocks(file vfs.File) (blocks []block.Handle, sound bool, err error) {
	watched := &watchedFile{File: file}
	readable, err := sstable.NewSimpleReadable(watched)
	if err != nil {
		return nil, false, err
	}
	reader, verdict := sstable.NewReader(context.Background(), readable, tableOptions().MakeReaderOptions())
	if verdict != nil {
		return nil, false, watched.err
	}
	defer reader.Close()
	layout, verdict := reader.Layout()
	if verdict != nil {
		return nil, false, watched.err
	}
	for _, b := range layout.Data {
		blocks = append(blocks, b.Handle)
	}
	return blocks, true, nil
}

// findBlocks does without the index. Data blocks come first and back to back, each ending in a zero
// (for no compression) and its checksum, so they can be followed up to the first damaged one.
func findBlocks(file io.ReaderAt) (blocks []block.Handle, err error) {
	const window = 64 << 10
	buffer := make([]byte, window+block.TrailerLen)
	var start, at uint64
	var crc uint32
	for {
		n, err := file.ReadAt(buffer, int64(at))
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if n < block.TrailerLen || at == start && !startsDataBlock(buffer[:n]) {
			return blocks, nil
		}
		for rest := buffer[:n]; len(rest) >= block.TrailerLen; rest, at = rest[1:], at+1 {
			crc = crc32.Update(crc, castagnoli, rest[:1])
			if rest[0] == 0 && mask(crc) == binary.LittleEndian.Uint32(rest[1:]) {
				blocks = append(blocks, block.Handle{Offset: start, Length: at - start})
				at += block.TrailerLen
				start, crc = at, 0
				break
			}
		}
	}
}

// startsDataBlock tells a data block from the index that follows the last one.
func startsDataBlock(data []byte) bool {
	const ownHeader, commonHeader, columns = 4, 7, 7
	if len(data) < ownHeader+commonHeader {
		return false
	}
	header := colblk.DecodeHeader(data[ownHeader:])
	return header.Version == colblk.Version1 && header.Columns == columns
}

// measure reads a table through, and describes what can be had from it. The bounds are unset if that is nothing.
func (f folder) measure(number uint64) (t table, whole bool, err error) {
	t.number = number
	size, err := f.size(t.name())
	if err != nil {
		return t, false, err
	}
	t.size = uint64(size)
	whole, err = f.readEntries(t.name(), func(key pebble.InternalKey, _ []byte) bool {
		t.include(key)
		return true
	})
	return t, whole, err
}

func (t *table) empty() bool { return t.smallest.UserKey == nil }

// include widens the bounds to a key that follows all those before.
func (t *table) include(key pebble.InternalKey) {
	if t.empty() {
		t.smallest = pebble.InternalKey{UserKey: append([]byte{}, key.UserKey...), Trailer: key.Trailer}
		t.oldest = key.SeqNum()
	}
	t.largest.CopyFrom(key)
	t.oldest, t.newest = min(t.oldest, key.SeqNum()), max(t.newest, key.SeqNum())
}
