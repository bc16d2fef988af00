package config

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	wasmPage           = 64 * kib
	maxWASMMemory      = 1 * gib
	defaultStockMemory = 1 * mib
	defaultWASMMemory  = 4 * mib
)

func readPlugin(t *table, name string) Plugin {
	p := Plugin{
		Name:   name,
		WASM:   t.path("wasm"),
		Config: []byte("{}"),
		Where:  t.doc.where(t.at.line),
	}
	p.Stock, _ = t.text("stock")
	switch stock, wasm := t.has("stock"), t.has("wasm"); {
	case stock && wasm:
		t.fail("wasm", "both stock and wasm are set; remove one")
	case !stock && !wasm:
		t.fail("stock", `neither stock nor wasm is set; add stock = "threshold" or wasm = "filter.wasm"`)
	}

	p.Memory = defaultWASMMemory
	if p.Stock != "" {
		p.Memory = defaultStockMemory
	}
	if p.Memory = t.size("memory", p.Memory, wasmPage); p.Memory > maxWASMMemory {
		t.fail("memory", "memory is more than a plugin may have; use at most %s", formatSize(maxWASMMemory))
		p.Memory = defaultWASMMemory
	}

	if values, ok := typed[map[string]any](t, "config", `a table, as in { field = "co2", above = 1000 }`); ok {
		var err error
		if p.Config, err = json.Marshal(values); err != nil {
			t.fail("config", "config reaches the plugin as JSON, which cannot hold one of its values (%v); change it", err)
		}
	}
	return p
}

// Warnings describes the settings that are allowed but probably not meant.
func (c Config) Warnings() []string {
	var warnings []string
	for _, p := range c.Plugins {
		warn := func(text string) {
			warnings = append(warnings, fmt.Sprintf("%s: plugin %q: %s", p.Where, p.Name, text))
		}
		used := false
		for _, b := range c.Bridges {
			if !slices.Contains(b.Plugins, p.Name) {
				continue
			}
			used = true
			if i := slices.IndexFunc(b.Forward, reachesSparkplug); i >= 0 {
				warn(fmt.Sprintf("bridge %q runs it on %q, which can match spBv1.0/#, and Sparkplug B needs gap-free order; "+
					"if you use Sparkplug B, forward it on a bridge without plugins", b.Name, b.Forward[i]))
			}
		}
		if !used {
			warn("no bridge uses it; add it to a bridge's plugins, or remove it")
		}
	}
	return warnings
}

func reachesSparkplug(filter string) bool {
	first, _, _ := strings.Cut(filter, "/")
	return first == "#" || first == "+" || first == "spBv1.0"
}
