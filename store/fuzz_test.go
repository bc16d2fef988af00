package store

import (
	"testing"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/pack"
)

var sampleRecord = pack.AppendRecord(nil, &core.Message{
	Topic: []byte("a/b"), Payload: []byte("21.5"), Time: 5, Expires: 9, QoS: core.AtLeastOnce,
	Headers: core.Headers(nil).Append(core.HeaderText, nil),
}, pack.Body{})

func FuzzCommit(f *testing.F) {
	c := newCommit()
	c.first, c.data, c.ends = 4, sampleRecord, []uint32{uint32(len(sampleRecord))}
	c.grant(4, []core.ReaderID{1, 2}, true, 0)
	c.releases[1], c.transfers[route{2, 3}] = &set{one(4)}, &set{one(4)}
	f.Add(c.appendTo(nil))
	f.Fuzz(func(t *testing.T, value []byte) {
		c, err := decodeCommit(value)
		if err != nil {
			return
		}
		for _, g := range c.grants {
			if g.seqs.low < c.first || g.seqs.high > c.end() {
				t.Fatal("a grant names messages that the commit lacks")
			}
		}
		if _, err := decodeCommit(c.appendTo(nil)); err != nil {
			t.Fatal(err)
		}
	})
}

func FuzzClaimAndHolders(f *testing.F) {
	f.Add((&claim{segment: 3, bytes: 90, seqs: set{{4, 9}}}).appendTo(nil))
	f.Add((&holders{position: 8, messages: 5, readers: set{one(2)}, bodies: []pack.Body{{ID: 1, Size: 70000}}}).appendTo(nil))
	f.Fuzz(func(t *testing.T, value []byte) {
		if c, err := decodeClaim(nil, value); err == nil && len(c.appendTo(nil)) > len(value) {
			t.Fatal("a claim grew")
		}
		if h, err := decodeHolders(value); err == nil && len(h.appendTo(nil)) > len(value) {
			t.Fatal("a segment's holders grew")
		}
	})
}
