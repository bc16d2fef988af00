package edge

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/config"
	"github.com/sluicemq/sluice/store"
	"github.com/sluicemq/sluice/store/pebblekv"
)

// openStore waits for a disk that is full, failing or read-only: ending would only start a loop of restarts.
func openStore(ctx context.Context, cfg *config.Config, options *Options, budget *core.Budget) (log *store.Log, err error) {
	var kv *pebblekv.KV
	final := func(err error) bool {
		_, newer := errors.AsType[*store.NewerFormatError](err)
		return kv == nil || newer
	}
	err = pebblekv.Await(ctx, options.Logger, final, func() (err error) {
		kv, err = pebblekv.OpenContext(ctx, cfg.DataDir, pebblekv.Options{Files: options.Files, Quota: cfg.Limits.Disk, Logger: options.Logger})
		if err == nil {
			log, err = store.Open(kv, store.Options{
				Quota: cfg.Limits.Disk, SyncEvery: cfg.Limits.Sync, Memory: budget,
				Wall: options.Wall, Random: options.Random, Logger: options.Logger,
			})
		}
		return err
	})
	return log, inDataFolder(cfg.DataDir, err)
}

func inDataFolder(dir string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("data folder %s: %w", dir, err)
}
