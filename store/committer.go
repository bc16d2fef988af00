package store

import (
	"cmp"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core"
)

// commitLoop is the only writer. While it syncs one commit the next one
// fills, so commits grow as the disk slows.
func (l *Log) commitLoop() {
	defer close(l.stopped)
	for {
		select {
		case <-l.kick:
		case <-l.closing:
			l.closeErr = l.commitNext()
			return
		}
		if l.closeErr = l.commitNext(); l.closeErr != nil {
			return
		}
		if len(l.forgotten)+len(l.thinned) > 0 {
			l.hurry()
		}
	}
}

// commitNext writes the open commit. It fails only if the disk is failing when the log is closed.
func (l *Log) commitNext() error {
	c, counters := l.takeCommit()
	w := &l.writer
	defer w.reset()

	var edits *ledger
	if err := l.persevere(func() (err error) { edits, err = l.editClaims(c); return err }); err != nil {
		return err
	}
	l.applyInMemory(c, edits)
	sealing := l.tail.due()
	l.fillBatch(w, c, edits, sealing)
	if w.batch.Size() > 0 {
		counters.segment, counters.stamp = l.nextSegment, l.clock.Stamp()
		l.addHead(w, counters)
		if err := l.persevere(func() error { return l.writeBatch(w) }); err != nil {
			return err
		}
	}
	l.publish(sealing)
	l.finishCommit(c)
	if err := l.persevere(func() error { return l.switchCursors(c.cursors) }); err != nil {
		return err
	}
	l.reviewSpace()
	c.reset()
	l.spare = c
	return nil
}

// editClaims does all of a commit's reading, before anything is changed.
func (l *Log) editClaims(c *commit) (*ledger, error) {
	if len(c.transfers)+len(c.releases)+len(c.forgets)+len(l.forgotten)+len(l.thinned) == 0 {
		return nil, nil
	}
	edits := l.newLedger()
	for way, seqs := range c.transfers {
		if err := edits.transfer(way, *seqs); err != nil {
			return nil, err
		}
	}
	for id, seqs := range c.releases {
		if err := edits.release(id, *seqs); err != nil {
			return nil, err
		}
	}
	forgotten := slices.Clone(l.forgotten)
	forgotten.addAll(c.forgets)
	forgotten, err := edits.sweep(forgotten)
	if err != nil {
		return nil, err
	}
	thinned := slices.Concat(l.thinned, edits.thinned)
	slices.Sort(thinned)
	thinned = slices.Compact(thinned)
	const mostRewrites = 2
	for ; len(thinned) > 0 && len(edits.rewrite) < mostRewrites; thinned = thinned[1:] {
		if err := edits.shrink(thinned[0]); err != nil {
			return nil, err
		}
	}
	l.forgotten, l.thinned = forgotten, thinned
	return edits, nil
}

func (l *Log) applyInMemory(c *commit, edits *ledger) {
	l.view.Lock()
	defer l.view.Unlock()
	if edits != nil {
		for id, change := range edits.changes {
			if r := l.tail.readers[id]; r != nil {
				r.lastClaim, r.claimed = change.lastClaim, max(r.claimed, change.claimed)
				l.tail.noteGain(r, change.claimed, change.backlog)
			}
		}
	}
	l.tail.apply(c)
}

func (l *Log) fillBatch(w *writer, c *commit, edits *ledger, sealing bool) {
	t := &l.tail
	if edits != nil {
		edits.write(w)
	}
	l.writeValues(w, c)
	for _, g := range c.grants {
		for seq := g.seqs.low; g.durable && len(c.payloads) > 0 && seq < g.seqs.high; seq++ {
			if ref := recordBody(c.record(seq)); ref.size > 0 {
				w.addBody(ref, c.payloads[ref.id])
			}
		}
	}
	switch {
	case sealing:
		l.seal(w)
	case t.touchedStored && (len(t.commits) > 0 || slices.ContainsFunc(c.grants, func(g grant) bool { return g.durable })):
		w.setCommit(l.nextCommit, c)
		t.noteStored(l.nextCommit)
		l.nextCommit++
	}
	for _, number := range t.deadCommits {
		w.batch.Delete(key(kindCommit, number))
	}
	w.deleteBodies(t.deadBodies...)
	t.deadCommits, t.deadBodies, t.touchedStored = t.deadCommits[:0], nil, false
}

func (l *Log) writeBatch(w *writer) error {
	for _, b := range w.bodies {
		if err := l.writeBody(b); err != nil {
			return err
		}
	}
	if err := l.kv.Write(&w.batch, true); err != nil {
		return err
	}
	l.space.wrote(w.batch.Size())
	return nil
}

// publish shows cursors what has just been synced.
func (l *Log) publish(sealed bool) {
	l.view.Lock()
	defer l.view.Unlock()
	t := &l.tail
	if sealed {
		t.clear()
	}
	for _, r := range t.gained {
		more := r.given > r.syncedGiven
		r.syncedGiven, r.syncedClaimed, r.gained = r.given, r.claimed, false
		if more && r.cursor != nil {
			r.cursor.waker.Wake()
		}
	}
	clear(t.gained)
	t.gained = t.gained[:0]
}

// persevere repeats an operation until it works or the log is closed. Meanwhile the log has no room.
func (l *Log) persevere(operation func() error) error {
	const shortest, longest = 100 * time.Millisecond, 5 * time.Second
	for pause := time.Duration(0); ; {
		err := operation()
		if err == nil {
			if pause > 0 {
				l.logger.Info("the store works again")
				l.setFailure(nil)
			}
			return nil
		}
		if pause == 0 {
			l.logger.Error("the store is failing; producers wait until it works", "error", err)
		}
		l.setFailure(err)
		pause = min(cmp.Or(2*pause, shortest), longest)
		select {
		case <-time.After(pause):
		case <-l.closing:
			return err
		}
	}
}

// finishCommit tells those who wait for c that it is on disk.
func (l *Log) finishCommit(c *commit) {
	l.mu.Lock()
	l.writing = nil
	l.synced.Store(uint64(c.ticket))
	due := l.waiters[c.ticket%2]
	l.waiters[c.ticket%2] = l.spareWaiters
	l.mu.Unlock()
	for _, w := range due {
		w.Wake()
	}
	clear(due)
	l.spareWaiters = due[:0]
}

// takeCommit starts a new open commit, and returns the old one and the counters as of its end.
func (l *Log) takeCommit() (*commit, head) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.open
	l.open, l.writing = l.spare, c
	l.open.ticket, l.open.first = c.ticket+1, c.end()
	if l.lazy {
		l.lazy = false
		l.lazyTimer.Stop()
	}
	select {
	case <-l.kick:
	default:
	}
	l.congested.Store(false)
	l.congestion.wakeAll()
	return c, head{seq: c.end(), reader: l.nextReader, body: l.nextBody}
}

// wakeList holds each waker once, and wakes them in the order they came.
type wakeList struct {
	order   []core.Waker
	present map[core.Waker]struct{}
}

func (w *wakeList) add(waker core.Waker) {
	if _, found := w.present[waker]; found {
		return
	}
	if w.present == nil {
		w.present = map[core.Waker]struct{}{}
	}
	w.order, w.present[waker] = append(w.order, waker), struct{}{}
}

func (w *wakeList) wakeAll() {
	for _, waker := range w.order {
		waker.Wake()
	}
	*w = wakeList{}
}
