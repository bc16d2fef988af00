package simulation

import (
	"sync/atomic"
	"time"
)

const year = 365 * 24 * time.Hour

// These are offsets from virtual time, which begins in 2000.
const (
	rightTime = 30 * year
	unset     = -(30*year + 7*24*time.Hour) // the first days of 1970
)

// wallClock is the gateway's idea of the date.
//
// A broker that finds the date a year on from the last one it stored has to believe that a year has passed.
// The clock therefore tracks which dates may be on the disk, to tell that leap from a step that must do no harm.
type wallClock struct {
	offset  atomic.Int64
	stepped moment
	// earliest is the lowest offset but unset that the last stored date may have.
	earliest time.Duration
}

func (c *wallClock) now() time.Time { return time.Now().Add(c.current()) }

func (c *wallClock) current() time.Duration { return time.Duration(c.offset.Load()) }

func (c *wallClock) set(offset time.Duration, at moment) {
	c.offset.Store(int64(offset))
	if c.stepped = at; offset != unset {
		c.earliest = min(c.earliest, offset)
	}
}

// stored notes that the broker has synced a commit that it began after a moment.
func (c *wallClock) stored(after moment) {
	switch {
	case after < c.stepped:
	case c.current() == unset:
		c.earliest = rightTime + year
	default:
		c.earliest = c.current()
	}
}

// wouldLeap reports whether a broker that started now might count a year that has not passed.
func (c *wallClock) wouldLeap() bool { return c.current() > c.earliest }

// prepareClock comes before a start of the gateway, and either prevents a leap or notes it.
func (w *world) prepareClock() {
	if w.clock.wouldLeap() && !w.leaps {
		w.clock.set(w.clock.earliest, w.history.tick())
	} else if w.clock.wouldLeap() {
		w.history.leapt = w.history.tick()
	}
}
