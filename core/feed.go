package core

// FeedSpec asks for a feed.
type FeedSpec struct {
	Name string
	// Filters must be valid.
	Filters []string
}

// Feed is a named durable reader for a bridge. It is given every message that its filters select,
// whatever the QoS, in one order, and none that it published itself.
type Feed struct {
	// Inbox is given the messages. Outbox and Aside are readers for its owner to hand them on to.
	Inbox, Outbox, Aside ReaderID

	name   string
	broker *Broker
}

type feedRecord struct {
	Inbox  ReaderID `cbor:"1,keyasint"`
	Outbox ReaderID `cbor:"2,keyasint"`
	Aside  ReaderID `cbor:"3,keyasint"`
}

// openFeeds returns the readers of all stored feeds. One that is no longer asked for keeps its backlog.
func (b *Broker) openFeeds(specs []FeedSpec) (readers []ReaderID, err error) {
	stored := map[string]*feedRecord{}
	if err := eachRecord(b.store, prefixFeed, func(name string, r *feedRecord) { stored[name] = r }); err != nil {
		return nil, err
	}
	for _, spec := range specs {
		r := stored[spec.Name]
		if r == nil {
			r = &feedRecord{b.store.NewReader(), b.store.NewReader(), b.store.NewReader()}
			stored[spec.Name] = r
			b.store.Apply(&Change{Records: []Record{record(prefixFeed+spec.Name, r)}})
		}
		b.feeds[r.Inbox] = &Feed{Inbox: r.Inbox, Outbox: r.Outbox, Aside: r.Aside, name: spec.Name, broker: b}
		for _, filter := range spec.Filters {
			b.routes.Put(filter, route{reader: r.Inbox, kind: toFeed, noLocal: true})
		}
	}
	for name, r := range stored {
		readers = append(readers, r.Inbox, r.Outbox, r.Aside)
		if b.feeds[r.Inbox] == nil {
			b.logger.Warn("a bridge is no longer in the settings; any backlog of it is kept until it is put back", "bridge", name)
		}
	}
	return readers, nil
}

// Feed returns a feed that Open was asked for, or nil.
func (b *Broker) Feed(name string) *Feed {
	for _, f := range b.feeds {
		if f.name == name {
			return f
		}
	}
	return nil
}

func (f *Feed) owner() string { return "bridge " + f.name }

// CountDrop records that n of the feed's messages were dropped.
func (f *Feed) CountDrop(reason DropReason, n int) { f.broker.CountDrop(f.owner(), reason, n) }

// Publish routes messages from the feed's owner, with their times set. It returns how many were taken,
// which may be acknowledged once the ticket is synced; w is woken when there may be room for the rest.
// They may use the store's reserve, so that commands still arrive at a gateway whose own backlog has filled it.
func (f *Feed) Publish(messages []Message, w Waker) (taken int, ticket Ticket) {
	store := f.broker.store
	if store.Congested(w) {
		return 0, 0
	}
	room := store.Room()
	if room == Full {
		room = Plenty
	}
	done := f.broker.publish(f.Inbox, messages, room, nil)
	if done.taken < len(messages) {
		store.AwaitRoom(room, w)
	}
	return done.taken, done.ticket
}
