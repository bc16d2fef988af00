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
	// Room is nil if the default settings are enough.
	Room *Room
}

// Room is the settings that a language's runtime needs raised: the plugin's memory and code, and limits.memory.
type Room struct{ Memory, Code, BrokerMemory string }

// Languages lists them all.
func Languages() []Language {
	return []Language{
		{"rust", "src/lib.rs", "Rust 1.73 or later with its wasm32 target (`rustup target add wasm32-unknown-unknown`)", nil},
		{"go", "main.go", "Go 1.24 or later", &Room{Memory: "16MiB", Code: "16MiB", BrokerMemory: "96MiB"}},
		{"assemblyscript", "plugin.ts", "AssemblyScript (`npm install --global assemblyscript@0.28.20`)", nil},
		{"c", "plugin.c", "clang and lld (`apt install clang lld`)", nil},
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
	var limits, room string
	if l.Room != nil {
		limits = fmt.Sprintf("# The plugin's memory and code come out of this.\nlimits.memory = %q\n", l.Room.BrokerMemory)
		room = fmt.Sprintf("memory = %q\ncode = %q\n", l.Room.Memory, l.Room.Code)
	}
	blanks := strings.NewReplacer("@NAME@", name, "@SOURCE@", l.Source, "@NEEDS@", l.Needs,
		"@ROOM@", room, "@LIMITS@", limits, "@TEST@", TestCommand(name))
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
