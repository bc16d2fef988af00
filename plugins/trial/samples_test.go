package trial

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/topic"
)

func read(text string) string {
	samples, err := Collect(Samples("f", strings.NewReader(text)))
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, s := range samples {
		lines = append(lines, fmt.Sprintf("%d@%d %s%s", s.Line, s.Time-firstTime, show(&s.Message), showAttributes(&s.Message)))
	}
	return strings.Join(lines, " | ")
}

var readable = map[string]string{
	"a 1 2\nb (null)\nc \xff":             "1@0 a 1 2 | 2@1000 b (null) | 3@2000 c base64:/w==",
	"\ufeff\r\na 1\r\n \r\nb 2\r\n":       "2@0 a 1 | 4@1000 b 2",
	"\xff\xfea\x00 \x001\x00\r\x00\n\x00": "1@0 a 1",
	"\ufeff" + `{"topic":"a","payload":{"v": 1.0},"time":1767225600005}` + "\r\n\n" + ` {"payload":"x\ty","topic":"b"}`:                              `1@5 a {"v": 1.0} | 3@1005 b x\ty`,
	`{"topic":"a","payload":"","qos":0,"retain":true,"properties":{"k":"v","n":1},"time":"2026-01-01 01:00:01+01:00"}`:                               "1@1000 a (null)  (qos 0, retained, k=v, n=1)",
	`{"kind":"message","id":"1","topic":"a","readers":["r"],"properties":[{"name":"k"},{"name":"b","value_base64":"/w=="}],"payload_base64":"/wA="}`: "1@0 a base64:/wA=  (k=, b=ff)",
}

var unreadable = map[string]string{
	"a 1\n\nb":                                      "f:3: want a topic, a space and a payload",
	"a {\n  \"v\": 1\n}":                            "f:2: want a topic, a space and a payload",
	"a/# 1":                                         `f:1: topic "a/#"`,
	"[\n{}]":                                        "f:1: want one JSON object on each line",
	`{"topic":"a"}`:                                 `f:1: want an object with "topic", and either`,
	"{\"topic\":\"\xe9\"}":                          "f:1: not UTF-8",
	`{"topic":1,"payload":1}`:                       `f:1: "topic" must be a string`,
	`{"topic":"a","payload_base64":"!"}`:            `f:1: "payload_base64" must be a string of base64`,
	`{"topic":"a","payload":1,"\u001b":1}`:          `f:1: "\x1b" is unknown`,
	`{"topic":"a","payload":1,"qos":3}`:             `f:1: "qos" must be 0, 1 or 2`,
	`{"topic":"a","payload":1,"retain":"no"}`:       `f:1: "retain" must be true or false`,
	`{"topic":"a","payload":1,"properties":[1]}`:    `f:1: "properties" must be an object`,
	`{"topic":"a","payload":1,"time":"01/02/2026"}`: `f:1: "time" is "01/02/2026", and must be`,
}

func TestSamples(t *testing.T) {
	for text, want := range readable {
		if got := read(text); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	for text, want := range unreadable {
		if got := read(text); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func FuzzSamples(f *testing.F) {
	for _, seeds := range []map[string]string{readable, unreadable} {
		for text := range seeds {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		for s, err := range Samples("f", strings.NewReader(text)) {
			if err == nil && (topic.CheckName(s.Topic) != nil || s.Time < 0 || s.QoS > 2) {
				t.Errorf("no broker would have taken %+v", s)
			}
		}
		if got := read(text); got != printable(got) {
			t.Errorf("%q is not safe to print", got)
		}
	})
}
