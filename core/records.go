package core

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// The first byte of each record's key, and what follows it. Numbers are big-endian.
const (
	prefixSession  = "s" // name
	prefixOwned    = "r" // reader, then one of the kinds below
	prefixDeadline = "t" // time, session name
	prefixGroup    = "g" // shared subscription's name
	prefixFeed     = "f" // feed name
)

// The records that a durable session owns.
const (
	ownedSubscription = 'u' // subscription key
	ownedReceipt      = 'q' // id of an exactly-once publish that is not yet completed
	ownedFlight       = 'i' // id of an exactly-once delivery in flight
)

const ownedPrefixLength = len(prefixOwned) + 8

func ownedPrefix(reader ReaderID) string {
	return string(binary.BigEndian.AppendUint64([]byte(prefixOwned), uint64(reader)))
}

func ownedKey(reader ReaderID, kind byte, rest string) string {
	return ownedPrefix(reader) + string(rune(kind)) + rest
}

func idKey(reader ReaderID, kind byte, id DeliveryID) string {
	return ownedKey(reader, kind, string(binary.BigEndian.AppendUint16(nil, uint16(id))))
}

func deadlineKey(at Millis, name string) string {
	return string(binary.BigEndian.AppendUint64([]byte(prefixDeadline), uint64(at))) + name
}

// sessionRecord is stored for each durable session, and for any other while it has a will.
type sessionRecord struct {
	Reader  ReaderID      `cbor:"1,keyasint"`
	Expiry  time.Duration `cbor:"2,keyasint,omitempty"`
	Present bool          `cbor:"3,keyasint,omitempty"`
	Left    Millis        `cbor:"4,keyasint,omitempty"`
	// Deadline is the time in the session's deadline record, if it has one.
	Deadline Millis `cbor:"5,keyasint,omitempty"`
	Will     *Will  `cbor:"6,keyasint,omitempty"`
	// Flights are the at-least-once deliveries that were unacknowledged when the client left.
	// After a crash there are none, and those messages are sent again under new ids.
	Flights []flightRecord `cbor:"7,keyasint,omitempty"`
	Replays []replay       `cbor:"8,keyasint,omitempty"`
}

type flightRecord struct {
	ID        DeliveryID `cbor:"1,keyasint"`
	Seq       Seq        `cbor:"2,keyasint"`
	Confirmed bool       `cbor:"3,keyasint,omitempty"`
}

// stored lists the types that records hold, all of which CBOR can encode.
type stored interface {
	sessionRecord | flightRecord | Subscription | feedRecord | ReaderID | DeliveryID
}

func record[T stored](key string, value *T) Record {
	data, err := cbor.Marshal(value)
	if err != nil {
		panic(err)
	}
	return Record{key, data}
}

func decodeRecord[T stored](key string, data []byte) (*T, error) {
	value := new(T)
	if err := cbor.Unmarshal(data, value); err != nil {
		return nil, fmt.Errorf("reading the stored record %q: %w", key, err)
	}
	return value, nil
}

// eachRecord visits the records under a prefix, by the rest of their keys.
func eachRecord[T stored](store Store, prefix string, visit func(name string, value *T)) error {
	var decodeErr error
	err := store.Records(prefix, func(key string, data []byte) bool {
		var value *T
		if value, decodeErr = decodeRecord[T](key, data); decodeErr == nil {
			visit(key[len(prefix):], value)
		}
		return decodeErr == nil
	})
	return cmp.Or(err, decodeErr)
}

// loadRecord returns nil if the session is not stored.
func (b *Broker) loadRecord(name string) (*sessionRecord, error) {
	data, err := b.store.Record(prefixSession + name)
	if data == nil || err != nil {
		return nil, err
	}
	return decodeRecord[sessionRecord](prefixSession+name, data)
}

// owned is all that a session keeps beside its record.
type owned struct {
	subscriptions []Subscription
	receipts      []DeliveryID
	flights       []flightRecord
}

func appendDecoded[T stored](list *[]T, key string, data []byte) error {
	value, err := decodeRecord[T](key, data)
	if err == nil {
		*list = append(*list, *value)
	}
	return err
}

func (b *Broker) loadOwned(reader ReaderID) (*owned, error) {
	o := &owned{}
	var decodeErr error
	err := b.store.Records(ownedPrefix(reader), func(key string, data []byte) bool {
		switch key[ownedPrefixLength] {
		case ownedSubscription:
			decodeErr = appendDecoded(&o.subscriptions, key, data)
		case ownedReceipt:
			decodeErr = appendDecoded(&o.receipts, key, data)
		case ownedFlight:
			decodeErr = appendDecoded(&o.flights, key, data)
		}
		return decodeErr == nil
	})
	return o, cmp.Or(err, decodeErr)
}

// deletions returns the records that delete o.
func (o *owned) deletions(reader ReaderID) (records []Record) {
	for i := range o.subscriptions {
		records = append(records, Record{Key: ownedKey(reader, ownedSubscription, o.subscriptions[i].key())})
	}
	for _, id := range o.receipts {
		records = append(records, Record{Key: idKey(reader, ownedReceipt, id)})
	}
	for _, f := range o.flights {
		records = append(records, Record{Key: idKey(reader, ownedFlight, f.ID)})
	}
	return records
}

// restoreRoutes subscribes every stored session again.
func (b *Broker) restoreRoutes() error {
	err := eachRecord(b.store, prefixGroup, func(name string, reader *ReaderID) { b.newGroup(name, *reader).stored = true })
	if err != nil {
		return err
	}
	var decodeErr error
	var change Change
	err = b.store.Records(prefixOwned, func(key string, data []byte) bool {
		if key[ownedPrefixLength] != ownedSubscription {
			return true
		}
		var sub *Subscription
		if sub, decodeErr = decodeRecord[Subscription](key, data); decodeErr == nil {
			b.addRoute(ReaderID(binary.BigEndian.Uint64([]byte(key[len(prefixOwned):ownedPrefixLength]))), true, sub, &change)
		}
		return decodeErr == nil
	})
	b.store.Apply(&change)
	return cmp.Or(err, decodeErr)
}
