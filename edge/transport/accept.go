package transport

import (
	"errors"
	"log/slog"
	"net"
	"time"
)

// AcceptEach hands each connection to adopt until the listener is closed. It calls makeWay before it accepts one.
func AcceptEach(listener net.Listener, logger *slog.Logger, makeWay func(), adopt func(net.Conn) error) {
	for failing := false; ; {
		makeWay()
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			err = adopt(conn)
		}
		if err != nil {
			if !failing {
				logger.Warn("cannot accept connections", "address", listener.Addr(), "error", err)
			}
			// Mostly the process is out of file descriptors, and trying again at once would spin.
			time.Sleep(100 * time.Millisecond)
		}
		failing = err != nil
	}
}
