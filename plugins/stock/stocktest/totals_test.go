package stocktest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/sluicemq/sluice/core"
)

// erratic feeds readings under a clock that jitters and steps both ways, with ticks and restarts among them.
func erratic(t *testing.T, r *rig, fed func(topic string, value int), received func(core.Message)) {
	random := rand.New(rand.NewPCG(1, 2))
	now := core.Millis(1_772_357_400_000)
	for range 20_000 {
		now += core.Millis(random.IntN(120) - 20)
		var out []core.Message
		switch roll := random.IntN(2000); {
		case roll == 0:
			r.reload(string(r.spec.Config))
		case roll < 20:
			now += core.Millis(random.IntN(2_000_000) - 1_000_000)
		case roll < 200:
			out = r.tick(now)
		default:
			topic, value := fmt.Sprint("t/", random.IntN(5)), random.IntN(5000)-1000
			fed(topic, value)
			var err error
			if out, err = r.handle(message(now, topic, fmt.Sprintf(`{"v":%d}`, value))); err != nil {
				t.Fatal(err)
			}
		}
		for _, m := range out {
			received(m)
		}
	}
	for _, m := range r.tick(now + 1e10) {
		received(m)
	}
}

func decode[T any](t *testing.T, payload []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(payload, &value); err != nil {
		t.Fatalf("%s: %v", payload, err)
	}
	return value
}

func TestAggregateCountsEveryReadingOnce(t *testing.T) {
	waiting := map[string][]int{}
	erratic(t, start(t, "aggregate", `{"field":"v","window":"2s"}`),
		func(topic string, value int) { waiting[topic] = append(waiting[topic], value) },
		func(m core.Message) {
			got := decode[struct {
				V struct{ Min, Max, Sum, Count int }
			}](t, m.Payload).V
			readings, sum := waiting[string(m.Topic)][:got.Count], 0
			for _, value := range readings {
				sum += value
			}
			if got.Sum != sum || got.Min != slices.Min(readings) || got.Max != slices.Max(readings) || m.QoS != core.AtLeastOnce {
				t.Fatalf("%v became %s at QoS %d", readings, m.Payload, m.QoS)
			}
			waiting[string(m.Topic)] = waiting[string(m.Topic)][got.Count:]
		})
	if left := slices.Concat(slices.Collect(maps.Values(waiting))...); len(left) > 0 {
		t.Errorf("%v were never counted", left)
	}
}

func TestBatchSendsEveryReadingOnceAndInOrder(t *testing.T) {
	type reading struct {
		Topic   string
		Payload struct{ V int }
	}
	var want, got []reading
	erratic(t, start(t, "batch", `{"topic":"up","count":17,"bytes":950,"interval":"2s"}`),
		func(topic string, value int) { want = append(want, reading{topic, struct{ V int }{value}}) },
		func(m core.Message) {
			readings := decode[[]reading](t, m.Payload)
			if got = append(got, readings...); len(readings) > 17 || len(m.Payload) > 950 {
				t.Fatalf("%d readings in %d bytes", len(readings), len(m.Payload))
			}
		})
	if !slices.Equal(got, want) {
		t.Errorf("the %d readings that came out are not the %d that went in", len(got), len(want))
	}
}

func TestAggregatePrintsNumbersExactly(t *testing.T) {
	r, random := start(t, "aggregate", `{"field":"","window":"1s"}`), rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		want := randomFloat(random)
		if _, err := r.handle(message(0, "a", strconv.FormatFloat(want, 'e', 20, 64))); err != nil {
			t.Fatal(err)
		}
		payload := r.tick(1000)[0].Payload
		if got := decode[struct{ Value struct{ Min float64 } }](t, payload).Value.Min; math.Float64bits(got) != math.Float64bits(want) {
			t.Fatalf("%v became %s", want, payload)
		}
	}
}
