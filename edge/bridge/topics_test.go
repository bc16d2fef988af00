package bridge_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core/topic"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

var rewriting = setup{receive: []string{"plant/7/#"}, exclude: []string{"site/debug/#"}, change: func(o *bridge.Options) {
	o.Topics.Rewrites = []bridge.Rewrite{{Local: "site/as-is/", Remote: "site/as-is/"}, {Local: "site/", Remote: "plant/7/"}}
}}

func TestTopicsAreRewrittenAndExcludedBothWays(t *testing.T) {
	inBothVersions(t, rewriting, func(g *gateway, version packet.Version) {
		link := g.granted(version)
		g.publish(message("site/debug/a", "excluded", 1), message("site/as-is/a", "kept", 1), retained("site/a", "moved", 1))
		equal(g, "topic", string(link.Take("kept").Topic), "site/as-is/a")
		own := link.Take("moved")
		equal(g, "topic", string(own.Topic), "plant/7/a")

		app := g.subscriber("#")
		app.Take("moved")
		link.Publish(own, message("plant/7/debug/a", "excluded", 1), message("plant/7/b", "command", 1))
		equal(g, "topic", string(app.Take("command").Topic), "site/b")
		link.ExpectQuiet(time.Minute)
		g.wantCounts(bridge.Status{Forwarded: 2, Received: 1})
	})
}

func TestMessageWhoseRewrittenTopicIsInvalidIsSetAside(t *testing.T) {
	run(t, rewriting, func(g *gateway) {
		g.publish(message("site/"+strings.Repeat("a", topic.MaxLength-len("site/")), "too long", 1), message("site/a", "end", 1))
		g.granted(packet.V5).Take("end")
		g.wantCounts(bridge.Status{Forwarded: 1, SetAside: 1})
		equal(g, "reason", strings.HasPrefix(g.aside()["too long"], "its rewritten topic is invalid"), true)
	})
}
