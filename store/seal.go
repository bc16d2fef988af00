package store

import (
	"slices"

	"github.com/sluicemq/sluice/core"
)

// seal adds to the batch the segments and claims that replace the whole tail. Messages
// that nobody holds are left out. The tail stays readable until the batch is synced.
func (l *Log) seal(w *writer) {
	t := &l.tail
	held := 0
	for i := range t.slots {
		if s := &t.slots[i]; s.holders > 0 {
			held += len(s.record)
		} else {
			t.noteDeadBody(s)
		}
	}
	// Equal parts, so that no runt is left at the end.
	target := held/max(1, (held+segmentBytes/2)/segmentBytes) + 1

	records, size := w.records[:0], 0
	for seq := t.first; seq < t.end(); seq++ {
		s := t.slot(seq)
		if s.holders > 0 {
			records, size = append(records, numbered{seq, s.record}), size+len(s.record)
		}
		if s.holders > 0 && s.payload != nil {
			w.addBody(recordBody(s.record), *s.payload)
		}
		if size >= target || seq == t.end()-1 && size > 0 {
			l.sealSegment(w, records)
			clear(records)
			records, size = records[:0], 0
		}
	}
	w.records = records
	for _, c := range t.commits {
		t.deadCommits = append(t.deadCommits, c.number)
	}
}

func (l *Log) sealSegment(w *writer, records []numbered) {
	t := &l.tail
	bounds := span{records[0].seq, records[len(records)-1].seq + 1}
	number := l.nextSegment
	l.nextSegment++
	h := &holders{position: bounds.high - 1, messages: uint64(len(records))}
	for _, r := range records {
		if body := recordBody(r.record); body.size > 0 {
			h.bodies = append(h.bodies, body)
		}
	}
	claimOn := func(seqs set) *claim {
		c := &claim{position: h.position, segment: number, seqs: seqs}
		for seq := range seqs.members(everything) {
			c.bytes += t.slot(seq).size()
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
			w.setClaim(core.ReaderID(id), c)
			h.readers.add(one(id))
		}
	}
	for id, r := range t.readers {
		if seqs := set(slices.Collect(r.pending.within(bounds))); len(seqs) > 0 {
			w.setClaim(id, claimOn(seqs))
			h.readers.add(one(uint64(id)))
			r.claimed = max(r.claimed, seqs.end())
			t.noteChange(r)
		}
	}
	w.setHolders(number, h)
	w.batch.Set(key(kindSegment, number), w.segments.pack(l.packer, records))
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
