package store

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/wire"
)

// claim is what one reader still wants from one segment. Its position is the highest sequence number
// that the segment covers, so a reader's claims sort in log order and one seek finds a message's claim.
type claim struct {
	position uint64
	segment  uint64
	bytes    int64
	seqs     set
}

func (c *claim) appendTo(dst []byte) []byte {
	return c.seqs.appendTo(binary.AppendUvarint(binary.AppendUvarint(dst, c.segment), uint64(c.bytes)))
}

func decodeClaim(k, value []byte) (*claim, error) {
	r := wire.NewReader(value)
	c := &claim{position: keyNumber(k, 1), segment: r.Uvarint(), bytes: int64(r.Uvarint()), seqs: readSet(&r)}
	return c, damaged("a claim", r.Err())
}

// scanClaims visits claims in key order while visit returns true.
func (l *Log) scanClaims(low, high []byte, visit func(core.ReaderID, *claim) bool) error {
	var decodeErr error
	err := l.kv.Scan(low, high, func(k, value []byte) bool {
		var c *claim
		c, decodeErr = decodeClaim(k, value)
		return decodeErr == nil && visit(core.ReaderID(keyNumber(k, 0)), c)
	})
	return cmp.Or(err, decodeErr)
}

// claimFrom returns a reader's first claim with a message at or after seq, or nil.
func (l *Log) claimFrom(id core.ReaderID, seq uint64) (found *claim, err error) {
	err = l.scanClaims(claimKey(id, seq), claimKey(id+1, 0), func(_ core.ReaderID, c *claim) bool {
		if c.seqs.end() > seq {
			found = c
		}
		return found == nil
	})
	return found, err
}

// holders says who has a claim on a segment, and what to delete with it.
type holders struct {
	position uint64
	messages uint64
	readers  set
	bodies   []bodyRef
}

func (h *holders) appendTo(dst []byte) []byte {
	dst = h.readers.appendTo(binary.AppendUvarint(binary.AppendUvarint(dst, h.position), h.messages))
	for _, body := range h.bodies {
		dst = body.appendTo(dst)
	}
	return dst
}

func decodeHolders(value []byte) (*holders, error) {
	r := wire.NewReader(value)
	h := &holders{position: r.Uvarint(), messages: r.Uvarint(), readers: readSet(&r)}
	for r.Len() > 0 {
		h.bodies = append(h.bodies, readBodyRef(&r))
	}
	return h, damaged("a segment's holders", r.Err())
}

type claimID struct {
	reader   core.ReaderID
	position uint64
}

// ledger edits claims on sealed segments during one commit. Nothing changes outside it
// until write, so after a failed read the commit can start again with a new one.
type ledger struct {
	log     *Log
	claims  map[claimID]*claim // as they will be; one with no seqs is deleted
	holders map[uint64]*holders
	changes map[core.ReaderID]*readerChange
	thinned []uint64 // segments that may be mostly dead now
	rewrite []rewritten
}

// readerChange is what the edits mean for a reader's state in memory.
type readerChange struct {
	backlog   core.Backlog
	claimed   uint64
	lastClaim uint64
}

type rewritten struct {
	number     uint64
	records    []numbered
	deadBodies []bodyRef
}

func (l *Log) newLedger() *ledger {
	return &ledger{log: l, claims: map[claimID]*claim{}, holders: map[uint64]*holders{}, changes: map[core.ReaderID]*readerChange{}}
}

func (d *ledger) changeOf(id core.ReaderID) *readerChange {
	change := d.changes[id]
	if change == nil {
		change = &readerChange{}
		if r := d.log.tail.readers[id]; r != nil {
			change.lastClaim = r.lastClaim
		}
		d.changes[id] = change
	}
	return change
}

// edit returns the ledger's version of a claim that was read from the disk.
func (d *ledger) edit(id core.ReaderID, stored *claim) *claim {
	at := claimID{id, stored.position}
	if d.claims[at] == nil {
		d.claims[at] = stored
	}
	return d.claims[at]
}

// peek returns a reader's claim at a position as it will be, or nil.
func (d *ledger) peek(id core.ReaderID, position uint64) (c *claim, err error) {
	if c = d.claims[claimID{id, position}]; c != nil {
		return c, nil
	}
	k := claimKey(id, position)
	var decodeErr error
	err = d.log.kv.Get(k, func(value []byte) { c, decodeErr = decodeClaim(k, value) })
	return c, cmp.Or(err, decodeErr)
}

// holdersOf returns nil for a segment that is gone.
func (d *ledger) holdersOf(segment uint64) (h *holders, err error) {
	if h = d.holders[segment]; h != nil {
		return h, nil
	}
	var decodeErr error
	err = d.log.kv.Get(key(kindHolders, segment), func(value []byte) { h, decodeErr = decodeHolders(value) })
	return h, cmp.Or(err, decodeErr)
}

func (d *ledger) editHolders(segment uint64, edit func(*holders)) error {
	h, err := d.holdersOf(segment)
	if h != nil && err == nil {
		edit(h)
		d.holders[segment] = h
	}
	return err
}

// take removes the sealed ones among seqs from a reader's claims, and tells moved what it took from each.
func (d *ledger) take(id core.ReaderID, seqs set, moved func(taken *claim) error) error {
	sealed := d.log.tail.first
	for next := uint64(0); ; {
		i := seqs.after(next)
		if i == len(seqs) || max(next, seqs[i].low) >= sealed {
			return nil
		}
		stored, err := d.log.claimFrom(id, max(next, seqs[i].low))
		if stored == nil || err != nil {
			return err
		}
		c := d.edit(id, stored)
		taken, had := &claim{position: c.position, segment: c.segment}, c.seqs.count()
		for sp := range seqs.within(span{next, c.position + 1}) {
			c.seqs.take(sp, &taken.seqs)
		}
		next = c.position + 1
		if len(taken.seqs) == 0 {
			continue
		}
		// A claim knows only its total size, so a part of it is sized by its share.
		taken.bytes = c.bytes * taken.seqs.count() / had
		c.bytes -= taken.bytes
		change := d.changeOf(id)
		change.backlog.Messages -= taken.seqs.count()
		change.backlog.Bytes -= taken.bytes
		if err := cmp.Or(moved(taken), d.moveOn(id, change, c)); err != nil {
			return err
		}
	}
}

// moveOn notes that a reader has released from claim c. If that left an earlier claim
// unfinished, what remains there is a straggler.
func (d *ledger) moveOn(id core.ReaderID, change *readerChange, c *claim) error {
	if previous := change.lastClaim; previous != 0 && previous != c.position {
		left, err := d.peek(id, previous)
		if err != nil {
			return err
		}
		if left != nil && len(left.seqs) > 0 {
			d.thinned = append(d.thinned, left.segment)
		}
	}
	if len(c.seqs) > 0 {
		change.lastClaim = c.position
		return nil
	}
	change.lastClaim = 0
	return d.leave(id, c.segment)
}

func (d *ledger) leave(id core.ReaderID, segment uint64) error {
	d.thinned = append(d.thinned, segment)
	return d.editHolders(segment, func(h *holders) { h.readers.take(one(uint64(id)), nil) })
}

func (d *ledger) release(id core.ReaderID, seqs set) error {
	return d.take(id, seqs, func(*claim) error { return nil })
}

func (d *ledger) transfer(way route, seqs set) error {
	return d.take(way.from, seqs, func(taken *claim) error {
		c, err := d.peek(way.to, taken.position)
		if err != nil {
			return err
		}
		c = d.edit(way.to, cmp.Or(c, &claim{position: taken.position, segment: taken.segment}))
		c.seqs.addAll(taken.seqs)
		c.bytes += taken.bytes
		change := d.changeOf(way.to)
		change.backlog.Messages += taken.seqs.count()
		change.backlog.Bytes += taken.bytes
		change.claimed = max(change.claimed, taken.seqs.end())
		return d.editHolders(taken.segment, func(h *holders) { h.readers.add(one(uint64(way.to))) })
	})
}

// sweep deletes some claims of forgotten readers, and returns the readers that may have more.
// It does a bounded amount, so that ending a reader with a vast backlog holds up no commit.
func (d *ledger) sweep(forgotten set) (set, error) {
	for steps := 256; steps > 0 && len(forgotten) > 0; steps-- {
		ids := forgotten[0]
		var leaveErr error
		err := d.log.scanClaims(claimKey(core.ReaderID(ids.low), 0), claimKey(core.ReaderID(ids.high), 0), func(id core.ReaderID, c *claim) bool {
			d.edit(id, c).seqs = nil
			leaveErr = d.leave(id, c.segment)
			steps--
			return steps > 0 && leaveErr == nil
		})
		if err = cmp.Or(err, leaveErr); err != nil {
			return nil, err
		}
		if steps > 0 {
			forgotten = forgotten[1:]
		}
	}
	return forgotten, nil
}

// shrink plans to rewrite a segment if at most half of it is still claimed.
func (d *ledger) shrink(number uint64) error {
	// With more holders than this, the claims outweigh the segment and reading them all gains nothing.
	const mostHolders = 64
	h, err := d.holdersOf(number)
	if h == nil || err != nil || len(h.readers) == 0 || h.readers.count() > mostHolders {
		return err
	}
	var wanted set
	for id := range h.readers.members(everything) {
		c, err := d.peek(core.ReaderID(id), h.position)
		if c == nil || err != nil {
			return err
		}
		// Large bodies are worth freeing however few messages have gone.
		wanted.addAll(c.seqs)
		if n := uint64(wanted.count()); n == h.messages || 2*n > h.messages && len(h.bodies) == 0 {
			return nil
		}
	}
	s, err := d.log.segment(number)
	if err != nil {
		return err
	}
	kept := rewritten{number: number}
	var bodies []bodyRef
	for _, e := range s.entries {
		if record := s.record(e); wanted.has(e.seq) {
			kept.records = append(kept.records, numbered{e.seq, record})
			if body := recordBody(record); body.size > 0 {
				bodies = append(bodies, body)
			}
		}
	}
	kept.deadBodies = slices.DeleteFunc(h.bodies, func(b bodyRef) bool { return slices.Contains(bodies, b) })
	h.messages, h.bodies = uint64(len(kept.records)), bodies
	d.holders[number], d.rewrite = h, append(d.rewrite, kept)
	return nil
}

// write adds the edits to the commit's batch.
func (d *ledger) write(w *writer) {
	for at, c := range d.claims {
		if len(c.seqs) == 0 {
			w.batch.Delete(claimKey(at.reader, at.position))
		} else {
			w.setClaim(at.reader, c)
		}
	}
	for _, r := range d.rewrite {
		w.batch.Set(key(kindSegment, r.number), w.segments.pack(d.log.packer, r.records))
		w.garbage.note(kindSegment, r.number)
		w.deleteBodies(r.deadBodies...)
	}
	for number, h := range d.holders {
		if len(h.readers) > 0 {
			w.setHolders(number, h)
			continue
		}
		w.batch.Delete(key(kindHolders, number))
		w.batch.Delete(key(kindSegment, number))
		w.garbage.note(kindSegment, number)
		w.deleteBodies(h.bodies...)
	}
}
