package pack

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/sluicemq/sluice/core"
)

var sample = AppendRecord(nil, &core.Message{
	Topic: []byte("a/b"), Payload: []byte("21.5"), Time: 5, Expires: 9, QoS: core.AtLeastOnce,
	Headers: core.Headers(nil).Append(core.HeaderText, nil),
}, Body{})

func TestGroupingByTopicKeepsTheOrder(t *testing.T) {
	var records []Numbered
	for i := range uint64(50) {
		m := core.Message{Topic: fmt.Append(nil, i%7), Payload: fmt.Append(nil, i)}
		records = append(records, Numbered{3 * i, AppendRecord(nil, &m, Body{})})
	}
	var b Block
	if err := b.Parse(new(Writer).Append(nil, records), len(records)); err != nil || len(b.Entries) != len(records) {
		t.Fatal(len(b.Entries), err)
	}
	for i, e := range b.Entries {
		if e.Seq != records[i].Seq || !bytes.Equal(b.Record(e), records[i].Record) {
			t.Fatalf("entry %d is message %d", i, e.Seq)
		}
	}
	if b.Entries[7].start != b.Entries[0].end {
		t.Error("the first topic's messages are not side by side")
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, record []byte) {
		var m, again core.Message
		body, err := DecodeRecord(record, &m)
		if err != nil {
			return
		}
		encoded := AppendRecord(nil, &m, body)
		if body, err = DecodeRecord(encoded, &again); err != nil || !bytes.Equal(AppendRecord(nil, &again, body), encoded) {
			t.Fatalf("%+v came back as %+v (%v)", m, again, err)
		}
	})
}

func FuzzBlock(f *testing.F) {
	f.Add(new(Writer).Append(nil, []Numbered{{7, sample}, {9, sample}}))
	f.Fuzz(func(t *testing.T, raw []byte) {
		var b Block
		if b.Parse(raw, 1000) != nil {
			return
		}
		total := 0
		for _, e := range b.Entries {
			total += len(b.Record(e))
		}
		if total > len(raw) {
			t.Fatal("records overlap")
		}
	})
}
