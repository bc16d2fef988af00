package uplink

import "time"

const (
	slotsPerSecond = 20
	slotTime       = time.Second / slotsPerSecond
	// Two slots beyond a second: one for the slot that has only begun, and one for a network that bunches packets.
	meterSlots = slotsPerSecond + 2
)

// meter keeps what is sent within a limit for every second, wherever the upstream starts to count one, and spreads
// it over the second. A token bucket would let through its burst, which has to hold the largest message, on top of its rate.
type meter struct {
	limit int // zero for none
	slots [meterSlots]int
	now   int64
	total int
}

// allows reports whether n more may be sent in a slot. Slots never go back.
func (m *meter) allows(slot int64, n int) bool {
	for m.now = max(m.now, slot-meterSlots); m.now < slot; {
		m.now++
		m.total, m.slots[m.now%meterSlots] = m.total-m.slots[m.now%meterSlots], 0
	}
	return m.limit == 0 || m.total == 0 || m.total+n <= m.limit && m.slots[m.now%meterSlots]*slotsPerSecond < m.limit
}

func (m *meter) add(n int) {
	m.slots[m.now%meterSlots] += n
	m.total += n
}

// throttle holds a link to the upstream's rates.
type throttle struct {
	messages, bytes meter
	began           time.Time
	// timer wakes the link. It is nil if there are no rates to keep.
	timer *time.Timer
}

func (t *throttle) start(limits *Limits, wake func()) {
	t.messages.limit, t.bytes.limit, t.began = limits.MessagesPerSecond, limits.BytesPerSecond, time.Now()
	if t.messages.limit > 0 || t.bytes.limit > 0 {
		t.timer = time.AfterFunc(slotTime, wake)
	}
}

// admit counts a packet if it may go now. If not, the link is woken when it is worth asking again.
func (t *throttle) admit(length int) bool {
	if t.timer == nil {
		return true
	}
	age := time.Since(t.began)
	if slot := int64(age / slotTime); !t.messages.allows(slot, 1) || !t.bytes.allows(slot, length) {
		t.timer.Reset(slotTime - age%slotTime)
		return false
	}
	t.messages.add(1)
	t.bytes.add(length)
	return true
}

func (t *throttle) stop() {
	if t.timer != nil {
		t.timer.Stop()
	}
}
