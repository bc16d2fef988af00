//go:build unix

package plugins

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filledCache returns a cache that holds largeGuest(0), and that entry's file of native code.
func filledCache(t *testing.T) (folder, native string) {
	t.Helper()
	if needChild(t); !hasCompiler {
		t.Skip("there is no native code here")
	}
	folder = filepath.Join(t.TempDir(), "cache")
	got, log := tryLoad(Spec{WASM: largeGuest(0), Compiler: &Compiler{CacheDir: folder}})
	files, _ := filepath.Glob(filepath.Join(folder, "*", "*", "*"))
	if got != "pass" || log != "" || len(files) != 1 || !isCached(folder, 0) {
		t.Fatalf("got %s, the log %q and the files %q", got, log, files)
	}
	return folder, files[0]
}

func isCached(folder string, version byte) bool {
	got, _ := tryLoad(Spec{WASM: largeGuest(version), Compiler: &Compiler{CacheDir: folder, Command: noCompiler}})
	return got == "pass"
}

func TestCacheIsKeyedByModuleAndEngine(t *testing.T) {
	folder, _ := filledCache(t)
	got, _ := tryLoad(Spec{WASM: largeGuest(0), Interpret: true, Compiler: &Compiler{CacheDir: folder, Command: noCompiler}})
	if got == "pass" || isCached(folder, 1) {
		t.Error("an entry served another engine or module")
	}
}

func TestDoubtfulCacheIsNotRun(t *testing.T) {
	for name, spoil := range map[string]func(t *testing.T, folder, native string) error{
		"writable folder": func(_ *testing.T, folder, _ string) error { return os.Chmod(folder, 0o770) },
		"writable parent": func(_ *testing.T, folder, _ string) error { return os.Chmod(filepath.Dir(folder), 0o777) },
		"writable file":   func(_ *testing.T, _, native string) error { return os.Chmod(native, 0o602) },
		"missing file":    func(_ *testing.T, _, native string) error { return os.Remove(native) },
		"other processor": func(_ *testing.T, _, native string) error { return os.Rename(native, native+"0") },
		"link": func(t *testing.T, _, native string) error {
			elsewhere := filepath.Join(t.TempDir(), "code")
			return errors.Join(os.Rename(native, elsewhere), os.Symlink(elsewhere, native))
		},
		"damage outside wazero's checksum": func(t *testing.T, _, native string) error {
			content := readFile(t, native)
			content[7+int(content[6])+4] ^= 1 // the first function's offset
			return os.WriteFile(native, content, 0o600)
		},
		"other owner": func(t *testing.T, folder, _ string) error {
			if os.Geteuid() != 0 {
				t.Skip("only root can give a folder away")
			}
			return os.Chown(folder, 12345, -1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			folder, native := filledCache(t)
			must(t, spoil(t, folder, native))
			if isCached(folder, 0) {
				t.Error("the module loaded without a child")
			}
			if got, _ := tryLoad(Spec{WASM: largeGuest(0), Compiler: &Compiler{CacheDir: folder}}); got != "pass" {
				t.Errorf("with a child: %s", got)
			}
		})
	}
}

func TestUnusableFoldersAreDoneWithout(t *testing.T) {
	needChild(t)
	unusable := filepath.Join(os.DevNull, "cache")
	spec := Spec{WASM: largeGuest(0), Compiler: &Compiler{CacheDir: unusable}}
	if got, log := tryLoad(spec); got != "pass" || !strings.Contains(log, "plugin cache is not used") {
		t.Errorf("got %s, and the log %s", got, log)
	}
	t.Setenv("TMPDIR", unusable)
	if got, _ := tryLoad(spec); hasCompiler && !strings.Contains(got, "compiled code cannot be stored") {
		t.Errorf("with no temporary folder: %s", got)
	}
	for _, spec := range []Spec{{WASM: spec.WASM, Interpret: true}, {WASM: guest{}.build()}} {
		spec.Compiler = &Compiler{CacheDir: unusable}
		if got, _ := tryLoad(spec); got != "pass" {
			t.Errorf("with no folder, and no need of one: %s", got)
		}
	}
}

func TestCacheKeepsWhatWasUsedLast(t *testing.T) {
	folder, native := filledCache(t)
	first, foreign := filepath.Dir(filepath.Dir(native)), filepath.Join(folder, "module-notes")
	must(t, os.WriteFile(foreign, nil, 0o600))
	compiler := &Compiler{CacheDir: folder, CacheLimit: (entryOverhead + folderSize(first)) * 5 / 2}
	tryLoad(Spec{WASM: largeGuest(1), Compiler: compiler})
	entries, _ := filepath.Glob(filepath.Join(folder, "*"))
	for _, entry := range entries {
		must(t, os.Chtimes(entry, time.Time{}, time.Unix(2000, 0)))
	}
	must(t, os.Chtimes(first, time.Time{}, time.Unix(1000, 0)))

	tryLoad(Spec{WASM: largeGuest(0), Compiler: compiler})
	tryLoad(Spec{WASM: largeGuest(2), Compiler: compiler})
	if _, err := os.Stat(foreign); err != nil || !isCached(folder, 0) || isCached(folder, 1) || !isCached(folder, 2) {
		t.Errorf("the wrong things were removed (%v)", err)
	}
}
