//go:build wasip1

package sluice

import (
	"errors"
	"iter"
	"slices"
	"strings"
)

// Kind is the type of a field.
type Kind int32

// The kinds.
const (
	Missing Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object

	tooDeep Kind = -2
)

// Document has fields that the host looks up by a path such as "air.co2" or "readings.0".
// A missing field is not found. One of another kind, or an unreadable payload, is an error.
type Document struct {
	format string
	number func(path string, value *float64) int32
	text   func(path string, buffer *byte, capacity int32, size *int32) int32
}

// Results come back through these, since a local whose address is given to a function value would be allocated.
var (
	numberOut float64
	sizeOut   int32
)

// Kind returns the type of a field.
func (d Document) Kind(path string) (Kind, error) {
	kind := Kind(d.number(path, &numberOut))
	return max(kind, Missing), d.unreadable(kind)
}

// Number returns a number.
func (d Document) Number(path string) (value float64, found bool, err error) {
	numberOut = 0
	found, err = d.expect(Kind(d.number(path, &numberOut)), Number, path, "a number")
	return numberOut, found, err
}

// Bool returns a boolean.
func (d Document) Bool(path string) (value, found bool, err error) {
	found, err = d.expect(Kind(d.number(path, &numberOut)), Bool, path, "a boolean")
	return found && numberOut != 0, found, err
}

// Text returns a string.
func (d Document) Text(path string) (value string, found bool, err error) {
	content, kind := d.content(path)
	if found, err = d.expect(kind, String, path, "a string"); !found {
		return "", false, err
	}
	return string(content), true, nil
}

// Raw returns a string's content, or any other value as it is encoded.
func (d Document) Raw(path string) (value []byte, found bool, err error) {
	content, kind := d.content(path)
	return content, kind > Missing, d.unreadable(kind)
}

func (d Document) content(path string) (content []byte, kind Kind) {
	content, _ = fetch(func(buffer *byte, capacity int32) int32 {
		if kind = Kind(d.text(path, buffer, capacity, &sizeOut)); kind <= Missing {
			return -1
		}
		return sizeOut
	})
	return content, kind
}

func (d Document) expect(kind, wanted Kind, path, noun string) (found bool, err error) {
	if kind > Missing && kind != wanted {
		return false, errors.New(path + " is not " + noun)
	}
	return kind == wanted, d.unreadable(kind)
}

func (d Document) unreadable(kind Kind) error {
	switch {
	case kind == tooDeep:
		return errors.New("the payload nests too deeply")
	case kind < Missing:
		return errors.New("the payload is not " + d.format)
	}
	return nil
}

// Settings is the plugin's config table.
type Settings struct{ Document }

var settings = Settings{Document{"JSON", hostSettingNumber, hostSettingText}}

// Names yields the name of each top-level setting.
func (Settings) Names() iter.Seq[string] { return names(hostSettingName) }

// Allow refuses any other setting by name, so that a misspelt one is not ignored.
func (s Settings) Allow(known ...string) error {
	for name := range s.Names() {
		if len(known) == 0 {
			return errors.New(`unknown setting "` + name + `" (it takes none)`)
		} else if !slices.Contains(known, name) {
			return errors.New(`unknown setting "` + name + `" (it takes ` + strings.Join(known, ", ") + ")")
		}
	}
	return nil
}
