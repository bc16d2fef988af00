package bridge

import (
	"context"
	"errors"
	"time"

	"github.com/sluicemq/sluice/core"
)

// filtersReceived reports whether received messages go through a pipeline. Once they have, they always do,
// so that none can pass those that still wait in it when its last step is removed.
func (b *Bridge) filtersReceived() bool {
	key := b.recordKey("r")
	if len(b.options.ReceiveSteps) > 0 {
		b.store.Apply(&core.Change{Records: []core.Record{{Key: key, Value: []byte{1}}}})
		return true
	}
	value, err := b.store.Record(key)
	return value != nil || err != nil
}

// deliver publishes the received messages that have come through their pipeline.
func (b *Bridge) deliver(ctx context.Context, approved *source) {
	var entries [128]core.Entry
	for ctx.Err() == nil {
		n, err := approved.cursor.Read(approved.next, entries[:])
		if err != nil && !errors.Is(err, core.ErrNotYet) {
			b.logger.Error("could not read the received messages", "error", err)
			sleep(ctx, time.Second)
			continue
		}
		for i := range n {
			takeResume(&entries[i].Message)
		}
		taken := b.feed.Deliver(entries[:n], approved.wake)
		if taken > 0 {
			approved.next = entries[taken-1].Seq + 1
		}
		clear(entries[:n])
		if b.awaitCalm(ctx, approved.wake); taken < max(n, 1) {
			approved.wake.Wait(ctx)
		}
	}
}
