package mqtt

import (
	"slices"

	"github.com/sluicemq/sluice/core"
)

// mostHeldBytes of replies may wait for the disk before the client is no longer read.
const mostHeldBytes = 16 << 10

// replies holds packets back, in order, until the commits that they vouch for are synced.
type replies struct {
	held  []byte
	marks []mark
	// notified is the last ticket that the store has been asked to announce.
	notified core.Ticket
}

// mark says that the held bytes before end may go once the ticket is synced.
type mark struct {
	end    int
	ticket core.Ticket
}

func (c *client) reply(after core.Ticket, packet []byte) {
	c.replies.held = append(c.replies.held, packet...)
	c.replies.seal(after)
}

// seal makes all that was appended to held since the last mark wait for a ticket.
func (r *replies) seal(after core.Ticket) {
	if n := len(r.marks); n > 0 && r.marks[n-1].ticket >= after {
		r.marks[n-1].end = len(r.held)
	} else {
		r.marks = append(r.marks, mark{len(r.held), after})
	}
}

func (c *client) sendReplies(synced core.Ticket) {
	r, due := &c.replies, 0
	for due < len(r.marks) && r.marks[due].ticket <= synced {
		due++
	}
	if due > 0 {
		end := r.marks[due-1].end
		c.conn.Lock().Add(r.held[:end], nil, 0)
		c.greeted = true // the first reply is CONNACK
		c.conn.Release()
		r.held, r.marks = slices.Delete(r.held, 0, end), slices.Delete(r.marks, 0, due)
		for i := range r.marks {
			r.marks[i].end -= end
		}
		const mostKept = 256
		if len(r.held) == 0 && cap(r.held) > mostKept {
			r.held = nil
		}
	}
	if len(r.marks) > 0 && r.marks[0].ticket != r.notified {
		r.notified = r.marks[0].ticket
		c.server.store.Notify(r.notified, c)
	}
}
