package plugins

import (
	"encoding/binary"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
)

func TestImportsGiveTheirResults(t *testing.T) {
	steps := []struct {
		call importCall
		want string
	}{
		{importCall{"payload", 0, output(8)}, "4 body"},
		{importCall{"payload", 1, output(2)}, "4 od"},
		{importCall{"payload", -1, output(8)}, "4"},
		{importCall{"property", "a", output(8)}, "3 one"},
		{importCall{"property", "n", output(2)}, "3 -4"},
		{importCall{"property", "A", output(8)}, "-1"},
		{importCall{"property_name", 1, output(8)}, "1 n"},
		{importCall{"property_name", 3, output(8)}, "-1"},
		{importCall{"state_get", "k", output(8)}, "-1"},
		{importCall{"state_set", "k", "value"}, "0"},
		{importCall{"state_set", "empty", ""}, "0"},
		{importCall{"state_set", "big", strings.Repeat("x", 1000)}, "-1"},
		{importCall{"state_get", "k", output(3)}, "5 val"},
		{importCall{"state_get", "empty", output(8)}, "0"},
		{importCall{"state_next", "", output(8)}, "5 empty"},
		{importCall{"state_next", "empty", output(8)}, "1 k"},
		{importCall{"state_delete", "k"}, "0"},
		{importCall{"state_next", "empty", output(8)}, "-1"},
	}
	var s script
	for _, step := range steps {
		s.handle = append(s.handle, step.call)
	}
	onBothEngines(t, func(t *testing.T, engine engine) {
		p := s.load(t, engine)
		if verdict, err := p.Handle(richMessage(), &stage.Call{State: stage.NewState(1000)}); verdict != stage.Pass {
			t.Fatal(err)
		}
		for i, step := range steps {
			if got := slotText(p, i); got != step.want {
				t.Errorf("%.20v: got %q, want %q", step.call, got, step.want)
			}
		}
	})
}

func TestCBORImportsReadThePayload(t *testing.T) {
	const numberAt, sizeAt = 1024, 1032
	p := script{handle: []importCall{
		{"cbor_number", "t", numberAt}, {"cbor_text", "u", output(8), sizeAt}, {"json_number", "t", numberAt},
	}}.load(t, fastest)
	outcome(p, "a", "\xa2\x61t\xf9\x3e\x00\x61u\x63Cel")
	out := p.host.guest.bytes(numberAt, 12)
	got := []any{slotText(p, 0), math.Float64frombits(binary.LittleEndian.Uint64(out)), slotText(p, 1), out[8], slotText(p, 2)}
	if want := []any{"3", 1.5, "4 Cel", byte(3), "-1"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if outcome(p, "a", `{"t":1}`); slotText(p, 0) != "-1" {
		t.Errorf("JSON as CBOR gave %s", slotText(p, 0))
	}
}

var editingScript = script{handle: []importCall{
	{"draft_topic", "out"}, {"draft_property", "a", "new"}, {"draft_property", "n", 0, -1}, {"draft_property", "e", ""},
	{"draft_content_type", "application/cbor"}, {"draft_flags", 0, -1}, {"emit", "first"},
	{"emit", 0, -1},
	{"draft_clear"}, {"emit", ""},
	{"draft_content_type", ""}, {"draft_flags", -1, 0}, {"emit", "last"},
	{"state_get", "k", output(8)}, {"state_set", "k", "value"}, {"property", "n", output(8)},
	{"draft_topic", "never emitted"},
}}

func TestEachDraftStartsFromTheMessage(t *testing.T) {
	const want = `out "first" time=5 expires=9 qos=0 retain=true 3:r 2:application/cbor a=new e=
in "body" time=5 expires=9 qos=2 retain=true 1: 2:text/plain 3:r a=one n=-42 a=two
in "" time=5 expires=0 qos=2 retain=false
in "last" time=5 expires=9 qos=2 retain=false 3:r a=one n=-42 a=two
`
	onBothEngines(t, func(t *testing.T, engine engine) {
		p, m := editingScript.load(t, engine), richMessage()
		for range 2 {
			call := newCall()
			if _, err := p.Handle(m, call); err != nil || emittedText(call) != want {
				t.Errorf("got %v and\n%swant\n%s", err, emittedText(call), want)
			}
		}
		if !reflect.DeepEqual(m, richMessage()) {
			t.Errorf("the message became %+v", m)
		}
	})
}

func TestEmitAndStateDoNotAllocate(t *testing.T) {
	if !hasCompiler {
		t.Skip("the interpreter allocates for every call")
	}
	p, m, call := editingScript.load(t, fastest), richMessage(), newCall()
	if n := testing.AllocsPerRun(100, func() {
		call.Reset(m.Size())
		if _, err := p.Handle(m, call); err != nil {
			t.Fatal(err)
		}
		call.State.Keep()
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestTickHasATimeAndNoMessage(t *testing.T) {
	onBothEngines(t, func(t *testing.T, engine engine) {
		p := script{
			init: []importCall{{"tick_every", 250}},
			tick: []importCall{{"time"}, {"topic", output(8)}, {"draft_topic", "sum"}, {"emit", 0, -1}},
		}.load(t, engine)
		outcome(p, "earlier", "message")
		call := newCall()
		err := p.Tick(messageTime, call)
		if want := "sum \"\" time=1772357400123 expires=0 qos=1 retain=false\n"; err != nil || emittedText(call) != want {
			t.Errorf("got %v and %s", err, emittedText(call))
		}
		now := core.Millis(binary.LittleEndian.Uint64(p.host.guest.bytes(0, 8)))
		if p.Interval() != 250*time.Millisecond || now != messageTime || slotText(p, 1) != "0" {
			t.Errorf("interval %v, time %d, topic %s", p.Interval(), now, slotText(p, 1))
		}
	})
}

func TestBreakingARuleIsNamed(t *testing.T) {
	handle := func(calls ...importCall) script { return script{handle: calls} }
	every := []importCall{{"tick_every", 10}}
	for want, s := range map[string]script{
		"emit, which cannot be used during initialisation":      {init: []importCall{{"emit", ""}}},
		"state_get, which cannot be used during initialisation": {init: []importCall{{"state_get", "k", 0, 0}}},
		"tick_every, but does not export sluice_tick":           {init: every},
		"a tick every 9 ms, and the least is 10":                {init: []importCall{{"tick_every", 9}}, tick: every},
		"can be used only during initialisation":                {init: every, tick: every},
		"sluice_tick failed and gave no reason":                 {init: every, tick: []importCall{}, fail: true},
		"it emitted an invalid topic":                           {init: every, tick: []importCall{{"emit", ""}}},
		"emitted more than 1024 messages":                       {handle: []importCall{{"emit", ""}}, repeat: true},
		"raise the plugin's `state` setting":                    {handle: []importCall{{"state_set", "k", 0, 2000}}, fail: true},
		"invalid topic: ":                                       handle(importCall{"draft_topic", "a/#"}, importCall{"emit", ""}),
		"a message that cannot be sent":                         handle(importCall{"draft_property", "a", "\xff"}, importCall{"emit", ""}),
		"a topic of 65536 bytes":                                handle(importCall{"draft_topic", 0, 65536}),
		"properties are over the limit":                         handle(importCall{"draft_property", "a", 0, 200 << 10}),
		"headers and properties are over":                       handle(importCall{"draft_content_type", 0, 200 << 10}),
		"not 3 and 0":                                           handle(importCall{"draft_flags", 3, 0}),
		"must have from 1 to 1024 bytes":                        handle(importCall{"state_set", "", "v"}),
		"an address outside its memory":                         handle(importCall{"emit", 1, -2}),
	} {
		p, err := Load(Spec{WASM: s.build()})
		if err == nil {
			call := &stage.Call{State: stage.NewState(1000)}
			if call.Reset(0); s.tick != nil {
				err = p.Tick(1, call)
			} else {
				_, err = p.Handle(richMessage(), call)
			}
			_ = p.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestImportsPayByTheByte(t *testing.T) {
	const size = 32 << 10
	long := strings.Repeat("x", size)
	m := &core.Message{
		Topic: []byte("a"), Payload: []byte("\x79\x80\x00" + long),
		Headers:    core.Headers{}.Append(core.HeaderCorrelation, []byte(long)),
		Properties: core.Properties{}.Append([]byte("p"), core.StringValue([]byte(long))),
	}
	for _, c := range []importCall{
		{"payload", 0, 0, size}, {"property", "q", 0, 0}, {"property_name", 1, 0, 0}, {"cbor_number", "a", 0},
		{"draft_topic", long}, {"draft_property", "q", ""}, {"draft_content_type", ""}, {"emit", 0, -1},
		{"state_get", "k", 0, size}, {"state_set", "k", ""}, {"state_set", "new", long}, {"state_delete", "k"}, {"state_next", long, 0, 0},
	} {
		var costs []int64
		for _, engine := range engines() {
			p, call := script{handle: []importCall{c}}.load(t, engine), newCall()
			before := p.Stats()
			if err := call.State.Set([]byte("k"), []byte(long)); err != nil {
				t.Fatal(err)
			}
			if _, err := p.Handle(m, call); err != nil || before.MemoryBytes != 512<<10 {
				t.Fatal(err, before)
			}
			costs = append(costs, p.Stats().Fuel-before.Fuel)
		}
		if costs[0] < size/bytesPerUnit || costs[0] != costs[len(costs)-1] {
			t.Errorf("%s cost %v on the engines", c[0], costs)
		}
	}
}

func TestStatsCountFuelThroughATrap(t *testing.T) {
	p := script{handle: []importCall{{"draft_clear"}}, repeat: true}.load(t, fastest)
	got := outcome(p, "a", "")
	if stats := p.Stats(); !strings.HasPrefix(got, "out of fuel") || stats.MemoryBytes != 0 || stats.Fuel < fuelPerMessage || stats.Fuel > fuelPerMessage+2*fuelSlice {
		t.Errorf("%s, with %+v", got, stats)
	}
}
