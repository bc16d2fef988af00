package edge

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/edge/mqtt/uplink"
)

func startBridge(broker *core.Broker, cfg *config.Config, spec *config.Bridge, stages []core.Stage, logger *slog.Logger) *bridge.Bridge {
	// MQTT's own pings watch the link, and on a metered one TCP's would only cost bytes.
	dialer := net.Dialer{KeepAlive: -1}
	return bridge.Start(broker, bridge.Options{
		Name: spec.Name, Stages: stages, Patience: spec.KeepAlive * 3 / 2, RetryMax: spec.RetryMax,
		Jitter: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), Logger: logger,
		Uplink: uplink.New(uplink.Options{
			Dial:     func(ctx context.Context) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", spec.URL.Host) },
			ClientID: spec.ClientID, Username: spec.Username, Password: spec.Password, KeepAlive: spec.KeepAlive,
			Forward: spec.Forward, Receive: spec.Receive, MaxPacket: int(cfg.Limits.MessageSize),
			Logger: logger.With("bridge", spec.Name),
		}),
	})
}
