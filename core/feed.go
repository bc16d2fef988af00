package core

// FeedSpec asks for a feed.
type FeedSpec struct {
	Name string
	// Filters must be valid.
	Filters []string
	// Policy bounds the inbox and the outbox together.
	Policy
}

// Feed is a named durable reader for a bridge. It is given every message that its filters select,
// whatever the QoS, in one order, and none that it published itself.
type Feed struct {
	// Inbox is given the messages. Outbox and Aside are readers for its owner to hand them on to.
	Inbox, Outbox, Aside ReaderID

	name   string
	broker *Broker
}

// openFeeds starts those asked for. One that no longer is keeps its backlog.
func (b *Broker) openFeeds() error {
	var change Change
	known := map[string]bool{}
	err := eachRecord(b, prefixFeed, func(name string, _ *ReaderID) { known[name] = true })
	for i := range b.options.Feeds {
		spec := &b.options.Feeds[i]
		first := NamedReaders(spec.Name)
		f := &Feed{Inbox: first, Outbox: first + 1, Aside: first + 2, name: spec.Name, broker: b}
		b.feeds[first] = f
		for _, filter := range spec.Filters {
			b.putRoute(filter, route{reader: f.Inbox, kind: toFeed, noLocal: true})
		}
		if spec.MaxBytes > 0 || spec.MaxAge > 0 {
			b.readerWatches[f.Inbox] = b.watch(&spec.Policy, Limit{Readers: []ReaderID{f.Outbox, f.Inbox}}, feedOwner(f.name))
		}
		if !known[spec.Name] {
			change.Records = append(change.Records, record(prefixFeed+spec.Name, &first))
		}
		delete(known, spec.Name)
	}
	for name := range known {
		b.logger.Warn("a bridge is no longer in the settings; any backlog of it is kept until it is put back", "bridge", name)
	}
	b.store.Apply(&change)
	return err
}

// Feed returns a feed that Open was asked for, or nil.
func (b *Broker) Feed(name string) *Feed { return b.feeds[NamedReaders(name)] }

func feedOwner(name string) string { return "bridge " + name }

// CountDrop records that n of the feed's messages were dropped.
func (f *Feed) CountDrop(reason DropReason, n int) { f.broker.CountDrop(feedOwner(f.name), reason, n) }

// Publish routes messages from the feed's owner, with their times set. It returns how many were taken,
// which may be acknowledged once the ticket is synced; w is woken when there may be room for the rest.
// They may use the store's reserve, so that commands still arrive at a gateway whose own backlog has filled it.
func (f *Feed) Publish(messages []Message, w Waker) (taken int, ticket Ticket) {
	done := f.broker.publish(f.Inbox, messages, reserved, nil)
	if done.obstacle != nil {
		f.broker.await(&done, w)
	}
	return done.taken, done.ticket
}
