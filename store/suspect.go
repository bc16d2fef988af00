package store

import (
	"cmp"
	"errors"
	"slices"

	"github.com/sluicemq/sluice/core"
)

// suspectMessage has the committer look at what a cursor could not read at or after from, and drop it if it is damaged.
func (l *Log) suspectMessage(c *cursor, from uint64) {
	l.later(func() error {
		seqs, err := l.damagedFrom(c.id, from)
		if err != nil {
			return err
		}
		if len(seqs) > 0 {
			l.logger.Error("messages are damaged on disk, and are lost", "messages", seqs.count())
			l.tail.drops = append(l.tail.drops, drop{c.id, core.DropDamaged, seqs.count()})
			l.mu.Lock()
			setIn(l.open.releases, c.id).addAll(seqs)
			l.mu.Unlock()
		}
		l.later(c.answered)
		return nil
	})
}

// damagedFrom returns the unreadable messages that a reader would come to first.
func (l *Log) damagedFrom(id core.ReaderID, from uint64) (seqs set, err error) {
	held, err := l.claimFrom(id, from)
	if err != nil {
		return nil, err
	}
	if held == nil {
		for seq := range l.pendingOf(id).members(span{from, everything.high}) {
			if s := l.tail.slot(seq); s.payload == nil {
				return l.unreadable(seq, s.record)
			}
			break
		}
		return nil, nil
	}
	s, err := l.segment(held.segment)
	if errors.Is(err, ErrDamaged) {
		return held.seqs, nil
	} else if err != nil {
		return nil, err
	}
	missing := slices.Clone(held.seqs)
	for _, e := range s.Entries {
		missing.take(one(e.Seq), nil)
	}
	for _, e := range s.From(from) {
		if len(missing) == 0 && held.seqs.has(e.Seq) {
			return l.unreadable(e.Seq, s.Record(e))
		}
	}
	return missing, nil
}

func (l *Log) unreadable(seq uint64, record []byte) (set, error) {
	if err := l.checkRecord(record); !errors.Is(err, ErrDamaged) {
		return nil, err
	}
	return set{one(seq)}, nil
}

func (l *Log) checkRecord(record []byte) error {
	body, err := decodeRecord(record, &core.Message{})
	if err == nil && body.Size > 0 {
		err = l.readBody(body, func([]byte) {})
	}
	return err
}

// suspectRetained has the committer delete a retained message if it is damaged, and not just replaced since it was read.
func (l *Log) suspectRetained(k string) {
	l.later(func() error {
		var checkErr error
		if err := l.kv.Get([]byte(k), func(record []byte) { checkErr = l.checkRecord(record) }); !errors.Is(checkErr, ErrDamaged) {
			return cmp.Or(err, checkErr)
		}
		l.logger.Error("a retained message is damaged on disk, and is lost", "topic", k[1:])
		l.mu.Lock()
		defer l.mu.Unlock()
		if _, replaced := l.open.values[k]; !replaced {
			l.open.setValue(k, nil)
			l.hurry()
		}
		return nil
	})
}

func (l *Log) pendingOf(id core.ReaderID) set {
	l.view.Lock()
	defer l.view.Unlock()
	return l.tail.reader(id).pending
}
