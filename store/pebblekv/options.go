package pebblekv

import (
	"fmt"
	"log/slog"
	"math"

	"github.com/cockroachdb/pebble/v2"

	"github.com/sluicemq/sluice/store"
)

const (
	// format is pinned by name, so that upgrading Pebble never changes what is on disk.
	format        = pebble.FormatTableFormatV6
	oldestFormat  = pebble.FormatMinSupported
	memtableBytes = 1 << 20
	tableBytes    = 2 << 20
)

// options leaves value separation, range deletions, ingestion and snapshots unused. The survey counts on that:
// every table is a plain file that holds each key once, and the manifest says no more than where they lie.
func options(logger *slog.Logger) *pebble.Options {
	o := &pebble.Options{
		Logger: pebbleLogger{logger}, FormatMajorVersion: format,
		// Memtables are charged to the cache, so this leaves about 1 MiB for blocks.
		MemTableSize: memtableBytes, CacheSize: 3 << 20,
		MaxOpenFiles: 74, MaxManifestFileSize: 1 << 20,
		// With keys split by region, compacting each new file at once is mostly a move and writes nothing.
		L0CompactionThreshold: 1,
		// Claims, records and retained messages are written all over their ranges, so each new file overlaps
		// all that the next level has of them. Keeping that level small bounds what is written again.
		LBaseMaxBytes: 2 * tableBytes,
		// See engine.pace.
		L0StopWritesThreshold: math.MaxInt32,
	}
	o.Experimental.SpanPolicyFunc = func(start []byte) (pebble.SpanPolicy, []byte, error) {
		return pebble.SpanPolicy{}, store.SplitAfter(start), nil
	}
	o.Experimental.ReadSamplingMultiplier = -1
	o.Experimental.FileCacheShards = 1
	for level := range o.Levels {
		o.Levels[level].BlockSize, o.Levels[level].IndexBlockSize = 32<<10, 4<<10
		o.TargetFileSizes[level] = tableBytes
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

// Fatalf must not return. Behind the fuse, only a broken invariant leads here.
func (p pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }
