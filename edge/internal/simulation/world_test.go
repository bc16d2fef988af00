package simulation

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/edge/config"
)

// world is one run. All of it but the gateway's machine, the clock's offset and the journal belongs to one goroutine.
type world struct {
	scenario
	config config.Config
	seed   uint64
	source *rand.PCG
	random *rand.Rand
	// turns counts from the last start.
	turns   int
	history *history
	journal *journal
	clock   wallClock
	tally   tally

	gateway  *gateway
	gateways []*gateway
	upstream *upstream
	clients  []*client

	// stormy is set while there are faults and new messages.
	stormy bool
	// These outlast a power cut.
	outage bool
	fault  diskFault
	// lastProgress is when a message was last delivered or acknowledged.
	lastProgress time.Time
}

// tally is how much a run has really done.
type tally struct {
	cuts, cutsStarting, cutsInWrites, stops int
	acknowledged, deliveries                int
	diskErrors, runsFilled                  int
}

func (t *tally) add(more tally) {
	t.cuts += more.cuts
	t.cutsStarting += more.cutsStarting
	t.cutsInWrites += more.cutsInWrites
	t.stops += more.stops
	t.acknowledged += more.acknowledged
	t.deliveries += more.deliveries
	t.diskErrors += more.diskErrors
	t.runsFilled += more.runsFilled
}

func newWorld(seed uint64) *world {
	source := rand.NewPCG(seed, 0)
	w := &world{seed: seed, source: source, random: rand.New(source), history: &history{}, journal: &journal{began: time.Now()}}
	w.scenario = w.drawScenario()
	return w
}

// run fills in the history. It must be called in a synctest bubble.
func (w *world) run() (err error) {
	if w.config, err = w.settings(); err != nil {
		return err
	}
	w.history.roomy = !w.smallQuota && !w.diskFaults
	w.clock.earliest = rightTime + year
	w.clock.set(rightTime, w.history.tick())
	w.cast()
	if disk, ok := w.storm(vfs.NewCrashableMem()); ok && w.calm(disk) {
		w.history.leftovers, err = countKeys(w.gateway.disk, w.config.DataDir)
	}
	w.finish()
	return err
}

// reseed ties the next choices to a place in the run, so that one choice more or less does not change all that follow.
func (w *world) reseed(start, turn, actor int) {
	w.source.Seed(w.seed, uint64(start)<<40|uint64(turn)<<8|uint64(actor))
}

// act lets every peer take a step.
func (w *world) act() {
	w.turns++
	for _, i := range w.random.Perm(len(w.clients) + 1) {
		w.reseed(w.history.starts, w.turns, 1+i)
		if i == len(w.clients) {
			w.upstream.step()
		} else {
			w.clients[i].step()
		}
	}
	w.reseed(w.history.starts, w.turns, 0)
}

// turn acts, and then either waits until the broker is idle or comes back while it is still at work.
func (w *world) turn(pause time.Duration) {
	if w.act(); w.chance(50) {
		time.Sleep(pause)
		return
	}
	for range w.random.IntN(8) {
		runtime.Gosched()
	}
}

func (w *world) progressed() { w.lastProgress = time.Now() }

func (w *world) stalled(format string, args ...any) {
	w.history.stalls = append(w.history.stalls, fmt.Sprintf(format, args...))
	w.trace("stalled, with this on the disk:\n%v", w.gateway.disk)
}

// finish stops every broker, and counts.
func (w *world) finish() {
	for i, g := range w.gateways {
		g.change(func() { g.fault = diskFault{} })
		g.askToStop()
		for began := time.Now(); !g.exited.Load() && time.Since(began) < patience; {
			time.Sleep(time.Second)
		}
		if !g.exited.Load() {
			w.stalled("the broker of start %d does not stop", i+1)
			continue
		}
		if w.tally.diskErrors += g.diskErrors; g.filled && w.smallQuota {
			w.tally.runsFilled = 1
		}
	}
	// A socket's last write may outlive the broker by a moment.
	time.Sleep(time.Minute)
	for _, m := range w.history.messages {
		if m.acknowledged != 0 {
			w.tally.acknowledged++
		}
	}
	for _, s := range w.history.subscriptions {
		w.tally.deliveries += len(s.deliveries)
	}
}
