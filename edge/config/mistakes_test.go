package config_test

import (
	"encoding/json"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core/topic"
	"github.com/sluicemq/sluice/edge/config"
)

type mistakeCase struct{ name, settings, messages string }

func mistakeCases(tb testing.TB) []mistakeCase {
	tb.Helper()
	var cases []mistakeCase
	for _, section := range strings.Split(readText(tb, "testdata/mistakes.txt"), "\n==== ")[1:] {
		name, rest, _ := strings.Cut(section, "\n")
		settings, messages, _ := strings.Cut(rest, "----\n")
		cases = append(cases, mistakeCase{name, settings, strings.TrimSpace(messages)})
	}
	return cases
}

func TestMistakes(t *testing.T) {
	for _, c := range mistakeCases(t) {
		t.Run(c.name, func(t *testing.T) {
			for _, newline := range []string{"\n", "\r\n"} {
				_, err := config.Parse("sluice.toml", []byte(strings.ReplaceAll(c.settings, "\n", newline)))
				if err == nil {
					t.Fatal("accepted")
				}
				if err.Error() != c.messages {
					t.Fatalf("with %q got\n%v\nwant\n%s", newline, err, c.messages)
				}
				if strings.Contains(err.Error(), "hunter2") {
					t.Fatalf("a password is repeated:\n%v", err)
				}
			}
		})
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(readText(f, fullPath)))
	for _, c := range mistakeCases(f) {
		f.Add([]byte(c.settings))
	}
	located := regexp.MustCompile(`^sluice\.toml:[1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text []byte) {
		cfg, err := config.Parse("sluice.toml", text)
		if err != nil {
			if !located.MatchString(err.Error()) {
				t.Fatalf("no line in %q", err)
			}
			return
		}
		if l := cfg.Limits; l.Memory < 48<<20 || l.Disk < 32<<20 || l.MessageSize <= 0 || l.MessageSize >= 256<<20 {
			t.Errorf("accepted %+v", l)
		}
		for _, b := range cfg.Bridges {
			if len(b.Upstreams) == 0 || len(b.Forward)+len(b.Receive) == 0 || len(b.Priority) > config.MaxPriorities {
				t.Errorf("accepted %+v", b)
			}
			for _, up := range b.Upstreams {
				if _, port, _ := net.SplitHostPort(up.Address); port == "" || strings.Contains(up.Address, "@") || up.QoS > 2 {
					t.Errorf("accepted %+v", up)
				}
			}
			for _, filter := range slices.Concat(b.Forward, b.Receive, b.Exclude, b.Alarms, b.Priority) {
				if err := topic.CheckFilter(filter); err != nil {
					t.Errorf("accepted %q: %v", filter, err)
				}
			}
		}
		for _, p := range cfg.Plugins {
			if (p.Stock == "") == (p.WASM == "") || !json.Valid(p.Config) || p.Config[0] != '{' {
				t.Errorf("accepted %+v", p)
			}
		}
	})
}
