package plugins

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func run(t *testing.T, env []string, command ...string) []byte {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Env = append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return output
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func needClang(t *testing.T) {
	t.Helper()
	for _, tool := range []string{"make", "clang", "wasm-ld"} {
		if _, err := exec.LookPath(tool); err != nil {
			stop := t.Skipf
			if os.Getenv("CI") != "" {
				stop = t.Fatalf
			}
			stop("%s is not installed (on Debian: apt install make clang lld)", tool)
		}
	}
}

func TestStockModulesMatchTheirSource(t *testing.T) {
	needClang(t)
	out := t.TempDir()
	run(t, nil, "make", "-C", "stock", "OUT="+out)

	spec := thresholdSpec(t, `{"field":"co2","above":1000}`)
	spec.WASM = readFile(t, out, "threshold.wasm")
	if got := outcome(mustLoad(t, spec, fastest), "a", reading); got != "pass" {
		t.Errorf("the rebuilt threshold gave %s", got)
	}
	for _, name := range StockNames() {
		committed, _ := Stock(name)
		rebuilt := readFile(t, out, name+".wasm")
		// Only the same compiler must give the same bytes. It signs its work in the last section.
		_, committedBy, _ := bytes.Cut(committed, []byte("producers"))
		_, rebuiltBy, _ := bytes.Cut(rebuilt, []byte("producers"))
		if bytes.Equal(committedBy, rebuiltBy) && !bytes.Equal(committed, rebuilt) {
			t.Errorf("%s.wasm is stale: run make -C plugins/stock", name)
		}
	}
}

func TestFilterInTheManualWorks(t *testing.T) {
	needClang(t)
	manual := string(readFile(t, "../docs/plugins.md"))
	between := func(start, end string) string {
		_, rest, _ := strings.Cut(manual, start)
		text, _, _ := strings.Cut(rest, end)
		return text
	}
	dir := t.TempDir()
	for name, content := range map[string][]byte{
		"battery.c": []byte(between("```c\n", "```")),
		"sluice.h":  readFile(t, "sdk/c/sluice.h"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	run(t, nil, append([]string{"clang"}, strings.Fields(strings.ReplaceAll(between("\nclang ", "```"), "\\", ""))...)...)

	spec := Spec{WASM: readFile(t, "battery.wasm"), Config: []byte(`{"minimum":3000}`)}
	p := mustLoad(t, spec, fastest)
	for payload, want := range map[string]string{
		reading: "pass", `{"battery_mv":3100}`: "drop", `{}`: "drop", `{`: "battery_mv is unreadable",
	} {
		if got := outcome(p, "a", payload); got != want {
			t.Errorf("%s: got %q, want %q", payload, got, want)
		}
	}
}

func TestGoGuest(t *testing.T) {
	if testing.Short() || underRaceDetector() {
		t.Skip("compiles a Go program to WebAssembly")
	}
	module := filepath.Join(t.TempDir(), "guest.wasm")
	run(t, []string{"GOOS=wasip1", "GOARCH=wasm", "GOFLAGS="}, "go", "build", "-buildmode=c-shared", "-o", module, "./testdata/goguest")
	spec := Spec{Name: "go", WASM: readFile(t, module), MemoryLimit: goGuestMemory}
	if canStartItself(t) {
		spec.Compiler = &Compiler{CacheDir: t.TempDir()}
	}
	log := capture(&spec)
	p := mustLoad(t, spec, fastest)
	if footprint := p.Footprint(); footprint < 4*int64(len(spec.WASM)) || footprint > 40*int64(len(spec.WASM)) {
		t.Errorf("a footprint of %d bytes for a module of %d", footprint, len(spec.WASM))
	}

	// One limit is under what the module declares, and the other under what it has grown to while starting.
	const advice = "raise the plugin's `memory` setting; a Go plugin usually needs 16MiB"
	for _, limit := range []int64{1 << 20, p.Stats().MemoryBytes - 64<<10} {
		small := spec
		small.MemoryLimit = limit
		if _, err := Load(small); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("with %d bytes: %v", limit, err)
		}
	}

	for _, step := range []struct{ payload, want, logged string }{
		{reading, "pass", ""},
		{`{"co2":400}`, "drop", ""},
		{`{"do":"explore"}`, "drop", `text="read: false environment: 0 now: 1772357400123"`},
		{`{"co2":1001,"do":"` + strings.Repeat("x", 30_000) + `"}`, "pass", ""},
		{`{"do":"sleep"}`, "drop", ""},
		{`{"do":"collect"}`, "drop", ""},
		{`{"do":"panic"}`, "trapped: unreachable, in runtime.abort < runtime.fatalpanic", `text="panic: as asked"`},
		{reading, "pass", ""},
	} {
		log.Reset()
		if got := outcome(p, "a", step.payload); !strings.HasPrefix(got, step.want) || !strings.Contains(log.String(), step.logged) {
			t.Errorf("%.60s: got %q, and the log\n%s", step.payload, got, log)
		}
	}
	if got := outcome(p, "a", `{"do":"hoard"}`); !strings.Contains(got, "and its limit is 16MiB: raise the plugin's `memory` setting") {
		t.Errorf("hoarding gave %s", got)
	}
	// Enough garbage for the guest's collector to run several times within messages' budgets.
	for range 40 {
		if got := outcome(p, "a", `{"co2":1001,"do":"litter"}`); got != "pass" {
			t.Fatal(got)
		}
	}
}
