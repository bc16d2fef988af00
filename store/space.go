package store

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core"
)

// space tracks the key-value store's usage against the quota.
type space struct {
	quota      int64
	measured   int64 // usage when last asked
	written    int64 // bytes written since
	known      bool
	recheck    *time.Timer
	reclaiming atomic.Bool
	reclaimers sync.WaitGroup
}

// garbage is the range of segments and of bodies deleted since space was last reclaimed.
type garbage map[byte]span

func (g *garbage) note(kind byte, number uint64) {
	if *g == nil {
		*g = garbage{}
	}
	had, found := (*g)[kind]
	if !found {
		had = one(number)
	}
	(*g)[kind] = span{min(had.low, number), max(had.high, number+1)}
}

func (s *space) wrote(bytes int) { s.written += int64(bytes) }

func (s *space) stop() {
	if s.recheck != nil {
		s.recheck.Stop()
	}
	s.reclaimers.Wait()
}

// reserve is the part of the quota kept for draining and for the key-value store's own rewriting.
func (s *space) reserve() int64 { return min(max(s.quota/8, 8<<20), s.quota/2) }

func (s *space) room() core.Room {
	// A byte may be in a write-ahead log and in a table at once.
	switch free := s.quota - s.measured - 2*s.written; {
	case s.quota == 0 || free > s.reserve():
		return core.Plenty
	case free > s.reserve()/2:
		return core.Full
	default:
		return core.Exhausted
	}
}

// reviewSpace runs after each commit. While room is short it frees what has been deleted and looks again.
func (l *Log) reviewSpace() {
	s := &l.space
	if s.quota > 0 && (!s.known || s.room() != core.Plenty || l.Room() != core.Plenty) {
		s.measured, s.written, s.known = l.kv.Usage(), 0, true
	}
	room := s.room()
	if room != core.Plenty {
		l.reclaim()
		if s.recheck == nil {
			s.recheck = time.AfterFunc(lazyDelay, l.hurry)
		}
		s.recheck.Reset(lazyDelay)
	}
	if room != l.Room() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.setRoom(room)
	}
}

func (l *Log) reclaim() {
	s, dead := &l.space, l.writer.garbage
	if len(dead) == 0 || !s.reclaiming.CompareAndSwap(false, true) {
		return
	}
	l.writer.garbage = nil
	s.reclaimers.Go(func() {
		defer s.reclaiming.Store(false)
		for kind, numbers := range dead {
			if err := l.kv.Reclaim(key(kind, numbers.low), key(kind, numbers.high)); err != nil {
				l.logger.Warn("could not reclaim disk space", "error", err)
			}
		}
	})
}

func (l *Log) setRoom(room core.Room) {
	if had := core.Room(l.room.Swap(uint32(room))); room < had {
		l.awaitingRoom.wakeAll()
	}
}

func (l *Log) setFailure(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure = err; err != nil {
		l.setRoom(core.Exhausted)
		l.congestion.wakeAll()
	}
}

// Room implements core.Store.
func (l *Log) Room() core.Room { return core.Room(l.room.Load()) }

// AwaitRoom implements core.Store.
func (l *Log) AwaitRoom(had core.Room, w core.Waker) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.Room() < had {
		w.Wake()
		return
	}
	l.awaitingRoom.add(w)
}
