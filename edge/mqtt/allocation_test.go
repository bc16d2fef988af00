//go:build linux && !race

package mqtt_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"runtime"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// The race detector makes pools forget, and only Linux has the readiness loop.
func TestQoS0FanOutAllocatesNothingPerMessage(t *testing.T) {
	const subscribers, messages = 4, 500
	s := openSite(t, packet.V311)
	// The test's own clients allocate for each packet, so these are bare sockets.
	exchange := func(conn net.Conn, request []byte, answer int) {
		_, err := conn.Write(request)
		s.check(err)
		_, err = io.ReadFull(conn, make([]byte, answer))
		s.check(err)
	}
	conns := make([]net.Conn, 1+subscribers)
	for i := range conns {
		conns[i] = s.dial()
		t.Cleanup(func() { s.check(conns[i].Close()) })
		s.check(conns[i].SetDeadline(time.Now().Add(mqtttest.Patience)))
		connect := packet.Connect{Version: s.version, ClientID: fmt.Append(nil, i), CleanStart: true}
		exchange(conns[i], connect.Append(nil), 4)
	}
	for i, conn := range conns[1:] {
		request := packet.Subscribe{Type: packet.TypeSubscribe, ID: 1}
		request.Add(s.version, packet.Filter{Text: []byte([]string{"site/#", "site/+"}[i%2])})
		exchange(conn, request.Append(nil, s.version), 5)
	}
	var burst []byte
	for i := range messages {
		m := message(fmt.Sprint("site/", i%7), "a reading", 0)
		burst = m.Append(burst, s.version)
	}
	received := make([]byte, len(burst))
	perBurst := testing.AllocsPerRun(50, func() {
		_, err := conns[0].Write(burst)
		for i := 1; i < len(conns) && err == nil; i++ {
			_, err = io.ReadFull(conns[i], received)
		}
		if err != nil {
			t.Fatal(err)
		}
	})
	equal(s, "what arrived", string(received), string(burst))
	equal(s, "allocations for a burst", perBurst, 0)
}

func TestABurstForManyGroupsTakesNoMemoryForEachMessageInEach(t *testing.T) {
	const groups, count = 1000, 400
	inBubble(t, packet.V5, mqtttest.Settings{}, func(s *site) {
		// The member takes nothing this long, so what is allocated is the routing's.
		c, pub := s.connect("c", with(packet.MaximumPacketSize, 32)), s.connect("pub")
		for i := range groups {
			c.Subscribe(fmt.Sprint("$share/", i, "/t"), 0)
		}
		m := message("t", noise(0, 40), 0)
		burst := bytes.Repeat(m.Append(nil, packet.V5), count)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		pub.Send(burst)
		pub.Ping()
		runtime.ReadMemStats(&after)
		s.wantDrops("c", core.DropTooLarge, groups*count)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4<<20 {
			s.Fatalf("routing allocated %d bytes", allocated)
		}
	})
}
