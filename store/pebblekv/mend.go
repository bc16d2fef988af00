package pebblekv

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/record"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/store"
)

// mending writes a sound store beside a damaged one: tables in place of the damaged ones, one
// write-ahead log with every batch that can be read and then store.DamageKey, and a manifest. Moving
// the marker to that manifest is the cut. Until then the old files stand, and a power cut only means mending again.
type mending struct {
	*survey
	result  catalogue
	created []string
}

// mend also makes a new store, whose first log then has the checks that Pebble's own first one lacks.
func (kv *KV) mend(s *survey) error {
	m := &mending{survey: s, result: newCatalogue()}
	m.result.nextFile = max(s.highest+1, s.catalogue.nextFile)
	manifest, err := m.prepare()
	for _, fault := range s.faults {
		if err == nil && s.has(fault.File) {
			err = kv.aside.keep(s.folder, fault.File)
		}
	}
	if err != nil {
		for _, name := range m.created {
			err = errors.Join(err, s.folder.remove(name))
		}
		if !s.empty {
			err = fmt.Errorf("mending the store (%s): %w", s.faults[0], err)
		}
		return err
	}
	for _, fault := range s.faults {
		notes := []any{"file", s.folder.path(fault.File), "problem", "it " + fault.Problem}
		if s.has(fault.File) {
			notes = append(notes, "kept_in", kv.aside.folder.dir)
		}
		kv.logger.Error("a store file is damaged; going on with all that can still be read", notes...)
	}
	// Before the cut, since one that seems to fail may have been made. At the start, DamageKey is enough.
	if kv.started {
		kv.losses.Add(1)
	}
	return m.commit(manifest)
}

// newFile takes a file number, and notes the name that it is about to be written under.
func (m *mending) newFile(kind fileKind) uint64 {
	m.result.nextFile++
	m.created = append(m.created, kind.name(m.result.nextFile-1))
	return m.result.nextFile - 1
}

// prepare writes the new files. The log and the manifest have scratch names, so that no survey meets half of one.
func (m *mending) prepare() (manifest uint64, err error) {
	if m.trusted {
		err = m.replaceDamagedTables()
	} else {
		err = m.mergeAllTables()
	}
	if err != nil {
		return 0, err
	}
	const firstSeq = 10 // Pebble reserves those below
	m.result.lastSeq = max(m.catalogue.lastSeq, firstSeq)
	for _, t := range m.found {
		m.result.lastSeq = max(m.result.lastSeq, t.newest)
	}
	m.result.firstWAL = m.newFile(scratchFile)
	if err := m.writeJournal(m.result.firstWAL, m.copyBatches); err != nil {
		return 0, err
	}
	manifest = m.newFile(scratchFile)
	return manifest, m.writeJournal(manifest, func(w *record.Writer) error {
		_, err := w.WriteRecord(m.result.snapshot())
		return err
	})
}

func (m *mending) writeJournal(number uint64, fill func(*record.Writer) error) error {
	return m.folder.write(scratchFile.name(number), func(file vfs.File) error {
		w := record.NewWriter(file)
		return cmp.Or(fill(w), w.Close())
	})
}

// replaceDamagedTables leaves each table's readable entries in its place in the tree.
func (m *mending) replaceDamagedTables() error {
	for _, number := range slices.Sorted(maps.Keys(m.catalogue.tables)) {
		old, remains := m.catalogue.tables[number], m.found[number]
		if !m.damaged[number] {
			m.result.tables[number] = old
			continue
		}
		if remains.empty() {
			continue
		}
		written, err := m.merge([]table{remains}, false)
		if err != nil {
			return err
		}
		for _, t := range written {
			// The top level is ordered by these.
			t.level, t.oldest, t.newest = old.level, old.oldest, old.newest
			m.result.tables[t.number] = t
		}
	}
	return nil
}

// copyBatches numbers the batches afresh, after all that the tables hold.
func (m *mending) copyBatches(w *record.Writer) (failure error) {
	next := m.result.lastSeq + 1
	add := func(batch []byte) {
		header, _ := batchrepr.ReadHeader(batch)
		batchrepr.SetSeqNum(batch, next)
		next += pebble.SeqNum(header.Count)
		_, err := w.WriteRecord(batch)
		failure = cmp.Or(failure, err)
	}
	for _, log := range m.logsToReplay() {
		if _, err := m.readWAL(log.number, add); err != nil {
			return err
		}
	}
	if !m.empty {
		var mark pebble.Batch
		if err := mark.Set([]byte(store.DamageKey), []byte{1}, nil); err != nil {
			return err
		}
		add(mark.Repr())
	}
	return failure
}

// logsToReplay copes with a manifest that cannot say which logs are only waiting to be reused. Replaying
// one that has been flushed is harmless if every later batch is replayed too, so those before a gap are left out.
func (m *mending) logsToReplay() []wal {
	logs := slices.DeleteFunc(slices.Clone(m.logs), func(w wal) bool { return w.end == 0 })
	if m.trusted || len(logs) == 0 {
		return logs
	}
	last := logs[len(logs)-1]
	for _, t := range m.found {
		if t.newest >= last.end {
			return nil
		}
	}
	for i := len(logs) - 1; i > 0; i-- {
		if logs[i-1].end != logs[i].first && !logs[i-1].ending.damaged && !logs[i].ending.damaged {
			return logs[i:]
		}
	}
	return logs
}

func (m *mending) commit(manifest uint64) error {
	f := m.folder
	place := func(kind fileKind, number uint64) error {
		if err := f.rename(scratchFile.name(number), kind.name(number)); err != nil {
			return err
		}
		size, err := f.size(kind.name(number))
		if err != nil {
			return err
		}
		if err := f.sync(); err != nil {
			return err
		}
		return f.touch(witnessName(kind.name(number), size))
	}
	if m.format.name == "" {
		m.format.name = fmt.Sprintf("%s%06d.%s", formatMarker, 1, format)
		if err := f.touch(m.format.name); err != nil {
			return err
		}
	}
	if err := place(walFile, m.result.firstWAL); err != nil {
		return err
	}
	if err := place(manifestFile, manifest); err != nil {
		return err
	}
	if err := f.touch(fmt.Sprintf("%s%06d.%s", manifestMarker, m.marked.serial+1, manifestFile.name(manifest))); err != nil {
		return err
	}
	if err := f.sync(); err != nil {
		return err
	}
	for _, name := range m.names {
		if strings.HasPrefix(name, markerPrefix) && name != m.format.name {
			if err := f.remove(name); err != nil {
				return err
			}
		}
	}
	return nil
}
