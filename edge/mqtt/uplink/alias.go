package uplink

import (
	"bytes"
	"hash/crc32"

	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

const (
	// aliasCost is the length of the property. Setting an alias costs that much, and each use saves the topic less that much.
	aliasCost      = 3
	mostAliases    = 512
	longestAliased = 256
	// stake is what a link may spend on aliases before they have saved anything. After that it spends a part of what they save.
	stake       = 10 * aliasCost
	partToSpend = 4
	// A topic takes an alias that has been idle this many times as long as the topic was.
	// Giving up the least recently used would save nothing when more topics than aliases come round in turn.
	idleFactor = 16
)

// aliases chooses the topics of one link that go by number (3.3.2.3.4).
type aliases struct {
	most   int
	given  []alias
	byHash map[uint32]int
	// sightings remembers, until another takes its place, when a topic without an alias was last sent.
	sightings []sighting
	now       uint32 // counts messages
	hand      int
	credit    int // times partToSpend
}

type alias struct {
	sighting
	topic []byte
}

type sighting struct{ hash, at uint32 }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func newAliases(most int) aliases {
	if most = min(most, mostAliases); most == 0 {
		return aliases{}
	}
	return aliases{most: most, byHash: map[uint32]int{}, sightings: make([]sighting, 4*mostAliases), credit: stake * partToSpend}
}

// shorten gives a packet an alias, if that is likely to pay. Packets must be written in the order of the calls.
func (a *aliases) shorten(p *packet.Publish) {
	if a.most == 0 || len(p.Topic) <= aliasCost || len(p.Topic) > longestAliased {
		return
	}
	a.now++
	seen := sighting{crc32.Checksum(p.Topic, castagnoli), a.now}
	if i, found := a.byHash[seen.hash]; found {
		if bytes.Equal(a.given[i].topic, p.Topic) {
			a.given[i].at, a.credit = a.now, min(a.credit+len(p.Topic)-aliasCost, mostAliases*aliasCost*partToSpend)
			p.Topic, p.Properties = nil, p.Properties.WithNumber(packet.TopicAlias, uint32(i+1))
		}
		return
	}
	place := &a.sightings[seen.hash%uint32(len(a.sightings))]
	last := *place
	if *place = seen; last.hash != seen.hash || a.credit < aliasCost*partToSpend {
		return
	}
	if i := a.vacate(a.now - last.at); i >= 0 {
		a.given[i] = alias{seen, append(a.given[i].topic[:0], p.Topic...)}
		a.byHash[seen.hash], a.credit = i, a.credit-aliasCost*partToSpend
		p.Properties = p.Properties.WithNumber(packet.TopicAlias, uint32(i+1))
	}
}

// vacate returns the place for a topic that has come again after a gap, or -1.
func (a *aliases) vacate(gap uint32) int {
	if len(a.given) < a.most {
		a.given = append(a.given, alias{})
		return len(a.given) - 1
	}
	a.hand = (a.hand + 1) % a.most
	old := &a.given[a.hand]
	if (a.now-old.at)/idleFactor < gap {
		return -1
	}
	delete(a.byHash, old.hash)
	return a.hand
}
