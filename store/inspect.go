package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluicemq/sluice/core"
)

// Stored is a message in the log and the readers that hold it.
type Stored struct {
	core.Message
	ID      core.MessageID
	Readers []core.ReaderID
}

// Visitor is shown a store's content, which is valid only during each call. A nil function is skipped,
// and an error from one ends the walk. Times are on the wall clock, as well as that is known.
type Visitor struct {
	// Record is called first, for each of the broker's own records.
	Record   func(key string, value []byte) error
	Message  func(*Stored) error
	Retained func(*core.Message) error
}

// Report is what Inspect found.
type Report struct {
	Segments, Messages, Retained, Records int64
	// Problems describes the first of them, and ProblemCount counts all.
	Problems     []string
	ProblemCount int64
}

// Inspect reads a whole store, changing nothing, and checks every checksum and cross-reference. It does not close kv.
func Inspect(kv KV, visit Visitor) (Report, error) {
	l, err := load(kv, Options{Wall: time.Now, Random: rand.Reader, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return Report{}, err
	}
	defer l.packer.decoder.Close()
	now := l.clock.Stamp()
	in := &inspection{log: l, visit: visit, skew: now.Wall - now.Steady}
	if l.health.suspect {
		in.problem("the store has been damaged or cut off in a write, and the next start will repair it")
	}
	for _, step := range []func(){in.records, in.segments, in.claims, in.tail, in.retained} {
		if step(); in.err != nil {
			break
		}
	}
	return in.report, in.err
}

type inspection struct {
	log    *Log
	visit  Visitor
	skew   core.Millis
	report Report
	held   set // the segments that have holders
	err    error
}

func (in *inspection) problem(format string, args ...any) {
	const mostDescribed = 100
	if in.report.ProblemCount++; in.report.ProblemCount <= mostDescribed {
		in.report.Problems = append(in.report.Problems, fmt.Sprintf(format, args...))
	}
}

// ok notes damage as a problem and any other error as the end.
func (in *inspection) ok(err error, format string, args ...any) bool {
	if errors.Is(err, ErrDamaged) {
		in.problem("%s: %v", fmt.Sprintf(format, args...), err)
	} else {
		in.err = cmp.Or(in.err, err)
	}
	return err == nil
}

func (in *inspection) each(kind byte, what string, visit func(k, value []byte)) {
	in.ok(in.log.kv.Scan(key(kind), key(kind+1), func(k, value []byte) bool {
		visit(k, value)
		return in.err == nil
	}), "reading the %s", what)
}

func (in *inspection) records() {
	in.each(kindRecord, "records", func(k, value []byte) {
		if in.report.Records++; in.visit.Record != nil {
			in.err = in.visit.Record(string(k[1:]), value)
		}
	})
}

func (in *inspection) segments() {
	in.each(kindHolders, "list of segments", func(k, value []byte) {
		number := keyNumber(k, 0)
		in.held.add(one(number))
		if h, err := decodeHolders(value); in.ok(err, "segment %d", number) {
			in.segment(number, h)
		}
	})
	in.each(kindSegment, "segments", func(k, _ []byte) {
		if number := keyNumber(k, 0); !in.held.has(number) {
			in.problem("segment %d has no list of holders", number)
		}
	})
}

func (in *inspection) segment(number uint64, h *holders) {
	s, err := in.log.segment(number)
	if !in.ok(err, "segment %d", number) {
		return
	}
	in.report.Segments++
	// Readers with the same claim are kept together, so that a broadcast takes no memory per message and reader.
	type audience struct{ seqs, readers set }
	var audiences []*audience
	bySeqs := map[string]*audience{}
	for id := range h.readers.members(everything) {
		c, err := in.log.newLedger().peek(core.ReaderID(id), h.position)
		if !in.ok(err, "segment %d", number) {
			continue
		} else if c == nil {
			in.problem("segment %d: the claim of reader %d is missing", number, id)
			continue
		}
		name := string(c.seqs.appendTo(nil))
		if bySeqs[name] == nil {
			bySeqs[name] = &audience{seqs: c.seqs}
			audiences = append(audiences, bySeqs[name])
		}
		bySeqs[name].readers.add(one(id))
	}
	var absent set
	for _, a := range audiences {
		absent.addAll(a.seqs)
	}
	for _, e := range s.Entries {
		absent.take(one(e.Seq), nil)
		var readers set
		for _, a := range audiences {
			if a.seqs.has(e.Seq) {
				readers.addAll(a.readers)
			}
		}
		in.message(e.Seq, s.Record(e), readers)
	}
	if len(absent) > 0 {
		in.problem("segment %d lacks %d messages that are claimed", number, absent.count())
	}
}

func (in *inspection) claims() {
	in.each(kindClaim, "claims", func(k, value []byte) {
		if c, err := decodeClaim(k, value); in.ok(err, "reader %d", keyNumber(k, 0)) && !in.held.has(c.segment) {
			in.problem("reader %d claims %d messages of segment %d, which is not listed", keyNumber(k, 0), c.seqs.count(), c.segment)
		}
	})
}

func (in *inspection) tail() {
	t := &in.log.tail
	for _, g := range t.grants {
		for seq := max(g.seqs.low, t.first); seq < g.seqs.high; seq++ {
			var readers set
			readers.addAll(g.readers)
			for id, r := range t.readers {
				if readers.take(one(uint64(id)), nil); r.pending.has(seq) {
					readers.add(one(uint64(id)))
				}
			}
			in.message(seq, t.slot(seq).record, readers)
		}
	}
}

func (in *inspection) message(seq uint64, record []byte, readers set) {
	stored := Stored{ID: in.log.ID(core.Seq(seq))}
	if len(readers) == 0 || in.err != nil || !in.ok(in.decode(record, &stored.Message), "message %d", seq) {
		return
	}
	if in.report.Messages++; in.visit.Message != nil {
		for id := range readers.members(everything) {
			stored.Readers = append(stored.Readers, core.ReaderID(id))
		}
		in.err = in.visit.Message(&stored)
	}
}

func (in *inspection) retained() {
	in.each(kindRetained, "retained messages", func(k, record []byte) {
		var m core.Message
		if !in.ok(in.decode(record, &m), "the retained message of %q", k[1:]) {
			return
		}
		if in.report.Retained++; in.visit.Retained != nil {
			in.err = in.visit.Retained(&m)
		}
	})
}

func (in *inspection) decode(record []byte, m *core.Message) error {
	err := in.log.decodeWhole(record, nil, m)
	if m.Time += in.skew; m.Expires != 0 {
		m.Expires += in.skew
	}
	return err
}
