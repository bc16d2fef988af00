package plugins

import (
	"strings"
	"testing"
)

func TestImportsShowTheMessage(t *testing.T) {
	const doc = `{"n":42.5,"s":"caf\u00e9","long":"0123456789","yes":true,"a":[1,{}]}`
	// A lookup reports: kind, text, its whole size, number.
	cases := []struct{ topic, payload, want string }{
		{"topic/a", "", "topic/a 7"},
		{strings.Repeat("t", 40), "", strings.Repeat("t", 32) + " 40"},
		{"when", "", "1772357400123"},
		{"payload", "raw bytes", "raw bytes"},
		{"settings", "", `{"unit":"ppm"}`},
		{"jn", doc, "3 42.5 4 42"},
		{"js", doc, "4 café 5 -1"},
		{"jlong", doc, "4 01234567 10 -1"},
		{"jyes", doc, "2 true 4 1"},
		{"ja", doc, "5 [1,{}] 6 -1"},
		{"jabsent", doc, "0  0 -1"},
		{"jn", "not JSON", "-1  0 -1"},
		{"r2", "", "pass"},
		{"r1", "", "drop"},
		{"x", "", "drop"},
		{"r0", "", "sluice_handle failed and gave no reason"},
		{"r3", "", "sluice_handle returned 2, which has no meaning in ABI version 1"},
		{"payload", "a\nb\x1b[2J\xff\u2028é", `a\nb\x1b[2J\xff\u2028é`},
		{"payload", "x" + strings.Repeat("€", 300), "x" + strings.Repeat("€", 170) + "..."},
		{"payload", strings.Repeat("€", 300), strings.Repeat("€", 170) + "..."},
	}
	onBothEngines(t, func(t *testing.T, engine engine) {
		spec := fixture(t, "probe")
		spec.Config = []byte(`{"unit":"ppm"}`)
		p := mustLoad(t, spec, engine)
		for _, c := range cases {
			if got := outcome(p, c.topic, c.payload); got != c.want {
				t.Errorf("%s on %.40q: got %q, want %q", c.topic, c.payload, got, c.want)
			}
		}
	})
}

func TestInputBufferIsReused(t *testing.T) {
	p := mustLoad(t, fixture(t, "probe"), fastest)
	// The guest reports how often it has been asked for a buffer. The first time was for its settings.
	for _, step := range []struct {
		size int
		want string
	}{
		{2, "1"},
		{100, "2"},
		{50, "2"},
		{100, "2"},
		{1025, "it has no room for 1025 bytes of input"},
		{50, "4"},
		{2000, "sluice_buffer returned an address outside its memory"},
		{2, "1"},
	} {
		if got := outcome(p, "buffer", strings.Repeat("x", step.size)); got != step.want {
			t.Fatalf("%d bytes: got %q, want %q", step.size, got, step.want)
		}
	}
}

func TestGuestLogStaysText(t *testing.T) {
	spec := fixture(t, "probe")
	log := capture(&spec)
	p := mustLoad(t, spec, fastest)
	outcome(p, "l0", "quiet")
	outcome(p, "l2", "one\nlevel=ERROR \x1b")
	outcome(p, "l9", "loud")
	const want = `level=DEBUG msg="plugin log" plugin=probe text=quiet
level=WARN msg="plugin log" plugin=probe text="one\\nlevel=ERROR \\x1b"
level=ERROR msg="plugin log" plugin=probe text=loud
`
	if log.String() != want {
		t.Errorf("got\n%swant\n%s", log, want)
	}
}

func TestLogAllKeepsEveryLine(t *testing.T) {
	spec := fixture(t, "probe")
	spec.LogAll = true
	log := capture(&spec)
	p := mustLoad(t, spec, fastest)
	for range 4 * logBurst {
		outcome(p, "l1", "line")
	}
	if lines := strings.Count(log.String(), "\n"); lines != 4*logBurst {
		t.Errorf("%d lines", lines)
	}
}

func TestClosedPluginRefusesMessages(t *testing.T) {
	p := mustLoad(t, fixture(t, "probe"), fastest)
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}
	if got := outcome(p, "r2", ""); got != "the plugin is closed" {
		t.Error(got)
	}
}
