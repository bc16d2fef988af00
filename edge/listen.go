package edge

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// listen binds an address. It checks the address that it really got, which a host name may hide from the settings check.
func listen(options *Options, protocol, address string, allowAnonymous bool) (net.Listener, error) {
	listener, err := options.Listen(address)
	const inUseOnWindows = syscall.Errno(10048)
	switch {
	case errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, inUseOnWindows):
		return nil, fmt.Errorf("listen.%s: %s is in use by another program: stop it, or choose another port", protocol, address)
	case err != nil:
		return nil, fmt.Errorf("listen.%s: %w", protocol, err)
	case !allowAnonymous && reachable(listener.Addr()):
		open := fmt.Errorf("listen.%s: other hosts can reach %s: listen on 127.0.0.1, or set allow_anonymous = true", protocol, listener.Addr())
		return nil, errors.Join(open, listener.Close())
	}
	return listener, nil
}

func reachable(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && !tcp.IP.IsLoopback()
}
