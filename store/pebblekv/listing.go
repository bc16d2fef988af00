package pebblekv

import (
	"slices"
	"strconv"
	"strings"
)

// listing is what the names in a store's folder say.
type listing struct {
	names                   []string
	tables, wals, manifests []uint64 // ascending
	witnessed               map[string]int64
	// The markers are empty files, each with a serial number and a value in its name. The highest serial counts.
	marked, format marker
	badMarkers     []string
	highest        uint64 // of all the numbers in use
}

type marker struct {
	name   string
	serial uint64
	value  uint64
}

func newListing(names []string) listing {
	slices.Sort(names)
	l := listing{names: names, witnessed: map[string]int64{}}
	for _, name := range names {
		file, length, isWitness := parseWitness(name)
		if isWitness {
			l.witnessed[file], name = max(l.witnessed[file], length), file
		}
		for kind, numbers := range map[fileKind]*[]uint64{tableFile: &l.tables, walFile: &l.wals, manifestFile: &l.manifests} {
			if number, ok := kind.number(name); ok {
				if l.highest = max(l.highest, number); !isWitness {
					*numbers = append(*numbers, number)
				}
			}
		}
		if strings.HasPrefix(name, markerPrefix) && !isWitness && !l.addMarker(name) {
			l.badMarkers = append(l.badMarkers, name)
		}
	}
	slices.Sort(l.tables)
	slices.Sort(l.wals)
	slices.Sort(l.manifests)
	return l
}

func (l *listing) addMarker(name string) bool {
	current, prefix := &l.marked, manifestMarker
	if strings.HasPrefix(name, formatMarker) {
		current, prefix = &l.format, formatMarker
	}
	digits, text, _ := strings.Cut(strings.TrimPrefix(name, prefix), ".")
	serial, err := strconv.ParseUint(digits, 10, 63)
	value, ok := manifestFile.number(text)
	if prefix == formatMarker {
		parsed, err := strconv.ParseUint(text, 10, 63)
		value, ok = parsed, err == nil && parsed >= uint64(oldestFormat)
	}
	if err != nil || !ok {
		return false
	}
	if serial >= current.serial {
		*current = marker{name, serial, value}
	}
	return true
}

func (l *listing) has(name string) bool {
	_, found := slices.BinarySearch(l.names, name)
	return found
}
