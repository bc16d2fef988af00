package main

import (
	"bytes"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/sluicemq/sluice/"

// mayImport lists, for each top-level folder, the others that it may import.
var mayImport = map[string][]string{
	"core":    nil,
	"store":   {"core"},
	"plugins": {"core"},
	"edge":    {"core", "store", "plugins"},
	"cmd":     {"core", "store", "plugins", "edge"},
}

func top(importPath string) string {
	first, _, _ := strings.Cut(importPath, "/")
	return first
}

// importFault says why the package in dir may not import target, if it may not.
func importFault(dir, target string) string {
	inner, ours := strings.CutPrefix(target, module)
	switch from := top(dir); {
	case from == "core" && slices.Contains([]string{"net", "os", "syscall"}, top(target)):
		return "core has no sockets and no files"
	case ours && dir == "edge/config" && top(inner) != "core":
		return "the settings depend only on core"
	case ours && top(inner) != from && !slices.Contains(mayImport[from], top(inner)):
		return "imports run one way: cmd, edge, store or plugins, core"
	}
	return ""
}

// The source is read, not built, so that the files of every platform are covered.
// Tests are exempt: core's may run on a real store.
func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	root := os.DirFS("../..")
	for layer := range mayImport {
		err := fs.WalkDir(root, layer, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "testdata":
				return fs.SkipDir
			case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
				return nil
			}
			file, err := parser.ParseFile(token.NewFileSet(), path.Join("../..", name), nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range file.Imports {
				if fault := importFault(path.Dir(name), strings.Trim(spec.Path.Value, `"`)); fault != "" {
					t.Errorf("%s imports %s, but %s", name, spec.Path.Value, fault)
				}
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
}

func TestTheImportRulesRefuseWhatTheyShould(t *testing.T) {
	t.Parallel()
	for dir, target := range map[string]string{
		"core":        "os",
		"core/topic":  "net/url",
		"core/wire":   module + "store",
		"store":       module + "plugins",
		"plugins":     module + "edge/config",
		"edge":        module + "cmd/internal/relay",
		"edge/config": module + "edge/bridge",
	} {
		if importFault(dir, target) == "" {
			t.Errorf("%s may import %s", dir, target)
		}
	}
}

// Once any linked code looks methods up by name, the linker keeps every exported method,
// which adds a quarter to the binary. Cobra's unused templates are among them, and give it away.
func TestTheLinkerPrunesUnusedMethods(t *testing.T) {
	t.Parallel()
	program, err := os.ReadFile(binary)
	if err != nil {
		t.Fatal(err)
	}
	if bytes.Contains(program, []byte("text/template.(*Template).Execute")) {
		t.Error("text/template is linked; find the cause with: go build -ldflags=-dumpdep ./cmd/sluice 2>&1 | grep ReflectMethod")
	}
}
