package simulation

import (
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// storm starts and ends the broker until the power has been cut often enough, and returns the disk.
func (w *world) storm(disk *vfs.MemFS) (_ *vfs.MemFS, ok bool) {
	w.stormy = true
	defer func() { w.stormy = false }()
	for w.tally.cuts < w.cuts {
		if w.reseed(w.history.starts+1, 0, 0); w.clockSteps && w.chance(20) {
			w.clock.set(unset, w.history.tick())
		}
		if !w.live(disk) {
			return nil, false
		}
		g := w.gateway
		g.askToStop()
		g.change(func() {
			if g.fuse = 0; g.remains != nil {
				disk = g.remains
				w.tally.cuts++
			} else {
				w.tally.stops++
			}
		})
		w.trace("the broker is down; %d power cuts so far", w.tally.cuts)
		for range w.random.IntN(4) {
			w.turn(w.between(time.Millisecond, time.Second))
		}
	}
	return disk, true
}

// live runs the broker until it has lost power or exited. It reports false if the run cannot go on.
func (w *world) live(disk *vfs.MemFS) bool {
	fuse := 0
	if w.chance(15) {
		fuse = 1 + w.random.IntN(60)
	}
	w.boot(disk, fuse)
	g := w.gateway
	up := func() bool { return g.powered() && !g.exited.Load() }
	turns := func(n int) {
		for ; n > 0 && up(); n-- {
			w.misbehave()
			w.turn(w.pause())
		}
	}
	turns(pick(w, 10, 40, 40, 120) + w.random.IntN(20))
	switch n := w.random.IntN(100); {
	case !up():
	case n < 15:
		w.trace("a clean stop")
		if w.chance(30) {
			g.change(func() { g.fuse = 1 + w.random.IntN(8) })
		}
		g.askToStop()
		for began := time.Now(); up() && time.Since(began) < patience; {
			w.turn(w.pause())
		}
		if up() {
			w.stalled("the broker does not stop")
			return false
		}
	case n < 75:
		g.change(func() { g.fuse = 1 + w.random.IntN(pick(w, 4, 40)) })
		turns(30)
		fallthrough
	default:
		g.cutPower(false)
	}
	var failedUnprovoked bool
	g.change(func() {
		if g.cutAtFuse {
			w.tally.cutsInWrites++
		}
		if g.cutStarting {
			w.tally.cutsStarting++
		}
		failedUnprovoked = g.remains == nil && g.err != nil && !g.sawFault
	})
	if failedUnprovoked {
		w.stalled("start %d failed on a healthy disk: %v", w.history.starts, g.err)
	}
	return !failedUnprovoked
}

func (w *world) pause() time.Duration {
	if w.chance(4) {
		return w.between(200*time.Millisecond, 2*time.Second)
	}
	return w.between(time.Millisecond, 40*time.Millisecond)
}

// misbehave now and then makes one thing go wrong.
func (w *world) misbehave() {
	c := pick(w, w.clients...)
	p := pick(w, &c.peer, &c.peer, &w.upstream.peer)
	soon := func() time.Time { return time.Now().Add(w.between(0, pick(w, time.Second, 6*time.Second))) }
	switch n := w.random.IntN(1000); {
	case n < 15:
		p.lazyUntil = soon()
	case n < 20:
		p.deafUntil = soon()
	case n < 35:
		c.leave(w.between(0, pick(w, time.Second, time.Second, 30*time.Second)))
	case n < 38 && c.version == packet.V5 && c.inbox.group == nil:
		c.startAfresh()
	case n < 60:
		w.troubleLink(p)
	case n < 65:
		// An outage outlasts several starts, and most of a run whose store is meant to fill.
		if w.outage = w.chance(30) || w.smallQuota && w.chance(80); w.outage && w.upstream.link != nil {
			w.upstream.link.sever()
		}
		w.trace("outage: %v", w.outage)
		w.gateway.change(func() { w.gateway.unreachable = w.outage })
	case n < 75 && w.clockSteps && w.gateway.broker.Load() != nil: // a step during start-up would be a leap
		w.clock.set(rightTime+pick(w, -year, 0, year), w.history.tick())
		w.trace("the clock steps to %v", w.clock.now().UTC())
	case n >= 992 && w.diskFaults:
		w.fault = diskFault{
			ailment: pick(w, failingWrites, failingSyncs, failingReads, diskFull), percent: pick(w, 5, 30, 100),
			until: soon(), errorsLeft: pick(w, 1, 10, 1000),
		}
		if w.fault.ailment == diskFull {
			w.fault.percent, w.fault.errorsLeft = 100, 1000
		}
		w.trace("%s: %d%%, at most %d times, for %v", w.fault.ailment, w.fault.percent, w.fault.errorsLeft, time.Until(w.fault.until))
		w.gateway.afflict(w.fault)
	}
}

func (w *world) troubleLink(p *peer) {
	switch {
	case !w.linkFaults || p.link == nil:
	case w.chance(70):
		w.trace("the link of %s is cut", p.name)
		p.link.sever()
	default:
		w.trace("the link of %s is a black hole", p.name)
		p.link.darken()
		p.darkUntil = time.Now().Add(w.between(0, pick(w, time.Second, 20*time.Second)))
	}
}
