package trial

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/plugins"
)

func stock(name, settings string) Trial {
	wasm, _ := plugins.Stock(name)
	return Trial{Spec: plugins.Spec{WASM: wasm, Config: []byte(settings)}, StateQuota: 256 << 10}
}

func mustRead(t *testing.T, text string) []Sample {
	t.Helper()
	samples, err := Collect(Samples("f", strings.NewReader(text)))
	if err != nil {
		t.Fatal(err)
	}
	return samples
}

// run returns the transcript, and then the error.
func run(trial Trial, samples string, expected *Expected) string {
	var out strings.Builder
	err := trial.Run(&out, Samples("in", strings.NewReader(samples)), expected)
	return out.String() + fmt.Sprint(err)
}

func TestLogsChangesAndTrapsAreShownEscaped(t *testing.T) {
	wasm, err := os.ReadFile("testdata/noisy.wasm")
	if err != nil {
		t.Fatal(err)
	}
	want := `   1  fail    a (null)
      log     warn: a
      error   trapped: unreachable, in inspect < sluice_handle
   2  change  b\u202e \x1b[H
      log     warn: b\u202e
      to      b\u202e \x1b[H  (seen=\x1b[2J)
      note    it needs more than the default: under [[plugin]], set memory = "1MiB" or more
      note    it needs more than the default: under [[plugin]], set code = "1MiB" or more
0 passed, 0 dropped, 1 changed, 0 emitted, 1 failed
the plugin failed in 1 of its calls`
	if got := run(Trial{Spec: plugins.Spec{WASM: wasm}, DefaultMemory: 1, DefaultCode: 1}, "a (null)\nb\u202e \x1b[H", nil); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestTheLastTickLeavesNothingBehind(t *testing.T) {
	var samples strings.Builder
	for i := range 1200 {
		fmt.Fprintln(&samples, i, 1)
	}
	got := run(stock("aggregate", `{"field":"","window":"1h"}`), samples.String(), nil)
	if want := "1200 dropped, 0 changed, 1200 emitted, 0 failed\n<nil>"; !strings.HasSuffix(got, want) {
		t.Errorf("got ...%s", got[max(0, len(got)-200):])
	}
}

func TestComparingWithWhatIsExpected(t *testing.T) {
	pick := stock("pick", `{"drop":["x"]}`)
	for expected, want := range map[string]string{
		`a { "w":2, "v":1 }`:       "as expected\n<nil>",
		`a {"v":1,"w":3}`:          "f:1: output 1 differs\n  want  a {\"v\":1,\"w\":3}\n   got  a {\"v\":1,\"w\":2}",
		`b {"v":1,"w":2}`:          "f:1: output 1 differs",
		"":                         "f: output 1 was not expected",
		"a {\"v\":1,\"w\":2}\nb 1": "f:2: output 2 never came",
	} {
		if got := run(pick, `a {"v":1,"w":2,"x":3}`, &Expected{"f", mustRead(t, expected)}); !strings.Contains(got, want) {
			t.Errorf("%q: got\n%s", expected, got)
		}
	}
	for samples, want := range map[string]string{"\n": "there are no samples", "a {}\nb": "   1  pass    a {}\nin:2: want a topic"} {
		if got := run(pick, samples, nil); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got\n%s", samples, got)
		}
	}
}

func TestBench(t *testing.T) {
	aggregate := stock("aggregate", `{"field":"","window":"10s"}`)
	cost, err := aggregate.Bench(mustRead(t, "a 1\nb 2"), 0)
	if err != nil || cost.Messages != 256 || cost.Fuel < 100*cost.Messages || cost.MostState == 0 || cost.LastMemory != cost.FirstMemory {
		t.Errorf("got %v\n%s", err, cost)
	}
	if _, err := aggregate.Bench(mustRead(t, "a 1\nb x"), 0); !strings.Contains(fmt.Sprint(err), "line 2 failed: the payload is not valid JSON") {
		t.Errorf("got %v", err)
	}
}
