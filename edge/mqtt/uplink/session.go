package uplink

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/wire"
	"github.com/sluicemq/sluice/edge/bridge"
)

// session is this end of the QoS 2 exchanges with one upstream. It outlives links and, as records, the process.
// The current link's mutex guards it.
//
// No packet is written before the record that it depends on is synced: an outgoing message's identifier before PUBLISH,
// its stage before PUBREL, a received message with its receipt before PUBREC, and the receipt's removal before PUBCOMP.
type session struct {
	inlet  *bridge.Inlet // nil until loaded
	prefix string
	// exchanges[i] has packet identifier firstExchangeID+i. open counts those that are not free.
	exchanges []exchange
	open      int
	unsaved   bool
	// receipts are the identifiers of received messages that the upstream has yet to release.
	receipts map[uint16]bool
	// receipted is the last commit that changed one.
	receipted core.Ticket
}

type stage uint8

const (
	free stage = iota
	// published awaits PUBREC.
	published
	// released awaits PUBCOMP. The message is kept until then, since an upstream that loses its session may lose it too.
	released
	// abandoned awaits PUBCOMP only to free the identifier: the bridge no longer has the message.
	abandoned
	// completed waits for the bridge to be told, and answered for the release that follows, which the record must outlast.
	completed
	answered
)

type exchange struct {
	seq     core.Seq
	lane    bridge.Lane
	stage   stage
	unsaved bool
	saved   core.Ticket
	onLink
}

// onLink is the part of an exchange that starts afresh with each link.
type onLink struct {
	// claimed is set once the bridge has given the message to this link, and so is due an answer.
	claimed bool
	// written is set once the stage's packet has gone.
	written bool
	repeat  bool
	size    int
	// unused is set once the upstream is known to hold nothing under this identifier that the session has forgotten.
	unused bool
}

// dormant reports whether the exchange waits for the bridge to give its message again.
func (e *exchange) dormant() bool {
	return !e.claimed && (e.stage == published || e.stage == released || e.stage == completed)
}

// The kinds of record. A key ends with the packet identifier.
const (
	kindExchange = "s"
	kindReceipt  = "r"
)

func (s *session) key(kind string, id uint16) string {
	return string(binary.BigEndian.AppendUint16([]byte(s.prefix+kind), id))
}

func (s *session) load(in *bridge.Inlet, url string) error {
	if s.inlet != nil {
		return nil
	}
	*s = session{prefix: "mqtt " + url + "\x00", receipts: map[uint16]bool{}}
	err := in.Load(s.prefix, func(key string, value []byte) {
		const idBytes = 2
		if key = strings.TrimPrefix(key, s.prefix); len(key) != 1+idBytes {
			return
		}
		switch id := binary.BigEndian.Uint16([]byte(key[1:])); {
		case key[:1] == kindReceipt:
			s.receipts[id] = true
		case id >= firstExchangeID:
			s.restore(int(id-firstExchangeID), value)
		}
	})
	if err != nil {
		return fmt.Errorf("reading the state of QoS 2 exchanges: %w", err)
	}
	s.inlet = in
	return nil
}

func (s *session) restore(i int, value []byte) {
	r := wire.NewReader(value)
	e := exchange{stage: stage(r.Byte()), lane: bridge.Lane(r.Byte()), seq: core.Seq(r.Uvarint())}
	if r.Err() != nil || e.stage != published && e.stage != released {
		e.stage = abandoned
	}
	for len(s.exchanges) <= i {
		s.exchanges = append(s.exchanges, exchange{})
	}
	s.exchanges[i], s.open = e, s.open+1
}

func (e *exchange) record() []byte {
	kept := released
	switch e.stage {
	case free:
		return nil
	case published, abandoned:
		kept = published
	case released, completed, answered:
	}
	return binary.AppendUvarint([]byte{byte(kept), byte(e.lane)}, uint64(e.seq))
}

// advance moves an exchange to a stage that has to be saved.
func (s *session) advance(e *exchange, to stage) {
	if e.stage == free {
		s.open++
	}
	if to == free {
		s.open--
		e.onLink = onLink{unused: e.unused}
	}
	e.stage, e.written, e.unsaved, s.unsaved = to, false, true, true
}

// save forgets the exchanges whose messages the bridge has released, and starts a commit of all that has changed.
func (s *session) save() {
	for i := 0; s.open > 0 && i < len(s.exchanges); i++ {
		if e := &s.exchanges[i]; e.stage == answered {
			s.advance(e, free)
		}
	}
	if !s.unsaved {
		return
	}
	var records []core.Record
	for i := range s.exchanges {
		if e := &s.exchanges[i]; e.unsaved {
			records = append(records, core.Record{Key: s.key(kindExchange, exchangeID(i)), Value: e.record()})
		}
	}
	ticket := s.inlet.Save(records...)
	for i := range s.exchanges {
		if e := &s.exchanges[i]; e.unsaved {
			e.unsaved, e.saved = false, ticket
		}
	}
	s.unsaved = false
}

// startOver drops the exchanges that the upstream can no longer finish. Their messages are sent as new.
func (s *session) startOver() {
	for i := range s.exchanges {
		if e := &s.exchanges[i]; e.stage != free && e.stage != completed {
			s.advance(e, free)
		}
	}
	s.save()
}

// forgetReceipts removes receipts, if there are such.
func (s *session) forgetReceipts(ids ...uint16) {
	var records []core.Record
	for _, id := range ids {
		if s.receipts[id] {
			delete(s.receipts, id)
			records = append(records, core.Record{Key: s.key(kindReceipt, id)})
		}
	}
	if len(records) > 0 {
		s.receipted = s.inlet.Save(records...)
	}
}
