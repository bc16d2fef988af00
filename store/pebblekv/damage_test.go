package pebblekv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/sluicemq/sluice/store"
)

var injuries = map[string]func([]byte) []byte{
	"zeroed":    func(data []byte) []byte { clear(data); return data },
	"emptied":   func(data []byte) []byte { return data[:0] },
	"truncated": func(data []byte) []byte { return data[:len(data)/2] },
	"deleted":   func([]byte) []byte { return nil },
	// Pebble looks for the flipped bit by brute force, so one near the start of a block keeps the tests quick.
	"flipped early":  flipAt(func(size int) int { return min(100, size/2) }),
	"flipped midway": flipAt(func(size int) int { return size / 2 }),
	"flipped late":   flipAt(func(size int) int { return max(size-20, 0) }),
}

const blockKeys = 32<<10/valueLen + 1

func TestEachFileDamagedInTurn(t *testing.T) {
	t.Parallel()
	original := stocked(t)
	s, err := takeSurvey(original.store(), false)
	original.must(err)
	if len(s.catalogue.tables) < 4 || len(s.logs) != 1 || len(s.wals) < 2 {
		t.Fatalf("the store is too plain to test: %v", s.names)
	}
	cases := 0
	for _, name := range s.names {
		number, isTable := tableFile.number(name)
		_, live := s.catalogue.tables[number]
		isTable = isTable && live
		isWAL := name == walFile.name(s.logs[0].number)
		isMarker := strings.HasPrefix(name, markerPrefix)
		for injury, change := range injuries {
			if size, _ := s.folder.size(name); size == 0 && injury != "deleted" {
				continue
			}
			if cases++; cases%stride != 0 {
				continue
			}
			t.Run(name+" "+injury, func(t *testing.T) {
				r := original.cut(t, 100, 0)
				r.alter(name, change)
				r.open()
				flipped := strings.HasPrefix(injury, "flipped")
				most := 0
				switch {
				case isTable && injury == "flipped late":
				case isTable && flipped:
					most = blockKeys
				case isTable && injury == "truncated":
					most = tableKeys/2 + blockKeys
				case isTable:
					most = tableKeys
				case isWAL && flipped:
					most = batchKeys
				case isWAL && injury == "truncated":
					most = walKeys/2 + 2*batchKeys
				case isWAL:
					most = walKeys
				case !isMarker && name != s.manifest:
					r.wantIntact()
					return
				}
				if wrong := r.wrong(); wrong > most {
					t.Errorf("%d keys are wrong, want at most %d", wrong, most)
				}
				if isWAL && injury == "flipped late" {
					return // the last write of a killed broker cannot be told from one that a power cut tore
				}
				if !r.marked() || r.logs.count("a store file is damaged") != 1 || !isMarker && r.logs.count(name) != 1 {
					t.Errorf("marked is %t, and it logged:\n%s", r.marked(), &r.logs.text)
				}
				if want := []string{"000001-" + name}; injury != "deleted" && !slices.Equal(r.kept(), want) {
					t.Errorf("kept %q, want %q", r.kept(), want)
				}
				r.wantUsable()
			})
		}
	}
}

// wantUsable checks that a mended store is sound.
func (r *rig) wantUsable() {
	r.t.Helper()
	r.put(0, 340, 9)
	r.compact()
	r.close()
	reader, err := OpenReader(r.disk, dataDir)
	r.must(err)
	r.must(reader.Close())
	if wrong := r.open().wrong(); wrong > 0 || len(reader.Faults) > 0 {
		r.t.Errorf("after mending, %d keys are wrong, with faults %v", wrong, reader.Faults)
	}
}

func TestNoDamageToTheManifestLosesAKey(t *testing.T) {
	t.Parallel()
	original := stocked(t)
	name := manifestFile.name(original.listing().marked.value)
	size, err := original.store().size(name)
	original.must(err)
	for at := 0; at < int(size); at += 29 * stride {
		for _, change := range []func([]byte) []byte{flipAt(func(int) int { return at }), func(data []byte) []byte { return data[:at] }} {
			r := original.cut(t, 100, 0)
			r.alter(name, change)
			if wrong := r.open().wrong(); wrong > 0 || !r.marked() {
				t.Errorf("damage at %d of %d: %d keys are wrong, and marked is %t", at, size, wrong, r.marked())
			}
			r.close()
		}
	}
}

func TestOverlappingTablesAreMergedWithoutAManifest(t *testing.T) {
	t.Parallel()
	r := newRig(t).open()
	r.put(0, 200, 1)
	r.compact()
	r.close()
	// With compaction off, each flush leaves a layer of tables over the last.
	o := options(r.options(nil).Logger)
	o.FS, o.DisableAutomaticCompactions = r.disk, true
	db, err := pebble.Open(storeDir, o)
	r.must(err)
	for version, keys := range [][2]int{{30, 150}, {140, 260}, {50, 70}} {
		for n := keys[0]; n < keys[1]; n++ {
			if k := testKey(n); version == 2 {
				r.want[k] = -1
				r.must(db.Delete([]byte(k), pebble.NoSync))
			} else {
				r.want[k] = version + 2
				r.must(db.Set([]byte(k), testValue(k, version+2), pebble.NoSync))
			}
		}
		r.must(db.Flush())
	}
	r.must(db.Close())
	for _, number := range r.listing().wals {
		r.must(r.store().remove(walFile.name(number))) // or their replay would hide a wrong merge
	}
	before := len(r.listing().tables)
	r.alter(manifestFile.name(r.listing().marked.value), injuries["deleted"])
	if wrong := r.open().wrong(); wrong > 0 || len(r.listing().tables) >= before {
		t.Errorf("%d keys are wrong, and %d tables became %d", wrong, before, len(r.listing().tables))
	}
	r.wantUsable()
}

func TestACleanStopLeavesNothingToLoseInTheLog(t *testing.T) {
	t.Parallel()
	r := newRig(t).open()
	r.put(0, 20, 1)
	r.close()
	for _, number := range r.listing().wals {
		r.alter(walFile.name(number), injuries["zeroed"])
	}
	if wrong := r.open().wrong(); wrong > 0 {
		t.Errorf("%d keys are wrong", wrong)
	}
}

func TestDamageInANewStoresFirstLogIsNoticed(t *testing.T) {
	t.Parallel()
	first := newRig(t).open()
	first.put(0, 3*batchKeys, 1)
	r := first.cut(t, 0, 0)
	r.alter(walFile.name(slices.Max(r.listing().wals)), injuries["flipped early"])
	if wrong := r.open().wrong(); wrong != batchKeys || !r.marked() {
		t.Errorf("%d keys are wrong, and marked is %t", wrong, r.marked())
	}
}

func TestAStartReadsNoDataFromTables(t *testing.T) {
	t.Parallel()
	r := stocked(t).open()
	r.compact()
	r.close()
	r.openOn(errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileReadAt && op.Offset == 0 && strings.HasSuffix(op.Path, tableFile.suffix) {
			if info, err := r.disk.Stat(op.Path); err == nil && info.Size() > 100<<10 {
				t.Errorf("it read the first block of %s", op.Path)
			}
		}
		return nil
	}))).close()
}

func TestDamageMetByReadersIsCutOutOnce(t *testing.T) {
	t.Parallel()
	for _, injury := range []string{"flipped early", "truncated", "zeroed"} {
		t.Run(injury, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := stocked(t).open()
				r.compact()
				r.close()
				r.open()
				synctest.Wait()
				r.must(r.try(400, 405, 1, false))
				r.injureOpenTable(testKey(70), injury)
				var readers sync.WaitGroup
				errs := make([]error, 4)
				for i := range errs {
					readers.Go(func() { _, errs[i] = r.content(r.KV) })
				}
				readers.Wait()
				if !errors.Is(errors.Join(errs...), store.ErrDamaged) || r.Losses() != 1 || r.logs.count("\n") != 1 {
					t.Errorf("got %v after %d losses, and it logged:\n%s", errs, r.Losses(), &r.logs.text)
				}
				if after := r.cut(t, 0, 0).open(); !after.marked() || after.wrong() == 0 || after.wrong() > tableKeys {
					t.Errorf("after a power cut marked is %t, and %d keys are wrong", after.marked(), after.wrong())
				}
			})
		})
	}
}

// injureOpenTable changes, in place, the table that holds a key.
func (r *rig) injureOpenTable(key, injury string) {
	r.t.Helper()
	s, err := takeSurvey(r.store(), false)
	r.must(err)
	for _, t := range s.catalogue.tables {
		if string(t.smallest.UserKey) > key || key > string(t.largest.UserKey) {
			continue
		}
		data, err := r.disk.UnsafeGetFileDataBuffer(r.store().path(t.name()))
		r.must(err)
		// A file in memory cannot shrink, so its end is cleared instead.
		clear(data[copy(data, injuries[injury](bytes.Clone(data))):])
		return
	}
	r.t.Fatalf("no table holds %x", key)
}

func TestDamageMetByACompactionIsCutOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := stocked(t).open()
		r.compact()
		synctest.Wait()
		r.injureOpenTable(testKey(70), "flipped early")
		r.put(120, 125, 4)
		r.put(1000, 1600, 4) // enough for a flush
		synctest.Wait()
		if r.Losses() != 1 || !r.marked() || r.logs.count("\n") != 1 {
			t.Errorf("after %d losses marked is %t, and it logged:\n%s", r.Losses(), r.marked(), &r.logs.text)
		}
		if wrong := r.wrong(); wrong == 0 || wrong > blockKeys {
			t.Errorf("%d keys are wrong", wrong)
		}
	})
}

func TestAVisitorMayMeetDamageAndWrite(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := stocked(t).open()
		r.compact()
		r.close()
		r.open()
		synctest.Wait()
		r.injureOpenTable(testKey(64), "flipped early")
		var inner error
		r.must(r.Scan(nil, nil, func(_, _ []byte) bool {
			inner = r.Get([]byte(testKey(64)), func([]byte) { t.Error("a damaged key was visited") })
			r.put(64, 128, 5)
			return false
		}))
		if wrong := r.wrong(); !errors.Is(inner, store.ErrDamaged) || wrong > 0 {
			t.Errorf("got %v, and %d keys are wrong", inner, wrong)
		}
	})
}

func TestAPowerCutAtEachStepOfMending(t *testing.T) {
	t.Parallel()
	original := stocked(t)
	l := original.listing()
	for _, name := range []string{manifestFile.name(l.marked.value), walFile.name(slices.Max(l.wals)), tableFile.name(slices.Max(l.tables))} {
		injury := injuries["truncated"]
		if strings.HasSuffix(name, walFile.suffix) {
			injury = injuries["flipped midway"]
		}
		r := original.cut(t, 100, 0)
		r.alter(name, injury)
		var mu sync.Mutex
		var cuts []*rig
		r.openOn(errorfs.Wrap(r.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
			mu.Lock()
			defer mu.Unlock()
			const enough = 40
			if kind := op.Kind; len(cuts) < enough && (kind == errorfs.OpFileSync || kind == errorfs.OpRename || kind == errorfs.OpRemove) {
				cuts = append(cuts, r.cut(t, 50*(len(cuts)%3), uint64(len(cuts))))
			}
			return nil
		})))
		want := r.wrong()
		r.close()
		for i := 0; i < len(cuts); i += stride {
			after := cuts[i]
			if wrong := after.open().wrong(); wrong != want || !after.marked() || len(after.kept()) == 0 {
				t.Errorf("%s, cut %d: %d keys are wrong, want %d; marked is %t, and it kept %q", name, i, wrong, want, after.marked(), after.kept())
			}
			after.close()
		}
	}
}

func TestTheOldestDamagedFilesMakeRoom(t *testing.T) {
	t.Parallel()
	r := newRig(t).open()
	empty := r.Usage()
	data := folder{r.disk, dataDir}
	for i := range 6 {
		name := fmt.Sprint("file", i)
		r.must(data.write(name, func(f vfs.File) error { _, err := f.Write(make([]byte, 1<<20)); return err }))
		r.must(r.aside.keep(data, name))
	}
	want := []string{"000003-file2", "000004-file3", "000005-file4", "000006-file5"}
	if !slices.Equal(r.kept(), want) || r.Usage()-empty != 4<<20 {
		t.Errorf("kept %q, which count as %d bytes", r.kept(), r.Usage()-empty)
	}
	if r.close(); r.open().Usage() < 4<<20 {
		t.Errorf("after a restart the usage is %d", r.Usage())
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	t.Parallel()
	r := stocked(t)
	r.must(r.store().touch(formatMarker + "000099.099"))
	before := r.listing().names
	if _, err := OpenContext(t.Context(), dataDir, r.options(r.disk)); !errors.Is(err, errNewerFiles) || !slices.Equal(r.listing().names, before) {
		t.Errorf("got %v, and %q became %q", err, before, r.listing().names)
	}
}
