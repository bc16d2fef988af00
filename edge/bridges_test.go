package edge

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/edge/mqtt/uplink"
)

// The settings may import only core, so they keep copies.
func TestTheSettingsAgreeWithTheBridge(t *testing.T) {
	if config.MaxPriorities != bridge.MaxPriorities {
		t.Errorf("the settings allow %d priorities, and the bridge %d", config.MaxPriorities, bridge.MaxPriorities)
	}
	if !slices.Equal(config.ProfileNames(), uplink.ProfileNames()) {
		t.Errorf("the settings have the profiles %q, and the uplink %q", config.ProfileNames(), uplink.ProfileNames())
	}
}

func limitsOf(t *testing.T, table string) uplink.Limits {
	t.Helper()
	cfg, err := config.Parse("test.toml", []byte("[[bridge]]\nname = 'b'\nurl = 'mqtt://a'\nforward = ['a']\nprofile = 'aws-iot'\n[bridge.limits]\n"+table))
	if err != nil {
		t.Fatal(err)
	}
	return upstreamLimits(cfg.Bridges[0].Profile, &cfg.Bridges[0].Limits)
}

func TestEveryLimitOfAProfileCanBeOverridden(t *testing.T) {
	got := limitsOf(t, `in_flight = 1
in_flight_size = "2B"
message_size = "3B"
retained_size = "4B"
messages_per_second = 5
max_rate = "6B"
topic_size = "7B"
topic_levels = 18
route_prefix = "$rules/"
topic_aliases = 9
filters_per_subscribe = 10
max_qos = 2
min_keep_alive = "11s"
max_keep_alive = "12s"
connect_interval = "13s"`)
	want := uplink.Limits{
		InFlight: 1, InFlightBytes: 2, MessageBytes: 3, RetainedBytes: 4, MessagesPerSecond: 5, BytesPerSecond: 6,
		TopicBytes: 7, TopicLevels: 18, RoutePrefix: "$rules/", TopicAliases: 9, FiltersPerSubscribe: 10, MaxQoS: 2,
		MinKeepAlive: 11 * time.Second, MaxKeepAlive: 12 * time.Second, ConnectInterval: 13 * time.Second,
	}
	if got != want {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
	for field, value := range reflect.ValueOf(got).Fields() {
		if value.IsZero() {
			t.Errorf("no key sets %s", field.Name)
		}
	}
}

func TestZeroLiftsOneLimitOfAProfile(t *testing.T) {
	want, _ := uplink.Profile("aws-iot")
	want.MessagesPerSecond = 0
	if got := limitsOf(t, "messages_per_second = 0"); got != want {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}
