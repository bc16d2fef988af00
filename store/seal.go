package store

import (
	"slices"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/pack"
)

// seal adds to the batch the segments and claims that replace the whole tail. Messages
// that nobody holds are left out. The tail stays readable until the batch is synced.
func (l *Log) seal(w *writer) error {
	t := &l.tail
	held := 0
	for i := range t.slots {
		if s := &t.slots[i]; s.holders > 0 {
			held += len(s.record)
		}
	}
	// Equal parts, so that no runt is left at the end.
	target := held/max(1, (held+segmentBytes/2)/segmentBytes) + 1

	records, size := w.records[:0], 0
	for seq := t.first; seq < t.end(); seq++ {
		s := t.slot(seq)
		if s.holders > 0 {
			records, size = append(records, pack.Numbered{Seq: seq, Record: s.record}), size+len(s.record)
		}
		if s.holders > 0 && s.payload != nil {
			w.addBody(pack.BodyOf(s.record), *s.payload)
		}
		if size >= target || seq == t.end()-1 && size > 0 {
			if err := l.sealSegment(w, records); err != nil {
				return err
			}
			clear(records)
			records, size = records[:0], 0
		}
	}
	w.records = records
	for _, c := range t.commits {
		t.deadCommits = append(t.deadCommits, c.number)
	}
	w.batch.packed = append(w.batch.packed, w.claims.packed...)
	return nil
}

// writeClaimsAhead keeps the claims of a broadcast to very many readers from being in memory all at once.
// No cursor sees them early, and a start that finds the mark removes those whose segments never came.
func (l *Log) writeClaimsAhead(w *writer) error {
	w.claims.Set(key(kindSealing), []byte{1})
	w.batch.Delete(key(kindSealing))
	defer w.claims.reset()
	return l.persevere(func() error { return l.write(&w.claims, false) })
}

func (l *Log) sealSegment(w *writer, records []pack.Numbered) error {
	t := &l.tail
	bounds := span{records[0].Seq, records[len(records)-1].Seq + 1}
	number := l.nextSegment
	l.nextSegment++
	h := &holders{position: bounds.high - 1}
	h.describe(records, t.filtered)
	give := func(id core.ReaderID, c *claim) {
		w.setClaim(&w.claims, id, c)
		if h.readers.add(one(uint64(id))); uint64(c.seqs.count()) == h.messages {
			h.whole.add(one(uint64(id)))
		}
	}
	// A claim is sized from running totals, so that many readers cost no more per message than one.
	before := make([]int64, 1, bounds.high-bounds.low+1)
	for seq := bounds.low; seq < bounds.high; seq++ {
		before = append(before, before[len(before)-1]+t.slot(seq).size())
	}
	claimOn := func(seqs set) *claim {
		c := &claim{position: h.position, segment: number, seqs: seqs}
		for _, sp := range seqs {
			c.bytes += before[sp.high-bounds.low] - before[sp.low-bounds.low]
		}
		return c
	}

	for readers, seqs := range t.audiences(bounds) {
		var c *claim
		for id := readers.low; id < readers.high; id++ {
			if t.readers[core.ReaderID(id)] != nil {
				continue
			}
			if c == nil {
				c = claimOn(seqs)
			}
			if give(core.ReaderID(id), c); w.claims.Size() >= commitBytes {
				if err := l.writeClaimsAhead(w); err != nil {
					return err
				}
			}
		}
	}
	for id, r := range t.readers {
		if seqs := set(slices.Collect(r.pending.within(bounds))); len(seqs) > 0 {
			give(id, claimOn(seqs))
			r.claimed = max(r.claimed, seqs.end())
			t.noteChange(r)
		}
	}
	w.setSegment(l.packer, number, h, records)
	return nil
}

// audiences yields, in order, each run of readers that the grants treat alike within bounds, and
// what they were granted there. Its memory grows with the grants and not with the readers they name.
func (t *tail) audiences(bounds span) func(yield func(readers span, seqs set) bool) {
	type audience struct{ readers, seqs set }
	var distinct []*audience
	var edges []uint64
	var encoded []byte
	byReaders := map[string]*audience{}
	for _, g := range t.grants {
		seqs := span{max(g.seqs.low, bounds.low), min(g.seqs.high, bounds.high)}
		if seqs.low >= seqs.high {
			continue
		}
		encoded = g.readers.appendTo(encoded[:0])
		a := byReaders[string(encoded)]
		if a == nil {
			a = &audience{readers: g.readers}
			byReaders[string(encoded)], distinct = a, append(distinct, a)
			for _, sp := range g.readers {
				edges = append(edges, sp.low, sp.high)
			}
		}
		a.seqs.add(seqs)
	}
	slices.Sort(edges)
	edges = slices.Compact(edges)

	return func(yield func(span, set) bool) {
		for i := 1; i < len(edges); i++ {
			var seqs set
			for _, a := range distinct {
				if a.readers.has(edges[i-1]) {
					seqs.addAll(a.seqs)
				}
			}
			if len(seqs) > 0 && !yield(span{edges[i-1], edges[i]}, seqs) {
				return
			}
		}
	}
}
