package pebblekv

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// mergeAllTables rebuilds the tree without a manifest. The tables' levels are lost, but each entry has a
// sequence number, so those that overlap are merged by it. Most overlap no other, and stay as they are.
func (m *mending) mergeAllTables() error {
	tables := slices.DeleteFunc(slices.Collect(maps.Values(m.found)), func(t table) bool { return t.empty() })
	slices.SortFunc(tables, func(a, b table) int { return bytes.Compare(a.smallest.UserKey, b.smallest.UserKey) })
	for len(tables) > 0 {
		n, end := 1, tables[0].largest.UserKey
		for ; n < len(tables) && bytes.Compare(tables[n].smallest.UserKey, end) <= 0; n++ {
			if bytes.Compare(tables[n].largest.UserKey, end) > 0 {
				end = tables[n].largest.UserKey
			}
		}
		group := tables[:n]
		if tables = tables[n:]; n > 1 || m.damaged[group[0].number] {
			var err error
			if group, err = m.merge(group, true); err != nil {
				return err
			}
		}
		for _, t := range group {
			t.level = bottomLevel
			m.result.tables[t.number] = t
		}
	}
	return nil
}

// source is a table that is being merged, and its next entry.
type source struct {
	number uint64
	key    pebble.InternalKey
	value  []byte
	next   func() (pebble.InternalKey, []byte, bool)
	stop   func()
}

// newest yields the latest entry for each key in tables, which are in the order of their
// smallest keys. A table is open, and costs a block of memory, only while the merge is within it.
func (f folder) newest(tables []table, failure *error) iter.Seq2[pebble.InternalKey, []byte] {
	return func(yield func(pebble.InternalKey, []byte) bool) {
		var open []*source
		defer func() {
			for _, s := range open {
				s.stop()
			}
		}()
		advance := func(s *source) {
			var more bool
			if s.key, s.value, more = s.next(); !more {
				open = slices.DeleteFunc(open, func(other *source) bool { return other == s })
			}
		}
		var previous []byte
		for *failure == nil && len(open)+len(tables) > 0 {
			var first *source
			if len(open) > 0 {
				first = slices.MinFunc(open, func(a, b *source) int {
					return cmp.Or(bytes.Compare(a.key.UserKey, b.key.UserKey), cmp.Compare(b.key.SeqNum(), a.key.SeqNum()), cmp.Compare(b.number, a.number))
				})
			}
			if len(tables) > 0 && (first == nil || bytes.Compare(tables[0].smallest.UserKey, first.key.UserKey) <= 0) {
				s := f.openSource(tables[0], failure)
				open, tables = append(open, s), tables[1:]
				advance(s)
				continue
			}
			if previous == nil || !bytes.Equal(previous, first.key.UserKey) {
				if previous = append(previous[:0], first.key.UserKey...); !yield(first.key, first.value) {
					return
				}
			}
			advance(first)
		}
	}
}

func (f folder) openSource(t table, failure *error) *source {
	s := &source{number: t.number}
	s.next, s.stop = iter.Pull2(func(yield func(pebble.InternalKey, []byte) bool) {
		_, err := f.readEntries(t.name(), yield)
		*failure = cmp.Or(*failure, err)
	})
	return s
}

// merge writes what can be read from some tables into a new one, or into several of the usual size.
func (m *mending) merge(tables []table, split bool) (written []table, err error) {
	var readErr error
	next, stop := iter.Pull2(m.folder.newest(tables, &readErr))
	defer stop()
	for key, value, more := next(); more; {
		t := table{number: m.newFile(tableFile)}
		file, err := m.folder.files.Create(m.folder.path(t.name()), vfs.WriteCategoryUnspecified)
		if err != nil {
			return nil, err
		}
		w := sstable.NewRawWriter(objstorageprovider.NewFileWritable(file), tableOptions().MakeWriterOptions(0, format.MaxTableFormat()))
		for ; more && err == nil && (!split || w.EstimatedSize() < tableBytes); key, value, more = next() {
			t.include(key)
			err = w.Add(key, value, false)
		}
		if err = errors.Join(err, w.Close()); err != nil {
			return nil, err
		}
		size, err := m.folder.size(t.name())
		if err != nil {
			return nil, err
		}
		t.size = uint64(size)
		written = append(written, t)
	}
	return written, readErr
}
