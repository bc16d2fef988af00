package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/core"
)

// mostFailures in a row are set aside. More suggest that the stage is broken and not the messages.
const mostFailures = 32

// pipeline runs the stages on each message and chooses its lane, as soon as it is stored, whether or not the link
// is up, so that what they drop takes no disk during an outage.
type pipeline struct {
	bridge  *Bridge
	inbox   *source
	wake    core.Signal
	entries [128]core.Entry
	change  core.Change
	shown   core.Message

	failures int
	// While holding, nothing is settled, and later messages are only tried, from probe on. If one of
	// them works then the stages do, and the messages before it may all be set aside.
	holding  bool
	probe    core.Seq
	worksFor core.Seq
}

func (p *pipeline) run(ctx context.Context) {
	b := p.bridge
	for ctx.Err() == nil {
		from := p.inbox.next
		if p.holding {
			from = p.probe
		}
		n, err := p.inbox.cursor.Read(from, p.entries[:])
		switch {
		case err != nil && !errors.Is(err, core.ErrNotYet):
			b.logger.Error("could not read the backlog", "error", err)
			sleep(ctx, time.Second)
		case n == 0:
			p.wake.Wait(ctx)
		default:
			p.process(ctx, p.entries[:n])
			b.commit(ctx, &p.change, p.wake)
			clear(p.entries[:n])
		}
	}
}

func (p *pipeline) process(ctx context.Context, entries []core.Entry) {
	b := p.bridge
	now := b.store.Clock().Stamp()
	for i := 0; i < len(entries) && ctx.Err() == nil; i++ {
		e := &entries[i]
		if !p.holding && e.Lapsed {
			b.feed.CountDrop(core.DropExpired, 1)
			p.release(e)
			continue
		}
		verdict, err := p.judge(e.Message, now)
		switch {
		case p.holding && err == nil:
			p.holding, p.worksFor = false, e.Seq
			b.stageError.Store(nil)
			return
		case p.holding:
			p.probe = e.Seq + 1
		case err != nil && p.failures >= mostFailures && e.Seq > p.worksFor:
			p.holding, p.probe = true, e.Seq+1
			b.stageError.Store(new("a plugin fails on every message: " + err.Error()))
			b.logger.Error("a plugin fails on every message; holding the backlog until it handles one", "error", err)
		case err != nil:
			p.failures++
			b.putAside(p.inbox, e, err, &p.change)
			p.inbox.next = e.Seq + 1
		case verdict == core.Pass:
			connected := b.connected.Load()
			lane := b.options.Topics.lane(&e.Message, connected && b.options.LiveFirst && e.Time >= core.Millis(b.connectedAt.Load()))
			p.change.Transfers = append(p.change.Transfers, core.Transfer{From: b.feed.Inbox, To: b.feed.Lane(int(lane)), Seq: e.Seq})
			// While nobody waits for it, it can ride in a commit that is made anyway.
			p.change.Urgent = p.change.Urgent || connected && (b.options.Linger == 0 || lane == LaneAlarms)
			p.failures, p.inbox.next = 0, e.Seq+1
		default:
			p.failures = 0
			b.filtered.Add(1)
			p.release(e)
		}
	}
}

func (p *pipeline) release(e *core.Entry) {
	p.change.Releases = append(p.change.Releases, core.Release{Reader: p.bridge.feed.Inbox, Seq: e.Seq})
	p.inbox.next = e.Seq + 1
}

// judge shows the stages a message with its time on the wall clock, which is the only one that they know.
func (p *pipeline) judge(m core.Message, now core.Stamp) (core.Verdict, error) {
	p.shown = m
	p.shown.Time += now.Wall - now.Steady
	defer func() { p.shown = core.Message{} }()
	for _, stage := range p.bridge.options.Stages {
		if verdict, err := stage.Handle(&p.shown); err != nil {
			return core.Drop, fmt.Errorf("plugin %q: %w", stage.Name(), err)
		} else if verdict == core.Drop {
			return core.Drop, nil
		}
	}
	return core.Pass, nil
}
