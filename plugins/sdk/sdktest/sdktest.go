// Package sdktest builds guests with the real toolchains, for Sluice's own tests.
package sdktest

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/plugins/sdk"
)

var enabled = flag.Bool("toolchains", false, "also build plugins with the toolchain of each SDK")

// Each runs a parallel subtest for each language. One whose toolchain is missing is skipped, or fails if CI is set.
func Each(t *testing.T, test func(*testing.T, sdk.Language)) {
	t.Helper()
	if !*enabled {
		t.Skip("needs four toolchains; run make test-sdk")
	}
	for _, language := range sdk.Languages() {
		t.Run(language.Name, func(t *testing.T) {
			t.Parallel()
			if !installed(language) {
				giveUp := t.Skipf
				if os.Getenv("CI") != "" {
					giveUp = t.Fatalf
				}
				giveUp("install make and %s", language.Needs)
			}
			test(t, language)
		})
	}
}

func installed(language sdk.Language) bool {
	programs := map[string][]string{"rust": {"cargo"}, "go": {"go"}, "assemblyscript": {"asc"}, "c": {"clang", "wasm-ld"}}
	for _, program := range append(programs[language.Name], "make") {
		if _, err := exec.LookPath(program); err != nil {
			return false
		}
	}
	if language.Name != "rust" {
		return true
	}
	// rustc prints where the target's library would be, whether or not it is there.
	dir, err := exec.Command("rustc", "--print", "target-libdir", "--target", "wasm32-unknown-unknown").Output()
	if err == nil {
		_, err = os.Stat(strings.TrimSpace(string(dir)))
	}
	return err == nil
}

// Build makes a new project with its source taken from guests/LANGUAGE, and returns the path of the module.
func Build(t *testing.T, language sdk.Language, guests string) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir := filepath.Join(t.TempDir(), "tour")
	must(language.Create(filepath.Split(dir)))
	must(os.Remove(filepath.Join(dir, language.Source)))
	must(os.CopyFS(dir, os.DirFS(filepath.Join(guests, language.Name))))
	if output, err := exec.CommandContext(t.Context(), "make", "-C", dir).CombinedOutput(); err != nil {
		t.Fatalf("make: %v\n%s", err, output)
	}
	return filepath.Join(dir, "tour.wasm")
}
