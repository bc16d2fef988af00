package store_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/store"
)

func memoryRig(t *testing.T) (*rig, *store.Memory) {
	t.Helper()
	kv := store.NewMemory()
	return newRig(t, func() (store.KV, error) { return kv, nil }), kv
}

func content(r *rig, kv store.KV) (keys, values [][]byte) {
	r.must(kv.Scan([]byte{0}, []byte{0xff}, func(key, value []byte) bool {
		keys, values = append(keys, bytes.Clone(key)), append(values, bytes.Clone(value))
		return true
	}))
	return keys, values
}

func (r *rig) overwrite(kv store.KV, key, value []byte) {
	var batch store.Batch
	batch.Set(key, value)
	r.must(kv.Write(&batch, true))
}

// site has one reader of everything and one of a part, in segments and in the tail.
type site struct {
	*rig
	all, some core.ReaderID
	payloads  map[core.Seq][]byte
	somes     map[core.Seq]bool
}

func (s *site) add(commits int) {
	for range commits {
		first := len(s.payloads) + 1
		messages := readings(first, 301)
		messages[7].Payload = bytes.Repeat(messages[7].Payload, 3000*(first%4/3)+1)
		change := durably(messages[:200], s.all)
		change.Appends = append(change.Appends, durably(messages[200:], s.all, s.some).Appends...)
		s.commit(change)
		for i := range messages {
			s.payloads[core.Seq(first+i)], s.somes[core.Seq(first+i)] = messages[i].Payload, i >= 200
		}
	}
}

func newSite(r *rig) *site {
	return &site{rig: r, all: r.NewReader(), some: r.NewReader(), payloads: map[core.Seq][]byte{}, somes: map[core.Seq]bool{}}
}

// drain reads and releases all that is left, which must be what the reader was given, and returns how many that is.
func (s *site) drain(id core.ReaderID) int {
	entries := s.backlog(id)
	for _, e := range entries {
		if !bytes.Equal(e.Payload, s.payloads[e.Seq]) || id == s.some && !s.somes[e.Seq] {
			s.t.Fatalf("reader %d was never given this message %d", id, e.Seq)
		}
	}
	s.release(id, entries)
	return len(entries)
}

func TestAnyKeysMayBeLostOrGoBack(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 1))
			r, kv := memoryRig(t)
			s := newSite(r)
			s.add(9)
			oldKeys, oldValues := content(r, kv)
			s.release(s.all, s.backlog(s.all)[:1500])
			s.add(9)
			r.close()
			keys, _ := content(r, kv)
			for range 1 + random.IntN(6) {
				if i := random.IntN(len(oldKeys)); random.IntN(2) == 0 {
					r.overwrite(kv, oldKeys[i], oldValues[i])
				} else {
					r.overwrite(kv, keys[random.IntN(len(keys))], nil)
				}
			}
			r.overwrite(kv, []byte(store.DamageKey), []byte{1})
			r.must(r.open())
			r.KeepOnly([]core.ReaderID{s.all, s.some})
			if n := s.drain(s.all) + s.drain(s.some); n == 0 {
				t.Error("everything was lost")
			}
			fresh := r.NewReader()
			r.commit(durably(readings(0, 3000), fresh))
			r.reopen()
			if got := r.backlog(fresh); len(got) != 3000 {
				t.Errorf("a new reader has %d messages", len(got))
			}
			r.KeepOnly(nil)
			r.tidy()
			report, err := store.Inspect(kv, store.Visitor{})
			if r.must(err); report.ProblemCount > 0 || r.storedBytes() > emptyStoreBytes {
				t.Errorf("%d bytes are left: %+v", r.storedBytes(), report)
			}
		})
	}
}

func TestDamageCostsOnlyTheDamagedPartAndIsCounted(t *testing.T) {
	for _, c := range []struct {
		name      string
		kind      byte
		announced bool
		mostLost  int
	}{
		{"a claim on a whole segment", 'K', true, 0}, {"a list of holders", 'M', true, 0}, {"the counters", 'B', true, 0},
		{"a segment", 'S', true, 1700}, {"a segment, unnoticed", 'S', false, 1700}, {"a chunk, unnoticed", 'T', false, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			r, kv := memoryRig(t)
			s := newSite(r)
			s.add(18)
			r.close()
			keys, values := content(r, kv)
			i := slices.IndexFunc(keys, func(key []byte) bool { return key[0] == c.kind })
			values[i][len(values[i])/2] ^= 4
			if r.overwrite(kv, keys[i], values[i]); c.announced {
				r.overwrite(kv, keys[i], nil)
				r.overwrite(kv, []byte(store.DamageKey), []byte{1})
			}
			if report, err := store.Inspect(kv, store.Visitor{}); err != nil || report.ProblemCount == 0 {
				t.Errorf("inspecting found nothing: %v", err)
			}
			r.must(r.open())
			var counted atomic.Int64
			r.OnDrop(func(id core.ReaderID, reason core.DropReason, n int64) {
				if id == s.all && reason == core.DropDamaged {
					counted.Add(n)
				}
			})
			lost := len(s.payloads) - s.drain(s.all)
			if lost > c.mostLost || int64(lost) != counted.Load() {
				t.Errorf("lost %d messages and counted %d", lost, counted.Load())
			}
		})
	}
}

func TestSegmentsThatLoseAllTheirReadersAreCounted(t *testing.T) {
	r, kv := memoryRig(t)
	s := newSite(r)
	s.add(18)
	r.close()
	keys, _ := content(r, kv)
	for _, key := range keys {
		if key[0] == 'K' || key[0] == 'M' {
			r.overwrite(kv, key, nil)
		}
	}
	r.overwrite(kv, []byte(store.DamageKey), []byte{1})
	var log bytes.Buffer
	r.options.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r.must(r.open())
	lost := len(s.payloads) - s.drain(s.all)
	r.close()
	if want := fmt.Sprintf("messages_lost_at_least=%d\n", lost); lost == 0 || !strings.Contains(log.String(), want) {
		t.Errorf("want %q in the log:\n%s", want, &log)
	}
}

func TestInspectShowsEachMessageOnceWithItsReaders(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		s := newSite(r)
		s.add(10)
		next := core.Seq(1)
		report, err := store.Inspect(r.kv, store.Visitor{Message: func(m *store.Stored) error {
			if m.ID != r.ID(next) || !bytes.Equal(m.Payload, s.payloads[next]) || slices.Contains(m.Readers, s.some) != s.somes[next] {
				return fmt.Errorf("in place of message %d: %v for %v", next, m.ID, m.Readers)
			}
			next++
			return nil
		}})
		if r.must(err); report.ProblemCount > 0 || report.Messages != int64(len(s.payloads)) {
			t.Errorf("got %+v", report)
		}
	})
}
