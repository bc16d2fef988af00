package config

import (
	"net"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	defaultMQTT = "127.0.0.1:1883"

	defaultMemory, minMemory = 64 * mib, 48 * mib
	defaultDisk, minDisk     = 1 * gib, 32 * mib

	minMessageSize = 128
	maxMessageSize = 256*mib - 1 // the most that an MQTT length can say
)

// absentListeners have their names reserved, so that asking for one is not taken for a slip.
var absentListeners = []string{"openwire", "stomp", "amqp", "ws", "admin"}

func readBroker(top *table) Config {
	limits := top.child("limits")
	cfg := Config{
		Name:           readName(top),
		DataDir:        readDataDir(top),
		AllowAnonymous: top.flag("allow_anonymous"),
		Listen:         Listen{MQTT: defaultMQTT},
		Limits:         readLimits(limits),
	}
	link := top.child("link")
	cfg.Link = readLink(link)
	if top.has("listen") {
		cfg.Listen = readListen(top.child("listen"), cfg.AllowAnonymous, link.has("client_ca_file"))
	}
	if len(link.values) > 0 && cfg.Listen.Link == "" {
		top.fail("link", `[link] is for the link listener, which is off; add link = "127.0.0.1:1885" under [listen], or remove [link]`)
	}

	mqtt := top.child("mqtt")
	cfg.MQTT.MaxKeepAlive = mqtt.keepAlive("max_keep_alive", 0, 0)
	mqtt.finish()

	top.eachNamed("plugin", func(t *table, name string) {
		cfg.Plugins = append(cfg.Plugins, readPlugin(t, name))
	})
	top.eachNamed("bridge", func(t *table, name string) {
		cfg.Bridges = append(cfg.Bridges, readBridge(t, name, &cfg))
	})
	top.eachTable("quota", func(t *table) { cfg.Quotas = append(cfg.Quotas, readQuota(t, cfg.Quotas)) })
	cfg.Limits.MessageSize = readMessageSize(limits, &cfg)
	limits.finish()
	top.finish()
	return cfg
}

func readName(top *table) string {
	if top.has("name") {
		name, _ := top.text("name")
		if len(name) > 255 || strings.ContainsFunc(name, unicode.IsControl) {
			top.fail("name", "name is not fit for logs and client ids; use up to 255 bytes of printable text")
		}
		return name
	}
	name, err := os.Hostname()
	if err != nil {
		top.fail("name", "cannot learn the host name (%v); set name in a settings file", err)
	}
	return name
}

func readDataDir(top *table) string {
	if top.has("data_dir") {
		return top.path("data_dir")
	}
	dir, err := userDataDir()
	if err != nil {
		top.fail("data_dir", "cannot choose a data folder (%v); set data_dir in a settings file", err)
	}
	return dir
}

// readLimits leaves the size of a message for later.
func readLimits(t *table) Limits {
	return Limits{
		Memory:        t.size("memory", defaultMemory, minMemory),
		Disk:          t.size("disk", defaultDisk, minDisk),
		Connections:   t.count("connections"),
		Subscriptions: t.count("subscriptions"),
		Policy:        readStorePolicy(t),
		KeepAbsent:    t.duration("keep_absent", 0, time.Second),
		Sync:          t.duration("sync", 0, 0),
	}
}

func readListen(t *table, allowAnonymous, linkCertificates bool) Listen {
	defer t.finish()
	for _, key := range absentListeners {
		if _, ok := t.values[key]; ok {
			t.fail(key, "this version does not have the %s listener; remove the line", key)
			delete(t.values, key)
		}
	}
	const openUp = "or put allow_anonymous = true at the top of the file"
	l := Listen{
		MQTT: readAddress(t, SchemeMQTT, "mqtt", allowAnonymous, openUp),
		Link: readAddress(t, SchemeLink, "link", allowAnonymous || linkCertificates, "set client_ca_file under [link], "+openUp),
	}
	if l.Link == l.MQTT && l.Link != "" && !strings.HasSuffix(l.Link, ":0") {
		t.fail("link", "link has the same address as mqtt; give it a port of its own, such as %s", defaultPorts[SchemeLink])
	}
	return l
}

// readAddress takes one that other hosts can reach only if mayOpen. remedy says how to allow that.
func readAddress(t *table, scheme Scheme, key string, mayOpen bool, remedy string) string {
	usual := "127.0.0.1:" + defaultPorts[scheme]
	address, _ := typed[string](t, key, `an address in quotes, as in "`+usual+`"`)
	if address = strings.TrimSpace(address); address == "" {
		return ""
	}
	host, port, err := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	switch {
	case err != nil || host != "" && !validHost(host):
		t.fail(key, `%s is not an address; write host:port, as in %q or "[::1]:%s"`, key, usual, defaultPorts[scheme])
	case portErr != nil:
		t.fail(key, "%s has no valid port; end it with a number up to 65535, as in %q", key, usual)
	case !mayOpen && !loopback(host):
		t.fail(key, "%s = %q would let anyone who can reach this host connect; listen on %q, %s", key, address, "127.0.0.1:"+port, remedy)
	}
	return address
}

var hostName = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)

func validHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	// Digits and dots alone are a mistyped IP address, not a name.
	return hostName.MatchString(host) && strings.Trim(host, "0123456789.") != ""
}

// loopback judges by spelling, as checking the settings must work without a resolver.
func loopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}
