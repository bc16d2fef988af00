package core

import "slices"

// parkedBytes is how much a session may have waiting for room before its socket is left unread.
// Reading on that far lets through the acknowledgements that would free the room.
const parkedBytes = 32 << 10

// producer is the publishing side of a session.
type producer struct {
	// receipts are the ids of exactly-once publishes that are taken and not yet completed.
	receipts map[DeliveryID]struct{}
	// parked messages wait, unacknowledged and in order, for the store to have room.
	parked      []Message
	parkedIDs   []DeliveryID
	parkedBytes int
	// storing is set once the session's messages have gone to the store.
	storing bool
}

func (p *producer) keepReceipt(id DeliveryID) {
	if p.receipts == nil {
		p.receipts = map[DeliveryID]struct{}{}
	}
	p.receipts[id] = struct{}{}
}

// Publish routes messages, and tells the client when each is Accepted. Their times must be set.
// The ids stand beside the messages; that of an ExactlyOnce message keeps a repeat from being routed again.
func (s *Session) Publish(messages []Message, ids []DeliveryID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.left {
		return
	}
	p, taken := &s.producer, 0
	if len(p.parked) == 0 {
		taken = s.take(messages, ids)
	}
	for i := taken; i < len(messages); i++ {
		if messages[i].QoS == AtMostOnce {
			// It cannot be stored ahead of those parked, and nobody waits for its acknowledgement.
			s.broker.publish(s.reader, messages[i:i+1], Exhausted, nil)
			continue
		}
		const overhead = 160
		p.parked, p.parkedIDs = append(p.parked, messages[i].Clone()), append(p.parkedIDs, ids[i])
		p.parkedBytes += messages[i].Size() + overhead
	}
}

// take publishes leading messages while there is room, and returns how many.
func (s *Session) take(messages []Message, ids []DeliveryID) (taken int) {
	room := s.broker.store.Room()
	for taken < len(messages) {
		rest := messages[taken:]
		n := slices.IndexFunc(rest, func(m Message) bool { return m.QoS == ExactlyOnce })
		var done outcome
		switch {
		case n == 0:
			n, done = 1, s.takeOnce(rest[:1], ids[taken], room)
		case n < 0:
			n = len(rest)
			fallthrough
		default:
			done = s.broker.publish(s.reader, rest[:n], room, nil)
		}
		taken += done.taken
		s.ticket, s.producer.storing = max(s.ticket, done.ticket), s.producer.storing || done.stored
		if done.taken < n {
			s.broker.store.AwaitRoom(room, s.client)
			break
		}
	}
	s.client.Accepted(messages[:taken], ids[:taken], s.ticket)
	return taken
}

// takeOnce commits a message with its receipt, unless there is a receipt for its id already.
func (s *Session) takeOnce(message []Message, id DeliveryID, room Room) outcome {
	if _, repeat := s.producer.receipts[id]; repeat {
		return outcome{taken: 1}
	}
	var along *Change
	if s.durable {
		along = &Change{Records: []Record{record(idKey(s.reader, ownedReceipt, id), &id)}}
	}
	done := s.broker.publish(s.reader, message, room, along)
	if done.taken == 1 {
		s.producer.keepReceipt(id)
	}
	return done
}

func (s *Session) unpark() {
	p := &s.producer
	if len(p.parked) == 0 {
		return
	}
	taken := s.take(p.parked, p.parkedIDs)
	if taken == len(p.parked) {
		p.parked, p.parkedIDs, p.parkedBytes = nil, nil, 0
		return
	}
	p.parked, p.parkedIDs = slices.Delete(p.parked, 0, taken), slices.Delete(p.parkedIDs, 0, taken)
}

// Complete ends an exactly-once publish, so that its id may be used for a new message once the ticket is synced.
func (s *Session) Complete(id DeliveryID) (ticket Ticket, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, known = s.producer.receipts[id]; known {
		delete(s.producer.receipts, id)
		if s.durable {
			s.apply(&Change{Records: []Record{{Key: idKey(s.reader, ownedReceipt, id)}}})
		}
	}
	return s.ticket, known
}

// OpenReceipts returns how many exactly-once publishes are not yet completed, leaving out the one with this id.
func (s *Session) OpenReceipts(except DeliveryID) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, found := s.producer.receipts[except]; found {
		return len(s.producer.receipts) - 1
	}
	return len(s.producer.receipts)
}

// MayRead reports whether the client should read more from its peer. If not, it is woken when it may,
// and must not hold the peer's silence against it. An error means that the connection has to close.
func (s *Session) MayRead() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.producer.parkedBytes < parkedBytes {
		return !s.producer.storing || !s.broker.store.Congested(s.client), nil
	}
	if s.consumer.flights.sent > 0 {
		return false, ErrBlocking
	}
	return false, nil
}
