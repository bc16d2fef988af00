package uplink

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// Limits are what an upstream allows beyond what its CONNACK states. The stricter of the two applies. Zero is no limit.
type Limits struct {
	// InFlight is how many messages may be unacknowledged, and InFlightBytes their size. One may always be.
	InFlight, InFlightBytes int
	// MessageBytes is the longest PUBLISH packet, and RetainedBytes the longest that is retained.
	MessageBytes, RetainedBytes int
	// These are never passed in any one second. BytesPerSecond counts whole PUBLISH packets.
	MessagesPerSecond, BytesPerSecond int
	TopicBytes, TopicLevels           int
	// RoutePrefix, and the level after it, only say where a message goes. They do not count against the limits on its topic.
	RoutePrefix string
	// TopicAliases is how many may be used.
	TopicAliases int
	// FiltersPerSubscribe is how many filters one SUBSCRIBE may have.
	FiltersPerSubscribe int
	// MaxQoS is the highest that the upstream takes. Zero is no limit here too: Options.QoS can ask for QoS 0.
	MaxQoS                     core.QoS
	MinKeepAlive, MaxKeepAlive time.Duration
	// ConnectInterval is the least time from one CONNECT to the next.
	ConnectInterval time.Duration
}

var profiles = map[string]Limits{
	"aws-iot": {
		InFlight: 100, MessageBytes: 128 << 10, MessagesPerSecond: 100, BytesPerSecond: 512 << 10,
		TopicBytes: 256, TopicLevels: 8, RoutePrefix: "$aws/rules/", FiltersPerSubscribe: 8, MaxQoS: core.AtLeastOnce,
		MinKeepAlive: 30 * time.Second, MaxKeepAlive: 1200 * time.Second, ConnectInterval: time.Second,
	},
	"azure-event-grid": {
		InFlight: 1000, InFlightBytes: 64 << 10, MessageBytes: 512 << 10, RetainedBytes: 64 << 10, MessagesPerSecond: 1000, BytesPerSecond: 1_000_000,
		TopicBytes: 256, TopicLevels: 15, TopicAliases: 10, FiltersPerSubscribe: 8, MaxQoS: core.AtLeastOnce,
		MaxKeepAlive: 1160 * time.Second, ConnectInterval: time.Second,
	},
}

// Profile returns the limits of a service.
func Profile(name string) (Limits, bool) {
	limits, found := profiles[name]
	return limits, found
}

// ProfileNames returns the names that Profile knows, in order.
func ProfileNames() []string { return slices.Sorted(maps.Keys(profiles)) }

// stricter applies a limit, unless that is zero.
func stricter[T ~int | ~int64 | ~uint8](value, limit T) T { return min(value, cmp.Or(limit, value)) }

// longest returns the limit on a PUBLISH packet.
func (l *Limits) longest(retained bool) int {
	if retained {
		return stricter(l.MessageBytes, l.RetainedBytes)
	}
	return l.MessageBytes
}

// check returns why a packet of some length can never be sent, or nil.
func (l *Limits) check(p *packet.Publish, length int) error {
	if most := l.longest(p.Retain); length > most {
		return fmt.Errorf("it takes %d bytes, and the upstream's limit is %d", length, most)
	}
	return l.checkTopic(p.Topic)
}

func (l *Limits) checkTopic(name []byte) error {
	if n := len(l.RoutePrefix); n > 0 && len(name) > n && string(name[:n]) == l.RoutePrefix {
		_, name, _ = bytes.Cut(name[n:], []byte("/"))
	}
	if l.TopicBytes > 0 && len(name) > l.TopicBytes {
		return fmt.Errorf("its topic takes %d bytes, and the upstream's limit is %d", len(name), l.TopicBytes)
	}
	if l.TopicLevels == 0 {
		return nil
	}
	if levels := bytes.Count(name, []byte("/")) + 1; levels > l.TopicLevels {
		return fmt.Errorf("its topic has %d levels, and the upstream's limit is %d", levels, l.TopicLevels)
	}
	return nil
}
