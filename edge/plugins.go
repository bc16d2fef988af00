package edge

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/bridge"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/plugins"
)

// pluginSet is the plugins that a broker runs. One that is used in several places is loaded for each.
type pluginSet struct {
	mu      sync.Mutex
	cfg     config.Config // as at the start
	options *Options
	uses    []*pluginUse
	closed  bool
}

type pluginUse struct {
	bridge    int
	direction bridge.Direction
	spec      config.Plugin
	module    [sha256.Size]byte
	plugin    *plugins.Plugin
}

func (u *pluginUse) step() bridge.Step {
	return bridge.Step{Name: u.spec.Name, Topics: u.spec.Topics, StateBytes: int(u.spec.State), Stage: u.plugin}
}

// pluginUses lists where the settings use plugins, in running order.
func pluginUses(cfg *config.Config) (uses []*pluginUse, err error) {
	for i := range cfg.Bridges {
		spec := &cfg.Bridges[i]
		for n, name := range slices.Concat(spec.Plugins, spec.ReceivePlugins) {
			at := slices.IndexFunc(cfg.Plugins, func(p config.Plugin) bool { return p.Name == name })
			if at < 0 {
				return nil, fmt.Errorf("bridge %q: no plugin named %q", spec.Name, name)
			}
			use := &pluginUse{bridge: i, direction: bridge.Forwarding, spec: cfg.Plugins[at]}
			if n >= len(spec.Plugins) {
				use.direction = bridge.Receiving
			}
			uses = append(uses, use)
		}
	}
	return uses, nil
}

func (s *pluginSet) load(cfg *config.Config, options *Options) (err error) {
	s.cfg, s.options = *cfg, options
	s.uses, err = pluginUses(cfg)
	for i := 0; i < len(s.uses) && err == nil; i++ {
		_, err = s.uses[i].loadChanged(&pluginUse{}, options)
	}
	return err
}

// loadChanged loads a plugin, unless its module and its settings are those of one that is running.
func (u *pluginUse) loadChanged(running *pluginUse, options *Options) (loaded bool, err error) {
	spec := &u.spec
	wasm, err := pluginModule(spec)
	if err != nil {
		return false, fmt.Errorf("%s: plugin %q: %w", spec.Where, spec.Name, err)
	}
	u.module, running.spec.Where = sha256.Sum256(wasm), spec.Where
	if u.module == running.module && reflect.DeepEqual(spec, &running.spec) {
		return false, nil
	}
	load := plugins.Spec{Name: spec.Name, WASM: wasm, Config: spec.Config, MemoryLimit: spec.Memory, Logger: options.Logger}
	if spec.Stock == "" {
		load.Compiler, load.FootprintLimit = options.Compiler, spec.Code
	}
	if u.plugin, err = plugins.Load(load); errors.Is(err, plugins.ErrFootprint) {
		return false, fmt.Errorf("%s: %w: raise code under [[plugin]]", spec.Where, err)
	} else if err != nil {
		return false, fmt.Errorf("%s: %w", spec.Where, err)
	}
	return true, nil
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

func (s *pluginSet) steps(ofBridge int) map[bridge.Direction][]bridge.Step {
	steps := map[bridge.Direction][]bridge.Step{}
	for _, u := range s.uses {
		if u.bridge == ofBridge {
			steps[u.direction] = append(steps[u.direction], u.step())
		}
	}
	return steps
}

func (s *pluginSet) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, u := range s.uses {
		if u.plugin != nil {
			err = errors.Join(err, u.plugin.Close())
		}
	}
	return err
}

// ReloadPlugins replaces each plugin whose module, config or topics have changed, between two messages, and keeps
// its state. One that fails to load leaves the old one running. No other setting is applied.
func (b *Broker) ReloadPlugins(cfg config.Config) error {
	s := &b.plugins
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return core.ErrClosed
	}
	uses, err := pluginUses(&cfg)
	if err != nil {
		return err
	}
	samePlace := func(old, u *pluginUse) bool {
		return s.cfg.Bridges[old.bridge].Name == cfg.Bridges[u.bridge].Name && old.direction == u.direction &&
			old.spec.Name == u.spec.Name && old.spec.Memory == u.spec.Memory && old.spec.Code == u.spec.Code && old.spec.State == u.spec.State
	}
	if !slices.EqualFunc(s.uses, uses, samePlace) {
		return errors.New("a change to which plugins a bridge runs, or to a plugin's memory, code or state, needs a restart")
	}
	replaced := 0
	for i, u := range uses {
		old := s.uses[i]
		loaded, failure := u.loadChanged(old, s.options)
		if err = errors.Join(err, failure); loaded {
			u.bridge, s.uses[i], replaced = old.bridge, u, replaced+1
			b.bridges[u.bridge].Reload(u.direction, u.step())
			err = errors.Join(err, old.plugin.Close())
		}
	}
	s.options.Logger.Info("reloaded the plugins; other settings change only at a restart", "replaced", replaced, "of", len(uses))
	return err
}
