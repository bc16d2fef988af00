package store_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/store"
	"github.com/sluicemq/sluice/store/pebblekv"
)

// emptyStoreBytes is more than the keys of a store with no messages take.
const emptyStoreBytes = 200

func TestEveryFieldSurvivesTheTailASegmentAndARestart(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		want := core.Message{
			Topic: []byte("a/b"), Payload: []byte{0, 1}, Time: 77, Expires: 99, QoS: core.ExactlyOnce, Retain: true, Replayed: true,
			Headers:    core.Headers(nil).Append(core.HeaderReplyTo, []byte("c")),
			Properties: core.Properties(nil).Append([]byte("n"), core.IntValue(-4)),
		}
		id := r.NewReader()
		r.commit(durably([]core.Message{want}, id))
		for _, step := range []func(){func() {}, r.reopen, func() { r.commit(durably(readings(0, 3000), id)) }, r.reopen} {
			step()
			if got := r.backlog(id)[0].Message; !reflect.DeepEqual(got, want) {
				t.Fatalf("got %+v", got)
			}
		}
	})
}

func TestABacklogIsStoredOnceCompressedAndGoesWithItsLastClaim(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		const n = 20_000
		a, b := r.NewReader(), r.NewReader()
		for i := 0; i < n; i += 200 {
			r.commit(durably(readings(i, 200), a, b))
		}
		full := r.storedBytes()
		if raw := n * readings(n, 1)[0].Size(); full > raw/5 {
			t.Errorf("%d bytes of messages take %d", raw, full)
		}
		r.release(a, r.backlog(a))
		if got := len(r.backlog(b)); got != n {
			t.Fatalf("the other reader has %d", got)
		}
		r.release(b, r.backlog(b))
		if r.tidy(); r.storedBytes() > emptyStoreBytes {
			t.Errorf("%d of %d bytes are left", r.storedBytes(), full)
		}
	})
}

func TestAStragglerPinsOnlyItself(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		id := r.NewReader()
		for i := 0; i < 20_000; i += 2000 {
			r.commit(durably(readings(i, 2000), id))
		}
		c := r.cursor(id)
		all := r.readAll(c, 0)
		straggler := all[5000]
		for part := range slices.Chunk(slices.Delete(all, 5000, 5001), 700) {
			r.release(id, part)
		}
		if r.tidy(); r.storedBytes() > emptyStoreBytes+400 {
			t.Errorf("one message pins %d bytes", r.storedBytes())
		}
		r.reopen()
		if got := r.backlog(id); len(got) != 1 || !reflect.DeepEqual(got[0], straggler) {
			t.Errorf("got %+v, want %+v", got, straggler)
		}
	})
}

func TestWhatOnlyLiveReadersWantIsNeverWritten(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		id := r.NewReader()
		c := r.cursor(id)
		before, next := r.kv.writes.Load(), core.Seq(0)
		for i := range 100 {
			messages := readings(i, 200)
			messages[0].Payload = make([]byte, 2*core.LargePayload)
			r.commit(core.Change{Appends: []core.Append{{Messages: messages, Readers: []core.ReaderID{id}}}})
			got := r.readAll(c, next)
			if len(got) != 200 {
				t.Fatalf("read %d", len(got))
			}
			next = got[199].Seq + 1
			r.release(id, got)
		}
		c.Close()
		r.commit(core.Change{Forgets: []core.ReaderID{id}})
		if n := r.kv.writes.Load() - before; n != 0 {
			t.Errorf("%d writes", n)
		}
	})
}

func TestABroadcastCostsNoKeyPerReaderUntilItIsSealed(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		readers := make([]core.ReaderID, 10_000)
		for i := range readers {
			readers[i] = r.NewReader()
		}
		before := r.kv.keys.Load()
		for i := range 10 {
			r.commit(durably(readings(i, 1), readers...))
		}
		if n := r.kv.keys.Load() - before; n > 30 {
			t.Errorf("ten commits wrote %d keys", n)
		}
		r.commit(durably(readings(10, 1500), readers...))
		r.reopen()
		if got := len(r.backlog(readers[7777])); got != 1510 {
			t.Errorf("a reader has %d", got)
		}
		r.KeepOnly(nil)
		if r.tidy(); r.storedBytes() > emptyStoreBytes {
			t.Errorf("%d bytes are left", r.storedBytes())
		}
	})
}

func TestIDsAreStableAndNeverReused(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		id := r.NewReader()
		r.commit(durably(readings(0, 1), id))
		first := r.ID(r.backlog(id)[0].Seq)
		r.reopen()
		r.commit(durably(readings(1, 3000), id))
		r.reopen()
		all := r.backlog(id)
		if got := r.ID(all[0].Seq); got != first {
			t.Errorf("%v became %v", first, got)
		}
		if later := r.ID(all[1].Seq); later.Store != first.Store || later.Epoch == first.Epoch {
			t.Errorf("the next run's %v follows %v", later, first)
		}
		if r.NewReader() <= id {
			t.Error("a reader's id was handed out again")
		}
	})
}

func TestRecordsAndRetainedMessagesShowBeforeTheyAreSynced(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		large := bytes.Repeat([]byte("x"), 5*core.LargePayload)
		retain := func(name string, payload []byte) *core.Message {
			return &core.Message{Topic: []byte(name), Payload: payload}
		}
		r.commit(core.Change{
			Records: []core.Record{{Key: "a1", Value: []byte("old")}, {Key: "a3", Value: []byte("gone")}, {Key: "b", Value: []byte("b")}},
			Retains: []*core.Message{retain("t/1", large), retain("t/3", []byte("gone")), retain("tt", []byte("other"))},
		})
		r.Apply(&core.Change{
			Records: []core.Record{{Key: "a1", Value: []byte("new")}, {Key: "a2", Value: []byte("added")}, {Key: "a3"}},
			Retains: []*core.Message{retain("t", []byte("parent")), retain("t/1", []byte("new")), retain("t/2", large), retain("t/3", nil)},
		})
		for range 2 {
			var got []string
			r.must(r.Records("a", func(key string, value []byte) bool {
				got = append(got, key+"="+string(value))
				return true
			}))
			for after, more := "", true; more; {
				var err error
				after, more, err = r.Retained("t/#", after, func(m *core.Message) bool {
					got = append(got, fmt.Sprintf("%s=%d", m.Topic, len(m.Payload)))
					return false
				})
				r.must(err)
			}
			if want := []string{"a1=new", "a2=added", "t=6", "t/1=3", "t/2=327680"}; !slices.Equal(got, want) {
				t.Fatalf("got %q", got)
			}
			r.reopen()
		}
		r.commit(core.Change{Retains: []*core.Message{retain("t/2", nil)}})
		if r.storedBytes() > emptyStoreBytes {
			t.Errorf("replaced payloads left %d bytes", r.storedBytes())
		}
	})
}

func TestRoomRunsOutAtTheQuotaAndComesBack(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		r.options.Quota = 32 << 20
		r.reopen()
		id := r.NewReader()
		for r.Room() == core.Plenty {
			payload := make([]byte, 50_000)
			rand.Read(payload)
			r.commit(durably([]core.Message{{Topic: []byte("t"), Payload: payload}}, id))
		}
		if usage := r.kv.Usage(); usage > r.options.Quota || r.storedBytes() < 8<<20 {
			t.Errorf("full at %d bytes, of which %d are content", usage, r.storedBytes())
		}
		woken := make(signal, 1)
		r.release(id, r.backlog(id))
		for room := r.Room(); room != core.Plenty; room = r.Room() {
			r.AwaitRoom(room, woken)
			r.await(woken)
		}
	})
}

func TestANewerFormatIsRefusedByName(t *testing.T) {
	eachBackend(t, func(t *testing.T, r *rig) {
		r.commit(core.Change{})
		var batch store.Batch
		batch.Set([]byte("A"), []byte{store.FormatVersion + 1})
		r.must(r.kv.Write(&batch, true))
		r.close()
		err := r.open()
		if _, ok := errors.AsType[*store.NewerFormatError](err); !ok || !strings.Contains(err.Error(), fmt.Sprint("format version ", store.FormatVersion+1)) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAFolderInUseIsNamedAsLocked(t *testing.T) {
	dir, logger := t.TempDir(), slog.New(slog.DiscardHandler)
	r := newRig(t, func() (store.KV, error) { return pebblekv.Open(vfs.Default, dir, logger) })
	if _, err := r.openKV(); !errors.Is(err, pebblekv.ErrLocked) {
		t.Errorf("got %v", err)
	}
}
