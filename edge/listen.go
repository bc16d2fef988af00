package edge

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/sluicemq/sluice/edge/config"
)

// listeners are nil where they are off.
type listeners struct{ mqtt, link net.Listener }

// bind opens every listener of the settings, or none.
func bind(cfg *config.Config, options *Options) (l listeners, err error) {
	settings, err := hubTLS(&cfg.Link, options)
	if err == nil && cfg.Listen.MQTT != "" {
		l.mqtt, err = listen(options, "mqtt", cfg.Listen.MQTT, cfg.AllowAnonymous)
	}
	if err == nil && cfg.Listen.Link != "" {
		l.link, err = listen(options, "link", cfg.Listen.Link, cfg.AllowAnonymous || cfg.Link.ClientCA.Name != "")
	}
	if err != nil {
		return listeners{}, errors.Join(err, l.close())
	}
	if l.link != nil && settings != nil {
		l.link = tls.NewListener(l.link, settings)
	}
	return l, nil
}

// close is for listeners that no server has taken over.
func (l listeners) close() (err error) {
	for _, listener := range []net.Listener{l.mqtt, l.link} {
		if listener != nil {
			err = errors.Join(err, listener.Close())
		}
	}
	return err
}

func addressOf(listener net.Listener) net.Addr {
	if listener == nil {
		return nil
	}
	return listener.Addr()
}

// listen binds an address. It checks the address that it really got, which a host name may hide from the settings check.
func listen(options *Options, protocol, address string, mayOpen bool) (net.Listener, error) {
	listener, err := options.Listen(address)
	const inUseOnWindows = syscall.Errno(10048)
	switch {
	case errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, inUseOnWindows):
		return nil, fmt.Errorf("listen.%s: %s is in use by another program: stop it, or choose another port", protocol, address)
	case err != nil:
		return nil, fmt.Errorf("listen.%s: %w", protocol, err)
	case !mayOpen && reachable(listener.Addr()):
		open := fmt.Errorf("listen.%s: other hosts can reach %s: listen on 127.0.0.1, or set allow_anonymous = true", protocol, listener.Addr())
		return nil, errors.Join(open, listener.Close())
	}
	return listener, nil
}

func reachable(address net.Addr) bool {
	tcp, ok := address.(*net.TCPAddr)
	return ok && !tcp.IP.IsLoopback()
}
