package trial

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/plugins"
)

// Cost is what a plugin took. The totals are for all the Messages and the ticks among them.
type Cost struct {
	// Engine is "compiled" or "interpreted".
	Engine   string
	Load     time.Duration
	Messages int64

	Time time.Duration
	Fuel int64
	// Allocations and AllocatedBytes are the host's, in the whole process.
	Allocations, AllocatedBytes uint64

	// The guest's linear memory after one round of the samples and at the end. A guest that leaks has more at the end.
	FirstMemory, LastMemory int64
	// MostState is the peak of the state's size, in bytes.
	MostState int
}

// String is a table, with the totals divided among the messages.
func (c Cost) String() string {
	n := float64(c.Messages)
	return fmt.Sprintf("%d messages, %s, after loading in %s\n", c.Messages, c.Engine, c.Load.Round(100*time.Microsecond)) +
		fmt.Sprintf("time    %.0f ns a message\n", float64(c.Time)/n) +
		fmt.Sprintf("fuel    %.0f units a message\n", float64(c.Fuel)/n) +
		fmt.Sprintf("heap    %.0f bytes a message, in %.1f allocations\n", float64(c.AllocatedBytes)/n, float64(c.Allocations)/n) +
		fmt.Sprintf("memory  %d KiB after one round, %d KiB at the end\n", c.FirstMemory>>10, c.LastMemory>>10) +
		fmt.Sprintf("state   %d bytes at most\n", c.MostState)
}

// Bench runs the samples once to warm up, and then in whole rounds for about the given time.
// Each round's times follow on from the last's, so that windows close. A call that fails is an error.
func (t Trial) Bench(samples []Sample, duration time.Duration) (cost Cost, err error) {
	if len(samples) == 0 {
		return cost, errNoSamples
	}
	t.Spec.Logger = nil
	start := time.Now()
	plugin, err := plugins.Load(t.Spec)
	if err != nil {
		return cost, err
	}
	cost.Load, cost.Engine = time.Since(start), "compiled"
	if t.Spec.Interpret || runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64" {
		cost.Engine = "interpreted"
	}
	defer func() { err = errors.Join(err, plugin.Close()) }()

	var d *driver
	d = newDriver(plugin, t.StateQuota, func(o outcome) {
		cost.MostState = max(cost.MostState, d.call.State.Bytes())
		switch {
		case o.err == nil || err != nil:
		case o.sample == nil:
			err = fmt.Errorf("a tick failed: %w", o.err)
		default:
			err = fmt.Errorf("the sample on line %d failed: %w", o.sample.Line, o.err)
		}
	})
	samples = slices.Clone(samples)
	span := spanOf(samples)
	rounds := func(n int) {
		for ; n > 0 && err == nil; n-- {
			for i := range samples {
				d.feed(&samples[i])
				samples[i].Time += span
			}
		}
	}
	rounds(1)
	warm := plugin.Stats()

	// Reading the clock and storing the state are paid once for many messages.
	const messagesAtOnce = 256
	n := max(1, messagesAtOnce/len(samples))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for start = time.Now(); err == nil && (cost.Messages == 0 || cost.Time < duration); cost.Time = time.Since(start) {
		rounds(n)
		d.flush()
		cost.Messages += int64(n * len(samples))
	}
	runtime.ReadMemStats(&after)

	last := plugin.Stats()
	cost.Fuel, cost.FirstMemory, cost.LastMemory = last.Fuel-warm.Fuel, warm.MemoryBytes, last.MemoryBytes
	cost.Allocations, cost.AllocatedBytes = after.Mallocs-before.Mallocs, after.TotalAlloc-before.TotalAlloc
	return cost, err
}

// spanOf returns the time that the samples cover, with one more of their mean gap.
func spanOf(samples []Sample) core.Millis {
	first, last := samples[0].Time, samples[0].Time
	for i := range samples {
		first, last = min(first, samples[i].Time), max(last, samples[i].Time)
	}
	if first == last {
		return 1000
	}
	return last - first + (last-first)/core.Millis(len(samples)-1)
}
