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
	logger, traffic := options.Logger.With("bridge", spec.Name), bridge.NewTraffic(0, spec.KeepAlive*3/2)
	return bridge.Start(broker, bridge.Options{
		Feed: broker.Feed(spec.Name), Traffic: traffic, MaxQoS: core.AtLeastOnce, Topics: bridge.Topics{Forward: spec.Forward}, Stages: stages, Patience: spec.KeepAlive * 3 / 2, RetryMax: spec.RetryMax,
		Jitter: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), Logger: logger,
		Uplinks: []bridge.Uplink{uplink.New(uplink.Options{
			URL: spec.URL.String(),
			Dial: func(ctx context.Context) (net.Conn, error) {
				conn, err := options.Dial(ctx, spec.URL.Host)
				if err != nil {
					return nil, err
				}
				return traffic.Wrap(conn), nil
			},
			ClientID: spec.ClientID, Username: spec.Username, Password: spec.Password, KeepAlive: spec.KeepAlive,
			QoS: core.AtLeastOnce, Receive: spec.Receive, MaxPacket: int(cfg.Limits.MessageSize),
			Logger: logger,
		})},
	})
}
