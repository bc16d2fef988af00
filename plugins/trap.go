package plugins

import (
	"errors"
	"slices"
	"strings"
)

// trap is why the host stopped a guest. An import panics with one, and wazero returns it from the call.
type trap string

func (t trap) Error() string { return string(t) }

const (
	errTooDeep    trap = "calls nested too deeply"
	errBadPointer trap = "gave the host an address outside its memory"
)

func notWhileInitialising(function string) trap {
	return trap("it called " + function + ", which cannot be used during initialisation")
}

// maxBacktrace is how many functions an error names.
const maxBacktrace = 6

// explainTrap turns wazero's report, a line of cause and then a line for each frame, into one line.
func explainTrap(err error, note string) error {
	cause, trace, _ := strings.Cut(err.Error(), "\n")
	if stopped, ours := errors.AsType[trap](err); ours {
		cause = string(stopped)
	} else {
		cause = "trapped: " + plainText(strings.TrimPrefix(cause, "wasm error: "))
	}
	if functions := backtrace(trace); len(functions) > 0 {
		cause += ", in " + strings.Join(functions, " < ")
	}
	return errors.New(cause + note)
}

// backtrace returns the guest's functions, innermost first, with direct recursion shown once.
// A guest's frame reads "\t.name(i32,i32) i32"; the host's have a module's name before the dot.
func backtrace(trace string) []string {
	var functions []string
	for line := range strings.Lines(trace) {
		frame, isGuest := strings.CutPrefix(line, "\t.")
		if !isGuest {
			continue
		}
		params := strings.LastIndexByte(frame, '(')
		if params > 0 && frame[params-1] == ' ' {
			// That was a list of results. The rewriter lets no name end in a space.
			params = strings.LastIndexByte(frame[:params], '(')
		}
		if params > 0 {
			functions = append(functions, frame[:params])
		}
	}
	if functions = slices.Compact(functions); len(functions) > maxBacktrace {
		functions = append(functions[:maxBacktrace], "...")
	}
	return functions
}
