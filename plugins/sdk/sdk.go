// Package sdk holds the plugin SDKs, and writes new projects that have a copy of one.
//
// The folder named after each language is its SDK. The rest of a project comes from _starters, whose name
// hides it from the Go tool. There, ".in" ends a name that would otherwise mean something to Go or to git.
package sdk

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

//go:embed all:_starters c/*.h go/*.go assemblyscript/*.ts rust/Cargo.toml rust/src/*.rs
var files embed.FS

// Language is one that has an SDK.
type Language struct {
	Name string
	// Source is the file of a project that has the plugin's own code.
	Source string
	// Needs is the toolchain, and how to get it.
	Needs string
	// Memory is the plugin's memory setting in a new project.
	Memory string
	// BrokerMemory is limits.memory there, if the default is too little.
	BrokerMemory string
}

// Languages lists them all.
func Languages() []Language {
	return []Language{
		{"rust", "src/lib.rs", "Rust 1.73 or later with its wasm32 target (`rustup target add wasm32-unknown-unknown`)", "4MiB", ""},
		{"go", "main.go", "Go 1.24 or later", "16MiB", "128MiB"},
		{"assemblyscript", "plugin.ts", "AssemblyScript (`npm install --global assemblyscript@0.28.20`)", "4MiB", ""},
		{"c", "plugin.c", "clang and lld (`apt install clang lld`)", "4MiB", ""},
	}
}

// TestCommand is what checks a new project's module against its samples.
func TestCommand(name string) string {
	return "sluice plugin test " + name + `.wasm samples.jsonl --settings '{"minimum":3000}' --expect expected.jsonl`
}

// Create writes a project in the new folder parent/name. After an error nothing has changed.
func (l Language) Create(parent, name string) error {
	if !validName(name) {
		return fmt.Errorf("%q cannot name a plugin: use up to %d lower-case letters, digits, - and _, starting with a letter", name, maxName)
	}
	dir := filepath.Join(parent, name)
	if err := os.Mkdir(dir, 0o777); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists: choose another name, or move it away", dir)
	} else if err != nil {
		return err
	}
	limits := ""
	if l.BrokerMemory != "" {
		limits = "# Compiling the module takes more than the default.\nlimits.memory = \"" + l.BrokerMemory + "\"\n"
	}
	blanks := strings.NewReplacer("@NAME@", name, "@SOURCE@", l.Source, "@NEEDS@", l.Needs,
		"@MEMORY@", l.Memory, "@LIMITS@", limits, "@TEST@", TestCommand(name))
	for from, to := range map[string]string{"_starters/all": dir, "_starters/" + l.Name: dir, l.Name: filepath.Join(dir, "sluice")} {
		if err := copyTree(from, to, blanks); err != nil {
			return errors.Join(err, os.RemoveAll(dir))
		}
	}
	return nil
}

const maxName = 64

// validName admits only what needs no quoting in a path, a shell, a Makefile or TOML.
func validName(name string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	return name != "" && len(name) <= maxName && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789-_") == ""
}

func copyTree(from, to string, blanks *strings.Replacer) error {
	return fs.WalkDir(files, from, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(to, strings.TrimSuffix(strings.TrimPrefix(name, from), ".in"))
		if entry.IsDir() {
			return os.MkdirAll(target, 0o777)
		}
		content, err := files.ReadFile(name)
		if err != nil {
			return err
		}
		return os.WriteFile(target, []byte(blanks.Replace(string(content))), 0o666)
	})
}
