package store_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/core"
)

// model is what a log should hold, kept in the plainest way.
type model struct {
	*rig
	random  *rand.Rand
	readers map[core.ReaderID]*modelReader
	// inbox hands its messages on to outbox, which gets no others.
	inbox, outbox core.ReaderID
	next          core.Seq
	payloads      map[core.Seq][]byte
}

type modelReader struct {
	held    []core.Seq
	durable bool
	cursor  *cursor
}

func (m *model) addReader(durable bool) core.ReaderID {
	id := m.NewReader()
	m.readers[id] = &modelReader{durable: durable}
	if durable {
		m.commit(core.Change{Records: []core.Record{{Key: "last reader", Value: fmt.Append(nil, id)}}})
	}
	return id
}

func (m *model) ids() []core.ReaderID { return slices.Sorted(maps.Keys(m.readers)) }

func (m *model) append(change *core.Change) {
	a := core.Append{Messages: readings(int(m.next), 1+m.random.IntN(1<<m.random.IntN(11)))}
	if m.random.IntN(12) == 0 {
		a.Messages[0].Payload = bytes.Repeat(a.Messages[0].Payload, 800+m.random.IntN(4000))
	}
	for _, id := range m.ids() {
		if id != m.outbox && m.random.IntN(3) == 0 {
			a.Readers, a.Durable = append(a.Readers, id), a.Durable || m.readers[id].durable
		}
	}
	if len(a.Readers) == 0 {
		return
	}
	for i := range a.Messages {
		m.payloads[m.next] = a.Messages[i].Payload
		for _, id := range a.Readers {
			m.readers[id].held = append(m.readers[id].held, m.next)
		}
		m.next++
	}
	change.Appends = append(change.Appends, a)
}

// consume releases or hands on a leading part of what a reader holds, leaving a few behind.
func (m *model) consume(id core.ReaderID, change *core.Change) {
	r, out := m.readers[id], m.readers[m.outbox]
	left := min(len(r.held), m.random.IntN(2*len(r.held)+1))
	r.held = slices.DeleteFunc(r.held, func(seq core.Seq) bool {
		switch left--; {
		case left < 0 || id != m.inbox && m.random.IntN(200) == 0:
			return false
		case id == m.inbox && m.random.IntN(3) > 0:
			change.Transfers, out.held = append(change.Transfers, core.Transfer{From: id, To: m.outbox, Seq: seq}), append(out.held, seq)
		default:
			change.Releases = append(change.Releases, core.Release{Reader: id, Seq: seq})
		}
		return true
	})
}

// check reads a reader through its open cursor, if it has one. That may still show what was released.
func (m *model) check(id core.ReaderID) {
	m.t.Helper()
	r, c := m.readers[id], m.readers[id].cursor
	if c == nil {
		c = m.cursor(id)
		defer c.Close()
	}
	var got []core.Seq
	if r.cursor == nil {
		for _, e := range m.readAll(c, 0) {
			got = append(got, e.Seq)
			if !bytes.Equal(e.Payload, m.payloads[e.Seq]) {
				m.t.Fatalf("message %d is garbled", e.Seq)
			}
		}
	} else {
		for _, seq := range r.held {
			var one [1]core.Entry
			_, err := c.Read(seq, one[:])
			m.must(err)
			got = append(got, one[0].Seq)
		}
	}
	if !slices.Equal(got, r.held) || c.Backlog().Messages != int64(len(r.held)) {
		m.t.Fatalf("reader %d has %d messages and counts %d, want %d", id, len(got), c.Backlog().Messages, len(r.held))
	}
}

func (m *model) restart() {
	m.reopen()
	maps.DeleteFunc(m.readers, func(_ core.ReaderID, r *modelReader) bool {
		r.cursor = nil
		return !r.durable
	})
	m.KeepOnly(m.ids())
	// Numbers that only lost messages had may be used again.
	probe := m.NewReader()
	m.commit(durably(readings(0, 1), probe))
	m.next = m.backlog(probe)[0].Seq + 1
	m.commit(core.Change{Forgets: []core.ReaderID{probe}})
}

func (m *model) step() {
	ids := m.ids()
	id := ids[m.random.IntN(len(ids))]
	r := m.readers[id]
	var change core.Change
	switch roll := m.random.IntN(100); {
	case roll < 45:
		m.append(&change)
	case roll < 75:
		m.consume(id, &change)
		m.append(&change)
	case roll < 80 && len(ids) < 8:
		m.addReader(m.random.IntN(2) == 0)
	case roll < 83 && id != m.inbox && id != m.outbox:
		if r.cursor != nil {
			r.cursor.Close()
		}
		delete(m.readers, id)
		change.Forgets = append(change.Forgets, id)
	case roll < 90 && r.cursor == nil:
		r.cursor = m.cursor(id)
	case roll < 90:
		r.cursor.Close()
		r.cursor = nil
	case roll < 97:
		m.check(id)
	default:
		m.restart()
	}
	m.commit(change)
}

func TestRandomWorkAgreesWithAModel(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			eachBackend(t, func(t *testing.T, r *rig) {
				m := &model{
					rig: r, random: rand.New(rand.NewPCG(seed, 0)), next: 1,
					readers: map[core.ReaderID]*modelReader{}, payloads: map[core.Seq][]byte{},
				}
				m.inbox, m.outbox = m.addReader(true), m.addReader(true)
				for range 500 {
					m.step()
				}
				m.restart()
				for _, id := range m.ids() {
					m.check(id)
					m.release(id, m.backlog(id))
				}
				m.reopen()
				if m.tidy(); m.storedBytes() > emptyStoreBytes {
					t.Errorf("%d bytes are left when all is released", m.storedBytes())
				}
			})
		})
	}
}
