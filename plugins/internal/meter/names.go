package meter

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/sluicemq/sluice/core/wire"
)

const (
	nameSection   = "name"
	functionNames = 1
)

// readNames goes first, so that a refusal can name its function. No other custom content is kept:
// DWARF and the like describe offsets that rewriting moves.
func (w *rewriter) readNames(module *reader) {
	for module.Len() > 0 {
		if id, r := module.Byte(), newReader(module.Bytes()); id == sectionCustom && string(r.Bytes()) == nameSection {
			w.readNameSection(r)
		}
	}
}

// readNameSection takes what it can: the specification lets no damage here refuse a module.
func (w *rewriter) readNameSection(r *reader) {
	for r.Len() > 0 {
		id, names := r.Byte(), newReader(r.Bytes())
		if id != functionNames {
			continue
		}
		for range names.count("names", maxImports+maxFunctions) {
			if index, name := names.u32(), names.Bytes(); names.Err() == nil && index < maxImports+maxFunctions {
				w.names[index] = plainName(string(name))
			}
		}
	}
}

// nameSection names every function that the guest defines, so that a backtrace
// never shows an index that renumbering has moved.
func (w *rewriter) nameSection() []byte {
	var names vector
	for index := w.imported(); index < uint32(len(w.functions)); index++ {
		names.push(wire.AppendBytes(appendU32(names.items, w.renumber(index)), w.name(index)))
	}
	return names.appendSized(append(wire.AppendBytes(nil, nameSection), functionNames))
}

func (w *rewriter) name(function uint32) string {
	if name := w.names[function]; name != "" {
		return name
	}
	return "func[" + strconv.Itoa(int(function)) + "]"
}

// plainName makes a name short, printable and valid UTF-8, for it ends up in errors and logs.
func plainName(name string) string {
	return strings.TrimSpace(strings.Map(func(c rune) rune {
		if unicode.IsPrint(c) {
			return c
		}
		return '?'
	}, name[:min(len(name), maxNameLength)]))
}
