package pebblekv

import (
	"slices"
	"strings"
)

// sweep deletes what a sound store does not need. Pebble would, but only after a start that may want the space.
func (s *survey) sweep() error {
	waste := slices.DeleteFunc(slices.Clone(s.names), s.needs)
	if len(waste) == 0 {
		return nil
	}
	// The marker must be on disk before what it replaces is gone.
	if err := s.folder.sync(); err != nil {
		return err
	}
	for _, name := range waste {
		if err := s.folder.remove(name); err != nil {
			return err
		}
	}
	return nil
}

// needs errs towards keeping while a power cut could still undo the manifest's last edit.
func (s *survey) needs(name string) bool {
	if file, length, ok := parseWitness(name); ok {
		return s.has(file) && s.needs(file) && length == s.witnessed[file]
	}
	if number, ok := tableFile.number(name); ok {
		_, live := s.catalogue.tables[number]
		return live || !s.settled && s.catalogue.dropped[number]
	}
	if number, ok := walFile.number(name); ok {
		return number >= s.catalogue.firstWAL || !s.settled
	}
	if _, ok := manifestFile.number(name); ok {
		return name == s.manifest
	}
	_, scratch := scratchFile.number(name)
	return !scratch && !strings.HasPrefix(name, optionsPrefix)
}
