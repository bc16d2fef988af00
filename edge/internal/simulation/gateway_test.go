package simulation

import (
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/store/pebblekv"
)

// smallQuota leaves two to five MiB for messages, beside the reserve (8), the ballast (4) and up to four
// write-ahead logs (1.1 each). With less than their sum, even an empty store would be full.
const smallQuota = 19 << 20

func (s *scenario) settings() (config.Config, error) {
	text := `
name = "gateway"
data_dir = "/var/lib/sluice"
listen.mqtt = "127.0.0.1:1883"
limits.disk = "32MiB"

[[bridge]]
name = "central"
url = "mqtt://upstream.invalid"
forward = ["site/#"]
receive = ["cmd/gateway/#"]
keep_alive = "4s"
retry_max = "500ms"
`
	if s.plugin {
		text += fmt.Sprintf(`plugins = ["stuffy"]

[[plugin]]
name = "stuffy"
stock = "threshold"
config = { field = "co2", above = %d }
`, threshold)
	}
	cfg, err := config.Parse("simulation.toml", []byte(text))
	if cfg.DataDir = "/var/lib/sluice"; s.smallQuota {
		cfg.Limits.Disk = smallQuota
	}
	return cfg, err
}

// gateway is one run of the broker on a machine. Opening and closing may wait for the disk, so they have their own goroutine.
type gateway struct {
	*machine
	broker atomic.Pointer[edge.Broker]
	stop   chan struct{}
	// exited is set once the broker is closed or has failed to open. Only then may the rest be read.
	exited atomic.Bool
	err    error
	filled bool
}

// boot starts the broker. A fuse above zero cuts the power that many disk operations later.
func (w *world) boot(disk *vfs.MemFS, fuse int) {
	if w.clock.wouldLeap() && !w.leaps {
		w.clock.set(w.clock.earliest, w.history.tick())
	} else if w.clock.wouldLeap() {
		w.history.leapt = w.history.tick()
	}
	w.history.starts++
	w.turns = 0
	w.trace("start %d, on %s, fuse %d", w.history.starts, w.clock.now().UTC().Format("2006-01-02"), fuse)
	g := &gateway{stop: make(chan struct{}), machine: &machine{
		disk: disk, skipsSync: w.skipsSync, fuse: fuse, unreachable: w.outage,
		random: mathrand.New(mathrand.NewPCG(w.random.Uint64(), 0)),
	}}
	g.afflict(w.fault)
	w.gateway, w.gateways = g, append(w.gateways, g)
	options := edge.Options{
		Logger: w.journal.logger(g.powered), Files: g.files(), Listen: g.listen, Dial: g.dial, Wall: w.clock.now, Random: rand.Reader,
	}
	go func() {
		defer g.exit()
		broker, err := edge.Open(w.config, options)
		if g.err = err; err != nil {
			return
		}
		g.broker.Store(broker)
		g.change(func() { g.started = true })
		<-g.stop
		for key := range broker.Drops() {
			g.filled = g.filled || key.Reason == core.DropNoRoom
		}
		g.broker.Store(nil)
		g.err = broker.Close()
	}()
}

// exit does what the kernel does for a process that has ended.
func (g *gateway) exit() {
	g.change(func() {
		for _, l := range g.links {
			l.sever()
		}
		g.listener, g.links = nil, nil
	})
	g.exited.Store(true)
}

func (g *gateway) askToStop() {
	select {
	case <-g.stop:
	default:
		close(g.stop)
	}
}

// countKeys counts a stopped broker's keys by their first byte.
func countKeys(disk vfs.FS, dataDir string) (map[byte]int, error) {
	kv, err := pebblekv.Open(disk, dataDir, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer kv.Close()
	counts := map[byte]int{}
	err = kv.Scan([]byte{0}, []byte{0xff}, func(key, _ []byte) bool {
		counts[key[0]]++
		return true
	})
	if err == nil && len(counts) == 0 {
		err = errors.New("the store has no keys at all, so it cannot be the one that the broker used")
	}
	return counts, err
}
