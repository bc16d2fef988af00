package pebblekv

import (
	"fmt"
	"log/slog"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/sluicemq/sluice/store"
)

func options(files vfs.FS, lock *pebble.Lock, logger *slog.Logger) *pebble.Options {
	o := &pebble.Options{
		FS: files, Lock: lock, Logger: pebbleLogger{logger},
		// Pinned by name, so that upgrading Pebble never changes what is on disk.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// Memtables are charged to the cache, so this leaves about 1 MiB for blocks.
		MemTableSize: 1 << 20, CacheSize: 3 << 20,
		MaxOpenFiles: 74, MaxManifestFileSize: 1 << 20,
		// With keys split by region, compacting each new file at once is mostly a move and writes nothing.
		L0CompactionThreshold: 1,
		// Without this listener a damaged table ends the process; with it, the read fails.
		EventListener: &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) {
			logger.Error("a store file is damaged", "file", info.Path)
		}},
	}
	o.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, store.SplitAfter(start), nil
	}
	o.Experimental.ReadSamplingMultiplier = -1
	o.Experimental.FileCacheShards = 1
	for level := range o.Levels {
		o.Levels[level].BlockSize, o.Levels[level].IndexBlockSize = 32<<10, 4<<10
		o.TargetFileSizes[level] = 2 << 20
	}
	// Segments are compressed already, and Pebble's zstd builds a coder for each use.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return o
}

type pebbleLogger struct{ logger *slog.Logger }

func (p pebbleLogger) Infof(format string, args ...any) {
	p.logger.Debug("pebble", "message", fmt.Sprintf(format, args...))
}

func (p pebbleLogger) Errorf(format string, args ...any) {
	p.logger.Warn("pebble", "message", fmt.Sprintf(format, args...))
}

// Fatalf must not return.
func (p pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }
