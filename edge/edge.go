// Package edge assembles a broker from its settings: the store, the listeners, the plugins and the bridges.
package edge

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/edge/mqtt"
	"github.com/sluicemq/sluice/edge/transport"
	"github.com/sluicemq/sluice/store"
	"github.com/sluicemq/sluice/store/pebblekv"
)

// Options are what a broker takes from the program around it.
type Options struct {
	// Logger is nil for no logs.
	Logger *slog.Logger
}

// Broker is a running broker.
type Broker struct {
	core     *core.Broker
	bridges  []*bridge.Bridge
	mqttAddr net.Addr
	// undo closes the parts, last first.
	undo      []func() error
	closeOnce sync.Once
	closeErr  error
}

// Open starts a broker. Its listeners take clients by the time it returns.
func Open(cfg config.Config, options Options) (*Broker, error) {
	b := &Broker{}
	if err := b.open(&cfg, cmp.Or(options.Logger, slog.New(slog.DiscardHandler))); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Broker) open(cfg *config.Config, logger *slog.Logger) error {
	stages, err := b.loadPlugins(cfg, logger)
	if err != nil {
		return err
	}
	log, err := openStore(cfg, logger)
	if err != nil {
		return err
	}
	b.undo = append(b.undo, log.Close)

	// Before the broker opens, because that publishes wills: a start that fails should change nothing.
	var listener net.Listener
	if cfg.Listen.MQTT != "" {
		if listener, err = listen("mqtt", cfg.Listen.MQTT, cfg.AllowAnonymous); err != nil {
			return err
		}
		b.mqttAddr = listener.Addr()
	}
	var feeds []core.FeedSpec
	for _, spec := range cfg.Bridges {
		feeds = append(feeds, core.FeedSpec{Name: spec.Name, Filters: spec.Forward})
	}
	if b.core, err = core.Open(log, feeds, logger); err != nil {
		if listener != nil {
			err = errors.Join(err, listener.Close())
		}
		return fmt.Errorf("data folder %s: %w", cfg.DataDir, err)
	}
	for i := range cfg.Bridges {
		b.bridges = append(b.bridges, startBridge(b.core, cfg, &cfg.Bridges[i], stages[i], logger))
	}
	server := transport.NewServer(core.NewBudget(outputBudget(cfg)), logger)
	b.undo = append(b.undo, func() error {
		b.core.Stop()
		server.Close()
		for _, running := range b.bridges {
			running.Close()
		}
		return nil
	})
	if listener != nil {
		server.Serve(listener, mqtt.NewServer(b.core, mqtt.Options{
			MaxPacket: int(cfg.Limits.MessageSize), MaxKeepAlive: cfg.MQTT.MaxKeepAlive, Random: rand.Reader, Logger: logger,
		}).Start)
		logger.Info("listening", "protocol", "mqtt", "address", b.mqttAddr)
	}
	return nil
}

func openStore(cfg *config.Config, logger *slog.Logger) (log *store.Log, err error) {
	kv, err := pebblekv.Open(vfs.Default, filepath.Join(cfg.DataDir, "store"), logger)
	if err == nil {
		log, err = store.Open(kv, store.Options{Quota: cfg.Limits.Disk, Wall: time.Now, Random: rand.Reader, Logger: logger})
	}
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", cfg.DataDir, err)
	}
	return log, nil
}

// MQTTAddr returns the MQTT listener's address, or nil if it is off.
func (b *Broker) MQTTAddr() net.Addr { return b.mqttAddr }

// Bridges returns the state of each bridge, in the order of the settings.
func (b *Broker) Bridges() []bridge.Status {
	var all []bridge.Status
	for _, running := range b.bridges {
		all = append(all, running.Status())
	}
	return all
}

// Drops returns how many messages have been dropped since the start, by owner and reason.
func (b *Broker) Drops() map[core.DropKey]int64 { return b.core.Drops() }

// Close disconnects the clients, stops the bridges and syncs the store. Calling it again does nothing more.
func (b *Broker) Close() error {
	b.closeOnce.Do(func() {
		for _, undo := range slices.Backward(b.undo) {
			b.closeErr = errors.Join(b.closeErr, undo())
		}
	})
	return b.closeErr
}
