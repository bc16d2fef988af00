package mqtttest

import (
	"cmp"
	"crypto/rand"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt"
	"github.com/sluicemq/sluice/edge/transport"
	"github.com/sluicemq/sluice/store"
)

// Settings are a Broker's. The zero value is a broker with no quota and no feeds.
type Settings struct {
	Quota        int64
	Feeds        []core.FeedSpec
	MaxPacket    int
	MaxKeepAlive time.Duration
	// Memory is the budget.
	Memory int64
	// Limits has the policies and the counts; the rest of it is filled in.
	Limits core.Options
}

// Broker is a whole MQTT broker with no sockets and no files, which can run in a bubble.
type Broker struct {
	Disk *Disk
	Logs *Logs
	// ClockStep is a time.Duration that is added to the wall clock.
	ClockStep atomic.Int64
	// Core and MQTT are replaced by each Start.
	Core *core.Broker
	MQTT *mqtt.Server

	t        testing.TB
	settings Settings
	log      *store.Log
	server   *transport.Server
	pipes    *Pipes
}

// NewBroker starts a broker, and stops it when the test ends.
func NewBroker(t testing.TB, settings Settings) *Broker {
	b := &Broker{Disk: &Disk{Memory: store.NewMemory()}, Logs: NewLogs(t), t: t, settings: settings}
	b.Start()
	t.Cleanup(b.Stop)
	return b
}

// Start runs a stopped broker on what its disk holds.
func (b *Broker) Start() {
	b.t.Helper()
	const maxPacket = 16 << 20
	logger := b.Logs.Logger()
	var err error
	budget := core.NewBudget(cmp.Or(b.settings.Memory, 40<<20), int64(cmp.Or(b.settings.MaxPacket, maxPacket)))
	options := b.settings.Limits
	options.Feeds, options.Budget, options.Logger = b.settings.Feeds, budget, logger
	if b.log, err = store.Open(b.Disk, store.Options{Memory: budget, Quota: b.settings.Quota, Wall: b.wall, Random: rand.Reader, Logger: logger}); err == nil {
		b.Core, err = core.Open(b.log, options)
	}
	if err != nil {
		b.t.Fatal(err)
	}
	b.MQTT = mqtt.NewServer(b.Core, mqtt.Options{
		MaxPacket: cmp.Or(b.settings.MaxPacket, maxPacket), MaxKeepAlive: b.settings.MaxKeepAlive, Random: rand.Reader, Logger: logger,
	})
	b.server, b.pipes = transport.NewServer(budget, logger), NewPipes()
	b.server.Serve(b.pipes, b.MQTT.Start)
}

// wall runs ahead, because a bubble starts in 2000 and the broker takes that for a clock that has not been set.
func (b *Broker) wall() time.Time {
	return time.Now().Add(30*365*24*time.Hour + time.Duration(b.ClockStep.Load()))
}

// Stop stops the broker cleanly, if it is running.
func (b *Broker) Stop() {
	if b.server == nil {
		return
	}
	b.Core.Stop()
	b.server.Close()
	b.server = nil
	if err := b.log.Close(); err != nil {
		b.t.Error(err)
	}
}

// Dial opens a connection to the broker.
func (b *Broker) Dial() net.Conn {
	b.t.Helper()
	conn, err := b.pipes.Dial(b.t.Context())
	if err != nil {
		b.t.Fatal(err)
	}
	return conn
}

// Disk is a store in memory that can be made slow, fail, or be filled from outside.
type Disk struct {
	*store.Memory
	// Foreign is added to the bytes in use.
	Foreign atomic.Int64
	// Failing makes every write fail.
	Failing atomic.Bool
	gate    atomic.Pointer[chan struct{}]
}

// Stall keeps writes from returning until resume is called, as it must be before the broker stops.
func (d *Disk) Stall() (resume func()) {
	gate := make(chan struct{})
	d.gate.Store(&gate)
	return sync.OnceFunc(func() { close(gate) })
}

// Write implements store.KV.
func (d *Disk) Write(batch *store.Batch, sync bool) error {
	if gate := d.gate.Load(); gate != nil {
		<-*gate
	}
	if d.Failing.Load() {
		return errors.New("the disk is failing")
	}
	return d.Memory.Write(batch, sync)
}

// Usage implements store.KV.
func (d *Disk) Usage() int64 { return d.Memory.Usage() + d.Foreign.Load() }
