package packet

import (
	"encoding/binary"
	"iter"
)

// Property identifies an MQTT 5 property (2.2.2.2).
type Property uint8

// The properties.
const (
	PayloadFormat            Property = 1
	MessageExpiry            Property = 2
	ContentType              Property = 3
	ResponseTopic            Property = 8
	CorrelationData          Property = 9
	SubscriptionID           Property = 11
	SessionExpiry            Property = 17
	AssignedClientID         Property = 18
	ServerKeepAlive          Property = 19
	AuthenticationMethod     Property = 21
	AuthenticationData       Property = 22
	RequestProblemInfo       Property = 23
	WillDelay                Property = 24
	RequestResponseInfo      Property = 25
	ResponseInfo             Property = 26
	ServerReference          Property = 28
	ReasonString             Property = 31
	ReceiveMaximum           Property = 33
	TopicAliasMaximum        Property = 34
	TopicAlias               Property = 35
	MaximumQoS               Property = 36
	RetainAvailable          Property = 37
	UserProperty             Property = 38
	MaximumPacketSize        Property = 39
	WildcardsAvailable       Property = 40
	SubscriptionIDsAvailable Property = 41
	SharedAvailable          Property = 42
)

type shape uint8

const (
	shapeFlag shape = iota + 1 // a byte that is 0 or 1
	shapeUint16
	shapeUint32
	shapeVarint
	shapeText
	shapeBinary
	shapePair
)

// A place is where a property may stand: a bit for each packet type, and bit zero for a will.
const (
	inWill       = 1
	inConnect    = 1 << TypeConnect
	inConnack    = 1 << TypeConnack
	inPublish    = 1 << TypePublish
	inSubscribe  = 1 << TypeSubscribe
	inDisconnect = 1 << TypeDisconnect
	inAuth       = 1 << TypeAuth
	inReplies    = inConnack | 1<<TypePuback | 1<<TypePubrec | 1<<TypePubrel | 1<<TypePubcomp |
		1<<TypeSuback | 1<<TypeUnsuback | inDisconnect | inAuth
)

var propertyRules = [...]struct {
	shape   shape
	places  uint16
	notZero bool
}{
	PayloadFormat:            {shapeFlag, inPublish | inWill, false},
	MessageExpiry:            {shapeUint32, inPublish | inWill, false},
	ContentType:              {shapeText, inPublish | inWill, false},
	ResponseTopic:            {shapeText, inPublish | inWill, false},
	CorrelationData:          {shapeBinary, inPublish | inWill, false},
	SubscriptionID:           {shapeVarint, inPublish | inSubscribe, true},
	SessionExpiry:            {shapeUint32, inConnect | inConnack | inDisconnect, false},
	AssignedClientID:         {shapeText, inConnack, false},
	ServerKeepAlive:          {shapeUint16, inConnack, false},
	AuthenticationMethod:     {shapeText, inConnect | inConnack | inAuth, false},
	AuthenticationData:       {shapeBinary, inConnect | inConnack | inAuth, false},
	RequestProblemInfo:       {shapeFlag, inConnect, false},
	WillDelay:                {shapeUint32, inWill, false},
	RequestResponseInfo:      {shapeFlag, inConnect, false},
	ResponseInfo:             {shapeText, inConnack, false},
	ServerReference:          {shapeText, inConnack | inDisconnect, false},
	ReasonString:             {shapeText, inReplies, false},
	ReceiveMaximum:           {shapeUint16, inConnect | inConnack, true},
	TopicAliasMaximum:        {shapeUint16, inConnect | inConnack, false},
	TopicAlias:               {shapeUint16, inPublish, false},
	MaximumQoS:               {shapeFlag, inConnack, false},
	RetainAvailable:          {shapeFlag, inConnack, false},
	UserProperty:             {shapePair, 0xffff, false},
	MaximumPacketSize:        {shapeUint32, inConnect | inConnack, true},
	WildcardsAvailable:       {shapeFlag, inConnack, false},
	SubscriptionIDsAvailable: {shapeFlag, inConnack, false},
	SharedAvailable:          {shapeFlag, inConnack, false},
}

// Value is a property's value: a number, some bytes, or for a user property a name and some bytes.
type Value struct {
	Number     uint32
	Name, Data []byte
}

// Properties is an encoded list without its length. One that a decoder returns is valid.
type Properties []byte

func (r *reader) property() (Property, Value) {
	id := Property(r.Byte())
	if int(id) >= len(propertyRules) || propertyRules[id].shape == 0 {
		r.Fail(malformed("there is no property %d", id))
		return 0, Value{}
	}
	var v Value
	switch propertyRules[id].shape {
	case shapeFlag:
		if v.Number = uint32(r.Byte()); v.Number > 1 {
			r.Fail(Errorf(ProtocolError, "property %d is neither 0 nor 1", id))
		}
	case shapeUint16:
		v.Number = uint32(r.Uint16())
	case shapeUint32:
		v.Number = r.Uint32()
	case shapeVarint:
		v.Number = r.varint()
	case shapeText:
		v.Data = r.text()
	case shapeBinary:
		v.Data = r.binary()
	case shapePair:
		v.Name, v.Data = r.text(), r.text()
	}
	return id, v
}

// properties reads and checks a list. Before MQTT 5 there is none.
func (r *reader) properties(v Version, place uint16) Properties {
	if v < V5 {
		return nil
	}
	list := r.Take(uint64(r.varint()))
	if len(list) == 0 {
		return nil
	}
	inner, seen := newReader(list), uint64(0)
	for inner.Len() > 0 {
		id, value := inner.property()
		switch rule := propertyRules[id]; {
		case inner.Err() != nil:
		case rule.places&place == 0:
			inner.Fail(malformed("property %d does not belong in this packet", id))
		case seen&(1<<id) != 0 && id != UserProperty && (id != SubscriptionID || place != inPublish):
			inner.Fail(Errorf(ProtocolError, "property %d appears twice", id))
		case rule.notZero && value.Number == 0:
			inner.Fail(Errorf(ProtocolError, "property %d is zero", id))
		}
		seen |= 1 << id
	}
	if err := inner.Err(); err != nil {
		r.Fail(err)
		return nil
	}
	return list
}

// All yields the properties in order.
func (p Properties) All() iter.Seq2[Property, Value] {
	return func(yield func(Property, Value) bool) {
		for r := newReader(p); r.Len() > 0 && yield(r.property()); {
			continue
		}
	}
}

// Get returns the first value of a property.
func (p Properties) Get(id Property) (value Value, found bool) {
	for have, value := range p.All() {
		if have == id {
			return value, true
		}
	}
	return Value{}, false
}

// Number returns a property's number, or otherwise if it is absent.
func (p Properties) Number(id Property, otherwise uint32) uint32 {
	if value, found := p.Get(id); found {
		return value.Number
	}
	return otherwise
}

// WithNumber appends a property that holds a number.
func (p Properties) WithNumber(id Property, n uint32) Properties {
	p = append(p, byte(id))
	switch propertyRules[id].shape {
	case shapeFlag:
		return append(p, byte(n))
	case shapeUint16:
		return binary.BigEndian.AppendUint16(p, uint16(n))
	case shapeUint32:
		return binary.BigEndian.AppendUint32(p, n)
	default:
		return appendVarint(p, int(n))
	}
}

// WithData appends a property that holds text or bytes.
func (p Properties) WithData(id Property, data []byte) Properties {
	return appendField(append(p, byte(id)), data)
}

// WithUser appends a user property.
func (p Properties) WithUser(name, value []byte) Properties {
	return appendField(appendField(append(p, byte(UserProperty)), name), value)
}

func appendProperties(dst []byte, v Version, p Properties) []byte {
	if v < V5 {
		return dst
	}
	return append(appendVarint(dst, len(p)), p...)
}
