package edge

import (
	"context"
	"math/rand/v2"
	"net"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/edge/mqtt/uplink"
)

func startBridge(broker *core.Broker, cfg *config.Config, spec *config.Bridge, stages []core.Stage, options *Options) *bridge.Bridge {
	logger := options.Logger
	return bridge.Start(broker, bridge.Options{
		Name: spec.Name, Stages: stages, Patience: spec.KeepAlive * 3 / 2, RetryMax: spec.RetryMax,
		Jitter: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), Logger: logger,
		Uplink: uplink.New(uplink.Options{
			Dial:     func(ctx context.Context) (net.Conn, error) { return options.Dial(ctx, spec.URL.Host) },
			ClientID: spec.ClientID, Username: spec.Username, Password: spec.Password, KeepAlive: spec.KeepAlive,
			Forward: spec.Forward, Receive: spec.Receive, MaxPacket: int(cfg.Limits.MessageSize),
			Logger: logger.With("bridge", spec.Name),
		}),
	})
}
