package bridge

import (
	"math"
	"time"
)

// pacing keeps what is queued on the way upstream short, so that a message in a higher lane does not
// wait behind it. Its window is about what the link has taken in one round trip and half a second.
type pacing struct {
	roundTrip time.Duration // the shortest so far, or zero
	timing    bool
	timed     int // the send that is being timed
	timedAt   time.Time
	recent    float64 // bytes taken, fading with age
	recentAt  time.Time
}

const (
	queueTime   = 500 * time.Millisecond
	leastWindow = 8 << 10
)

func (p *pacing) window() int { return int(min(max(p.recent, leastWindow), windowBytes)) }

func (p *pacing) sent(order int) {
	if !p.timing {
		p.timing, p.timed, p.timedAt = true, order, time.Now()
	}
}

// taken notes that the upstream has acknowledged some bytes, up to a send.
func (p *pacing) taken(order, bytes int) {
	now := time.Now()
	if took := now.Sub(p.timedAt); p.timing && order >= p.timed {
		if p.timing = false; p.roundTrip == 0 || took < p.roundTrip {
			p.roundTrip = max(took, 1)
		}
	}
	p.recent = p.recent*math.Exp(-float64(now.Sub(p.recentAt))/float64(p.roundTrip+queueTime)) + float64(bytes)
	p.recentAt = now
}
