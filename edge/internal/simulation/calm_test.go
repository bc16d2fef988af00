package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/core"
)

const (
	// patience is far longer than any of the broker's deadlines and pauses.
	patience = 10 * time.Minute
	// stillness is how long nothing must have moved for a run to count as drained.
	stillness = 12 * time.Second
)

// calm lets everything drain, audits what is retained, and empties and stops the broker. It reports whether all that worked.
func (w *world) calm(disk *vfs.MemFS) bool {
	// The faults have to end under a running broker too, or a restart would hide a failure to recover.
	w.boot(disk, 0)
	w.stormy = true
	for range pick(w, 0, 50, 200) {
		w.misbehave()
		w.turn(w.pause())
	}
	w.stormy, w.outage, w.fault = false, false, diskFault{}
	w.trace("the faults stop")
	g := w.gateway
	g.change(func() { g.unreachable, g.fault = false, diskFault{} })
	if time.Sleep(time.Millisecond); g.exited.Load() && g.sawFault {
		w.boot(disk, 0)
	}
	if !w.drain("draining") {
		for _, s := range w.history.subscriptions {
			s.ended = true // what has not come yet is late, not lost
		}
		return false
	}
	return w.audit() && w.empty()
}

// drain takes turns until nobody waits for anything and nothing has moved for a while.
func (w *world) drain(stage string) bool {
	w.trace("%s", stage)
	w.progressed()
	for began := time.Now(); ; {
		w.act()
		time.Sleep(min(time.Millisecond+time.Since(w.lastProgress)/4, time.Second))
		still := time.Since(w.lastProgress)
		if still >= stillness && len(w.pending()) == 0 {
			return true
		}
		if time.Since(began) > patience {
			w.stalled("%s is not over after %v, and the last message moved %v ago: %s", stage, patience, still, strings.Join(w.pending(), "; "))
			return false
		}
	}
}

func (w *world) pending() (all []string) {
	if w.gateway.exited.Load() {
		return []string{fmt.Sprintf("the broker has exited: %v", w.gateway.err)}
	}
	if broker := w.gateway.broker.Load(); broker == nil {
		all = append(all, "the broker has not started")
	} else if status := broker.Bridges()[0]; status.Backlog != 0 || status.SetAside != 0 {
		all = append(all, fmt.Sprintf("the bridge is at %+v", status))
	}
	if what := w.upstream.pending(); what != "" {
		all = append(all, "the upstream "+what)
	}
	for _, c := range w.clients {
		if what := c.pending(); what != "" {
			all = append(all, c.name+" "+what)
		}
	}
	return all
}

func (w *world) audit() bool {
	auditor := w.addClient("auditor", 0, 0)
	auditor.inbox.filters, auditor.inbox.qos = []string{"state/#"}, core.AtLeastOnce
	if !w.drain("the audit") {
		return false
	}
	auditor.inbox.current.audit = true
	return true
}

// empty ends the sessions, clears what is retained, and stops the broker.
func (w *world) empty() bool {
	for _, c := range w.clients {
		c.leave(time.Second)
		// The subscription has drained, so it stays answerable for all that came before.
		c.inbox = inbox{}
		c.hasWill, c.fresh, c.expiry, c.held = false, true, 0, attempt{}
	}
	retained := map[string]bool{}
	for _, m := range w.history.messages {
		if m.retain {
			retained[m.topic] = true
		}
	}
	if !w.drain("ending the sessions") {
		return false
	}
	// The clearing is no part of the history, where it would excuse the loss of any retained value.
	published := len(w.history.messages)
	defer func() { w.history.messages = w.history.messages[:published] }()
	janitor := w.addClient("janitor", 0, 0)
	for _, name := range slices.Sorted(maps.Keys(retained)) {
		janitor.agenda = append(janitor.agenda, draft{topic: name, qos: core.AtLeastOnce, retain: true, clear: true})
	}
	if !w.drain("clearing what is retained") {
		return false
	}
	g := w.gateway
	g.askToStop()
	if time.Sleep(patience); !g.exited.Load() {
		return false
	}
	if g.err != nil {
		w.stalled("the last stop failed: %v", g.err)
	}
	return g.err == nil
}
