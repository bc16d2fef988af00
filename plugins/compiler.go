package plugins

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"
)

// The defaults leave room for a Go guest on a Raspberry Pi.
const (
	defaultCompilerMemory = 160 << 20
	defaultCompilerTime   = 3 * time.Minute
	defaultCacheLimit     = 32 << 20
)

// A module within both of these takes about 16 MiB to compile at worst, so it may
// be compiled in this process when there is no child or no folder to do it with.
const (
	smallModule     = 128 << 10
	smallComplexity = 60_000
)

// Compiler compiles modules in a child process that is watched for its size and time, so that no module
// can exhaust the broker. Native code comes back through a folder. The interpreter has none to hand back:
// for it the child is a trial of the work that Load then repeats. The zero value is ready for use.
type Compiler struct {
	// Command starts a program that calls CompilerMain, built from the same version
	// of Sluice for the same platform. Empty means this executable, if it has called CompilerMain.
	Command []string
	// CacheDir keeps native code from one start to the next. It is made if need be, and is ignored,
	// with a warning, if another user could write to it. Empty means a temporary folder for each Load.
	CacheDir string
	// CacheLimit bounds the bytes that stay in CacheDir. Zero means 32 MiB.
	CacheLimit int64
	// MemoryLimit bounds the child's resident size, in bytes. Zero means 160 MiB.
	MemoryLimit int64
	// Timeout bounds the child's life. Zero means three minutes.
	Timeout time.Duration
}

// oneCompiler keeps the children of concurrent loads from adding up, and eviction from racing with a load.
var oneCompiler sync.Mutex

// The faults of the surroundings, after which a module that is sound may still be loaded another way.
var (
	errNoChild  = errors.New("no compiler process could be started")
	errNoFolder = errors.New("compiled code cannot be stored")
)

// load gives the plugin its code.
func (c *Compiler) load(l *loader) error {
	oneCompiler.Lock()
	defer oneCompiler.Unlock()

	err := errNoFolder
	if c.CacheDir != "" {
		if err = c.loadThrough(c.CacheDir, l); errors.Is(err, errNoFolder) {
			l.log.Warn("plugin cache is not used", "folder", c.CacheDir, "error", err)
		}
	}
	if errors.Is(err, errNoFolder) {
		err = c.loadUncached(l)
	}
	if !errors.Is(err, errNoFolder) && !errors.Is(err, errNoChild) {
		return err
	}
	if len(l.spec.WASM) <= smallModule {
		module, refusal := l.vet()
		if refusal != nil {
			return refusal
		}
		if module.Complexity <= smallComplexity && len(module.WASM) <= 2*smallModule {
			l.log.Warn("plugin is compiled in the broker's process", "error", err)
			return l.compileHere(module)
		}
	}
	return fmt.Errorf("the module is too large to compile in the broker's process, and %w", err)
}

func (c *Compiler) loadUncached(l *loader) error {
	if l.interpret {
		result, err := c.runChild(l, "")
		if err != nil {
			return err
		}
		return l.adopt("", result.Footprint)
	}
	folder, err := os.MkdirTemp("", "sluice-plugin-")
	if err != nil {
		return fmt.Errorf("%w: %w", errNoFolder, err)
	}
	defer os.RemoveAll(folder)
	return c.loadThrough(folder, l)
}

func (c *Compiler) loadThrough(folder string, l *loader) error {
	cache, err := openCache(folder)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoFolder, err)
	}
	defer cache.trim(cmp.Or(c.CacheLimit, defaultCacheLimit))

	entry := cache.entry(l.spec.WASM, l.interpret)
	if footprint, found := entry.lookUp(); found {
		if err := l.adopt(entry, footprint); !errors.Is(err, errNotCached) {
			return err
		}
	}
	if err := entry.reset(); err != nil {
		return fmt.Errorf("%w: %w", errNoFolder, err)
	}
	result, err := c.runChild(l, entry)
	if err == nil {
		if err = entry.seal(result.Footprint); err != nil {
			err = fmt.Errorf("%w: %w", errNoFolder, err)
		}
	}
	if err != nil {
		_ = os.RemoveAll(string(entry)) // If it stays, it is unsealed, and so never read.
		return err
	}
	if err = l.adopt(entry, result.Footprint); errors.Is(err, errNotCached) {
		return fmt.Errorf("%w: the compiler process must be the same version of Sluice, for the same platform", err)
	}
	return err
}

// isStock goes by content, so that no setting can claim the trust that the embedded modules have.
func isStock(wasm []byte) bool {
	for _, name := range StockNames() {
		if stock, _ := Stock(name); bytes.Equal(stock, wasm) {
			return true
		}
	}
	return false
}
