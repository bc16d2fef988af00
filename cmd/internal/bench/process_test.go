package bench

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
)

const limitMiB = 48

// broker is the real program under the least memory that it supports.
type broker struct {
	b        *testing.B
	settings string
	cmd      *exec.Cmd
	addr     string
	peakMiB  float64
}

// startBroker runs the program that SLUICE names, and reports its peak memory over all its starts.
func startBroker(b *testing.B) *broker {
	b.Helper()
	if os.Getenv("SLUICE") == "" {
		b.Skip("SLUICE does not name the program; run make bench-limits")
	}
	s := &broker{b: b, settings: filepath.Join(b.TempDir(), "sluice.toml")}
	text := fmt.Sprintf("data_dir = 'data'\nlisten.mqtt = '127.0.0.1:0'\n[limits]\nmemory = '%dMiB'\ndisk = '8GiB'\n", limitMiB)
	must(b, os.WriteFile(s.settings, []byte(text), 0o600))
	s.start()
	return s
}

func (s *broker) start() {
	s.cmd = exec.Command(os.Getenv("SLUICE"), "serve", "--config", s.settings)
	logs, err := s.cmd.StderrPipe()
	must(s.b, err)
	must(s.b, s.cmd.Start())
	cmd := s.cmd
	s.b.Cleanup(func() { _ = cmd.Process.Kill() }) // fails only if it has gone
	listening := regexp.MustCompile(`msg=listening .*address=(\S+)`)
	for lines := bufio.NewScanner(logs); lines.Scan(); {
		if match := listening.FindStringSubmatch(lines.Text()); match != nil {
			s.addr = match[1]
			go func() { _, _ = io.Copy(io.Discard, logs) }()
			return
		}
	}
	s.b.Fatal("the broker did not start")
}

// kill is kill -9.
func (s *broker) kill() {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	must(s.b, err)
	match := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if match == nil {
		s.b.Fatal("the broker has exited")
	}
	kib, err := strconv.Atoi(string(match[1]))
	must(s.b, err)
	s.peakMiB = max(s.peakMiB, float64(kib)/1024)
	must(s.b, s.cmd.Process.Kill())
	_ = s.cmd.Wait() // it reports the kill
}

// finish fails the benchmark if the broker has ever passed its limit.
func (s *broker) finish() {
	s.kill()
	s.b.ReportMetric(s.peakMiB, "peak-MiB")
	if s.peakMiB >= limitMiB {
		s.b.Errorf("the broker took %.1f MiB, and its limit is %d", s.peakMiB, limitMiB)
	}
}
