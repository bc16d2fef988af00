package store

import (
	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/pack"
)

// Oldest implements core.Cursor. It shares no state with Read.
func (c *cursor) Oldest() (at core.Millis, found bool) {
	l := c.log
	if held, err := l.claimFrom(c.id, 0); held != nil && err == nil {
		if s, err := l.cachedSegment(held.segment); err == nil && len(s.From(held.seqs[0].low)) > 0 {
			return pack.Time(s.Record(s.From(held.seqs[0].low)[0])), true
		}
	}
	l.view.RLock()
	defer l.view.RUnlock()
	if c.reader == nil || len(c.reader.pending) == 0 {
		return 0, false
	}
	return pack.Time(l.tail.slot(c.reader.pending[0].low).record), true
}
