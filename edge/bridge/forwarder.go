package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core"
)

const (
	firstRetry = 200 * time.Millisecond
	// windowBytes bounds what a cut link makes the bridge send twice.
	windowBytes = 1 << 20
	// slowestRate, in bytes a second, gives a large message on a slow link time to arrive.
	slowestRate = 1000
	// mostFlights keeps one withheld answer from letting the list of flights grow without end.
	mostFlights = 8192
)

// forwarder keeps a link up, and a window of messages on it in log order.
type forwarder struct {
	bridge  *Bridge
	sources []*source
	wake    signal
	entries [128]core.Entry
	change  core.Change
	answers []Answer

	// flights are the messages that have been read and not released, in order.
	// The first sent of them have gone out on the current link, numbered from firstNumber.
	flights     []flight
	sent        int
	firstNumber uint64
	unanswered  int
	bytes       int
	// progress is when the link last answered, or was given something to answer.
	progress time.Time
	// delivered is set once the current link has taken a message.
	delivered bool
	// refusals counts the links since the last delivery that ended with the oldest message refused.
	refusals int
}

type flight struct {
	source  *source
	seq     core.Seq
	size    int
	settled bool
	// refusal stands until the upstream takes a later message, which shows that it does not refuse everything.
	refusal error
}

func (f *forwarder) run(ctx context.Context) {
	b := f.bridge
	in := &Inlet{bridge: b, room: newSignal(), link: f.wake}
	for backoff := firstRetry; ; backoff = min(2*backoff, b.options.RetryMax) {
		link, err := b.options.Uplink.Connect(ctx, in, f.wake)
		if err == nil {
			began := time.Now()
			b.logger.Info("bridge connected", "window", link.Window())
			b.connected.Store(true)
			if len(f.flights) == 0 {
				b.linkError.Store(nil)
			}
			err = f.forward(ctx, link)
			b.connected.Store(false)
			link.Close()
			if f.delivered || time.Since(began) > b.options.RetryMax {
				backoff = firstRetry
			}
			f.rewind()
		}
		if ctx.Err() != nil {
			return
		}
		if last := b.linkError.Swap(new(err.Error())); last == nil || *last != err.Error() {
			b.logger.Warn("bridge is down; storing and retrying", "error", err)
		}
		backoff = min(backoff, b.options.RetryMax)
		if !sleep(ctx, backoff/2+time.Duration(b.options.Jitter.Int64N(int64(backoff/2)+1))) {
			return
		}
	}
}

// forward uses a link until it fails.
func (f *forwarder) forward(ctx context.Context, link Link) error {
	deadline := time.NewTimer(f.bridge.options.Patience)
	defer deadline.Stop()
	for {
		more, err := f.fill(link)
		if errors.Is(err, core.ErrNotYet) {
			more, err = false, nil
		}
		var linkErr error
		f.answers, linkErr = link.Poll(f.answers[:0])
		err = cmp.Or(f.settle(), linkErr, err, ctx.Err())
		f.bridge.commit(ctx, &f.change, f.wake)
		if err != nil {
			return err
		}
		if more || len(f.answers) > 0 {
			continue
		}
		var expired <-chan time.Time
		if f.sent > 0 {
			left := f.patience() - time.Since(f.progress)
			if left <= 0 {
				return cmp.Or(f.flights[0].refusal, fmt.Errorf("the upstream has not acknowledged a message in %v", f.patience().Round(time.Second)))
			}
			deadline.Reset(left)
			expired = deadline.C
		}
		select {
		case <-f.wake:
		case <-expired:
		case <-ctx.Done():
		}
	}
}

// patience is how long the oldest message may keep the window from moving.
func (f *forwarder) patience() time.Duration {
	if oldest := &f.flights[0]; oldest.refusal == nil {
		return f.bridge.options.Patience + time.Duration(oldest.size)*time.Second/slowestRate
	}
	return f.bridge.options.RetryMax
}

// rewind makes ready to send again, in order, what the last link left unsettled.
func (f *forwarder) rewind() {
	if f.delivered {
		f.refusals = 0
	} else if len(f.flights) > 0 && f.flights[0].refusal != nil {
		f.refusals++
	}
	f.flights = slices.DeleteFunc(f.flights, func(fl flight) bool { return fl.settled })
	for i := range f.flights {
		f.flights[i].refusal = nil
	}
	f.sent, f.firstNumber, f.unanswered, f.bytes, f.delivered = 0, 0, 0, 0, false
}

// reach is how many messages may be sent from the oldest unsettled one on. An upstream that refuses
// everything must not be sent the backlog over and over, yet one that it would take may lie far ahead:
// so the attempts reach 8, 16, 8, 32, 8, 16, 8, 64 messages and so on, which is about 50 on average.
func (f *forwarder) reach() int {
	const least = 8
	if f.delivered || f.refusals == 0 {
		return mostFlights
	}
	return least * min(f.refusals&-f.refusals, mostFlights/least)
}

// fill sends one batch, if the window has room, and reports whether there may be more to send.
func (f *forwarder) fill(link Link) (more bool, err error) {
	room := min(link.Window()-f.unanswered, f.reach()-f.sent, len(f.entries))
	if room <= 0 || f.bytes >= windowBytes {
		return false, nil
	}
	defer clear(f.entries[:room])
	if f.sent == 0 {
		f.progress = time.Now()
	}
	if f.sent < len(f.flights) {
		return true, f.resend(link, room)
	}
	for _, s := range f.sources {
		if !s.opened.Load() {
			break
		}
		if n, err := s.cursor.Read(s.next, f.entries[:room]); n > 0 || err != nil {
			return true, cmp.Or(err, f.sendNew(link, s, f.entries[:n]))
		}
	}
	return false, nil
}

func (f *forwarder) sendNew(link Link, s *source, entries []core.Entry) (err error) {
	for i := 0; i < len(entries) && f.bytes < windowBytes && err == nil; i++ {
		e := &entries[i]
		if s.next = e.Seq + 1; !f.dropExpired(s, e) {
			f.flights = append(f.flights, flight{source: s, seq: e.Seq, size: e.Size()})
			err = f.send(link, e)
		}
	}
	return err
}

func (f *forwarder) resend(link Link, room int) error {
	for ; room > 0 && f.sent < len(f.flights) && f.bytes < windowBytes; room-- {
		fl := &f.flights[f.sent]
		e, err := f.reread(fl)
		if err != nil {
			return err
		}
		if e == nil || f.dropExpired(fl.source, e) {
			f.flights = slices.Delete(f.flights, f.sent, f.sent+1)
		} else if err := f.send(link, e); err != nil {
			return err
		}
	}
	return nil
}

// reread returns nil if the store no longer has the message.
func (f *forwarder) reread(fl *flight) (*core.Entry, error) {
	var one [1]core.Entry
	if n, err := fl.source.cursor.Read(fl.seq, one[:]); n == 0 || one[0].Seq != fl.seq {
		return nil, err
	}
	return &one[0], nil
}

func (f *forwarder) dropExpired(s *source, e *core.Entry) bool {
	if !e.Lapsed {
		return false
	}
	f.bridge.feed.CountDrop(core.DropExpired, 1)
	f.change.Releases = append(f.change.Releases, core.Release{Reader: s.reader, Seq: e.Seq})
	return true
}

func (f *forwarder) send(link Link, e *core.Entry) error {
	f.sent++
	f.unanswered++
	f.bytes += e.Size()
	return link.Send(&e.Message)
}

// settle acts on the answers. Only an acknowledgement releases a message; a refused one is kept.
func (f *forwarder) settle() (err error) {
	b := f.bridge
	lastTaken, taken := -1, int64(0)
	for _, answer := range f.answers {
		i := int(answer.Number - f.firstNumber)
		fl := &f.flights[i]
		fl.refusal = answer.Refusal
		f.unanswered--
		f.bytes -= fl.size
		switch {
		case answer.Refusal == nil:
			f.change.Releases = append(f.change.Releases, core.Release{Reader: fl.source.reader, Seq: fl.seq})
			fl.settled, lastTaken = true, max(lastTaken, i)
			taken++
		case answer.Final:
			err = errors.Join(err, f.putAside(fl))
		}
	}
	for i := range max(lastTaken, 0) {
		if fl := &f.flights[i]; fl.refusal != nil && !fl.settled {
			err = errors.Join(err, f.putAside(fl))
		}
	}
	if taken > 0 {
		f.delivered = true
		b.forwarded.Add(taken)
		b.linkError.Store(nil)
	}
	done := 0
	for done < f.sent && f.flights[done].settled {
		done++
	}
	if done > 0 {
		f.flights, f.sent, f.firstNumber = slices.Delete(f.flights, 0, done), f.sent-done, f.firstNumber+uint64(done)
		f.progress = time.Now()
	}
	return err
}

func (f *forwarder) putAside(fl *flight) error {
	e, err := f.reread(fl)
	if e != nil {
		f.bridge.putAside(fl.source, e, fl.refusal, &f.change)
	}
	fl.settled = err == nil
	return err
}
