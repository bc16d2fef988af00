package edge

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/plugins"
)

// loadPlugins returns each bridge's stages. A plugin that several bridges use is loaded for each.
func (b *Broker) loadPlugins(cfg *config.Config, logger *slog.Logger) ([][]core.Stage, error) {
	stages := make([][]core.Stage, len(cfg.Bridges))
	for i, spec := range cfg.Bridges {
		for _, name := range spec.Plugins {
			at := slices.IndexFunc(cfg.Plugins, func(p config.Plugin) bool { return p.Name == name })
			if at < 0 {
				return nil, fmt.Errorf("bridge %q: no plugin named %q", spec.Name, name)
			}
			plugin, err := loadPlugin(&cfg.Plugins[at], logger)
			if err != nil {
				return nil, err
			}
			b.undo, stages[i] = append(b.undo, plugin.Close), append(stages[i], plugin)
		}
	}
	return stages, nil
}

func loadPlugin(spec *config.Plugin, logger *slog.Logger) (*plugins.Plugin, error) {
	wasm, err := pluginModule(spec)
	if err != nil {
		return nil, fmt.Errorf("%s: plugin %q: %w", spec.Where, spec.Name, err)
	}
	plugin, err := plugins.Load(plugins.Spec{Name: spec.Name, WASM: wasm, Config: spec.Config, MemoryLimit: spec.Memory, Logger: logger})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", spec.Where, err)
	}
	return plugin, nil
}

func pluginModule(spec *config.Plugin) ([]byte, error) {
	if spec.Stock == "" {
		return os.ReadFile(spec.WASM)
	}
	wasm, found := plugins.Stock(spec.Stock)
	if !found {
		return nil, fmt.Errorf("stock: there is no stock plugin %q (there is: %s)", spec.Stock, strings.Join(plugins.StockNames(), ", "))
	}
	return wasm, nil
}
