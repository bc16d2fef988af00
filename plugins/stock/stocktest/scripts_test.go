package stocktest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/plugins"
)

func TestDeadband(t *testing.T) {
	play(t, "deadband", `{"field":"v","delta":1,"heartbeat":"10s"}`, `
		20000 a {"v":5}     => a {"v":5}
		20001 a {"v":6}     =>
		20002 b {"v":6}     => b {"v":6}
		20003 a {"v":6.5}   => a {"v":6.5}
		20004 a {"v":5.4}   => a {"v":5.4}
		30003 tick          =>
		30003 a {"v":5.4}   =>
		30004 a {"v":5.4}   => a {"v":5.4}
		29000 a {"v":5.4}   =>
		1000 a {"v":5.4}    => a {"v":5.4}
		1001 a              => a
		1002 a {"v":5.4}    => a {"v":5.4}
		1003 a {"w":1}      => a {"w":1}
		1004 a {"v":"5"}    => error: field "v" is a string, not a number
		1005 a {"v":1e999}  => error: field "v" is out of range
		1006 a {"v"         => error: the payload is not valid JSON`)
	play(t, "deadband", `{"field":""}`, `
		0 a true           => a true
		99999999999 a true =>
		1 a false          => a false`)
}

func TestDownsample(t *testing.T) {
	play(t, "downsample", `{"interval":"1m30s"}`, `
		100000 a 1 => a 1
		100001 b 2 => b 2
		189999 tick =>
		189999 a 3 =>
		190000 a 4 => a 4
		189000 a 5 =>
		1000 a 6   => a 6
		1001 a     => a
		1002 a 7   => a 7`)
	play(t, "downsample", `{"every":3}`, `
		0 a 1 => a 1
		0 a 2 =>
		0 b 3 => b 3
		0 a 4 =>
		0 a 5 => a 5
		0 reload {"every":1} =>
		0 a 6 => a 6
		0 a 7 => a 7`)
}

func TestAggregate(t *testing.T) {
	play(t, "aggregate", `{"fields":["v","air.t"],"window":"10s"}`, `
		10000 a {"v":1} =>
		19999 a {"v":4,"air":{"t":-0.5}} =>
		15000 a {"v":9,"air":{"t":null}} => error: field "air.t" is null, not a number
		15000 b {"v":1e308} =>
		15000 b {"v":1e308} => error: the window's sum is out of range
		15000 a {"other":1} => a {"other":1}
		19999 tick =>
		20000 a {"v":7} => a {"start":10000,"end":20000,"v":{"min":1,"max":4,"mean":2.5,"sum":5,"count":2},"air.t":{"min":-0.5,"max":-0.5,"mean":-0.5,"sum":-0.5,"count":1}}
		20000 tick => b {"start":10000,"end":20000,"v":{"min":1e+308,"max":1e+308,"mean":1e+308,"sum":1e+308,"count":1}}
		19000 a {"v":8} => a {"start":20000,"end":30000,"v":{"min":7,"max":7,"mean":7,"sum":7,"count":1}}
		0 reload {"field":"","window":"1h"} =>
		7200000 a 21.5 => a {"start":10000,"end":20000,"v":{"min":8,"max":8,"mean":8,"sum":8,"count":1}}
		7199999 tick =>
		5 tick => a {"start":7200000,"end":10800000,"value":{"min":21.5,"max":21.5,"mean":21.5,"sum":21.5,"count":1}}
		99999999 tick =>`)
}

func TestBatch(t *testing.T) {
	play(t, "batch", `{"topic":"up","count":3,"bytes":128,"interval":"1s"}`, `
		1 a {"v":1} =>
		2 b say "hi" =>
		3 c `+"\xff\x00"+` => up [{"topic":"a","time":1,"payload":{"v":1}},{"topic":"b","time":2,"text":"say \"hi\""},{"topic":"c","time":3,"base64":"/wA="}]
		4 a 1 =>
		1003 tick =>
		1004 a 2 => up [{"topic":"a","time":4,"payload":1}]
		1005 a `+strings.Repeat("1", 100)+` => error: the message is too large for a batch: see "bytes"
		1006 a `+strings.Repeat("1", 60)+` => up [{"topic":"a","time":1004,"payload":2}]
		0 reload {} =>
		1007 a 3 =>
		1007 b 4 =>
		11006 tick => up [{"topic":"a","time":1006,"payload":`+strings.Repeat("1", 60)+`}]
		11007 tick => a [{"topic":"a","time":1007,"payload":3}] | b [{"topic":"b","time":1007,"payload":4}]`)
}

func TestPick(t *testing.T) {
	play(t, "pick", `{"keep":["id","air.co2","pm2\\.5","list.1.v"],"rename":{"air.t":"temp \"C\""}}`, `
		0 a { "id" : 12345678901234567890.0, "x":[{"id":"}"}], "air":{"rh":1,"co2":[1, 2],"t":3} } => a {"id":12345678901234567890.0,"air":{"co2":[1, 2],"temp \"C\"":3}}
		0 a {"air":{"rh":1},"pm2.5":2,"\u0069d":3} => a {"pm2.5":2,"\u0069d":3}
		0 a {"list":[{"v":0},{"v":1,"w":2}],"air":7} => a {"list":[{"v":1}]}
		0 a {"x":1} => a {}
		0 a 7 => error: the payload is not a JSON object or array
		0 a {"id":} => error: the payload is not valid JSON`)
	play(t, "pick", `{"drop":["secret","air.raw"],"rename":{"a":"b","b":"a","t":"temp"}}`, `
		0 a {"secret":1,"air":{"raw":2},"secret":3,"n":{"secret":4}} => a {"air":{},"n":{"secret":4}}
		0 a {"a":1,"b":2} => a {"b":1,"a":2}
		0 a {"temp":1} => a {"temp":1}
		0 a {"temp":1,"t":2} => error: the result would have two fields named "temp"
		0 a [`+strings.Repeat("1,", 64<<10)+`1] => error: the payload is larger than 128 KiB`)
}

var plainSettings = map[string]string{
	"aggregate": `{"field":"v","window":"1s"}`, "batch": `{"interval":"1s"}`, "deadband": `{"field":"v","heartbeat":"1s"}`,
	"downsample": `{"interval":"1s"}`, "json-to-cbor": `{}`, "pick": `{"keep":["v"]}`, "threshold": `{"field":"v","above":1}`,
}

func TestEveryPluginPassesADeletionAndRefusesAStranger(t *testing.T) {
	for _, name := range plugins.StockNames() {
		out, err := start(t, name, plainSettings[name]).handle(message(1, "a", ""))
		if describe(out, err) != "a" || !out[0].Retain {
			t.Errorf("%s: a deletion gave %q", name, describe(out, err))
		}
		if _, err := plugins.Load(specOf(name, `{"feild":1}`)); !strings.Contains(fmt.Sprint(err), `"feild"`) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, c := range [][3]string{
		{"deadband", `{}`, `"field" is required`},
		{"deadband", `{"field":1}`, `"field" must be a string`},
		{"deadband", `{"field":"v","delta":"1"}`, `"delta" must be a number`},
		{"deadband", `{"field":"v","delta":-1}`, `"delta" must not be negative`},
		{"deadband", `{"field":"v","heartbeat":60}`, `"heartbeat" must be a duration`},
		{"downsample", `{}`, `either "interval" or "every"`},
		{"downsample", `{"interval":"1s","every":2}`, `and not both`},
		{"downsample", `{"every":1.5}`, `"every" must be a whole number`},
		{"downsample", `{"interval":"10"}`, `"interval" must be a duration`},
		{"downsample", `{"interval":"9ms"}`, `"interval" must be a duration`},
		{"downsample", `{"interval":"-1s"}`, `"interval" must be a duration`},
		{"downsample", `{"interval":"10sec"}`, `"interval" must be a duration`},
		{"aggregate", `{"field":"v"}`, `"window" is required`},
		{"aggregate", `{"window":"1s"}`, `either "field" or "fields"`},
		{"aggregate", `{"fields":"v","window":"1s"}`, `"fields" must be a list`},
		{"aggregate", `{"fields":[],"window":"1s"}`, `"fields" must be a list`},
		{"aggregate", `{"fields":["v","v"],"window":"1s"}`, `"fields" has a path twice`},
		{"aggregate", `{"fields":[` + strings.Repeat(`"v",`, 32) + `"w"],"window":"1s"}`, `"fields" may have at most 32`},
		{"aggregate", `{"field":"end","window":"1s"}`, `its own "start" and "end"`},
		{"batch", `{"topic":"up/#"}`, `"topic" must be a topic`},
		{"batch", `{"count":0}`, `"count" must be a whole number`},
		{"batch", `{"bytes":"32KiB"}`, `"bytes" must be a whole number`},
		{"pick", `{}`, `"keep", "drop" or "rename" is required`},
		{"pick", `{"drop":["a",1]}`, `"drop" must be a list`},
		{"pick", `{"rename":{"a":1}}`, `"rename" must be a table`},
		{"pick", `{"keep":[` + strings.Repeat(`"v",`, 64) + `"w"]}`, `may have 64 paths`},
	} {
		spec := specOf(c[0], c[1])
		spec.Interpret = true
		if _, err := plugins.Load(spec); !strings.Contains(fmt.Sprint(err), c[2]) {
			t.Errorf("%s %s: got %v, want %s", c[0], c[1], err, c[2])
		}
	}
}

func TestBatchGoesEarlyWhenTheStateIsFull(t *testing.T) {
	const messages = 20_000
	r, readings := start(t, "batch", plainSettings["batch"]), 0
	if _, err := r.handle(message(0, strings.Repeat("t", 1025), `{"v":1}`)); !strings.Contains(fmt.Sprint(err), "longer than 1024") {
		t.Errorf("a long topic gave %v", err)
	}
	count := func(batches []core.Message) {
		for _, m := range batches {
			readings += strings.Count(string(m.Payload), `"payload"`)
		}
	}
	for i := range messages {
		out, err := r.handle(message(0, fmt.Sprint(i%5000), `{"v":1}`))
		if err != nil {
			t.Fatal(err)
		}
		count(out)
	}
	for now := range core.Millis(3) {
		count(r.tick(1000 + now))
	}
	if readings != messages {
		t.Errorf("%d of %d readings came out", readings, messages)
	}
}

func TestAFullStateIsAnErrorUntilTicksEmptyIt(t *testing.T) {
	for name, summarises := range map[string]bool{"aggregate": true, "deadband": false, "downsample": false} {
		r, topics := start(t, name, plainSettings[name]), 0
		if r.Interval() != 100*time.Millisecond {
			t.Errorf("%s ticks every %s", name, r.Interval())
		}
		if _, err := r.handle(message(0, strings.Repeat("t", 1025), `{"v":1}`)); !strings.Contains(fmt.Sprint(err), "longer than 1024") {
			t.Errorf("%s: a long topic gave %v", name, err)
		}
		var err error
		for ; err == nil && topics < 10_000; topics++ {
			_, err = r.handle(message(0, fmt.Sprint(topics), `{"v":1}`))
		}
		if !strings.Contains(fmt.Sprint(err), "state is full") {
			t.Fatalf("%s: got %v", name, err)
		}
		// There are more topics than one tick may emit.
		emitted := 0
		for now := range core.Millis(3) {
			emitted += len(r.tick(1000 + now))
		}
		if left := r.call.State.Bytes(); left != 0 || summarises && emitted != topics-1 {
			t.Errorf("%s: %d of %d topics were emitted, and %d bytes are left", name, emitted, topics-1, left)
		}
	}
}
