package bridge_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
	"github.com/sluicemq/sluice/edge/mqtt/uplink"
	"github.com/sluicemq/sluice/store"
)

// site is a gateway whose upstream runs by itself. That is down until the test connects it.
type site struct {
	*gateway
	service *mqtttest.Service
	setup   setup
}

func runSite(t *testing.T, s setup, rules mqtttest.Rules, test func(s *site)) {
	synctest.Test(t, func(t *testing.T) {
		service := mqtttest.NewService(t, rules)
		service.SetDown(true)
		s.dial = service.Dial
		g := newGateway(t, s)
		defer func() { g.bridge.Close() }()
		test(&site{g, service, s})
	})
}

// connect returns as soon as the link is up.
func (s *site) connect() {
	s.Helper()
	s.service.SetDown(false)
	s.await("the link", 2*retryMax, func() bool { return s.bridge.Status().Connected })
}

// drain connects, and returns how long the backlog then took.
func (s *site) drain(within time.Duration) time.Duration {
	s.Helper()
	s.service.SetDown(false)
	links := s.service.Usage().Links
	s.await("a link", 2*retryMax, func() bool { return s.bridge.Status().Connected || s.service.Usage().Links > links })
	return s.await("an empty backlog", within, func() bool { return s.bridge.Status().Backlog == 0 })
}

// again restarts the gateway with changed options.
func (s *site) again(change func(*bridge.Options)) {
	s.setup.change = change
	s.restart(s.setup)
}

func (s *site) wantDelivered(payloads ...string) {
	s.Helper()
	wantList(s.gateway, "delivered", s.service.Payloads(), payloads)
}

// await returns how long a condition took to come true.
func (g *gateway) await(what string, within time.Duration, done func() bool) time.Duration {
	g.Helper()
	began := time.Now()
	for synctest.Wait(); !done(); synctest.Wait() {
		if time.Since(began) > within {
			g.Fatalf("waited %v for %s; the bridge is at %+v", within, what, g.bridge.Status())
		}
		time.Sleep(10 * time.Millisecond)
	}
	return time.Since(began)
}

// snapshot returns what a power cut now would leave on the disk.
func (g *gateway) snapshot() *store.Memory {
	var batch store.Batch
	kept := store.NewMemory()
	_ = g.broker.Disk.Scan(nil, []byte{0xff}, func(key, value []byte) bool { // neither fails in memory
		batch.Set(key, value)
		return true
	})
	_ = kept.Write(&batch, true)
	return kept
}

// restartFrom starts the gateway again on another disk.
func (g *gateway) restartFrom(disk *store.Memory, s setup) {
	g.bridge.Close()
	g.broker.Stop()
	g.broker.Disk.Memory = disk
	g.broker.Start()
	g.start(s)
}

// startBeside starts a bridge with the plainest options.
func (g *gateway) startBeside(name string, service *mqtttest.Service) *bridge.Bridge {
	traffic := bridge.NewTraffic(0, patience)
	return bridge.Start(g.broker.Core, bridge.Options{
		Feed: g.broker.Core.Feed(name), Traffic: traffic, MaxQoS: core.AtLeastOnce, Patience: patience, RetryMax: retryMax,
		Jitter: rand.New(rand.NewPCG(3, 4)), Logger: g.broker.Logs.Logger(), Uplinks: []bridge.Uplink{g.uplinkTo(name, service, traffic)},
	})
}

func (g *gateway) uplinkTo(name string, service *mqtttest.Service, traffic *bridge.Traffic) bridge.Uplink {
	return uplink.New(uplink.Options{
		URL: name, Dial: counted(service.Dial, traffic), ClientID: "gateway", KeepAlive: keepAlive, QoS: core.AtLeastOnce,
		MaxPacket: maxPacket, Logger: g.broker.Logs.Logger(),
	})
}

type dialler = func(context.Context) (net.Conn, error)

func counted(dial dialler, traffic *bridge.Traffic) dialler {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := dial(ctx)
		if err != nil {
			return nil, err
		}
		return traffic.Wrap(conn), nil
	}
}

func stating(id packet.Property, n uint32) packet.Properties {
	return packet.Properties(nil).WithNumber(id, n)
}

// padded is numbered, with each payload of one size.
func padded(prefix string, count, size int) []string {
	payloads := numbered(prefix, count)
	for i, p := range payloads {
		payloads[i] = p + strings.Repeat(" ", size-len(p))
	}
	return payloads
}

func (g *gateway) publishOn(topic string, qos core.QoS, payloads ...string) {
	var messages []packet.Publish
	for _, payload := range payloads {
		messages = append(messages, message(topic, payload, qos))
	}
	g.publish(messages...)
}

func wantList(g *gateway, what string, got, want []string) {
	g.Helper()
	if slices.Equal(got, want) {
		return
	}
	i := 0
	for i < len(got) && i < len(want) && got[i] == want[i] {
		i++
	}
	from := func(list []string) string { return fmt.Sprintf("%.20q", list[i:min(i+6, len(list))]) }
	g.Fatalf("%s: got %d, want %d; from number %d on, got %s, want %s", what, len(got), len(want), i, from(got), from(want))
}

// firsts leaves out repeats.
func firsts(payloads []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(payloads, func(p string) bool {
		repeat := seen[p]
		seen[p] = true
		return repeat
	})
}

func between[T int | int64 | time.Duration](g *gateway, what string, got, low, high T) {
	g.Helper()
	if got < low || got > high {
		g.Fatalf("%s: got %v, want %v to %v", what, got, low, high)
	}
}
