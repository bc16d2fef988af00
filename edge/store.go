package edge

import (
	"fmt"
	"path/filepath"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/store"
	"github.com/sluicemq/sluice/store/pebblekv"
)

func openStore(cfg *config.Config, options *Options, budget *core.Budget) (log *store.Log, err error) {
	kv, err := pebblekv.Open(options.Files, filepath.Join(cfg.DataDir, "store"), options.Logger)
	if err == nil {
		log, err = store.Open(kv, store.Options{Quota: cfg.Limits.Disk, SyncEvery: cfg.Limits.Sync, Memory: budget, Wall: options.Wall, Random: options.Random, Logger: options.Logger})
	}
	if err != nil {
		return nil, fmt.Errorf("data folder %s: %w", cfg.DataDir, err)
	}
	return log, nil
}
