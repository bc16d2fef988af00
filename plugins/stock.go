package plugins

import (
	"embed"
	"strings"
)

//go:embed stock/*.wasm
var stockFiles embed.FS

// Stock returns the module of a plugin that comes with Sluice.
func Stock(name string) (wasm []byte, found bool) {
	wasm, err := stockFiles.ReadFile("stock/" + name + ".wasm")
	return wasm, err == nil
}

// StockNames lists the plugins that come with Sluice, in alphabetical order.
func StockNames() []string {
	files, _ := stockFiles.ReadDir("stock") // The build fails without this directory.
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimSuffix(file.Name(), ".wasm")
	}
	return names
}
