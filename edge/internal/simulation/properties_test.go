package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

// drawProperties returns some of those that a broker must pass on unchanged.
func (w *world) drawProperties(id int) (p packet.Properties) {
	number := []byte(strconv.Itoa(id))
	for range w.random.IntN(4) {
		p = p.WithUser([]byte(pick(w, "label", "label", "größe")), pick(w, number, nil, []byte("x")))
	}
	if w.chance(30) {
		p = p.WithNumber(packet.PayloadFormat, 1)
	}
	if w.chance(30) {
		p = p.WithData(packet.ContentType, []byte("application/json"))
	}
	if w.chance(30) {
		p = p.WithData(packet.ResponseTopic, append([]byte("reply/"), number...))
	}
	if w.chance(30) {
		p = p.WithData(packet.CorrelationData, append([]byte{0, 0xff}, number...))
	}
	return p
}

// labelOf is equal for properties that mean the same: only user properties have an order. It leaves out the expiry, which counts down.
func labelOf(p packet.Properties) string {
	type property struct {
		id    packet.Property
		value packet.Value
	}
	var all []property
	for id, value := range p.All() {
		if id != packet.MessageExpiry {
			all = append(all, property{id, value})
		}
	}
	slices.SortStableFunc(all, func(a, b property) int { return cmp.Compare(a.id, b.id) })
	var text strings.Builder
	for _, one := range all {
		fmt.Fprintf(&text, "%d:%q=%q,%d ", one.id, one.value.Name, one.value.Data, one.value.Number)
	}
	return text.String()
}
