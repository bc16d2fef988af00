package uplink

import (
	"hash/maphash"
	"slices"
	"sync"

	"github.com/sluicemq/sluice/core/topic"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// A message on a topic that is bridged both ways must not come back. It could never go round
// twice, because a bridge is not given what it received; but local subscribers would see it twice.
//
// In MQTT 5, No Local stops live messages, and a mark on retained ones stops their replay.
// A shared subscription cannot have No Local, so what one selects is marked too.
// In 3.1.1 there is neither, so the uplink remembers what it has sent.

const originProperty = "sluice-origin"

func (u *Uplink) markOwn(p *packet.Publish) {
	if p.Retain && topic.MatchesAny(u.receive, p.Topic) || topic.MatchesAny(u.shared, p.Topic) {
		p.Properties = p.Properties.WithUser([]byte(originProperty), []byte(u.options.ClientID))
	}
}

func (u *Uplink) expectEcho(p *packet.Publish) {
	if topic.MatchesAny(u.receive, p.Topic) {
		u.echoes.expect(p)
	}
}

func (u *Uplink) isOwn(p *packet.Publish, version packet.Version, in *bridge.Inlet) (bool, error) {
	switch {
	case string(p.Topic) == u.options.StatusTopic:
		return true, nil
	case !in.Forwards(p.Topic):
		return false, nil
	case version == packet.V5:
		for id, value := range p.Properties.All() {
			if id == packet.UserProperty && string(value.Name) == originProperty && string(value.Data) == u.options.ClientID {
				return true, nil
			}
		}
		return false, nil
	case p.Retain:
		// In 3.1.1 the flag means a replay, which must not overwrite a value that this broker forwards.
		return in.Retains(p.Topic)
	default:
		return u.echoes.heard(p), nil
	}
}

// echoes remembers the last messages sent, by hash, until each has come back.
type echoes struct {
	mu       sync.Mutex
	hash     maphash.Hash
	expected []echo // oldest first
}

type echo struct {
	sum uint64
	// id is the message's packet identifier on the current link, or zero if it went on an earlier one.
	id uint16
}

func (e *echoes) sum(p *packet.Publish) uint64 {
	e.hash.Reset()
	// Writes to a hash never fail.
	_, _ = e.hash.Write(p.Topic)
	_ = e.hash.WriteByte(0)
	_, _ = e.hash.Write(p.Payload)
	return e.hash.Sum64()
}

func (e *echoes) expect(p *packet.Publish) {
	const most = 4096
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expected = append(e.expected[max(0, len(e.expected)+1-most):], echo{e.sum(p), p.ID})
}

func (e *echoes) heard(p *packet.Publish) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	sum := e.sum(p)
	i := slices.IndexFunc(e.expected, func(x echo) bool { return x.sum == sum })
	if i >= 0 {
		e.expected = slices.Delete(e.expected, i, i+1)
	}
	return i >= 0
}

// linkEnded forgets the messages that will be sent again. If the upstream had one after all, its echo is
// a duplicate; but an echo that is expected twice and comes once would later swallow a real message.
func (e *echoes) linkEnded(unanswered func(id uint16) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expected = slices.DeleteFunc(e.expected, func(x echo) bool { return unanswered(x.id) })
	for i := range e.expected {
		e.expected[i].id = 0
	}
}
