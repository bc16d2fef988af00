package plugins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync/atomic"
	"time"
)

// The child is started with childFlag and a job as its last two arguments, and the module as its standard
// input. It prints childGreeting, by which the parent tells it from any other program, and then a jobResult.
const (
	childFlag     = "--sluice-compile-plugin"
	childGreeting = "sluice compiler 1\n"

	exitTooLarge = 80
	exitTooSlow  = 81

	watchInterval = 2 * time.Millisecond
)

type job struct {
	Entry       []byte // JSON would spoil a string that is not UTF-8
	Interpret   bool
	ModuleBytes int
	GuestMemory int64
	MemoryLimit int64
	Timeout     time.Duration
}

type jobResult struct {
	Footprint int64
	// Refusal is what is wrong with the module, and FolderFault what is wrong with the entry's folder.
	Refusal, FolderFault string
}

// canBeChild is set once this program has called CompilerMain. Starting a copy of one that has not would run its main again.
var canBeChild atomic.Bool

// CompilerMain lets a program be its own Compiler.Command. Call it first thing in main, or in TestMain.
// It returns at once, unless a Compiler started this process: then it does that work and exits.
func CompilerMain() {
	if len(os.Args) != 3 || os.Args[1] != childFlag {
		canBeChild.Store(true)
		return
	}
	if err := serveJob(os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveJob(encoded string) error {
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return fmt.Errorf("reading the job: %w", err)
	}
	if _, err := os.Stdout.WriteString(childGreeting); err != nil {
		return err
	}
	// If the machine runs out first, Linux is to end this process and not the broker.
	if runtime.GOOS == "linux" {
		_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)
	}
	debug.SetGCPercent(50)
	debug.SetMemoryLimit(j.MemoryLimit / 4 * 3)
	go j.watchSelf()

	wasm := make([]byte, j.ModuleBytes)
	if _, err := io.ReadFull(os.Stdin, wasm); err != nil {
		return fmt.Errorf("reading the module: %w", err)
	}
	var result jobResult
	switch footprint, err := j.run(wasm); {
	case err == nil:
		result.Footprint = footprint
	case errors.Is(err, errNoFolder):
		result.FolderFault = strings.TrimPrefix(err.Error(), errNoFolder.Error()+": ")
	default:
		result.Refusal = err.Error()
	}
	return json.NewEncoder(os.Stdout).Encode(result)
}

// run returns the module's footprint: what it leaves on the heap, and its native code.
func (j *job) run(wasm []byte) (int64, error) {
	l := newLoader(Spec{WASM: wasm, MemoryLimit: j.GuestMemory, Interpret: j.Interpret}, newHost(wasm, nil, ""))
	before := liveHeap()
	module, err := l.vet()
	if err != nil {
		return 0, err
	}
	if err := l.compile(context.Background(), module.WASM, cacheEntry(j.Entry)); err != nil {
		return 0, err
	}
	footprint := footprintBase + max(liveHeap()-before, 0) + folderSize(string(j.Entry))
	runtime.KeepAlive(l)
	return footprint, nil
}

func liveHeap() int64 {
	runtime.GC()
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// watchSelf is the only watch on size where the parent cannot see it, and on time once the parent is gone.
func (j *job) watchSelf() {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for start := time.Now(); time.Since(start) < j.Timeout; time.Sleep(watchInterval) {
		if metrics.Read(samples); int64(samples[0].Value.Uint64()-samples[1].Value.Uint64()) > j.MemoryLimit {
			os.Exit(exitTooLarge)
		}
	}
	os.Exit(exitTooSlow)
}
