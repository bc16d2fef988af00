package plugins

import (
	"strings"
	"testing"
)

// reading is 150 bytes.
const reading = `{"device":"office-7","time":"2026-03-01T09:30:00Z","temperature":23.718,"humidity":26.29,"light":578.4,"co2":1060.4,"occupied":true,"battery_mv":2987}`

func thresholdSpec(t testing.TB, config string) Spec {
	t.Helper()
	wasm, found := Stock("threshold")
	if !found {
		t.Fatal("threshold is not embedded")
	}
	return Spec{Name: "stuffy", WASM: wasm, Config: []byte(config)}
}

func TestThresholdVerdicts(t *testing.T) {
	cases := map[string]map[string]string{
		`{"field":"co2","above":1000}`: {
			reading:              "pass",
			`{"co2":1000.001}`:   "pass",
			`{"co2":1e4}`:        "pass",
			`{"co2":1000}`:       "drop",
			`{"co2":-2000}`:      "drop",
			`{"light":2000}`:     "drop",
			`{"a":{"co2":2000}}`: "drop",
			`2000`:               "drop",
			`{"co2":"2000"}`:     `field "co2" is a string, not a number`,
			`{"co2":null}`:       `field "co2" is null, not a number`,
			`{"co2":true}`:       `field "co2" is a boolean, not a number`,
			`{"co2":[2000]}`:     `field "co2" is an array, not a number`,
			`{"co2":{}}`:         `field "co2" is an object, not a number`,
			`{"co2":2000`:        "the payload is not valid JSON",
			`{"co2":NaN}`:        "the payload is not valid JSON",
			``:                   "the payload is not valid JSON",

			strings.Repeat("[", 8<<20): "the payload's JSON nests too deeply",
		},
		`{"field":"air.1.t","below":0}`: {
			`{"air":[{"t":5},{"t":-0.5}]}`: "pass",
			`{"air":[{"t":-5},{"t":0}]}`:   "drop",
		},
		`{"field":"t","above":5,"below":30}`: {
			`{"t":4}`: "drop", `{"t":5}`: "drop", `{"t":20}`: "pass", `{"t":30}`: "drop", `{"t":31}`: "drop",
		},
		`{"field":"t","above":30,"below":5}`: {
			`{"t":4}`: "pass", `{"t":5}`: "drop", `{"t":20}`: "drop", `{"t":30}`: "drop", `{"t":31}`: "pass",
		},
	}
	onBothEngines(t, func(t *testing.T, engine engine) {
		for config, payloads := range cases {
			p := mustLoad(t, thresholdSpec(t, config), engine)
			for payload, want := range payloads {
				if got := outcome(p, "site/air", payload); got != want {
					t.Errorf("%s on %.60s: got %q, want %q", config, payload, got, want)
				}
			}
		}
	})
}

func TestThresholdRefusesBadSettings(t *testing.T) {
	for config, want := range map[string]string{
		``:                                      `"field" is required: the path of a number, such as "air.co2"`,
		`{"field":7,"above":1}`:                 `"field" must be a string`,
		`{"field":"","above":1}`:                `"field" must have 1 to 256 bytes`,
		`{"field":"co2"}`:                       `"above", "below" or both are required`,
		`{"field":"co2","above":"1000"}`:        `"above" must be a number`,
		`{"field":"co2","below":true}`:          `"below" must be a number`,
		`{"field":"co2","above":1,"below":1.0}`: `"above" and "below" must differ`,
		`{"field":"co2","abov":1}`:              `unknown setting "abov" (it takes field, above, below)`,
		`{"field":"co2","above":1,"fields":1}`:  `unknown setting "fields" (it takes field, above, below)`,

		`{"above":1,"field":"` + strings.Repeat("a", 257) + `"}`: `"field" must have 1 to 256 bytes`,
	} {
		want = `plugin "stuffy": it refused its settings: ` + want
		if _, err := Load(thresholdSpec(t, config)); err == nil || err.Error() != want {
			t.Errorf("%s: got %v, want %s", config, err, want)
		}
	}
}

func TestThresholdReadsAPayloadLargerThanItsMemory(t *testing.T) {
	spec := thresholdSpec(t, `{"field":"co2","above":1000}`)
	spec.MemoryLimit = 64 << 10
	payload := `{"image":"` + strings.Repeat("x", 8<<20) + `","co2":1001}`
	if got := outcome(mustLoad(t, spec, fastest), "cam", payload); got != "pass" {
		t.Fatal(got)
	}
}
