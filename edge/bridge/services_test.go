package bridge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
	"github.com/sluicemq/sluice/edge/mqtt/uplink"
)

// services state none of their limits in CONNACK, so that only the profile can keep to them.
var services = map[string]mqtttest.Rules{
	"aws-iot": {
		InFlight: 100, PacketBytes: 128 << 10, MessagesPerSecond: 100, BytesPerSecond: 512 << 10, TopicBytes: 256, TopicLevels: 8,
		FiltersPerSubscribe: 8, NoExactlyOnce: true, MinKeepAlive: 30 * time.Second, MaxKeepAlive: 1200 * time.Second, ConnectInterval: time.Second,
	},
	"azure-event-grid": {
		InFlight: 1000, InFlightBytes: 64 << 10, PacketBytes: 512 << 10, RetainedBytes: 64 << 10, MessagesPerSecond: 1000, BytesPerSecond: 1_000_000,
		TopicBytes: 256, TopicLevels: 15, NoExactlyOnce: true, MaxKeepAlive: 1160 * time.Second, ConnectInterval: time.Second,
	},
}

func withProfiles(t *testing.T, roundTrip, keepAlive time.Duration, test func(s *site, rules *mqtttest.Rules)) {
	for _, name := range uplink.ProfileNames() {
		for _, old := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, 3.1.1 %v", name, old), func(t *testing.T) {
				rules := services[name]
				rules.RoundTrip, rules.Old = roundTrip, old
				limits, _ := uplink.Profile(name)
				profiled := setup{receive: numbered("cmd/", 20), mqtt: func(o *uplink.Options) { o.QoS, o.Limits, o.KeepAlive = core.ExactlyOnce, limits, keepAlive }}
				runSite(t, profiled, rules, func(s *site) { test(s, &rules) })
			})
		}
	}
}

func TestProfileDrainsJustUnderTheMessageRate(t *testing.T) {
	withProfiles(t, 20*time.Millisecond, time.Second, func(s *site, rules *mqtttest.Rules) {
		payloads := numbered("", 5*rules.MessagesPerSecond)
		s.publishOn("site/a", 2, payloads...)
		s.drain(time.Minute)
		s.wantDelivered(payloads...)
		all := s.service.Delivered()
		between(s.gateway, "time taken", all[len(all)-1].At.Sub(all[0].At), 5*time.Second, 5600*time.Millisecond)
	})
}

func TestProfileKeepsToTheByteRate(t *testing.T) {
	withProfiles(t, time.Millisecond, time.Hour, func(s *site, rules *mqtttest.Rules) {
		payloads := slices.Concat(padded("a", 100, 10<<10), padded("b", 5, rules.PacketBytes-100), padded("c", 100, 10<<10))
		s.readings(payloads...)
		s.drain(20 * time.Second)
		s.wantDelivered(payloads...)
	})
}

func TestProfileKeepsToTheWindowAndTheConnectRate(t *testing.T) {
	withProfiles(t, 3*time.Second, time.Minute, func(s *site, rules *mqtttest.Rules) {
		payloads := slices.Concat(numbered("", 3*rules.InFlight), padded("large", 100, 2000))
		s.readings(payloads...)
		cuts := 3
		s.service.SetCuts(func(f *packet.Frame) bool {
			if f.Type() == packet.TypeConnect {
				cuts--
			}
			return cuts >= 0
		})
		s.drain(2 * time.Minute)
		s.wantDelivered(payloads...)
	})
}

func TestProfileSetsAsideUnsentWhatCanNeverFit(t *testing.T) {
	withProfiles(t, 0, time.Minute, func(s *site, rules *mqtttest.Rules) {
		large, kept := strings.Repeat("x", rules.PacketBytes), strings.Repeat("r", max(rules.RetainedBytes, rules.PacketBytes/2))
		deepest, longest := "site"+strings.Repeat("/a", rules.TopicLevels-1), "site/"+strings.Repeat("a", rules.TopicBytes-5)
		s.publish(
			message(deepest, "deepest", 1), message(deepest+"/a", "too deep", 1), message(longest, "longest", 1), message(longest+"a", "too long", 1),
			message("site/a", large, 1), message("site/a", "end", 1), retained("site/a", kept, 1))
		s.drain(time.Minute)
		aside, want := s.aside(), []string{"deepest", "longest", "end"}
		if rules.RetainedBytes == 0 {
			want = append(want, kept)
		} else {
			equal(s.gateway, "reason", strings.HasSuffix(aside[kept], fmt.Sprint("limit is ", rules.RetainedBytes)), true)
		}
		s.wantDelivered(want...)
		equal(s.gateway, "reason", aside["too deep"], fmt.Sprintf("its topic has %d levels, and the upstream's limit is %d", rules.TopicLevels+1, rules.TopicLevels))
		equal(s.gateway, "reason", aside["too long"], "its topic takes 257 bytes, and the upstream's limit is 256")
		equal(s.gateway, "reason", strings.HasSuffix(aside[large], fmt.Sprint("limit is ", rules.PacketBytes)), true)
	})
}

func TestAliasesShortenABacklogOnEachLink(t *testing.T) {
	sent := map[bool]int{}
	for _, aliased := range []bool{false, true} {
		rules := mosquitto
		if !aliased {
			rules.Stated = stating(packet.ReceiveMaximum, 20)
		}
		runSite(t, setup{}, rules, func(s *site) {
			var messages []packet.Publish
			for i := range 1200 {
				name := fmt.Sprintf("site/building/floor/room-%02d/climate", i%12)
				messages = append(messages, message(name, name, 1))
			}
			s.publish(messages...)
			left := 600
			s.service.SetCuts(func(*packet.Frame) bool { left--; return left == 0 })
			s.drain(time.Minute)
			for _, d := range s.service.Delivered() {
				equal(s.gateway, "topic", string(d.Topic), string(d.Payload))
			}
			sent[aliased] = s.service.Usage().Bytes
		})
	}
	if sent[true] > sent[false]*7/10 {
		t.Fatalf("sent %d bytes with aliases and %d without", sent[true], sent[false])
	}
}

func TestAliasesAreGivenUpIfTheUpstreamForgetsOne(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		g.readings("a", "b", "c")
		link := g.acceptWith(packet.TopicAliasMaximum, 1)
		link.Want("a")
		link.Want("b")
		equal(g, "topic", string(link.Want("c").Topic), "")
		link.Send((&packet.Disconnect{Reason: packet.TopicAliasInvalid}).Append(nil, packet.V5))
		equal(g, "topic", string(g.acceptWith(packet.TopicAliasMaximum, 1).Take("a", "b", "c").Topic), "site/a")
	})
}

func TestDrainFillsTheUpstreamsWindowEveryRoundTrip(t *testing.T) {
	runSite(t, setup{}, mosquitto, func(s *site) {
		s.readings(padded("", 2000, 150)...)
		s.drain(time.Minute)
		all := s.service.Delivered()
		equal(s.gateway, "time taken", all[len(all)-1].At.Sub(all[0].At), (2000/20-1)*mosquitto.RoundTrip)
	})
}

func TestQoSIsTheLowestOfMessageCapAndUpstream(t *testing.T) {
	for _, c := range []struct {
		cap    core.QoS
		stated packet.Properties
		want   string
	}{
		{2, nil, "112"}, {1, nil, "111"}, {0, nil, "000"}, {2, stating(packet.MaximumQoS, 1), "111"}, {2, stating(packet.MaximumQoS, 0), "000"},
	} {
		runSite(t, cappedAt(c.cap), mqtttest.Rules{Stated: c.stated}, func(s *site) {
			s.publish(message("site/a", "a", 0), message("site/a", "b", 1), message("site/a", "c", 2))
			s.drain(time.Minute)
			got := ""
			for _, d := range s.service.Delivered() {
				got += fmt.Sprint(d.QoS)
			}
			equal(s.gateway, fmt.Sprint("QoS under a cap of ", c.cap), got, c.want)
		})
	}
}

func TestAtQoS0OnlyALaterPingReleases(t *testing.T) {
	inBothVersions(t, cappedAt(core.AtMostOnce), func(g *gateway, version packet.Version) {
		link := g.upstream.Accept(version, packet.Connack{})
		link.AnswerPings(false)
		link.Expect(packet.TypePingreq)
		for _, payload := range []string{"a", "b"} {
			g.readings(payload)
			link.Want(payload)
			link.Expect(packet.TypePingreq)
		}
		for _, want := range []bridge.Status{{Backlog: 2}, {Backlog: 1, Forwarded: 1}} {
			link.Send(packet.AppendEmpty(nil, packet.TypePingresp))
			g.wantCounts(want)
		}
		link.Cut()
		g.upstream.Accept(version, packet.Connack{}).Want("b")
		g.wantCounts(bridge.Status{Forwarded: 2})
	})
}

var announcing = setup{mqtt: func(o *uplink.Options) { o.StatusTopic = "status/gateway" }}

func TestUpstreamRetainsTheStatus(t *testing.T) {
	for _, rules := range []mqtttest.Rules{{Old: true}, {Stated: stating(packet.ReceiveMaximum, 1), RoundTrip: time.Second}} {
		runSite(t, announcing, rules, func(s *site) {
			s.readings("a")
			s.drain(time.Minute)
			s.service.SetDown(true)
			s.status()
			s.connect()
			s.status()
			s.restart(setup{unreachable: true})
			s.wantDelivered("online", "a", "offline", "online", "offline")
			for _, d := range slices.Delete(s.service.Delivered(), 1, 2) {
				equal(s.gateway, "status", fmt.Sprintf("%s %v %v", d.Topic, d.QoS, d.Retain), "status/gateway 1 true")
			}
		})
	}
}

func TestStatusBendsToWhatTheUpstreamTakes(t *testing.T) {
	run(t, announcing, func(g *gateway) {
		const retainNotSupported, qosNotSupported = 0x9a, 0x9b
		g.upstream.Accept(packet.V5, packet.Connack{Reason: retainNotSupported})
		g.upstream.Accept(packet.V5, packet.Connack{Reason: qosNotSupported})
		link := g.acceptWith(packet.RetainAvailable, 0)
		equal(g, "the will", fmt.Sprint(link.Connect.Will.QoS, link.Connect.Will.Retain), "0 false")
		equal(g, "retain flag", link.Want("online").Retain, false)
		link.Cut()
		g.broker.Logs.Await("bridge is down", "before acknowledging the status")

		g.readings("a", "b")
		link = g.acceptWith(packet.ReceiveMaximum, 1)
		link.SendAck(packet.TypePuback, link.Want("online").ID, packet.NotAuthorized)
		g.broker.Logs.Await("refused the status")
		link.Take("a")
		link.Want("b")
		link.Cut()
		link = g.acceptWith(packet.ReceiveMaximum, 1)
		link.Want("online")
		link.Take("b")
	})
}

func TestSmallLimitOnReceivedPacketsHolds(t *testing.T) {
	small := setup{receive: []string{"cmd/#"}, mqtt: func(o *uplink.Options) { o.MaxPacket = 1000 }}
	inBothVersions(t, small, func(g *gateway, version packet.Version) {
		app, fits := g.subscriber("#"), strings.Repeat("x", 980)
		g.granted(version).Publish(message("cmd/a", strings.Repeat("x", 1000), 1), message("cmd/a", fits, 1))
		app.Take(fits)
		equal(g, "dropped", g.status().Drops[core.DropTooLarge], 1)
	})
}
