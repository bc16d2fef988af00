package store

import (
	"bytes"
	"cmp"
	"errors"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/pack"
	"github.com/sluicemq/sluice/core/topic"
	"github.com/sluicemq/sluice/core/wire"
)

// Records and retained messages are plain keys. Reads lay the two unsynced
// commits over the disk, so nobody has to wait for a sync to see a write.

func (l *Log) applyValues(change *core.Change) {
	for _, r := range change.Records {
		l.open.setValue(textKey(kindRecord, r.Key), r.Value)
	}
	for _, m := range change.Retains {
		var record []byte
		if len(m.Payload) > 0 {
			record = l.appendMessage(make([]byte, 0, min(m.Size(), core.LargePayload)+32), m)
		}
		l.open.setValue(textKey(kindRetained, string(m.Topic)), record)
	}
}

func (c *commit) setValue(k string, value []byte) {
	const entryWeight = 64
	old, replaced := c.values[k]
	if !replaced {
		c.weight += entryWeight + len(k)
	}
	c.values[k] = value
	c.weight += len(value) - len(old)
}

// topicHints tells most topics that were never added from those that may have been, in a fixed amount of memory.
type topicHints [1 << 10]uint32

func (h *topicHints) bit(name string) (word *uint32, mask uint32) {
	n := maphash.String(hintSeed, name)
	return &h[n/32%uint64(len(h))], 1 << (n % 32)
}

var hintSeed = maphash.MakeSeed()

func (h *topicHints) add(name string) {
	word, mask := h.bit(name)
	*word |= mask
}

func (h *topicHints) mayHave(name string) bool {
	word, mask := h.bit(name)
	return *word&mask != 0
}

// findReplaced looks up the large payloads of the retained messages that a commit replaces.
func (l *Log) findReplaced(c *commit) error {
	clear(c.replaced)
	for k := range c.values {
		if k[0] != kindRetained || !l.retainedBodies.mayHave(k[1:]) {
			continue
		}
		var decodeErr error
		err := l.kv.Get([]byte(textKey(kindBodyOf, k[1:])), func(value []byte) {
			r := wire.NewReader(value)
			c.replaced[k[1:]] = pack.ReadBody(&r)
			decodeErr = damaged("a retained message's payload", r.Err())
		})
		if err = cmp.Or(err, decodeErr); err != nil {
			return err
		}
	}
	return nil
}

func (l *Log) writeValues(w *writer, c *commit) {
	for k, value := range c.values {
		if w.batch.Set([]byte(k), value); value == nil {
			w.garbage.note(k[0], 0)
		}
		if k[0] != kindRetained {
			continue
		}
		name := k[1:]
		if old, found := c.replaced[name]; found {
			w.deleteBodies(old)
			w.batch.Delete([]byte(textKey(kindBodyOf, name)))
		}
		if ref := pack.BodyOf(value); ref.Size > 0 {
			w.addBody(ref, c.payloads[ref.ID])
			w.batch.Set([]byte(textKey(kindBodyOf, name)), ref.AppendTo(nil))
			l.retainedBodies.add(name)
		}
	}
}

// unsynced is a value that may not be on disk yet, with its large payload if it has one.
type unsynced struct {
	key     string
	value   []byte
	payload []byte
}

func (c *commit) unsynced(k string, value []byte) unsynced {
	u := unsynced{key: k, value: value}
	if k[0] == kindRetained {
		if ref := pack.BodyOf(value); ref.Size > 0 {
			u.payload = c.payloads[ref.ID]
		}
	}
	return u
}

// getValue calls visit if the key has a value.
func (l *Log) getValue(k string, visit func(value, payload []byte)) error {
	l.mu.Lock()
	for _, c := range [...]*commit{l.open, l.writing} {
		if c == nil {
			continue
		}
		if value, found := c.values[k]; found {
			u := c.unsynced(k, value)
			l.mu.Unlock()
			if value != nil {
				visit(u.value, u.payload)
			}
			return nil
		}
	}
	l.mu.Unlock()
	return l.kv.Get([]byte(k), func(value []byte) { visit(value, nil) })
}

// scanValues visits the keys that start with prefix and are not below from.
func (l *Log) scanValues(prefix, from string, visit func(k string, value, payload []byte) bool) error {
	var fresh []unsynced
	l.mu.Lock()
	for _, c := range [...]*commit{l.open, l.writing} {
		if c == nil {
			continue
		}
		for k, value := range c.values {
			if strings.HasPrefix(k, prefix) && k >= from {
				fresh = append(fresh, c.unsynced(k, value))
			}
		}
	}
	l.mu.Unlock()
	slices.SortStableFunc(fresh, func(a, b unsynced) int { return cmp.Compare(a.key, b.key) })
	fresh = slices.CompactFunc(fresh, func(a, b unsynced) bool { return a.key == b.key })

	more := true
	visitFresh := func() {
		u := fresh[0]
		fresh, more = fresh[1:], u.value == nil || visit(u.key, u.value, u.payload)
	}
	err := l.kv.Scan([]byte(max(prefix, from)), prefixEnd(prefix), func(k, value []byte) bool {
		replaced := false
		for more && len(fresh) > 0 && fresh[0].key <= string(k) {
			replaced = fresh[0].key == string(k)
			visitFresh()
		}
		more = more && (replaced || visit(string(k), value, nil))
		return more
	})
	for err == nil && more && len(fresh) > 0 {
		visitFresh()
	}
	return err
}

// Record implements core.Store.
func (l *Log) Record(k string) (value []byte, err error) {
	err = l.getValue(textKey(kindRecord, k), func(v, _ []byte) { value = bytes.Clone(v) })
	return value, err
}

// Records implements core.Store.
func (l *Log) Records(prefix string, visit func(key string, value []byte) bool) error {
	return l.scanValues(textKey(kindRecord, prefix), "", func(k string, value, _ []byte) bool { return visit(k[1:], value) })
}

// Retained implements core.Store.
func (l *Log) Retained(filter, after string, visit func(*core.Message) bool) (last string, more bool, err error) {
	// A filter that selects little of a vast range must not hold its caller for the whole of it.
	const mostExamined = 4096
	examined := 0
	var readErr error
	var m core.Message
	examine := func(k string, record, payload []byte) bool {
		examined++
		more = examined >= mostExamined
		if name := pack.Topic(record); len(name) > 0 && topic.Matches(filter, name) {
			switch readErr = l.decodeWhole(record, payload, &m); {
			case readErr == nil:
				more = !visit(&m) || more
			case errors.Is(readErr, ErrDamaged):
				l.suspectRetained(k)
				readErr = nil
			default:
				return false
			}
		}
		last = k[1:]
		return !more
	}
	prefix, wild := topic.Prefix(filter)
	k := textKey(kindRetained, prefix)
	if wild {
		err = l.scanValues(k, textKey(kindRetained, after)+"\x00", examine)
	} else if prefix > after {
		err = l.getValue(k, func(record, payload []byte) { examine(k, record, payload) })
	}
	err = cmp.Or(err, readErr)
	return cmp.Or(last, after), more && wild || err != nil, err
}

func (l *Log) decodeWhole(record, payload []byte, m *core.Message) error {
	ref, err := decodeRecord(record, m)
	switch {
	case err != nil || ref.Size == 0:
	case payload != nil:
		m.Payload = payload
	default:
		m.Payload, err = l.loadBody(ref, &l.retainedWaker)
	}
	return err
}
