// Package core is the broker itself, with no sockets and no files: messages, routing,
// sessions, acknowledgement and redelivery. It never asks which protocol a client speaks.
package core

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core/topic"
)

// Broker routes messages between sessions and feeds.
//
// Locks are taken in this order: lifecycle, Session.mu, routing, retaining, group.mu, and
// last the store's and the clients' own. Publishing takes only routing, for reading.
type Broker struct {
	store  Store
	clock  *Clock
	logger *slog.Logger
	drops  dropCounts

	// lifecycle orders connecting, leaving, subscribing and expiring.
	lifecycle   sync.Mutex
	named       map[string]*Session
	groupsNamed map[string]*group
	deadline    *time.Timer
	deadlineAt  Millis
	stopped     bool

	// An absent session is in memory only as its routes; the rest of it stays in the store.
	routing sync.RWMutex
	routes  topic.Index[route]
	present map[ReaderID]*Session
	groups  map[ReaderID]*group
	feeds   map[ReaderID]*Feed

	// retaining is held for reading while a retained message is replaced, and for writing
	// while some are replayed, so that a replay never follows a newer value with an older one.
	retaining sync.RWMutex

	publications sync.Pool
	batches      sync.Pool
}

// Open starts a broker on what the store holds. Clients that were connected when the last run
// ended count as having left now. The feeds are open before any of their wills is published.
func Open(store Store, feeds []FeedSpec, logger *slog.Logger) (*Broker, error) {
	b := &Broker{
		store: store, clock: store.Clock(), logger: logger,
		named: map[string]*Session{}, groupsNamed: map[string]*group{},
		present: map[ReaderID]*Session{}, groups: map[ReaderID]*group{}, feeds: map[ReaderID]*Feed{},
		publications: sync.Pool{New: func() any { return new(publication) }},
		batches:      sync.Pool{New: func() any { return new(batch) }},
	}
	b.lifecycle.Lock()
	defer b.lifecycle.Unlock()

	living, err := b.openFeeds(feeds)
	if err != nil {
		return nil, err
	}
	var cutOff []string
	err = eachRecord(store, prefixSession, func(name string, r *sessionRecord) {
		living = append(living, r.Reader)
		if r.Present {
			cutOff = append(cutOff, name)
		}
	})
	if err != nil {
		return nil, err
	}
	if err := b.restoreRoutes(); err != nil {
		return nil, err
	}
	for id := range b.groups {
		living = append(living, id)
	}
	slices.Sort(living)
	store.KeepOnly(living)

	for _, name := range cutOff {
		r, err := b.loadRecord(name)
		if err != nil {
			return nil, err
		}
		r.Present, r.Left = false, b.clock.Now()
		if _, err := b.settleStored(name, r); err != nil {
			return nil, err
		}
	}
	b.wakeAt(b.clock.Now())
	return b, nil
}

// Stop refuses new sessions and stops all timers. Sessions that leave afterwards
// keep their wills for the next start, when subscribers can be given them.
func (b *Broker) Stop() {
	b.lifecycle.Lock()
	defer b.lifecycle.Unlock()
	b.stopped = true
	b.deadline.Stop()
}

// Store returns the store that the broker was opened on.
func (b *Broker) Store() Store { return b.store }
