package pebblekv

import (
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
)

// Fault is something wrong with one of a store's files.
type Fault struct{ File, Problem string }

func (f Fault) String() string { return f.File + " " + f.Problem }

// survey is the state of a store's files. Taking one changes nothing. Any error from the disk ends
// it, so a fault always rests on bytes that were read, or on a name that a listing lacked.
type survey struct {
	folder folder
	listing
	faults []Fault
	empty  bool // nothing has been stored here yet

	manifest     string
	manifestSize int64
	catalogue    catalogue
	trusted      bool // the catalogue is complete
	settled      bool // and its last edit is known to have been synced

	// found is what each table holds, for those that have been read through.
	found   map[uint64]table
	damaged map[uint64]bool
	logs    []wal // to be replayed
}

// wal describes the batches that can be read from a write-ahead log.
type wal struct {
	number     uint64
	ending     ending
	first, end pebble.SeqNum // both zero if there are none
}

// takeSurvey reads the manifest and the write-ahead logs. It reads tables only if thorough, or if something is wrong.
func takeSurvey(f folder, thorough bool) (*survey, error) {
	names, err := f.list()
	if err != nil {
		return nil, err
	}
	s := &survey{folder: f, listing: newListing(names), catalogue: newCatalogue(), found: map[uint64]table{}, damaged: map[uint64]bool{}}
	if s.format.value > uint64(format) {
		return nil, errNewerFiles
	}
	for _, step := range []func() error{s.checkManifest, s.checkTableSizes, s.checkWALs} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	if s.marked.name == "" && len(s.tables) == 0 && !slices.ContainsFunc(s.logs, func(w wal) bool { return w.end > 0 || w.ending.damaged }) {
		s.empty, s.trusted, s.faults, s.catalogue, s.logs = true, true, nil, newCatalogue(), nil
		return s, nil
	}
	s.checkMarkers()
	if thorough || len(s.faults) > 0 {
		if err := s.checkTables(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *survey) fault(file, problem string) { s.faults = append(s.faults, Fault{file, problem}) }

func (s *survey) distrust(file, problem string) {
	s.fault(file, problem)
	s.trusted, s.settled = false, false
}

func (s *survey) checkMarkers() {
	for _, name := range s.badMarkers {
		s.fault(name, "has a name that makes no sense")
	}
	if s.marked.name == "" {
		s.fault(manifestMarker+"*", "is missing")
	}
	if s.format.name == "" {
		s.fault(formatMarker+"*", "is missing")
	}
}

func (s *survey) checkManifest() error {
	switch {
	case s.marked.name != "":
		s.manifest = manifestFile.name(s.marked.value)
	case len(s.manifests) > 0:
		s.manifest = manifestFile.name(slices.Max(s.manifests))
	default:
		s.manifest = manifestFile.prefix + "*"
	}
	if !s.has(s.manifest) {
		s.distrust(s.manifest, "is missing")
		return nil
	}
	data, err := s.folder.read(s.manifest)
	if err != nil {
		return err
	}
	s.manifestSize = int64(len(data))
	j := newJournal(data, 0, s.witnessed[s.manifest])
	for c := range j.chunks() {
		// Each edit is synced before the next is begun.
		if c.first {
			j.durable = max(j.durable, c.start)
		}
	}
	var senseless error
	end := j.records(func(edit []byte, afterDamage bool) {
		if !afterDamage && senseless == nil {
			senseless = s.catalogue.apply(edit)
		}
	})
	s.trusted, s.settled = true, s.witnessed[s.manifest] >= int64(end.length)
	if end.damaged || senseless != nil || s.catalogue.nextFile == 0 {
		s.distrust(s.manifest, "is damaged or cut short")
	}
	return nil
}

func (s *survey) checkTableSizes() error {
	if !s.trusted {
		return nil
	}
	// Tables that it does not know, in place of some that it does, mean a manifest that has lost its end.
	strangers := slices.ContainsFunc(s.tables, func(number uint64) bool { return !s.catalogue.mentions(number) })
	for _, number := range slices.Sorted(maps.Keys(s.catalogue.tables)) {
		t := s.catalogue.tables[number]
		if !s.has(t.name()) {
			s.damaged[number] = true
			s.fault(t.name(), "is missing")
			if strangers {
				s.trusted, s.settled = false, false
			}
		} else if size, err := s.folder.size(t.name()); err != nil {
			return err
		} else if uint64(size) != t.size {
			s.damaged[number] = true
			s.fault(t.name(), "is not the size that it was written")
		}
	}
	return nil
}

// checkTables reads through every table that may be in use.
func (s *survey) checkTables() error {
	for _, number := range s.tables {
		if _, live := s.catalogue.tables[number]; !live && (s.trusted || s.catalogue.dropped[number]) {
			continue
		}
		t, whole, err := s.folder.measure(number)
		if err != nil {
			return err
		}
		if s.found[number] = t; !whole && !s.damaged[number] {
			s.damaged[number] = true
			s.fault(t.name(), "is damaged")
		}
	}
	return nil
}

func (s *survey) checkWALs() error {
	for _, name := range slices.Sorted(maps.Keys(s.witnessed)) {
		if number, ok := walFile.number(name); ok && s.trusted && number >= s.catalogue.firstWAL && !s.has(name) {
			s.fault(name, "is missing")
		}
	}
	for i, number := range s.wals {
		if number < s.catalogue.firstWAL {
			continue
		}
		w, err := s.readWAL(number, func([]byte) {})
		if err != nil {
			return err
		}
		// A log is closed and synced before the next is begun.
		if w.ending.damaged || w.ending.torn && s.trusted && i < len(s.wals)-1 {
			s.fault(walFile.name(number), "is damaged or cut short")
		}
		s.logs = append(s.logs, w)
	}
	return nil
}

// readWAL visits every batch that can be had from a write-ahead log.
func (s *survey) readWAL(number uint64, visit func(batch []byte)) (wal, error) {
	name := walFile.name(number)
	data, err := s.folder.read(name)
	if err != nil {
		return wal{}, err
	}
	w := wal{number: number}
	w.ending = newJournal(data, number, s.witnessed[name]).records(func(batch []byte, _ bool) {
		if header, ok := batchrepr.ReadHeader(batch); ok {
			if w.end == 0 {
				w.first = header.SeqNum
			}
			w.end = header.SeqNum + pebble.SeqNum(header.Count)
			visit(batch)
		}
	})
	return w, nil
}
