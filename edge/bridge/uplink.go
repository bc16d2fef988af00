package bridge

import (
	"context"
	"sync/atomic"

	"github.com/sluicemq/sluice/core"
)

// Uplink reaches one kind of upstream. It only sends and reports: reading, windows and retries are the bridge's.
type Uplink interface {
	// Connect returns a link that is ready to send. The link wakes w whenever Poll has something to do.
	// Ending ctx breaks the link.
	Connect(ctx context.Context, in *Inlet, w core.Waker) (Link, error)
}

// Link is one connection upstream. One goroutine uses it.
type Link interface {
	// Window is the most messages that may be unanswered.
	Window() int
	// Send queues a message, which is answered later. Messages are numbered from zero in the order sent.
	Send(m *core.Message) error
	// Poll writes what is queued, keeps the link alive, and appends the answers that have come.
	// It returns those that came before a failure along with the failure.
	Poll(answers []Answer) ([]Answer, error)
	Close()
}

// Answer is what became of a message.
type Answer struct {
	Number uint64
	// Refusal is nil if the upstream has the message.
	Refusal error
	// Final is set if the refusal is about this message alone, so that sending it again cannot help.
	Final bool
}

// Inlet is how an uplink hands over the messages that it receives.
type Inlet struct {
	bridge      *Bridge
	room        signal
	link        core.Waker
	mayHaveRoom atomic.Bool
}

// Now returns the time to give a received message.
func (in *Inlet) Now() core.Millis { return in.bridge.store.Clock().Now() }

// Publish returns how many messages were taken, which may be acknowledged upstream once Synced
// says so of the ticket. It waits for a slow disk but not for a full one: the link has to go on
// reading, because the answers that free the room come the same way.
func (in *Inlet) Publish(ctx context.Context, messages []core.Message) (taken int, ticket core.Ticket) {
	for in.bridge.store.Congested(in.room) {
		if !in.room.wait(ctx) {
			return 0, 0
		}
	}
	if messages[0].QoS > core.AtMostOnce {
		in.mayHaveRoom.Store(false)
	}
	taken, ticket = in.bridge.feed.Publish(messages, in)
	in.bridge.received.Add(int64(taken))
	return taken, ticket
}

// Wake implements core.Waker.
func (in *Inlet) Wake() {
	in.mayHaveRoom.Store(true)
	in.link.Wake()
}

// HasRoom reports whether there may be room again for what Publish last left. The link is woken when that changes.
func (in *Inlet) HasRoom() bool { return in.mayHaveRoom.Load() }

// Borrow waits for the memory to read a packet into that is longer than core.LargePayload. It returns nil if ctx ends first.
func (in *Inlet) Borrow(ctx context.Context, size int) []byte {
	for {
		if buffer := in.bridge.budget.Borrow(size, core.ForReceiving, in.room); buffer != nil {
			return buffer
		}
		if !in.room.wait(ctx) {
			in.bridge.budget.Cancel(in.room)
			return nil
		}
	}
}

// Synced reports whether a commit is on disk. If not, w is woken when it is.
func (in *Inlet) Synced(ticket core.Ticket, w core.Waker) bool {
	if ticket <= in.bridge.store.Synced() {
		return true
	}
	in.bridge.store.Notify(ticket, w)
	return false
}

// Retains reports whether this broker has a retained message for a topic.
func (in *Inlet) Retains(name []byte) (found bool, err error) {
	_, _, err = in.bridge.store.Retained(string(name), "", func(*core.Message) bool {
		found = true
		return false
	})
	return found, err
}

// CountDrop records a received message that could not be taken.
func (in *Inlet) CountDrop(reason core.DropReason) { in.bridge.feed.CountDrop(reason, 1) }
