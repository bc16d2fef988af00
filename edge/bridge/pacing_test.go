package bridge_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/uplink"
)

const linger = 5 * time.Second

func TestLingerGathersMessagesIntoBatches(t *testing.T) {
	for name, lanes := range map[string]func(*bridge.Options){"unsorted": func(*bridge.Options) {}, "sorted": withLanes} {
		t.Run(name, func(t *testing.T) {
			runSite(t, setup{change: func(o *bridge.Options) { o.Linger = linger; lanes(o) }}, mqtttest.Rules{RoundTrip: 50 * time.Millisecond}, func(s *site) {
				s.connect()
				payloads, device, began := numbered("", 300), s.local("device"), time.Now()
				const interval = 100 * time.Millisecond
				for _, payload := range payloads {
					device.Publish(message("site/a", payload, 1))
					time.Sleep(interval)
				}
				s.drain(2 * linger)
				s.wantDelivered(payloads...)
				batches := map[time.Time]bool{}
				for i, d := range s.service.Delivered() {
					batches[d.At] = true
					between(s.gateway, "wait", d.At.Sub(began)-time.Duration(i)*interval, 0, linger+time.Millisecond)
				}
				between(s.gateway, "batches", len(batches), 6, 8)
			})
		})
	}
}

func TestAlarmsAndFullBatchesDoNotLinger(t *testing.T) {
	runSite(t, setup{change: func(o *bridge.Options) { o.Linger = time.Minute; withLanes(o) }}, mosquitto, func(s *site) {
		s.connect()
		s.readings("waits")
		equal(s.gateway, "an alarm's wait", s.waitOf("site/alarm", "fire"), 0)
		s.wantDelivered("fire")
		batch := padded("", 130, 1000)
		s.readings(batch...)
		s.drain(10 * time.Second)
		s.wantDelivered(slices.Concat([]string{"fire", "waits"}, batch)...)
	})
}

func TestByteCapHoldsWhateverTheSizes(t *testing.T) {
	const rate = 500
	runSite(t, setup{rate: rate}, mqtttest.Rules{}, func(s *site) {
		payloads := slices.Concat(padded("a", 100, 100), padded("b", 1, 30_000), padded("c", 100, 100))
		s.readings(payloads...)
		took := s.drain(time.Hour)
		s.wantDelivered(payloads...)
		usage := s.service.Usage()
		equal(s.gateway, "links", usage.Links, 1)
		least := time.Duration(usage.Bytes) * time.Second / rate
		between(s.gateway, "time taken", took, least-time.Second, least+2*time.Second)
	})
}

func TestDailyAllowance(t *testing.T) {
	const allowance = 50_000
	metered := setup{
		change: func(o *bridge.Options) { o.DailyBytes = allowance; withLanes(o) },
		mqtt:   func(o *uplink.Options) { o.KeepAlive = 10 * time.Minute },
	}
	runSite(t, metered, mosquitto, func(s *site) {
		backlog := padded("r", 80, 1000)
		s.readings(backlog...)
		s.connect()
		time.Sleep(time.Minute)
		spent, sent := s.status(), len(s.service.Payloads())
		between(s.gateway, "bytes today", spent.BytesToday, allowance, allowance+1500)
		equal(s.gateway, "bytes today", spent.BytesToday, spent.BytesSent+spent.BytesReceived)
		equal(s.gateway, "error", spent.LastError, "the daily allowance of 50000 bytes is used up")

		s.restartFrom(s.snapshot(), s.setup)
		s.connect()
		s.publishOn("site/high", 1, "priority")
		alarm := strings.Repeat("!", 5000)
		equal(s.gateway, "an alarm's wait", s.waitOf("site/alarm", alarm), 0)
		used := s.status().BytesToday
		between(s.gateway, "bytes today", used, allowance+5000, allowance+7000)

		s.restart(s.setup)
		s.broker.ClockStep.Store(int64(48 * time.Hour))
		s.connect()
		time.Sleep(time.Minute)
		between(s.gateway, "bytes today after a restart", s.status().BytesToday, used, used+200)
		s.wantDelivered(append(backlog[:sent:sent], alarm)...)

		time.Sleep(24 * time.Hour)
		s.wantDelivered(slices.Concat(backlog[:sent], []string{alarm, "priority"}, backlog[sent:])...)
		equal(s.gateway, "error", s.status().LastError, "")
	})
}
