package simulation

import "github.com/sluicemq/sluice/core/topic"

const (
	alarmFilter    = "site/sensor-0/a"
	priorityFilter = "site/+/b"
)

// lanes are the bridge's settings that let one of a publisher's messages pass another.
type lanes struct {
	// sorted gives alarmFilter and priorityFilter a lane each.
	sorted bool
	// liveFirst splits the rest between two lanes, and no client can tell which a message took.
	liveFirst bool
}

// filterOf returns the filter that chooses a message's lane, or nothing for the rest.
func (l lanes) filterOf(m *message) string {
	for _, filter := range []string{alarmFilter, priorityFilter} {
		if l.sorted && topic.Matches(filter, []byte(m.topic)) {
			return filter
		}
	}
	return ""
}

// ways returns how many lanes, each in order, a message may have taken.
func (l lanes) ways(m *message) int {
	return 1 + count(l.liveFirst && !m.retain && l.filterOf(m) == "")
}
