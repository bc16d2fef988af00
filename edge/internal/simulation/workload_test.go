package simulation

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// scenario is what a seed fixes for a whole run. Each run leaves some features out,
// because a fault that needs a quiet corner never shows when everything happens at once.
type scenario struct {
	plugin     bool
	smallQuota bool
	// hoarding keeps the client that republishes away until the calm, so that it is its backlog that fills the store.
	hoarding   bool
	diskFaults bool
	linkFaults bool
	clockSteps bool
	// leaps lets a start find the date a year on.
	leaps bool
	// large is the chance in a thousand of a payload that is stored in chunks.
	large int
	cuts  int
	// skipsSync, if not nil, names the files whose syncs are to do nothing.
	skipsSync func(file string) bool
}

func (w *world) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)))
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) drawScenario() scenario {
	s := scenario{
		plugin: w.chance(40), smallQuota: w.chance(15), diskFaults: w.chance(30), linkFaults: w.chance(70), clockSteps: w.chance(50),
		large: pick(w, 0, 2, 10), cuts: 10 + w.random.IntN(21),
	}
	// After a leap, a store that is short of room may end any absent session.
	s.leaps = s.clockSteps && !s.smallQuota && !s.diskFaults && w.chance(30)
	if s.smallQuota {
		s.large, s.hoarding = 100, w.chance(50)
	}
	return s
}

// cast makes the upstream and the clients.
func (w *world) cast() {
	feed := &subscription{
		reader: "the upstream", kind: bridgeReader, filters: []string{"site/#"}, qos: core.AtLeastOnce,
		onlyStuffy: w.plugin, granted: w.history.tick(),
	}
	w.history.subscriptions = append(w.history.subscriptions, feed)
	w.upstream = &upstream{peer: w.newPeer("the upstream"), window: pick(w, 4, 32, 1000), pace: pick(w, 0, 10, 30), feed: feed}

	for i := range 1 + w.random.IntN(4) {
		c := w.addClient("sensor", i, pick(w, core.Forever, core.Forever, longLife, 0))
		c.pace, c.hasWill = pick(w, 5, 15, 30), w.chance(50)
	}
	for i := range w.random.IntN(5) {
		c := w.addClient("reader", i, pick(w, core.Forever, core.Forever, longLife, shortLife, 0))
		c.inbox.qos = pick(w, core.AtMostOnce, core.AtLeastOnce, core.AtLeastOnce, core.ExactlyOnce, core.ExactlyOnce)
		c.inbox.filters = pick(w, []string{"site/#", "cmd/#"}, []string{"site/#", "site/+/a"}, []string{"+/+/a", "site/+/will"}, []string{"local/#"})
	}
	if w.chance(50) {
		c := w.addClient("browser", 0, 0)
		c.inbox.filters, c.inbox.qos = []string{"state/#"}, pick(w, core.AtMostOnce, core.AtLeastOnce, core.ExactlyOnce)
	}
	if w.chance(50) || w.smallQuota {
		c := w.addClient("relay", 0, core.Forever)
		c.inbox.filters, c.inbox.qos, c.inbox.republished = []string{"cmd/#", "site/sensor-0/#"}, w.reliableQoS(), map[int]bool{}
	}
	if w.chance(50) {
		w.castGroup()
	}
}

func (w *world) castGroup() {
	group := &subscription{reader: "workers", kind: sharedGroup, filters: []string{"site/#"}, qos: w.reliableQoS()}
	w.history.subscriptions = append(w.history.subscriptions, group)
	for i := range 2 + w.random.IntN(2) {
		expiry := core.Forever
		// A QoS 2 delivery dies with its session, so only a QoS 1 group can promise anything with such a member.
		if i > 0 && group.qos == core.AtLeastOnce && w.chance(50) {
			expiry = 0
		}
		c := w.addClient("worker", i, expiry)
		c.inbox.filters, c.inbox.qos, c.inbox.group = group.filters, group.qos, group
	}
}

func (w *world) newPeer(name string) peer {
	return peer{world: w, name: name, version: pick(w, packet.V5, packet.V5, packet.V311), disorderly: w.chance(40)}
}

func (w *world) addClient(role string, number int, expiry time.Duration) *client {
	c := &client{
		peer: w.newPeer(fmt.Sprintf("%s-%d", role, number)), expiry: expiry, inbox: inbox{unreleased: map[uint16]int{}},
		window: pick(w, 1, 8, 32, 32), keepAlive: pick(w, 0, 10*time.Second),
	}
	if expiry != 0 && expiry != core.Forever {
		c.version = packet.V5
	}
	w.clients = append(w.clients, c)
	w.trace("%s speaks %v, with expiry %v and window %d", c.name, c.version, expiry, c.window)
	return c
}

func (w *world) reliableQoS() core.QoS { return pick(w, core.AtLeastOnce, core.ExactlyOnce) }

// draft is a message that has yet to be sent.
type draft struct {
	topic         string
	qos           core.QoS
	size          int
	retain, clear bool
}

func isForwarded(name string) bool  { return strings.HasPrefix(name, "site/") }
func isStateTopic(name string) bool { return strings.HasPrefix(name, "state/") }

// readings returns a sensor's next burst.
func (w *world) readings(c *client) []draft {
	burst := make([]draft, pick(w, 1, 1, 1, 2, 3, 5, 24))
	for i := range burst {
		d := draft{qos: pick(w, core.AtMostOnce, core.AtLeastOnce, core.AtLeastOnce, core.ExactlyOnce), size: w.size()}
		switch {
		case i > 0 && w.chance(60):
			d.topic, d.qos, d.retain = burst[i-1].topic, burst[i-1].qos, burst[i-1].retain
		case w.chance(10):
			// One QoS to a topic: QoS 1 that is sent again rightly replaces a later value at QoS 2, which is not.
			d.qos, d.retain, d.clear = w.reliableQoS(), true, w.chance(15)
			d.topic = fmt.Sprintf("state/%s/%d/%d", c.name, d.qos, w.random.IntN(6))
		default:
			d.topic = pick(w, "site/", "site/", "site/", "local/") + c.name + pick(w, "/a", "/b")
		}
		if d.retain && w.smallQuota {
			d.size = min(d.size, 2000) // retained values never drain, so they must not fill the store
		}
		burst[i] = d
	}
	return burst
}

func (w *world) size() int {
	switch n := w.random.IntN(1000); {
	case n < w.large:
		// Around the size at which chunks begin, or of up to three of them.
		return core.LargePayload - 40 + w.random.IntN(pick(w, 80, 80, 64<<10, 280<<10))
	case n < w.large+100:
		return w.random.IntN(16 << 10)
	case n < w.large+250:
		return 0
	default:
		return 40 + w.random.IntN(300)
	}
}

// noise is text that hardly compresses.
var noise = sync.OnceValue(func() []byte {
	raw := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(raw) // it never fails
	return base64.StdEncoding.AppendEncode(nil, raw)
})

const (
	idPrefix  = `{"id":`
	threshold = 1000
)

// compose enters a message in the history as sent now.
func (w *world) compose(from *peer, d draft) *message {
	h := w.history
	m := &message{id: len(h.messages), publisher: from.name, topic: d.topic, qos: d.qos, retain: d.retain, sent: h.tick()}
	h.messages = append(h.messages, m)
	if d.clear {
		return m
	}
	co2 := pick(w, 400, threshold+1, threshold+1)
	m.payload, m.stuffy = fmt.Appendf(make([]byte, 0, max(d.size, 32)), `%s%d,"co2":%d`, idPrefix, m.id, co2), co2 > threshold
	if padding := d.size - len(m.payload) - len(`,"pad":""}`); padding > 0 {
		m.payload = fmt.Appendf(m.payload, `,"pad":"%s"`, noise()[w.random.IntN(len(noise())-padding):][:padding])
	}
	m.payload = append(m.payload, '}')
	if from.version == packet.V5 && w.chance(30) {
		m.label = strconv.Itoa(m.id)
	}
	if from.version == packet.V5 && !m.retain {
		m.lifetime = pick(w, 0, 0, 0, 0, 0, longLife, longLife, shortLife)
	}
	return m
}

// composeWill returns a publisher of its own, since a will has no place in its client's order.
func (w *world) composeWill(from *peer) *message {
	m := w.compose(from, draft{topic: "site/" + from.name + "/will", qos: w.reliableQoS()})
	m.publisher, m.sends = fmt.Sprintf("will %d", m.id), 1
	return m
}

func claimedID(payload []byte) int {
	rest, found := bytes.CutPrefix(payload, []byte(idPrefix))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	if id, err := strconv.Atoi(string(digits)); found && err == nil {
		return id
	}
	return -1
}
