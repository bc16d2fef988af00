package edge

import "github.com/sluicemq/sluice/edge/config"

// programBytes is about how much of the program's own file is resident once everything has run.
const programBytes = 22 << 20

// HeapLimit returns the limit for the Go runtime's memory that keeps the process within limits.memory.
func HeapLimit(cfg config.Config) int64 { return cfg.Limits.Memory - programBytes }

// outputBudget is what all connections together may have queued before slow ones are cut down to their share.
func outputBudget(cfg *config.Config) int64 { return HeapLimit(*cfg) / 6 }
