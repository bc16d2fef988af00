package uplink

import (
	"maps"
	"slices"
	"time"

	"github.com/sluicemq/sluice/core"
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
		TopicBytes: 256, TopicLevels: 8, TopicAliases: 8, FiltersPerSubscribe: 8, MaxQoS: core.AtLeastOnce,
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
