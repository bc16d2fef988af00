package bridge_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func TestEveryQoSIsStoredAndForwardedInOneOrder(t *testing.T) {
	inBothVersions(t, setup{unreachable: true}, func(g *gateway, version packet.Version) {
		payloads := append(numbered("", 500), strings.Repeat("large", 500<<10), "last")
		messages := []packet.Publish{message("elsewhere", "not forwarded", 1)}
		for i, payload := range payloads {
			messages = append(messages, message("site/"+string(rune('a'+i%7)), payload, core.QoS(i%3)))
		}
		g.publish(messages...)
		g.wantCounts(bridge.Status{Backlog: 502})
		g.restart(setup{})

		link := g.upstream.Accept(version, packet.Connack{})
		equal(g, "login", string(link.Connect.ClientID)+" "+string(link.Connect.Username)+" "+string(link.Connect.Password), "gateway user secret")
		for i, payload := range payloads {
			m := link.Take(payload)
			equal(g, "topic", string(m.Topic), string(messages[i+1].Topic))
			equal(g, "QoS", m.QoS, core.AtLeastOnce)
		}
		g.wantStatus(bridge.Status{Name: "up", Connected: true, Forwarded: 502})
	})
}

func TestPacketIdentifiersWrapAround(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		payloads := numbered("", 33000)
		var messages []packet.Publish
		for _, payload := range payloads {
			messages = append(messages, message("site/a", payload, 0))
		}
		g.publish(messages...)
		g.accept().Take(payloads...)
		g.wantCounts(bridge.Status{Forwarded: 33000})
	})
}

func TestWindowIsFilledAndNotPassed(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		g.readings("a", "b", "c", "d", "e")
		link := g.acceptWith(packet.ReceiveMaximum, 3)
		_, b, _ := link.Want("a"), link.Want("b"), link.Want("c")
		link.ExpectQuiet(time.Second)
		link.Acknowledge(b)
		link.Want("d")
		link.Acknowledge(b)
		link.SendAck(packet.TypePuback, 0, packet.Success)
		link.SendAck(packet.TypePuback, 999, packet.Success)
		link.ExpectQuiet(time.Second)
		g.wantCounts(bridge.Status{Backlog: 4, Forwarded: 1})
	})
}

func TestOnlyTheUnacknowledgedAreSentAgain(t *testing.T) {
	inBothVersions(t, setup{}, func(g *gateway, version packet.Version) {
		g.readings("a", "b", "c", "d")
		link := g.upstream.Accept(version, packet.Connack{})
		link.Take("a")
		link.Want("b")
		link.Take("c")
		link.Cut()
		g.readings("e")

		link = g.upstream.Accept(version, packet.Connack{})
		link.Want("b")
		link.Take("d")
		link.Want("e")
		g.restart(setup{})
		link.ExpectClose()
		g.upstream.Accept(version, packet.Connack{}).Take("b", "e")
		g.wantCounts(bridge.Status{Forwarded: 2})
	})
}

func TestSilentLinkIsReplaced(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		payloads := numbered("", 12)
		g.readings(payloads...)
		link := g.accept()
		link.Take(payloads[:2]...)
		link.AnswerPings(false)
		began := time.Now()
		link.ExpectClose()
		equal(g, "seconds until the link is given up", time.Since(began).Truncate(time.Second), patience)
		g.accept().Take(payloads[2:]...)
		g.wantStatus(bridge.Status{Name: "up", Connected: true, Forwarded: 12})
	})
}

func TestWithheldAcknowledgementForcesAReconnect(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		link := g.accept()
		g.readings("withheld")
		link.Want("withheld")
		for range patience/time.Second - 1 {
			g.readings("taken")
			link.Take("taken")
			link.ExpectQuiet(time.Second)
		}
		began := time.Now()
		link.ExpectClose()
		equal(g, "seconds left", time.Since(began).Truncate(time.Second), time.Second)
		equal(g, "error", g.status().LastError, "the upstream has not acknowledged a message in 12s")
		g.accept().Take("withheld")
		equal(g, "backlog", g.status().Backlog, 0)
	})
}

func TestSlowLinkThatMovesIsLeftAlone(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		payloads := append(numbered("", 5), strings.Repeat("x", 100<<10))
		g.readings(payloads...)
		link := g.accept()
		for _, payload := range payloads {
			m := link.Want(payload)
			time.Sleep(patience - time.Second + time.Duration(len(payload))*time.Millisecond)
			link.Acknowledge(m)
		}
		link.ExpectQuiet(time.Minute)
		g.wantCounts(bridge.Status{Forwarded: 6})
	})
}

func TestRefusedMessageIsSetAsideOnceALaterOneIsTaken(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		g.readings("good", "forbidden", "invalid")
		link := g.accept()
		link.Take("good")
		link.SendAck(packet.TypePuback, link.Want("forbidden").ID, packet.NotAuthorized)
		link.SendAck(packet.TypePuback, link.Want("invalid").ID, packet.PayloadFormatInvalid)
		g.wantCounts(bridge.Status{Backlog: 1, Forwarded: 1, SetAside: 1})
		g.readings("better")
		const noMatchingSubscribers = 0x10
		link.SendAck(packet.TypePuback, link.Want("better").ID, noMatchingSubscribers)
		g.wantCounts(bridge.Status{Forwarded: 2, SetAside: 2})

		g.restart(setup{unreachable: true})
		aside := g.aside()
		equal(g, "reason", aside["forbidden"], "the upstream refused a message: not authorized")
		equal(g, "reason", aside["invalid"], "the upstream refused a message: payload format invalid")
	})
}

func TestUpstreamThatRefusesEverythingCostsLittleAndLosesNothing(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		payloads := numbered("", 1000)
		g.readings(payloads...)
		refuseAll := func() (refused int) {
			link := g.accept()
			for ; !link.Quiet(time.Second); refused++ {
				link.SendAck(packet.TypePuback, link.Want(payloads[refused]).ID, packet.NotAuthorized)
			}
			link.ExpectClose()
			return refused
		}
		equal(g, "sent on the first link", refuseAll(), len(payloads))
		var sent []int
		for range 8 {
			sent = append(sent, refuseAll())
		}
		if want := []int{8, 16, 8, 32, 8, 16, 8, 64}; !slices.Equal(sent, want) {
			g.Fatalf("later links were sent %v messages, want %v", sent, want)
		}
		equal(g, "error", g.status().LastError, "the upstream refused a message: not authorized")
		link := g.accept()
		link.Take(payloads[0])
		for _, payload := range payloads[1:] {
			link.Want(payload)
		}
		g.wantCounts(bridge.Status{Backlog: 999, Forwarded: 1})
	})
}

func TestUpstreamOverItsQuotaIsAskedAgain(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		g.readings("a", "b")
		link := g.accept()
		link.SendAck(packet.TypePuback, link.Want("a").ID, packet.QuotaExceeded)
		link.ExpectClose()
		g.accept().Take("a", "b")
		g.wantCounts(bridge.Status{Forwarded: 2})
	})
}

func TestTooLargeMessageIsSetAsideUnsent(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		const overhead = 13
		fits, large := strings.Repeat("x", 100-overhead), strings.Repeat("x", 101-overhead)
		g.readings("before", large, fits)
		g.acceptWith(packet.MaximumPacketSize, 100).Take("before", fits)
		g.wantCounts(bridge.Status{Forwarded: 2, SetAside: 1})
		equal(g, "reason", g.aside()[large], "it takes 101 bytes, and the upstream's limit is 100")
	})
}

func TestPropertiesGoUpAndExpiredMessagesDoNot(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		lasting := func(seconds uint32) packet.Properties {
			return packet.Properties(nil).WithNumber(packet.MessageExpiry, seconds).WithUser([]byte("k"), []byte("v"))
		}
		unsent, sent, long := message("site/a", "unsent", 1), message("site/a", "sent once", 1), retained("site/a", "long", 1)
		unsent.Properties, sent.Properties, long.Properties = lasting(1), lasting(3), lasting(60)
		g.publish(unsent, sent, long)
		time.Sleep(2 * time.Second)
		link := g.accept()
		link.Want("sent once")
		equal(g, "retain flag", link.Want("long").Retain, true)
		link.Cut()
		time.Sleep(2 * time.Second)
		m := g.acceptWith(packet.RetainAvailable, 0).Take("long")
		equal(g, "properties", string(m.Properties), string(lasting(56)))
		equal(g, "retain flag where the upstream retains nothing", m.Retain, false)
		g.wantCounts(bridge.Status{Forwarded: 1})
		equal(g, "expired", g.broker.Core.Drops()[core.DropKey{Owner: "bridge up", Reason: core.DropExpired}], 2)
	})
}

func TestBackOffGrowsToItsCapWithJitter(t *testing.T) {
	run(t, setup{unreachable: true}, func(g *gateway) {
		last, ceiling, capped := <-g.dialled, 200*time.Millisecond, map[time.Duration]bool{}
		for range 30 {
			at := <-g.dialled
			wait := at.Sub(last)
			if wait < ceiling/2 || wait > ceiling {
				g.Fatalf("waited %v, want between %v and %v", wait, ceiling/2, ceiling)
			}
			if ceiling == retryMax {
				capped[wait] = true
			}
			last, ceiling = at, min(2*ceiling, retryMax)
		}
		equal(g, "the waits differ", len(capped) > 10, true)
		g.wantStatus(bridge.Status{Name: "up", LastError: "no route to the upstream"})
	})
}
