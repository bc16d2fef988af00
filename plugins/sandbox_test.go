package plugins

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tetratelabs/wazero/api"
)

// The topics that choose an action in testdata/hostile.wat.
const (
	topicFloodLog    = "j"
	topicFloodStdout = "k"
	topicBehave      = "s"
)

func TestHostileGuestHarmsOnlyItsOwnMessage(t *testing.T) {
	payload := `{"pad":"` + strings.Repeat("x", 9990) + `"}`
	const outOfFuel = "out of fuel after 51000000 units, in "
	cases := []struct{ name, topic, want string }{
		{"endless loop", "a", outOfFuel + "spin < handle"},
		{"recursion without loops", "b", outOfFuel + "fib"},
		{"endless recursion", "c", "calls nested too deeply, in recurse"},
		{"endless indirect recursion", "d", "calls nested too deeply, in recurse_wide"},
		{"bulk memory", "e", outOfFuel + "fill < handle"},
		{"bulk table", "f", outOfFuel + "fill_table < handle"},
		{"ref.func", "g", outOfFuel + "take_references < handle"},
		{"field lookups", "h", outOfFuel + "look_up < handle"},
		{"random bytes", "i", outOfFuel + "draw < handle"},
		{"log flood", topicFloodLog, outOfFuel + "flood_log < handle"},
		{"output flood", topicFloodStdout, outOfFuel + "flood_stdout < handle"},
		{"memory.grow", "l", "trapped: unreachable, in hoard < handle (it needs at least 8256KiB of memory, and its limit is 8MiB: raise the plugin's `memory` setting)"},
		{"table.grow", "m", "trapped: unreachable, in hoard_table < handle"},
		{"store out of bounds", "n", "trapped: out of bounds memory access, in stray < handle"},
		{"bad pointer", "o", "gave the host an address outside its memory, in stray_pointer < handle"},
		{"long path", "p", "a field path of 257 bytes is over the limit of 256, in long_path < handle"},
		{"exit", "q", "exited with status 0, in exit < handle"},
		{"panic with a reason", "r", `flood\n: trapped: unreachable, in panic < handle`},
	}
	onBothEngines(t, func(t *testing.T, engine engine) {
		p := mustLoad(t, fixture(t, "hostile"), engine)
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				var got string
				allocated := allocatedBy(func() { got = outcome(p, c.topic, payload) })
				// Recursion fills wazero's 30 frames of backtrace, so whether it reaches handle varies.
				if got != c.want && got != c.want+" < fibonacci < handle" {
					t.Errorf("got  %s\nwant %s", got, c.want)
				}
				// The interpreter makes garbage at every call.
				if !interpreted(t) && allocated > 2<<20 {
					t.Errorf("it made the host allocate %d bytes", allocated)
				}
				if first, second := outcome(p, topicBehave, ""), outcome(p, topicBehave, ""); first != "pass" || second != "drop" {
					t.Errorf("the next two messages got %q and %q, not those of one new instance", first, second)
				}
			})
		}
	})
}

// An unmetered guest would hang this test: the collector could never stop its goroutine.
func TestCollectorRunsWhileAGuestSpins(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	g := mustLoad(t, fixture(t, "hostile"), fastest)
	g.host.blank.Topic = []byte("a")
	guest := g.host.guest

	// The guest gets more fuel than it can burn, and is stopped only after three collections.
	ctx, collected := context.WithCancel(t.Context())
	spinning := make(chan struct{})
	guest.begin(1 << 62)
	guest.fuel = &watchedGlobal{MutableGlobal: guest.fuel, onRefuel: func(first bool) {
		if first {
			close(spinning)
		}
		if ctx.Err() != nil {
			guest.budget = 0
		}
	}}
	go func() {
		<-spinning
		for range 3 {
			runtime.GC()
		}
		collected()
	}()
	if _, err := guest.call(guest.handle, 0); err == nil || !strings.HasPrefix(err.Error(), "out of fuel") {
		t.Fatalf("got %v", err)
	}
}

type watchedGlobal struct {
	api.MutableGlobal
	onRefuel func(first bool)
	seen     bool
}

func (g *watchedGlobal) Set(v uint64) {
	g.onRefuel(!g.seen)
	g.seen = true
	g.MutableGlobal.Set(v)
}

func TestLogFloodIsLimitedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := fixture(t, "hostile")
		log := capture(&spec)
		p := mustLoad(t, spec, fastest)
		expect := func(when string, lines int, text string) {
			t.Helper()
			if got := log.String(); strings.Count(got, "\n") != lines || !strings.Contains(got, text) || len(got) > lines*6*maxText {
				t.Errorf("%s: want %d short lines with %q, got %d bytes: %.300s", when, lines, text, len(got), got)
			}
			log.Reset()
		}

		outcome(p, topicFloodLog, "")
		expect("at first", logBurst, `\x00...`+"\n")
		outcome(p, topicFloodStdout, "")
		expect("in a new instance", 0, "")
		time.Sleep(time.Second) // The bubble's clock: no time passes.
		outcome(p, topicFloodStdout, "")
		expect("a second later", logLinesPerSecond, "text=flood suppressed=")
		if err := p.Close(); err != nil {
			t.Fatal(err)
		}
		expect("at the close", 1, `msg="plugin logged too much" plugin=hostile suppressed=`)
	})
}
