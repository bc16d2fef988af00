// Package bridge forwards stored messages to another broker, through a pipeline of stages and over any Uplink.
package bridge

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core"
)

// Options describe a bridge.
type Options struct {
	// Name is that of a feed that the broker was opened with.
	Name   string
	Uplink Uplink
	Stages []core.Stage
	// Patience is how long the upstream may leave a small message unanswered.
	Patience time.Duration
	// RetryMax is the longest wait between attempts to connect.
	RetryMax time.Duration
	// Jitter spreads the attempts of a fleet. The bridge becomes its only user.
	Jitter *rand.Rand
	Logger *slog.Logger
}

// Status is a bridge's state. The counts but Backlog are since the start.
type Status struct {
	Name      string
	Connected bool
	// Backlog is the messages that are stored and not yet acknowledged upstream.
	Backlog   int64
	Forwarded int64
	Filtered  int64
	SetAside  int64
	Received  int64
	// LastError is why the bridge last stalled, until it has recovered.
	LastError string
}

// Bridge is a running bridge.
type Bridge struct {
	options       Options
	logger        *slog.Logger
	store         core.Store
	feed          *core.Feed
	budget        *core.Budget
	inbox, outbox *source
	stop          context.CancelFunc
	running       sync.WaitGroup

	connected                               atomic.Bool
	forwarded, filtered, setAside, received atomic.Int64
	linkError, stageError                   atomic.Pointer[string]
}

// Start runs a bridge until it is closed.
func Start(broker *core.Broker, options Options) *Bridge {
	ctx, stop := context.WithCancel(context.Background())
	b := &Bridge{
		options: options, logger: options.Logger.With("bridge", options.Name),
		store: broker.Store(), budget: broker.Budget(), feed: broker.Feed(options.Name), stop: stop,
	}
	f := &forwarder{bridge: b, wake: newSignal()}
	b.outbox = b.openSource(b.feed.Outbox, f.wake)
	if len(options.Stages) == 0 {
		// The outbox has something only if there were stages in an earlier run, and then it is the older part.
		b.inbox = b.openSource(b.feed.Inbox, f.wake)
		f.sources = []*source{b.outbox, b.inbox}
	} else {
		p := &pipeline{bridge: b, wake: newSignal()}
		b.inbox = b.openSource(b.feed.Inbox, p.wake)
		f.sources = []*source{b.outbox}
		b.running.Go(func() { p.run(ctx) })
	}
	b.running.Go(func() { f.run(ctx) })
	return b
}

// Close stops the bridge. What is in flight is sent again at the next start.
func (b *Bridge) Close() {
	b.stop()
	b.running.Wait()
	b.inbox.cursor.Close()
	b.outbox.cursor.Close()
}

// Status returns the bridge's state.
func (b *Bridge) Status() Status {
	s := Status{
		Name: b.options.Name, Connected: b.connected.Load(),
		Backlog:   b.inbox.cursor.Backlog().Messages + b.outbox.cursor.Backlog().Messages,
		Forwarded: b.forwarded.Load(), Filtered: b.filtered.Load(), SetAside: b.setAside.Load(), Received: b.received.Load(),
	}
	if text := cmp.Or(b.stageError.Load(), b.linkError.Load()); text != nil {
		s.LastError = *text
	}
	return s
}

// putAside adds to change the moving of a message out of the flow, to be kept with the reason.
func (b *Bridge) putAside(from *source, e *core.Entry, reason error, change *core.Change) {
	m := e.Message
	m.Headers = slices.Clone(m.Headers).Append(core.HeaderSetAside, []byte(reason.Error()))
	change.Appends = append(change.Appends, core.Append{Messages: []core.Message{m}, Readers: []core.ReaderID{b.feed.Aside}, Durable: true})
	change.Releases = append(change.Releases, core.Release{Reader: from.reader, Seq: e.Seq})
	// The first, second, fourth and so on: a flood must not fill the log.
	if n := b.setAside.Add(1); n&(n-1) == 0 {
		b.logger.Warn("set a message aside", "topic", string(m.Topic), "reason", reason, "so_far", n)
	}
}

// commit applies a change and empties it. It waits while the store is congested, so that copies cannot pile up.
func (b *Bridge) commit(ctx context.Context, change *core.Change, wake signal) {
	if len(change.Releases)+len(change.Transfers) == 0 {
		return
	}
	copies := len(change.Appends) > 0
	b.store.Apply(change)
	change.Reset()
	for copies && b.store.Congested(wake) && wake.wait(ctx) {
		continue
	}
}

// source is a reader that the bridge takes messages from.
type source struct {
	reader core.ReaderID
	cursor core.Cursor
	next   core.Seq
	wake   signal
	// opened is set by the first wake-up, before which an empty read means nothing.
	opened atomic.Bool
}

func (b *Bridge) openSource(reader core.ReaderID, wake signal) *source {
	s := &source{reader: reader, wake: wake}
	s.cursor = b.store.Cursor(reader, s)
	return s
}

// Wake implements core.Waker.
func (s *source) Wake() {
	s.opened.Store(true)
	s.wake.Wake()
}

// signal is a core.Waker that a goroutine can wait on. Wake-ups merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

// Wake implements core.Waker.
func (s signal) Wake() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// wait reports whether it was woken before ctx ended.
func (s signal) wait(ctx context.Context) bool {
	select {
	case <-s:
		return true
	case <-ctx.Done():
		return false
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
