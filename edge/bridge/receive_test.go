package bridge_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

var (
	commands = setup{receive: []string{"cmd/#"}}
	bothWays = setup{receive: []string{"site/#"}}
)

func (g *gateway) subscriber(filter string) *mqtttest.Client {
	c := g.local("app")
	c.Subscribe(filter, 1)
	return c
}

// granted accepts a link that has no session yet, and its subscription.
func (g *gateway) granted(version packet.Version) *mqtttest.Link {
	link := g.upstream.Accept(version, packet.Connack{})
	link.Grant()
	return link
}

func TestReceivedMessageIsAcknowledgedOnceOnDisk(t *testing.T) {
	inBothVersions(t, commands, func(g *gateway, version packet.Version) {
		app, link := g.subscriber("#"), g.granted(version)
		equal(g, "clean start", link.Connect.CleanStart, false)
		resume := g.broker.Disk.Stall()
		defer resume()
		id := link.Post(message("cmd/a", "reboot", 1))
		link.ExpectQuiet(time.Minute)
		resume()
		link.ExpectAck(packet.TypePuback, id, packet.Success)
		app.Take("reboot")
		link.Publish(message("stale/filter", "not asked for", 1), message("cmd/a", "quick", 0))
		app.Take("quick")
		g.wantCounts(bridge.Status{Received: 2})
	})
}

func TestSubscribesAgainOnlyIfItMust(t *testing.T) {
	run(t, commands, func(g *gateway) {
		resumed := func() *mqtttest.Link { return g.upstream.Accept(packet.V5, packet.Connack{SessionPresent: true}) }
		link := resumed()
		var request packet.Subscribe
		equal(g, "decoding", request.Decode(packet.V5, link.Expect(packet.TypeSubscribe)), nil)
		link.Send((&packet.Suback{Type: packet.TypeSuback, ID: request.ID, Reasons: []packet.Reason{packet.NotAuthorized}}).Append(nil, packet.V5))
		g.broker.Logs.Await("refused a receive filter", "cmd/#")
		g.readings("still forwarded")
		link.Take("still forwarded")
		link.Cut()

		link = resumed()
		f := link.Grant()[0]
		if string(f.Text) != "cmd/#" || f.QoS != 1 || !f.NoLocal || !f.RetainAsPublished || f.RetainHandling != core.ReplayIfNew {
			g.Fatalf("subscribed with %+v", f)
		}
		link.Cut()
		link = resumed()
		link.ExpectQuiet(time.Minute)
		link.Cut()
		equal(g, "filters for a lost session", len(g.accept().Grant()), 1)
	})
}

func TestTooLargeReceivedMessageIsCountedAndSkipped(t *testing.T) {
	inBothVersions(t, commands, func(g *gateway, version packet.Version) {
		app, link := g.subscriber("#"), g.granted(version)
		medium, large := strings.Repeat("m", 20<<10), strings.Repeat("l", maxPacket-100)
		link.Publish(message("cmd/a", medium, 1), message("cmd/a", strings.Repeat("x", maxPacket), 1), message("cmd/a", large, 1))
		app.Take(medium, large)
		equal(g, "dropped", g.broker.Core.Drops()[core.DropKey{Owner: "bridge up", Reason: core.DropTooLarge}], 1)
	})
}

func TestFullDiskLeavesCommandsUpstreamAndStillDrains(t *testing.T) {
	run(t, setup{unreachable: true}, func(g *gateway) {
		g.subscriber("cmd/#").Disconnect()
		g.readings("backlog")
		g.broker.Disk.Foreign.Store(quota)
		g.restart(commands)
		link := g.granted(packet.V5)
		link.Post(message("cmd/a", "first", 1))
		link.Post(message("cmd/a", "second", 1))
		link.Take("backlog")
		link.ExpectQuiet(time.Minute)
		g.wantCounts(bridge.Status{Forwarded: 1})

		g.broker.Disk.Foreign.Store(0)
		link.ExpectClose()
		g.granted(packet.V5).Publish(message("cmd/a", "first", 1), message("cmd/a", "second", 1))
		g.local("app").Take("first", "second")
	})
}

func TestNothingReturnsToWhereItCameFrom(t *testing.T) {
	inBothVersions(t, bothWays, func(g *gateway, version packet.Version) {
		app, link := g.subscriber("site/#"), g.granted(version)
		g.publish(retained("site/local", "old", 1), retained("site/local", "new", 1))
		app.Take("old", "new")
		old, _ := link.Take("old"), link.Take("new")
		if version == packet.V311 {
			link.Publish(message("site/local", "old", 1), message("site/local", "new", 1))
		}
		link.Publish(retained("site/central", "from above", 1))
		app.Take("from above")
		link.ExpectQuiet(time.Second)

		// A new session upstream replays what it retains, which may be behind.
		link.Cut()
		link = g.granted(version)
		link.Publish(old, message("site/local", "new", 1))
		equal(g, "the same payload, but the upstream's own", app.Take("new").Retain, false)
		app.Subscribe("site/local", 1)
		equal(g, "the retained value", app.Take("new").Retain, true)
		link.ExpectQuiet(time.Second)
	})
}

func TestMessageSentTwiceDoesNotSwallowTheUpstreamsOwn(t *testing.T) {
	run(t, bothWays, func(g *gateway) {
		link := g.granted(packet.V311)
		g.readings("on")
		link.Want("on")
		link.Cut()
		app := g.subscriber("site/#")
		link = g.granted(packet.V311)
		link.Take("on")
		echo, genuine := message("site/a", "on", 1), message("site/a", "on", 1)
		link.Publish(echo, genuine, message("site/a", "end", 1))
		app.Take("on", "end")
	})
}

// A shared subscription cannot have No Local.
func TestNothingReturnsThroughASharedFilter(t *testing.T) {
	run(t, setup{receive: []string{"$share/g/site/#"}}, func(g *gateway) {
		app, link := g.subscriber("site/#"), g.accept()
		equal(g, "No Local", link.Grant()[0].NoLocal, false)
		g.readings("own")
		link.Publish(link.Take("own"), message("site/a", "end", 1))
		app.Take("own", "end")
	})
}

// Hanging up on it would only have the upstream send it again, on every link.
func TestReceivedMessageWithAnUnusableTopicIsCountedAndSkipped(t *testing.T) {
	inBothVersions(t, commands, func(g *gateway, version packet.Version) {
		app, link := g.subscriber("#"), g.granted(version)
		link.Publish(message("cmd"+strings.Repeat("/deep", 200), "too deep", 1), message("", "nameless", 1), message("cmd/a", "end", 1))
		app.Take("end")
		equal(g, "dropped", g.broker.Core.Drops()[core.DropKey{Owner: "bridge up", Reason: bridge.DropBadTopic}], 2)
	})
}
