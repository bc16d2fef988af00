package link

import (
	"context"
	"net"
	"sync"
	"time"
)

// lobby bounds the connections that are not yet charged to the budget.
type lobby struct {
	mu    sync.Mutex
	since map[net.Conn]time.Time
}

const (
	// lobbySize is small because a TLS handshake takes tens of kibibytes.
	lobbySize = 64
	// lobbyGrace is how long a connection keeps its place while others wait. It allows for a few slow round trips.
	lobbyGrace = 5 * time.Second
)

func newLobby() lobby { return lobby{since: map[net.Conn]time.Time{}} }

func (l *lobby) enter(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.since[conn] = time.Now()
}

func (l *lobby) leave(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.since, conn)
}

// makeWay waits until another connection may enter.
func (l *lobby) makeWay(ctx context.Context) {
	for ctx.Err() == nil && l.crowded() {
		time.Sleep(time.Millisecond)
	}
}

func (l *lobby) crowded() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.since) < lobbySize {
		return false
	}
	for conn, since := range l.since {
		if time.Since(since) > lobbyGrace {
			_ = conn.SetDeadline(time.Now()) // its own goroutine closes it
		}
	}
	return true
}
