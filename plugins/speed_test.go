package plugins

import (
	"testing"

	"github.com/tidwall/gjson"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
)

func TestThresholdDoesNotAllocate(t *testing.T) {
	onBothEngines(t, func(t *testing.T, engine engine) {
		// wazero's interpreter allocates a frame for each call: here sluice_handle and its one lookup.
		want := 0.0
		if interpreted(t) {
			want = 2
		}
		p := mustLoad(t, thresholdSpec(t, `{"field":"co2","above":1000}`), engine)
		for _, payload := range []string{reading, `{"co2":400}`, `{}`} {
			m, call := &core.Message{Topic: []byte("site/air"), Payload: []byte(payload)}, newCall()
			if got := testing.AllocsPerRun(100, func() { _, _ = p.Handle(m, call) }); got > want {
				t.Errorf("%s: %v allocations, want %v", payload, got, want)
			}
		}
	})
}

func BenchmarkThreshold(b *testing.B) {
	for name, engine := range engines() {
		b.Run(name, func(b *testing.B) {
			p := mustLoad(b, thresholdSpec(b, `{"field":"co2","above":1000}`), engine)
			m, call := &core.Message{Topic: []byte("site/air"), Payload: []byte(reading)}, newCall()
			b.ReportAllocs()
			for b.Loop() {
				if verdict, err := p.Handle(m, call); verdict != stage.Pass {
					b.Fatal(verdict, err)
				}
			}
		})
	}
	b.Run("native", func(b *testing.B) {
		for b.Loop() {
			if !gjson.Valid(reading) || gjson.Get(reading, "co2").Num <= 1000 {
				b.Fatal("dropped")
			}
		}
	})
}

func BenchmarkLoadThreshold(b *testing.B) {
	spec := thresholdSpec(b, `{"field":"co2","above":1000}`)
	b.ReportAllocs()
	for b.Loop() {
		p, err := Load(spec)
		if err != nil {
			b.Fatal(err)
		}
		_ = p.Close()
	}
}
