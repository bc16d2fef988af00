package bridge

import (
	"bytes"
	"hash/fnv"
	"slices"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/topic"
)

// Topics says what a bridge does by a message's topic. All filters are of local topics, and must be valid.
type Topics struct {
	// Forward and Exclude are those of the feed. Exclude applies to received messages too.
	Forward, Exclude []string
	// The first of Rewrites that fits applies.
	Rewrites []Rewrite
	// Alarms pass everything else, do not linger, and may exceed the daily allowance.
	Alarms []string
	// Priority gives each of at most MaxPriorities filters a lane, ahead of the ordinary one.
	Priority []string
}

// Rewrite replaces the start of a topic: one way for what is forwarded, and the other for what is received.
type Rewrite struct{ Local, Remote string }

func (t *Topics) toLocal(name []byte) []byte {
	for _, r := range t.Rewrites {
		if rest, found := bytes.CutPrefix(name, []byte(r.Remote)); found {
			return slices.Concat([]byte(r.Local), rest)
		}
	}
	return name
}

// toRemote rewrites a message's topic in scratch, and returns that.
func (t *Topics) toRemote(out *Outgoing, scratch []byte) []byte {
	for _, r := range t.Rewrites {
		if rest, found := bytes.CutPrefix(out.Topic, []byte(r.Local)); found && r.Local != r.Remote {
			hash := fnv.New64a()
			scratch = append(append(append(scratch[:0], r.Local...), 0), r.Remote...)
			hash.Write(scratch)
			scratch = append(append(scratch[:0], r.Remote...), rest...)
			out.Topic, out.Variant = scratch, hash.Sum64()
			break
		} else if found {
			break
		}
	}
	return scratch
}

func (t *Topics) sorts() bool { return len(t.Alarms)+len(t.Priority) > 0 }

// lane chooses a message's lane. While live is set, ordinary messages go ahead of the backlog.
func (t *Topics) lane(m *core.Message, live bool) Lane {
	// Sparkplug B needs each node's messages in order, with no gaps.
	if bytes.HasPrefix(m.Topic, []byte("spBv1.0/")) {
		return LaneOrdinary
	}
	if topic.MatchesAny(t.Alarms, m.Topic) {
		return LaneAlarms
	}
	if i := slices.IndexFunc(t.Priority, func(filter string) bool { return topic.Matches(filter, m.Topic) }); i >= 0 {
		return LanePriority + Lane(i)
	}
	// A retained message that went ahead would be overwritten by an older one from the backlog.
	if live && !m.Retain {
		return LaneLive
	}
	return LaneOrdinary
}
