package plugins

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	w "github.com/sluicemq/sluice/plugins/internal/wasmtest"
)

func TestMain(m *testing.M) {
	CompilerMain()
	// Under the race detector each child would otherwise wait a second before it exits.
	_ = os.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func underRaceDetector() bool {
	build, _ := debug.ReadBuildInfo()
	return build != nil && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// canStartItself is false under qemu-user, unless the kernel has been told of the emulator.
func canStartItself(t *testing.T) bool {
	return exec.CommandContext(t.Context(), os.Args[0], "-test.list=^$").Run() == nil
}

func needChild(t *testing.T) {
	t.Helper()
	if !canStartItself(t) {
		t.Skip("this executable cannot start itself")
	}
}

// noCompiler cannot be started.
var noCompiler = []string{filepath.Join("testdata", "absent")}

// largeGuest is cheap to compile, but too large to be compiled without a child. Its version only makes it differ.
func largeGuest(version byte) []byte {
	return guest{
		memory: w.Section(w.Memories, []byte{0, 3}),
		data:   w.Section(w.Data, slices.Concat([]byte{0, 0x41, version, 0x0b}, w.Name(strings.Repeat("x", smallModule)))),
	}.build()
}

// costlyGuest is within the rewriter's limits, and takes tens of megabytes to compile.
func costlyGuest() []byte {
	return guest{handle: w.Body(1000, w.Tangle(1000, 300), returnOne)}.build()
}

// tryLoad returns "pass" or the error, and then the log.
func tryLoad(spec Spec) (result, log string) {
	logged := capture(&spec)
	p, err := Load(spec)
	if err != nil {
		return err.Error(), logged.String()
	}
	defer p.Close()
	return outcome(p, "a", "{}"), logged.String()
}

func TestChildCompilesAndLeavesNothingBehind(t *testing.T) {
	if needChild(t); underRaceDetector() {
		t.Skip("compiles a costly module twice")
	}
	onBothEngines(t, func(t *testing.T, engine engine) {
		temporary := t.TempDir()
		t.Setenv("TMPDIR", temporary)
		var p *Plugin
		allocated := allocatedBy(func() { p = mustLoad(t, Spec{WASM: costlyGuest(), Compiler: &Compiler{MemoryLimit: 1 << 30}}, engine) })
		left, _ := os.ReadDir(temporary)
		if got := outcome(p, "a", ""); got != "pass" || len(left) > 0 {
			t.Errorf("%s, after leaving %v", got, left)
		}
		unguarded := allocatedBy(func() { mustLoad(t, Spec{WASM: costlyGuest()}, engine) })
		if engine != interpreter && allocated > unguarded/8 {
			t.Errorf("this process allocated %d bytes, and %d without a child", allocated, unguarded)
		}
		if p.Footprint() < footprintBase || p.Footprint() > 4<<20 {
			t.Errorf("a footprint of %d", p.Footprint())
		}
	})
}

func TestHostileModuleLeavesTheParentSmall(t *testing.T) {
	needChild(t)
	cases := map[string]Spec{
		"it would take too much memory to compile":    {WASM: guest{handle: w.Body(1000, w.Tangle(1000, 2000), returnOne)}.build()},
		"it claims 2147483647 entries in 0 bytes":     {WASM: w.Module(w.Raw(w.Imports, w.U32(1<<31-1)))},
		`imports "printf" from "env"`:                 {WASM: guest{imports: one(w.Import("env", "printf", typeVoid))}.build()},
		"the module is not valid: invalid function":   {WASM: guest{handle: w.Body(0)}.build()},
		"compiling it takes longer than 1ns":          {WASM: costlyGuest(), Compiler: &Compiler{Timeout: time.Nanosecond}},
		"about 1MiB of memory, and there is room for": {WASM: largeGuest(0), FootprintLimit: 100 << 10},
	}
	if hasCompiler {
		cases["compiling it takes more than 24MiB of memory"] = Spec{WASM: costlyGuest(), Compiler: &Compiler{MemoryLimit: 24 << 20}}
	}
	for want, spec := range cases {
		if spec.Compiler == nil {
			spec.Compiler = &Compiler{}
		}
		var got string
		if allocated := allocatedBy(func() { got, _ = tryLoad(spec) }); !strings.Contains(got, want) || allocated > 2<<20 {
			t.Errorf("got %q after allocating %d bytes, want %q", got, allocated, want)
		}
	}
}

// The shell is no Go program and does not watch itself. It holds the 64 MiB that it reads until it is killed.
func TestParentEndsAChildThatGrows(t *testing.T) {
	if needChild(t); runtime.GOOS != "linux" {
		t.Skip("only Linux shows the parent a child's size")
	}
	command := []string{"sh", "-c", `held=$(yes | head -c 67108864); while :; do :; done`}
	got, _ := tryLoad(Spec{WASM: largeGuest(0), Compiler: &Compiler{Command: command, MemoryLimit: 8 << 20}})
	if !strings.Contains(got, "compiling it takes more than 8MiB of memory") {
		t.Error(got)
	}
}

func TestWithoutAChildOnlySmallModulesLoad(t *testing.T) {
	const refused = "too large to compile in the broker's process, and no compiler process could be started"
	// The second starts, if it can, but is no compiler.
	for _, command := range [][]string{noCompiler, {os.Args[0], "-test.list=^$", "--"}} {
		compiler := &Compiler{Command: command, CacheDir: t.TempDir()}
		if got, log := tryLoad(Spec{WASM: guest{}.build(), Compiler: compiler}); got != "pass" || !strings.Contains(log, "compiled in the broker's process") {
			t.Errorf("a small module gave %s, and the log %s", got, log)
		}
		for _, wasm := range [][]byte{largeGuest(0), costlyGuest()} {
			if got, _ := tryLoad(Spec{WASM: wasm, Compiler: compiler}); !strings.Contains(got, refused) {
				t.Errorf("got %s", got)
			}
		}
	}
}

func TestProgramWithoutCompilerMainIsNotStartedAgain(t *testing.T) {
	canBeChild.Store(false)
	defer canBeChild.Store(true)
	if got, _ := tryLoad(Spec{WASM: largeGuest(0), Compiler: &Compiler{}}); !strings.Contains(got, "does not call plugins.CompilerMain") {
		t.Error(got)
	}
}

func TestStockModuleNeedsNoChild(t *testing.T) {
	wasm, _ := Stock("threshold")
	got, log := tryLoad(Spec{WASM: wasm, Config: []byte(`{"field":"a","above":1}`), Compiler: &Compiler{Command: noCompiler}})
	if got != "drop" || log != "" {
		t.Errorf("got %s, and the log %s", got, log)
	}
}
