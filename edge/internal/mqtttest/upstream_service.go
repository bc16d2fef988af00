package mqtttest

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// Rules describe a Service and the network before it. Zero is no limit.
type Rules struct {
	// Old refuses MQTT 5.
	Old bool
	// Stated are the properties of CONNACK. The service holds a client to them.
	Stated packet.Properties
	// RoundTrip delays the answers, and LinkRate, in bytes a second, what is sent to the service.
	RoundTrip time.Duration
	LinkRate  int

	// It discards a message that is over one of these, as AWS IoT Core does.
	MessagesPerSecond, BytesPerSecond int
	// It hangs up on a client that passes one of these.
	InFlight, InFlightBytes, PacketBytes, RetainedBytes int
	TopicBytes, TopicLevels, FiltersPerSubscribe        int
	NoExactlyOnce                                       bool
	MinKeepAlive, MaxKeepAlive, ConnectInterval         time.Duration

	// Cuts is shown each packet, of either side, as it is about to arrive. If it says so, the link breaks instead.
	Cuts func(*packet.Frame) bool
}

// Delivery is a message that a Service has passed on.
type Delivery struct {
	packet.Publish
	At time.Time
}

// Service is an upstream that runs by itself in a bubble, for one client. It fails the test when a rule is broken.
// Like Mosquitto, it passes on a QoS 2 message only at PUBREL, and counts it as in flight until then, across links.
type Service struct {
	t       testing.TB
	running sync.WaitGroup

	mu          sync.Mutex
	rules       Rules
	down        bool
	current     *serviceLink
	connected   time.Time
	links       int
	bytes       int
	delivered   []Delivery
	hasSession  bool
	unreleased  map[uint16]packet.Publish
	lastSeconds []arrival
}

type arrival struct {
	at   time.Time
	size int
}

// NewService returns a service that is up until the test ends.
func NewService(t testing.TB, rules Rules) *Service {
	s := &Service{t: t, rules: rules, unreleased: map[uint16]packet.Publish{}}
	t.Cleanup(func() {
		s.SetDown(true)
		s.running.Wait()
	})
	return s
}

// Dial opens a connection to the service.
func (s *Service) Dial(context.Context) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down {
		return nil, fmt.Errorf("connection %d was refused", s.links+1)
	}
	s.current.end()
	near, far := net.Pipe()
	s.current = s.serve(far)
	s.links++
	return near, nil
}

// SetDown breaks the link and refuses new ones, or stops doing so.
func (s *Service) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.down = down; down {
		s.current.end()
	}
}

// SetCuts replaces Rules.Cuts.
func (s *Service) SetCuts(cuts func(*packet.Frame) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules.Cuts = cuts
}

// LoseSession forgets the client.
func (s *Service) LoseSession() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hasSession = false
}

// Delivered returns the messages that have been passed on, in order, wills included.
func (s *Service) Delivered() []Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.delivered)
}

// Payloads returns those of Delivered.
func (s *Service) Payloads() (payloads []string) {
	for _, d := range s.Delivered() {
		payloads = append(payloads, string(d.Payload))
	}
	return payloads
}

// Usage is what a Service has been sent.
type Usage struct {
	Links, Bytes int
	// Unreleased counts the QoS 2 messages that await PUBREL.
	Unreleased int
}

// Usage returns the counts since the start.
func (s *Service) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Usage{s.links, s.bytes, len(s.unreleased)}
}

func (s *Service) deliver(p packet.Publish) {
	s.delivered = append(s.delivered, Delivery{p, time.Now()})
}

// over fails the test if a value is above a limit that is not zero.
func over[T int | time.Duration](s *Service, what string, value, limit T) bool {
	if limit > 0 && value > limit {
		s.t.Errorf("the upstream's rule on %s is broken: %v is above %v", what, value, limit)
	}
	return limit > 0 && value > limit
}

// overRate counts a message among those of the last second.
func (s *Service) overRate(size int) bool {
	if s.rules.MessagesPerSecond == 0 && s.rules.BytesPerSecond == 0 {
		return false
	}
	s.lastSeconds = slices.DeleteFunc(append(s.lastSeconds, arrival{time.Now(), size}), func(a arrival) bool { return time.Since(a.at) > time.Second })
	total := 0
	for _, a := range s.lastSeconds {
		total += a.size
	}
	return over(s, "messages a second", len(s.lastSeconds), s.rules.MessagesPerSecond) || over(s, "bytes a second", total, s.rules.BytesPerSecond)
}

// misfit checks the rules that one message can break alone.
func (s *Service) misfit(p *packet.Publish, size int) bool {
	r := &s.rules
	highest := int(r.Stated.Number(packet.MaximumQoS, 2))
	if r.NoExactlyOnce {
		highest = min(highest, 1)
	}
	return over(s, "QoS, plus one", int(p.QoS)+1, highest+1) || over(s, "packet size", size, r.PacketBytes) ||
		over(s, "stated packet size", size, int(r.Stated.Number(packet.MaximumPacketSize, 0))) ||
		p.Retain && over(s, "retained size", size, r.RetainedBytes) || over(s, "topic length", len(p.Topic), r.TopicBytes) ||
		over(s, "topic levels", bytes.Count(p.Topic, []byte("/"))+1, r.TopicLevels)
}
