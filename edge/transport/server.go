package transport

import (
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluicemq/sluice/core"
)

// Server runs the connections of any number of listeners.
type Server struct {
	logger  *slog.Logger
	started time.Time
	// buffers is charged for all queued output. Once it is spent, slow peers are cut down to an equal share.
	buffers     *core.Budget
	blocked     atomic.Int64
	chunks      chunkPools
	readBuffers sync.Pool
	stopping    atomic.Bool

	mu        sync.Mutex
	listeners []net.Listener
	conns     map[*Conn]struct{}
	loops     loops
	accepting sync.WaitGroup
	open      sync.WaitGroup
}

// NewServer returns a server with nothing to serve yet.
func NewServer(buffers *core.Budget, logger *slog.Logger) *Server {
	return &Server{
		logger: logger, started: time.Now(), buffers: buffers, conns: map[*Conn]struct{}{},
		readBuffers: sync.Pool{New: func() any { return new([readBytes]byte) }},
	}
}

func (s *Server) now() time.Duration { return time.Since(s.started) }

// Serve takes over a listener, and gives each of its connections the protocol that start returns.
func (s *Server) Serve(listener net.Listener, start func(*Conn) Protocol) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
	s.accepting.Go(func() {
		for failing := false; ; {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err == nil {
				err = s.adopt(conn, start)
			}
			if err != nil {
				if !failing {
					s.logger.Warn("cannot accept connections", "address", listener.Addr(), "error", err)
				}
				// Mostly the process is out of file descriptors, and trying again at once would spin.
				time.Sleep(100 * time.Millisecond)
			}
			failing = err != nil
		}
	})
}

func (s *Server) adopt(conn net.Conn, start func(*Conn) Protocol) error {
	c := &Conn{server: s, peer: conn.RemoteAddr().String(), output: Output{server: s}}
	// Signals are held back until the connection is whole.
	c.events.Store(eventScheduled)
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	if c.socket, err = s.loops.adopt(conn, c); err != nil {
		return err
	}
	c.protocol = start(c)
	s.conns[c] = struct{}{}
	s.open.Add(1)
	c.socket.schedule()
	return nil
}

func (s *Server) forget(c *Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	s.open.Done()
}

// Close closes the listeners and the connections, and waits for them.
func (s *Server) Close() {
	for _, listener := range s.listeners {
		_ = listener.Close() // only an already closed listener fails
	}
	s.accepting.Wait()
	s.stopping.Store(true)
	s.mu.Lock()
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	for _, c := range conns {
		c.Close(ErrStopping)
	}
	s.open.Wait()
	s.loops.close()
}
