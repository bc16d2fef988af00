package main

import (
	"fmt"
	"math"
	"sync"
)

// stuffyAbove is the CO2 level, in ppm, above which the plugin passes a reading.
const stuffyAbove = 1000

type reading struct {
	topic      string
	round, co2 int
}

// measure simulates rooms that fill and empty out of step with each other.
func measure(sensor, round int) reading {
	co2 := 1000 + 450*math.Sin(float64(sensor)*2.4+float64(round)/15)
	return reading{topic: fmt.Sprintf("site/room-%d/air", sensor), round: round, co2: int(co2)}
}

func (r reading) payload() string {
	return fmt.Sprintf(`{"round":%d,"co2":%d,"temperature":%.1f}`, r.round, r.co2, 18+float64(r.co2)/300)
}

type totals struct {
	sent       int64
	delivered  int64 // distinct readings that should have arrived, and did
	lost       int64 // should have arrived, and have not
	repeated   int64
	misordered int64
	strays     int64 // arrived, but were garbled or should have been filtered
	bytes      int64 // the topics and payloads of those delivered

	filtered, peakBacklog, linkBytes int64 // as the gateway reports them
}

func (t totals) check() error {
	switch {
	case t.lost > 0:
		return fmt.Errorf("%d readings were lost", t.lost)
	case t.strays > 0:
		return fmt.Errorf("%d readings arrived garbled or unfiltered", t.strays)
	case t.repeated > 0:
		return fmt.Errorf("%d readings arrived again", t.repeated)
	case t.misordered > 0:
		return fmt.Errorf("%d readings arrived out of order", t.misordered)
	case t.sent != t.filtered+t.delivered:
		return fmt.Errorf("the gateway counted %d readings as filtered, not %d", t.filtered, t.sent-t.delivered)
	}
	return nil
}

// tally compares what the subscriber gets with what the sensors sent, without asking either broker.
type tally struct {
	mu     sync.Mutex
	counts totals
	due    map[message]*fate
	latest map[string]int // the last round delivered on each topic
}

type message struct{ topic, payload string }

type fate struct {
	round   int
	arrived bool
}

// send must come before the reading is published, as it may arrive before it is acknowledged.
func (t *tally) send(r reading) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.due == nil {
		t.due, t.latest = map[message]*fate{}, map[string]int{}
	}
	t.counts.sent++
	if r.co2 > stuffyAbove {
		t.due[message{r.topic, r.payload()}] = &fate{round: r.round}
		t.counts.lost++
	}
}

func (t *tally) arrive(topic string, payload []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch f := t.due[message{topic, string(payload)}]; {
	case f == nil:
		t.counts.strays++
	case f.arrived:
		t.counts.repeated++
	default:
		f.arrived = true
		t.counts.delivered++
		t.counts.lost--
		t.counts.bytes += int64(len(topic) + len(payload))
		if f.round < t.latest[topic] {
			t.counts.misordered++
		}
		t.latest[topic] = f.round
	}
}

func (t *tally) totals() totals {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts
}
