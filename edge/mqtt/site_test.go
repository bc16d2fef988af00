package mqtt_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	message  = mqtttest.Message
	retained = mqtttest.Retained
	versions = []packet.Version{packet.V31, packet.V311, packet.V5}
	only5    = versions[2:]
	// oldAndNew leaves out 3.1, which differs from 3.1.1 only in connecting and in flags.
	oldAndNew = versions[1:]
)

// site is a broker under test, and the version that its clients speak.
type site struct {
	*testing.T
	version packet.Version
	logs    *mqtttest.Logs
	dial    func() net.Conn
	restart func()
	drops   func() map[core.DropKey]int64
	// broker is set only in a bubble.
	broker *mqtttest.Broker
}

// everywhere runs a test in each version on both transports: TCP with Pebble, and pipes with the store in memory.
func everywhere(t *testing.T, in []packet.Version, test func(s *site)) {
	for _, version := range in {
		t.Run(version.String()+"/tcp", func(t *testing.T) { test(openSite(t, version)) })
		t.Run(version.String()+"/stream", func(t *testing.T) { inBubble(t, version, mqtttest.Settings{}, test) })
	}
}

// timed runs a test in each version where time is fake, so that sleeping costs nothing and is exact.
func timed(t *testing.T, in []packet.Version, test func(s *site)) {
	for _, version := range in {
		t.Run(version.String(), func(t *testing.T) { inBubble(t, version, mqtttest.Settings{}, test) })
	}
}

func inBubble(t *testing.T, version packet.Version, settings mqtttest.Settings, test func(s *site)) {
	synctest.Test(t, func(t *testing.T) {
		b := mqtttest.NewBroker(t, settings)
		test(&site{
			T: t, version: version, logs: b.Logs, dial: b.Dial, broker: b,
			restart: func() { synctest.Wait(); b.Stop(); b.Start() },
			drops:   func() map[core.DropKey]int64 { synctest.Wait(); return b.Core.Drops() },
		})
	})
}

func openSite(t *testing.T, version packet.Version) *site {
	s := &site{T: t, version: version, logs: mqtttest.NewLogs(t)}
	cfg, err := config.Parse("test.toml", fmt.Appendf(nil, "data_dir = %q\n[listen]\nmqtt = \"127.0.0.1:1883\"\n", t.TempDir()))
	s.check(err)
	cfg.Listen.MQTT, cfg.Limits.MessageSize = "127.0.0.1:0", 8<<20
	var b *edge.Broker
	open := func() {
		b, err = edge.Open(cfg, edge.Options{Logger: s.logs.Logger()})
		s.check(err)
	}
	open()
	t.Cleanup(func() { s.check(b.Close()) })
	s.restart = func() { s.check(b.Close()); open() }
	s.drops = func() map[core.DropKey]int64 { return b.Drops() }
	s.dial = func() net.Conn {
		conn, err := net.Dial("tcp", b.MQTTAddr().String())
		s.check(err)
		return conn
	}
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T comparable](s *site, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// option changes a CONNECT. Properties are left out before MQTT 5.
type option func(*packet.Connect)

func with(id packet.Property, n uint32) option {
	return func(c *packet.Connect) { c.Properties = c.Properties.WithNumber(id, n) }
}

func lasting(seconds uint32) option {
	return func(c *packet.Connect) { c.CleanStart = false; with(packet.SessionExpiry, seconds)(c) }
}

var durable = lasting(1<<32 - 1)

func keepAlive(seconds uint16) option { return func(c *packet.Connect) { c.KeepAlive = seconds } }

func will(m packet.Publish) option { return func(c *packet.Connect) { c.Will = &m } }

func number(id packet.Property, n uint32) packet.Properties {
	return packet.Properties(nil).WithNumber(id, n)
}

func carrying(m packet.Publish, properties packet.Properties) packet.Publish {
	m.Properties = properties
	return m
}

func (s *site) raw() *mqtttest.Client { return mqtttest.NewClient(s.T, s.dial(), s.version) }

func (s *site) connect(name string, options ...option) *mqtttest.Client {
	s.Helper()
	connect := packet.Connect{ClientID: []byte(name), CleanStart: true}
	for _, apply := range options {
		apply(&connect)
	}
	c := s.raw()
	equal(s, "CONNACK", c.Connect(connect), packet.Success)
	return c
}

func (s *site) subscriber(name, filter string, qos core.QoS, options ...option) *mqtttest.Client {
	s.Helper()
	c := s.connect(name, options...)
	c.Subscribe(filter, qos)
	return c
}

// publish returns once the messages are routed, whatever their QoS.
func (s *site) publish(messages ...packet.Publish) {
	s.Helper()
	c := s.connect("publisher")
	c.Publish(messages...)
	c.Disconnect()
}

// cut returns once the broker has noticed that a client is gone without a goodbye.
func (s *site) cut(name string, c *mqtttest.Client) {
	s.Helper()
	c.Ping()
	c.Cut()
	s.logs.Await("connection closed", "client="+name+" ")
}

func (s *site) wantDrops(owner string, reason core.DropReason, want int64) {
	s.Helper()
	equal(s, "drops of "+owner+", "+string(reason), s.drops()[core.DropKey{Owner: owner, Reason: reason}], want)
}

// series returns messages whose payloads are their numbers followed by padding, and those payloads.
func series(topic string, qos core.QoS, count, padding int) (messages []packet.Publish, payloads []string) {
	for i := range count {
		payloads = append(payloads, strconv.Itoa(i)+" "+noise(uint64(i), padding))
		messages = append(messages, message(topic, payloads[i], qos))
	}
	return messages, payloads
}

// noise returns text that hardly compresses.
func noise(seed uint64, length int) string {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return base64.StdEncoding.EncodeToString(data)[:length]
}
