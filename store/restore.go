package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sort"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/wire"
)

// FormatVersion is the layout of keys and values that this build writes, and the newest that it reads.
const FormatVersion = 1

// NewerFormatError reports a store that a later release has written.
type NewerFormatError struct{ Version uint64 }

func (e *NewerFormatError) Error() string {
	return fmt.Sprintf("the store has format version %d, and this Sluice reads up to version %d: run the newer Sluice that wrote it",
		e.Version, FormatVersion)
}

// head holds the next unused numbers, and the time. Every batch writes it.
type head struct {
	seq, reader, body, segment uint64
	stamp                      core.Stamp
}

type epoch struct{ first, random uint64 }

func (l *Log) addHead(w *writer, h head) {
	w.scratch = w.scratch[:0]
	for _, n := range [...]uint64{h.seq, h.reader, h.body, h.segment, uint64(h.stamp.Steady), uint64(h.stamp.Wall)} {
		w.scratch = binary.AppendUvarint(w.scratch, n)
	}
	w.batch.Set(key(kindHead), w.scratch)
	// A run that numbers no message leaves no epoch behind.
	if e := l.epochs[len(l.epochs)-1]; !l.epochStored && h.seq > e.first {
		w.batch.Set(key(kindEpoch, e.first), binary.AppendUvarint(nil, e.random))
		l.epochStored = true
	}
}

// ID implements core.Store.
func (l *Log) ID(seq core.Seq) core.MessageID {
	i := sort.Search(len(l.epochs), func(i int) bool { return l.epochs[i].first > uint64(seq) })
	return core.MessageID{Store: l.id, Epoch: l.epochs[max(i-1, 0)].random, Seq: seq}
}

// restore reads what the last run left. It takes time in proportion to the tail, not to the backlog.
func (l *Log) restore(options Options) error {
	var random [24]byte
	if _, err := io.ReadFull(options.Random, random[:]); err != nil {
		return fmt.Errorf("drawing the epoch: %w", err)
	}
	if err := l.identify([16]byte(random[:16])); err != nil {
		return err
	}
	h := head{seq: 1, reader: 1}
	err := l.each(kindHead, "the counters", func(_ []byte, r *wire.Reader) {
		h = head{r.Uvarint(), r.Uvarint(), r.Uvarint(), r.Uvarint(), core.Stamp{Steady: core.Millis(r.Uvarint()), Wall: core.Millis(r.Uvarint())}}
	})
	l.nextReader, l.nextBody, l.nextSegment = h.reader, h.body, h.segment
	l.open.ticket, l.open.first = 1, h.seq
	l.clock = core.NewClock(h.stamp, options.Wall)

	err = cmp.Or(err, l.replay(h.seq), l.loadEpochs(),
		l.each(kindBodyOf, "a retained payload's place", func(k []byte, r *wire.Reader) {
			l.retainedBodies[string(k[1:])] = readBodyRef(r)
		}),
		// These deletions ride in the first batch. A body's id is not reused before they are in.
		l.each(kindIntent, "an unfinished payload's place", func(k []byte, r *wire.Reader) {
			ref := readBodyRef(r)
			l.nextBody = max(l.nextBody, ref.id+1)
			l.writer.deleteBodies(ref)
			l.writer.batch.Delete(k)
		}))
	l.epochs = append(l.epochs, epoch{h.seq, binary.BigEndian.Uint64(random[16:])})
	return err
}

// each decodes every value of a kind.
func (l *Log) each(kind byte, what string, decode func(k []byte, r *wire.Reader)) error {
	var decodeErr error
	err := l.kv.Scan(key(kind), key(kind+1), func(k, value []byte) bool {
		r := wire.NewReader(value)
		decode(k, &r)
		decodeErr = damaged(what, r.Err())
		return decodeErr == nil
	})
	return cmp.Or(err, decodeErr)
}

// identify checks the format version before anything else is read, or marks a new store.
func (l *Log) identify(newID [16]byte) error {
	var version uint64
	err := l.each(kindIdentity, "the format version", func(_ []byte, r *wire.Reader) {
		if version = r.Uvarint(); version <= FormatVersion {
			copy(l.id[:], r.Take(uint64(len(l.id))))
		}
	})
	switch {
	case err != nil:
		return err
	case version > FormatVersion:
		return &NewerFormatError{version}
	case version > 0:
		return nil
	}
	l.id = newID
	var batch Batch
	batch.Set(key(kindIdentity), append(binary.AppendUvarint(nil, FormatVersion), l.id[:]...))
	return l.kv.Write(&batch, true)
}

var errCommitGap = errors.New("it does not follow the one before")

func (l *Log) replay(end uint64) error {
	t := &l.tail
	follows := func(seq uint64) bool { return seq >= t.end() && (len(t.slots) == 0 || seq-t.first < maxTailMessages) }
	err := l.each(kindCommit, "the tail", func(k []byte, r *wire.Reader) {
		c, err := unpackCommit(r.Rest())
		if err == nil && !follows(c.first) {
			err = errCommitGap
		}
		if err != nil {
			r.Fail(err)
			return
		}
		t.apply(c)
		t.noteStored(keyNumber(k, 0))
		l.nextCommit = keyNumber(k, 0) + 1
	})
	if err == nil && !follows(end) {
		err = damaged("the counters", errCommitGap)
	}
	if err != nil {
		return err
	}
	t.extend(end)
	t.touchedStored = false
	l.publish(false)
	return nil
}

// loadEpochs also drops those that no stored message belongs to.
func (l *Log) loadEpochs() error {
	oldest := l.tail.first
	var decodeErr error
	err := l.kv.Scan(key(kindSegment), key(kindSegment+1), func(k, packed []byte) bool {
		var s *segment
		if s, decodeErr = unpackSegment(l.packer, keyNumber(k, 0), packed); decodeErr == nil && len(s.entries) > 0 {
			oldest = s.entries[0].seq
		}
		return false
	})
	if err != nil || decodeErr != nil {
		oldest = 0 // reading that segment will report it; until then, keep every epoch
	}
	return l.each(kindEpoch, "an epoch", func(k []byte, r *wire.Reader) {
		e := epoch{keyNumber(k, 0), r.Uvarint()}
		if len(l.epochs) == 1 && e.first <= oldest {
			l.writer.batch.Delete(key(kindEpoch, l.epochs[0].first))
			l.epochs = l.epochs[:0]
		}
		l.epochs = append(l.epochs, e)
	})
}
