package pebblekv

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// overwrite lays a patch over data and cuts it short.
func overwrite(data, patch []byte, at, length uint32) []byte {
	data = bytes.Clone(data)
	copy(data[at%uint32(len(data)):], patch)
	return data[:min(uint32(len(data)), length)]
}

func FuzzJournal(f *testing.F) {
	var file bytes.Buffer
	var written [][]byte
	w := record.NewWriter(&file)
	for i, size := range []int{10, journalBlock - 27, 0, 40_000, 300} {
		written = append(written, bytes.Repeat([]byte{byte('a' + i)}, size))
		if _, err := w.WriteRecord(written[i]); err != nil {
			f.Fatal(err)
		}
	}
	f.Add([]byte{}, uint32(0), uint32(1<<20))
	f.Add([]byte{0, 0, 0, 0, 0, 0, 5, 1, 0, 0, 0}, uint32(17), uint32(1<<20))
	f.Add([]byte{9}, uint32(40_000), uint32(72_900))
	f.Fuzz(func(t *testing.T, patch []byte, at, length uint32) {
		newJournal(patch, 0, int64(length)).records(func([]byte, bool) {})
		rest, count := written, 0
		end := newJournal(overwrite(file.Bytes(), patch, at, length), 0, int64(file.Len())).records(func(got []byte, _ bool) {
			i := slices.IndexFunc(rest, func(want []byte) bool { return bytes.Equal(got, want) })
			if i < 0 {
				t.Fatalf("got a record of %d bytes that was not written, or is out of order", len(got))
			}
			rest, count = rest[i+1:], count+1
		})
		if count < len(written) && !end.damaged {
			t.Errorf("%d records were lost unnoticed", len(written)-count)
		}
	})
}

func FuzzManifestEdit(f *testing.F) {
	key := pebble.MakeInternalKey([]byte("key"), 12, pebble.InternalKeyKindSet)
	seed := catalogue{tables: map[uint64]table{7: {7, 6, 1000, key, key, 12, 12}}, firstWAL: 8, nextFile: 9, lastSeq: 12}
	f.Add(seed.snapshot())
	f.Fuzz(func(t *testing.T, edit []byte) {
		first, second := newCatalogue(), newCatalogue()
		if first.apply(edit) != nil {
			return
		}
		clear(first.dropped)
		if err := second.apply(first.snapshot()); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v came back as %+v, with %v", first, second, err)
		}
	})
}

func FuzzTable(f *testing.F) {
	disk := folder{vfs.NewMem(), "/"}
	file, err := disk.files.Create("/whole", vfs.WriteCategoryUnspecified)
	if err != nil {
		f.Fatal(err)
	}
	const keys = 8
	o := tableOptions().MakeWriterOptions(0, format.MaxTableFormat())
	o.BlockSize = 2 * valueLen
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(file), o)
	for n := range keys {
		_ = w.Set([]byte(testKey(n)), testValue(testKey(n), 1)) // Close reports it
	}
	if err := w.Close(); err != nil {
		f.Fatal(err)
	}
	original, err := disk.read("whole")
	if err != nil {
		f.Fatal(err)
	}
	f.Add([]byte{}, uint32(0), uint32(1<<20))
	f.Add([]byte{1}, uint32(5000), uint32(len(original)-1))
	f.Add([]byte{5}, uint32(len(original)-12), uint32(1<<20))
	f.Fuzz(func(t *testing.T, patch []byte, at, length uint32) {
		err := disk.write("hurt", func(f vfs.File) error { _, err := f.Write(overwrite(original, patch, at, length)); return err })
		if err != nil {
			t.Fatal(err)
		}
		count := 0
		whole, err := disk.readEntries("hurt", func(key pebble.InternalKey, value []byte) bool {
			if count++; !bytes.Equal(value, testValue(string(key.UserKey), 1)) {
				t.Errorf("key %x is garbled", key.UserKey)
			}
			return true
		})
		if err != nil || whole && count != keys {
			t.Errorf("got %d keys and %v, and whole is %t", count, err, whole)
		}
	})
}

func FuzzListing(f *testing.F) {
	f.Add("000004.sst/000005.log/synced.10.000009.log/marker.manifest.000001.MANIFEST-000002/marker.format-version.000001.021/marker.x")
	f.Fuzz(func(t *testing.T, names string) {
		l := newListing(strings.Split(names, "/"))
		for _, number := range l.tables {
			if !l.has(tableFile.name(number)) || number > l.highest {
				t.Errorf("table %d is not in %q, or is above %d", number, names, l.highest)
			}
		}
	})
}
