package sdk_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/plugins/sdk"
)

func TestProjectsAreFilledInAndAsTheManualShows(t *testing.T) {
	manual, err := os.ReadFile("../../docs/writing-plugins.md")
	if err != nil {
		t.Fatal(err)
	}
	blank := regexp.MustCompile(`@[A-Z]+@`)
	for _, language := range sdk.Languages() {
		parent := t.TempDir()
		if err := language.Create(parent, "low-battery"); err != nil {
			t.Fatal(err)
		}
		project := os.DirFS(filepath.Join(parent, "low-battery"))
		if source, err := fs.ReadFile(project, language.Source); err != nil || !strings.Contains(string(manual), "\n"+string(source)+"```") {
			t.Errorf("the manual does not show %s's %s (%v)", language.Name, language.Source, err)
		}
		err := fs.WalkDir(project, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := fs.ReadFile(project, name)
			if left := blank.Find(content); left != nil {
				t.Errorf("%s's %s still has %s", language.Name, name, left)
			}
			return err
		})
		if err != nil {
			t.Error(err)
		}
	}
	if command := sdk.TestCommand("low-battery"); !strings.Contains(string(manual), command+"\n") {
		t.Errorf("the manual does not have the command %s", command)
	}
}

func TestBadNamesAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	parent := t.TempDir()
	for _, name := range []string{"", ".", "..", "a/b", "a b", `a"b`, "a$b", "a.wasm", "-a", "7up", "Big", "é", "a\n", strings.Repeat("a", 65)} {
		if err := sdk.Languages()[0].Create(parent, name); err == nil || !strings.Contains(err.Error(), "cannot name a plugin") {
			t.Errorf("%q: got %v", name, err)
		}
	}
	if entries, err := os.ReadDir(parent); err != nil || len(entries) > 0 {
		t.Errorf("the folder has %v (%v)", entries, err)
	}
}
