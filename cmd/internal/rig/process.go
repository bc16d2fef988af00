// Package rig runs real programs for black-box tests, and talks MQTT to them.
//
// Every wait is for an event. Whatever a test starts is ended with it, and what it
// printed is logged if the test failed.
package rig

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// patience bounds every wait. It only turns a hang into a failure, so it suits an emulator on a busy machine.
const patience = time.Minute

// Need returns the path of an outside program. Without it the test is skipped, or fails if CI is set.
func Need(t *testing.T, program, debianPackage string) string {
	t.Helper()
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	giveUp := t.Skipf
	if os.Getenv("CI") != "" {
		giveUp = t.Fatalf
	}
	giveUp("%s is not installed; on Debian, run: apt-get install %s", program, debianPackage)
	return ""
}

// Process is a program that a test started.
type Process struct {
	t      *testing.T
	cmd    *exec.Cmd
	output output
	read   int // how much of the output Line has returned
	exited chan struct{}
}

// output gathers standard output and standard error.
type output struct {
	mu    sync.Mutex
	text  bytes.Buffer
	grown chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case o.grown <- struct{}{}:
	default:
	}
	return o.text.Write(p)
}

// Start runs cmd until it exits or the test ends.
func Start(t *testing.T, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, output: output{grown: make(chan struct{}, 1)}, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Wait reports the exit status
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		text := p.Output()
		if strings.Contains(text, "WARNING: DATA RACE") || strings.Contains(text, "\ngoroutine ") {
			t.Errorf("%s crashed or raced", cmd.Path)
		}
		if t.Failed() && text != "" {
			t.Logf("%s ended its output with:\n%s", cmd, text[max(0, len(text)-8000):])
		}
	})
	return p
}

// Output returns all that the process has printed so far.
func (p *Process) Output() string {
	p.output.mu.Lock()
	defer p.output.mu.Unlock()
	return p.output.text.String()
}

// Line waits for the next line of output.
func (p *Process) Line() string {
	p.t.Helper()
	return p.Await(`.*`)[0]
}

// Await passes over lines of output until one matches pattern, and returns the submatches.
func (p *Process) Await(pattern string) []string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for exited := false; ; {
		for line := range strings.Lines(p.Output()[p.read:]) {
			if !strings.HasSuffix(line, "\n") {
				break
			}
			p.read += len(line)
			if match := re.FindStringSubmatch(strings.TrimRight(line, "\r\n")); match != nil {
				return match
			}
		}
		if exited {
			p.t.Fatalf("%s exited without printing %#q", p.cmd.Path, pattern)
		}
		select {
		case <-p.output.grown:
		case <-p.exited:
			exited = true
		case <-ctx.Done():
			p.t.Fatalf("%s has not printed %#q", p.cmd.Path, pattern)
		}
	}
}

// Wait returns the exit status.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s has not exited", p.cmd.Path)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill is kill -9.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has exited
	<-p.exited
}

// Stop sends a signal, and fails the test unless the process then exits with status 0.
func (p *Process) Stop(signal os.Signal) {
	p.t.Helper()
	if runtime.GOOS == "windows" {
		p.t.Skip("Windows cannot send signals")
	}
	if err := p.cmd.Process.Signal(signal); err != nil {
		p.t.Fatal(err)
	}
	if status := p.Wait(); status != 0 {
		p.t.Fatalf("%s exited with status %d after %v", p.cmd.Path, status, signal)
	}
}

// WriteFile writes a file in a new temporary folder, and returns its path.
func WriteFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
