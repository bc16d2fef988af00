package mqtttest

import (
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Logs records log lines for a test to wait on, and shows them if it fails.
type Logs struct {
	t       testing.TB
	mu      sync.Mutex
	all     []string
	unseen  []string
	written chan struct{}
}

// NewLogs returns an empty record.
func NewLogs(t testing.TB) *Logs {
	l := &Logs{t: t, written: make(chan struct{}, 1)}
	t.Cleanup(func() {
		const mostShown = 30
		l.mu.Lock()
		defer l.mu.Unlock()
		if t.Failed() {
			t.Logf("the log ends with:\n%s", strings.Join(l.all[max(0, len(l.all)-mostShown):], ""))
		}
	})
	return l
}

// Logger returns a logger that writes every level here, as text.
func (l *Logs) Logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// Write takes one line.
func (l *Logs) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all, l.unseen = append(l.all, string(line)), append(l.unseen, string(line))
	select {
	case l.written <- struct{}{}:
	default:
	}
	return len(line), nil
}

// Await waits for a line that has all the parts. A line satisfies only one call.
func (l *Logs) Await(parts ...string) {
	l.t.Helper()
	for expired := time.After(Patience); !l.take(parts); {
		select {
		case <-l.written:
		case <-expired:
			l.t.Fatalf("waited %v for a log line with %q", Patience, parts)
		}
	}
}

func (l *Logs) take(parts []string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.unseen, func(line string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
	if i >= 0 {
		l.unseen = slices.Delete(l.unseen, i, i+1)
	}
	return i >= 0
}
