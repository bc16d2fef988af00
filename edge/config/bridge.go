package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluicemq/sluice/core/topic"
)

// absentSchemes have their names reserved, so that asking for one is not taken for a slip.
var absentSchemes = []string{"mqtts", "ws", "wss", "sluice", "sluices", "openwire"}

// readBridge needs all of cfg but the bridges that follow this one.
func readBridge(t *table, name string, cfg *Config) Bridge {
	b := Bridge{
		Name:      name,
		URL:       readURL(t),
		Forward:   readFilters(t, "forward", checkForward),
		Receive:   readFilters(t, "receive", checkReceive),
		Plugins:   readPipeline(t, cfg.Plugins),
		Policy:    readPolicy(t),
		KeepAlive: t.keepAlive("keep_alive", 30*time.Second, time.Second),
		RetryMax:  t.duration("retry_max", 10*time.Second, 10*time.Millisecond),
	}
	clientID, _ := t.text("client_id")
	b.ClientID = cmp.Or(clientID, "sluice-"+cfg.Name+"-"+name)
	b.Username, _ = t.text("username")
	b.Password, _ = t.text("password")

	if t.has("password") && !t.has("username") {
		t.fail("password", "password is set without username; add username")
	}
	switch {
	case !t.blank("forward"):
	case t.blank("receive"):
		t.fail("forward", `neither forward nor receive names a topic; add one, as in forward = ["site/#"]`)
	case !t.blank("plugins"):
		t.fail("plugins", "plugins run only on forwarded messages; add forward, or remove plugins")
	}
	if b.URL != nil {
		checkPeer(t, b, cfg)
	}
	return b
}

// checkPeer refuses a bridge that would fight its own broker or another bridge.
func checkPeer(t *table, b Bridge, cfg *Config) {
	if strings.EqualFold(b.URL.Host, cfg.Listen.MQTT) {
		t.fail("url", "url is this broker's own listener; give the address of the other broker")
	}
	for _, other := range cfg.Bridges {
		if other.URL == nil || other.Name == "" || other.Name == b.Name {
			continue // already a mistake
		}
		if other.ClientID == b.ClientID && strings.EqualFold(other.URL.Host, b.URL.Host) {
			t.fail("client_id", "bridge %q has the same url and client_id, so each would disconnect the other; change one client_id", other.Name)
			return
		}
	}
}

func readURL(t *table) *url.URL {
	if !t.has("url") {
		t.fail("url", `url is missing; add url = "mqtt://host:1883"`)
	}
	text, ok := t.text("url")
	if !ok {
		return nil
	}
	u, err := parseURL(strings.TrimSpace(text))
	if err != nil {
		t.fail("url", "%v", err)
	}
	return u
}

// parseURL never quotes text, nor url.Parse's error, which does.
func parseURL(text string) (*url.URL, error) {
	const form = `write it as "mqtt://host" or "mqtt://host:1883"`
	// Checked before parsing: a password holding / or # makes the parser see another host.
	if strings.Contains(text, "@") {
		return nil, errors.New("url holds credentials; move them to the username and password keys")
	}
	u, err := url.Parse(text)
	switch {
	case !strings.Contains(text, "://"):
		return nil, errors.New("url has no scheme; " + form)
	case err != nil:
		return nil, errors.New("url is malformed; " + form)
	case slices.Contains(absentSchemes, u.Scheme):
		return nil, fmt.Errorf("this version does not have %s:// bridges; give url an mqtt:// address", u.Scheme)
	case u.Scheme != "mqtt":
		return nil, fmt.Errorf("url has the unknown scheme %q; %s", u.Scheme, form)
	case !validHost(u.Hostname()):
		return nil, errors.New("url has no valid host; " + form)
	case u.Path != "" && u.Path != "/" || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("url goes on after the host and port; " + form + ", and name topics in forward and receive")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), "1883"), 10, 16)
	if err != nil || port == 0 {
		return nil, errors.New("url has no valid port; use one from 1 to 65535")
	}
	return &url.URL{Scheme: u.Scheme, Host: net.JoinHostPort(u.Hostname(), strconv.FormatUint(port, 10))}, nil
}

func readFilters(t *table, key string, check func(filter string) error) []string {
	var filters []string
	for _, e := range t.list(key, "site/#") {
		err := check(e.text)
		if err == nil && e.text != strings.TrimSpace(e.text) {
			err = errors.New("a space at either end counts as part of the topic; remove it")
		}
		if err != nil {
			t.failAt(e.line, "%s: %q is not a usable topic filter: %v", key, e.text, err)
		}
		filters = append(filters, e.text)
	}
	return filters
}

const sharePrefix = "$share/"

func checkForward(filter string) error {
	if strings.HasPrefix(filter, sharePrefix) {
		return errors.New("a bridge forwards every match and cannot share them; remove $share/ and the group")
	}
	return topic.CheckFilter(filter)
}

func checkReceive(filter string) error {
	_, _, err := topic.SplitShare(filter)
	return err
}

func readPipeline(t *table, plugins []Plugin) []string {
	var defined, names []string
	for _, p := range plugins {
		if plainName.MatchString(p.Name) {
			defined = append(defined, p.Name)
		}
	}
	for _, e := range t.list("plugins", "name") {
		switch {
		case slices.Contains(defined, e.text):
			names = append(names, e.text)
		case len(defined) == 0:
			t.failAt(e.line, "no plugin named %q (add a [[plugin]] with that name)", e.text)
		default:
			t.failAt(e.line, "no plugin named %q %s", e.text, suggest(e.text, defined))
		}
	}
	return names
}
