package uplink

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func TestAliasesPayWhateverTheTraffic(t *testing.T) {
	const messages, most = 20_000, 10
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		topic func(i int) int
		// least is the percentage of topic bytes to be saved, of about 85 that could be.
		least int
	}{
		"few topics":        {func(i int) int { return i % most }, 80},
		"one too many":      {func(i int) int { return i % (most + 1) }, 70},
		"a hundred in turn": {func(i int) int { return i % 100 }, 8},
		"at random":         {func(int) int { return random.IntN(100) }, 6},
		"in bursts":         {func(i int) int { return i / 50 }, 75},
		"the busy change":   {func(i int) int { return i/2000*most + i%5 }, 75},
		"each only once":    {func(i int) int { return i }, 0},
		"each only twice":   {func(i int) int { return i / 2 }, 0},
	} {
		a, known := newAliases(most), map[uint32]string{}
		saved, all := 0, 0
		for i := range messages {
			topic := fmt.Sprintf("site/room/%05d/temp", c.topic(i))
			p := packet.Publish{Topic: []byte(topic)}
			plain := p.Length(packet.V5)
			a.shorten(&p)
			saved, all = saved+plain-p.Length(packet.V5), all+len(topic)
			alias := p.Properties.Number(packet.TopicAlias, 0)
			if len(p.Topic) > 0 {
				known[alias] = string(p.Topic)
			}
			if alias > most || known[alias] != topic || saved < -stake {
				t.Fatalf("%s: message %d, on %s, has alias %d for %q, with %d bytes saved", name, i, topic, alias, known[alias], saved)
			}
		}
		if saved+stake < all*c.least/100 {
			t.Errorf("%s: saved %d of %d bytes, want %d%%", name, saved, all, c.least)
		}
	}
}
