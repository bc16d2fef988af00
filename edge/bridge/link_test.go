package bridge_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func TestIdleLinkLivesWhilePingsAreAnswered(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		link := g.accept()
		link.ExpectQuiet(time.Hour)
		link.AnswerPings(false)
		began := time.Now()
		link.ExpectClose()
		equal(g, "given up within two keep-alives", time.Since(began) <= 2*keepAlive, true)
		g.broker.Logs.Await("bridge is down", "has not answered a ping")
	})
}

func TestUpstreamsKeepAliveIsKept(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		link := g.acceptWith(packet.ServerKeepAlive, 2)
		link.AnswerPings(false)
		for range 10 {
			began := time.Now()
			link.Expect(packet.TypePingreq)
			equal(g, "pinged in time", time.Since(began) <= 2*time.Second, true)
			link.Send(packet.AppendEmpty(nil, packet.TypePingresp))
		}
	})
}

func TestUpstreamThatStopsReadingIsNoticed(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		large := strings.Repeat("x", 1<<20)
		link := g.accept()
		link.StopReading()
		g.readings(large)
		g.broker.Logs.Await("bridge is down", "has taken no bytes in 12s")
		g.accept().Take(large)
	})
}

func TestFailedGreetingsAreExplainedAndRetried(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		g.readings("kept")
		none := packet.Properties(nil)
		for logged, answer := range map[string][]byte{
			"did not answer CONNECT": nil,
			"is it an MQTT broker":   packet.AppendEmpty(nil, packet.TypePingresp),
			`not authorized (\"who`:  (&packet.Connack{Reason: packet.NotAuthorized, Properties: none.WithData(packet.ReasonString, []byte("who?"))}).Append(nil, packet.V5),
		} {
			link := g.upstream.Next()
			if equal(g, "version", link.Version, packet.V5); answer != nil {
				link.Send(answer)
			}
			link.ExpectClose()
			g.broker.Logs.Await("bridge is down", logged)
		}
		link := g.accept()
		link.Want("kept")
		link.Send((&packet.Disconnect{Reason: packet.ServerShuttingDown}).Append(nil, packet.V5))
		g.broker.Logs.Await("bridge is down", "server shutting down")
		g.accept().Take("kept")
	})
}

func TestFallsBackWhenAnOldBrokerMisreadsConnect(t *testing.T) {
	run(t, setup{}, func(g *gateway) {
		g.readings("a")
		// It takes the empty list of properties for the start of the client identifier.
		g.upstream.Next().Send((&packet.Connack{Reason: packet.ClientIdentifierNotValid}).Append(nil, packet.V311))
		link := g.upstream.Next()
		equal(g, "version", link.Version, packet.V311)
		link.Send((&packet.Connack{}).Append(nil, packet.V311))
		link.Take("a")
	})
}

func TestFallsBackWhenAnOldBrokerHangsUpTwice(t *testing.T) {
	for name, secondTry := range map[string]packet.Version{"an old broker": packet.V311, "a new one that was restarting": packet.V5} {
		t.Run(name, func(t *testing.T) {
			run(t, setup{}, func(g *gateway) {
				g.readings("a")
				g.upstream.Next().Cut()
				probe := g.upstream.Next()
				equal(g, "version after a hang-up", probe.Version, packet.V311)
				probe.Send((&packet.Connack{}).Append(nil, packet.V311))
				equal(g, "the first link in 3.1.1 is kept", probe.Quiet(time.Millisecond), false)

				link := g.upstream.Next()
				if equal(g, "version of the second try", link.Version, packet.V5); secondTry == packet.V311 {
					link.Cut()
					link = g.upstream.Next()
				}
				equal(g, "version", link.Version, secondTry)
				link.Send((&packet.Connack{}).Append(nil, secondTry))
				link.Take("a")
			})
		})
	}
}
