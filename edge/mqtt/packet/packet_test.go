package packet

import (
	"bytes"
	"encoding/hex"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluicemq/sluice/core"
)

// codec is what the packets that have both directions in one shape share.
type codec interface {
	Append(dst []byte, v Version) []byte
}

type connectCodec struct{ Connect }

func (c *connectCodec) Append(dst []byte, _ Version) []byte { return c.Connect.Append(dst) }

func (a *Ack) Append(dst []byte, v Version) []byte { return AppendAck(dst, v, a.Type, a.ID, a.Reason) }

var errNoDecoder = errors.New("the type has no decoder")

func decode(v Version, f *Frame) (codec, error) {
	switch f.Type() {
	case TypeConnect:
		p := &connectCodec{}
		return p, p.Decode(f.Body)
	case TypeConnack:
		p := &Connack{}
		return p, p.Decode(v, f.Body)
	case TypePublish:
		p := &Publish{}
		return p, p.Decode(v, f)
	case TypePuback, TypePubrec, TypePubrel, TypePubcomp:
		p := &Ack{}
		return p, p.Decode(v, f)
	case TypeSubscribe, TypeUnsubscribe:
		p := &Subscribe{}
		return p, p.Decode(v, f)
	case TypeSuback, TypeUnsuback:
		p := &Suback{}
		return p, p.Decode(v, f)
	case TypeDisconnect:
		p := &Disconnect{}
		return p, p.Decode(v, f.Body)
	default:
		return nil, errNoDecoder
	}
}

func request(t Type, v Version, properties Properties, f Filter) *Subscribe {
	s := &Subscribe{Type: t, ID: 10, Properties: properties}
	s.Add(v, f)
	return s
}

var none Properties

// specimens are encoded from the standards' figures, not by this package.
var specimens = []struct {
	version Version
	wire    string
	packet  codec
}{
	{V31, "10 0f 0006 4d5149736470 83 02 000a 0001 63", &connectCodec{Connect{Version: V31, Bridge: true, CleanStart: true, KeepAlive: 10, ClientID: []byte("c")}}},
	{V311, "10 19 0004 4d515454 04 ec 0000 0001 63 0001 74 0001 77 0001 75 0001 70", &connectCodec{Connect{
		Version: V311, ClientID: []byte("c"), Username: []byte("u"), Password: []byte("p"),
		Will: &Publish{Topic: []byte("t"), Payload: []byte("w"), QoS: 1, Retain: true},
	}}},
	{V5, "10 22 0004 4d515454 05 54 0000 05 110000000a 0001 63 05 1800000003 0001 74 0001 77 0001 70", &connectCodec{Connect{
		Version: V5, ClientID: []byte("c"), Password: []byte("p"), Properties: none.WithNumber(SessionExpiry, 10),
		Will: &Publish{Topic: []byte("t"), Payload: []byte("w"), QoS: 2, Properties: none.WithNumber(WillDelay, 3)},
	}}},
	{V311, "20 02 01 00", &Connack{SessionPresent: true}},
	{V311, "20 02 00 05", &Connack{Reason: NotAuthorized}},
	{V5, "20 06 00 87 03 210014", &Connack{Reason: NotAuthorized, Properties: none.WithNumber(ReceiveMaximum, 20)}},
	{V311, "31 04 0001 74 78", &Publish{Topic: []byte("t"), Payload: []byte("x"), Retain: true}},
	{V5, "3c 15 0001 74 0102 0e 0101 0b8001 2600016b000176 0b02 78", &Publish{
		Topic: []byte("t"), Payload: []byte("x"), QoS: 2, ID: 258, Duplicate: true,
		Properties: none.WithNumber(PayloadFormat, 1).WithNumber(SubscriptionID, 128).WithUser([]byte("k"), []byte("v")).WithNumber(SubscriptionID, 2),
	}},
	{V5, "40 02 0102", &Ack{Type: TypePuback, ID: 258}},
	{V5, "62 03 0001 92", &Ack{Type: TypePubrel, ID: 1, Reason: PacketIdentifierNotFound}},
	{V311, "82 06 000a 0001 23 01", request(TypeSubscribe, V311, nil, Filter{Text: []byte("#"), QoS: 1, NoLocal: true})},
	{V5, "82 09 000a 02 0b07 0001 23 2e", request(TypeSubscribe, V5, none.WithNumber(SubscriptionID, 7),
		Filter{Text: []byte("#"), QoS: 2, NoLocal: true, RetainAsPublished: true, RetainHandling: core.ReplayNever})},
	{V5, "a2 06 000a 00 0001 23", request(TypeUnsubscribe, V5, nil, Filter{Text: []byte("#")})},
	{V311, "90 04 000a 02 80", &Suback{Type: TypeSuback, ID: 10, Reasons: []Reason{2, UnspecifiedError}}},
	{V311, "b0 02 000a", &Suback{Type: TypeUnsuback, ID: 10}},
	{V5, "b0 04 000a 00 11", &Suback{Type: TypeUnsuback, ID: 10, Reasons: []Reason{NoSubscriptionExisted}}},
	{V311, "e0 00", &Disconnect{}},
	{V5, "e0 06 8e 04 1f000178", &Disconnect{Reason: SessionTakenOver, Properties: none.WithData(ReasonString, []byte("x"))}},
}

func unhex(t testing.TB, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func decodeWhole(t *testing.T, v Version, wire []byte) codec {
	t.Helper()
	f, length, err := Split(wire)
	if err != nil || length != len(wire) || f.CheckFlags(v) != nil {
		t.Fatalf("% x splits at %d: %v", wire, length, errors.Join(err, f.CheckFlags(v)))
	}
	p, err := decode(v, &f)
	if err != nil {
		t.Fatalf("% x: %v", wire, err)
	}
	return p
}

func TestSpecimensRoundTrip(t *testing.T) {
	for _, s := range specimens {
		wire := unhex(t, s.wire)
		if got := s.packet.Append(nil, s.version); !bytes.Equal(got, wire) {
			t.Errorf("%+v encodes as % x, want % x", s.packet, got, wire)
		}
		if got := decodeWhole(t, s.version, wire); !reflect.DeepEqual(got, s.packet) {
			t.Errorf("% x decodes as %+v, want %+v", wire, got, s.packet)
		}
	}
}

func TestLengthsAtEachVarintBoundary(t *testing.T) {
	for body, head := range map[int]int{127: 2, 128: 3, 16383: 3, 16384: 4, 2097151: 4, 2097152: 5} {
		p := Publish{Topic: []byte("t"), Payload: make([]byte, body-4)}
		wire := p.Append(nil, V5)
		if len(wire) != head+body || p.Length(V5) != len(wire) {
			t.Fatalf("a body of %d takes %d bytes, and Length says %d", body, len(wire), p.Length(V5))
		}
		for cut, want := range map[int]int{0: 0, head - 1: 0, head: len(wire), len(wire) - 1: len(wire)} {
			if f, length, err := Split(wire[:cut]); length != want || f.Body != nil || err != nil {
				t.Errorf("%d of %d bytes split at %d with a body of %d: %v", cut, len(wire), length, len(f.Body), err)
			}
		}
	}
}

func TestLeniencyOfVersion31(t *testing.T) {
	repeated := Frame{First: TypePubrel.firstByte() | flagDuplicate}
	if repeated.CheckFlags(V31) != nil || repeated.CheckFlags(V311) == nil {
		t.Error("DUP on PUBREL must pass in 3.1 and fail in 3.1.1")
	}
	var c Connect
	if err := c.Decode(unhex(t, "0006 4d5149736470 03 c2 0000 0001 63")); err != nil || c.Username != nil {
		t.Errorf("credential flags with no credentials: %+v, %v", c, err)
	}
}

func TestExpiryCountsDownAndRoundsUp(t *testing.T) {
	var m core.Message
	if err := (&Publish{Properties: none.WithNumber(MessageExpiry, 10)}).ToMessage(&m, 5000, &Attributes{}); err != nil {
		t.Fatal(err)
	}
	for now, want := range map[core.Millis]uint32{5000: 10, 5999: 10, 6000: 9, 14999: 1, 15000: 0, 99000: 0} {
		if got := none.WithMessage(&m, now).Number(MessageExpiry, 99); got != want {
			t.Errorf("at %d: %d seconds are left, want %d", now, got, want)
		}
	}
}

func TestPublishAllocatesNothing(t *testing.T) {
	for _, v := range []Version{V311, V5} {
		in := Publish{Topic: []byte("a/b"), Payload: []byte("21.5"), QoS: 1, ID: 1}
		in.Properties = none.WithNumber(MessageExpiry, 9).WithData(ResponseTopic, []byte("r")).WithUser([]byte("k"), []byte("v"))
		wire := in.Append(nil, v)
		var (
			attributes Attributes
			properties Properties
			out, ack   []byte
		)
		allocations := testing.AllocsPerRun(100, func() {
			var p Publish
			var m core.Message
			f, _, err := Split(wire)
			if err != nil || p.Decode(v, &f) != nil || p.ToMessage(&m, 1, &attributes) != nil {
				t.Fatal("the packet does not decode")
			}
			properties = properties[:0].WithMessage(&m, 1)
			p.Properties = properties
			out, ack = p.Append(out[:0], v), AppendAck(ack[:0], v, TypePuback, p.ID, Success)
			attributes.Reset()
		})
		if allocations != 0 || !bytes.Equal(out, wire) {
			t.Errorf("MQTT %v: %v allocations, and % x became % x", v, allocations, wire, out)
		}
	}
}

// fuzzDecoder requires that a body is either refused with a reason code, or means
// a packet whose encoding decodes to one with that same encoding.
func fuzzDecoder(f *testing.F, types ...Type) {
	for _, s := range specimens {
		if frame, _, _ := Split(unhex(f, s.wire)); slices.Contains(types, frame.Type()) {
			f.Add(uint8(s.version-V31), uint8(slices.Index(types, frame.Type())), frame.First&15, frame.Body)
		}
	}
	f.Fuzz(func(t *testing.T, level, kind, flags uint8, body []byte) {
		v := V31 + Version(level%3)
		p, err := decode(v, &Frame{First: byte(types[int(kind)%len(types)])<<4 | flags&15, Body: body})
		if err != nil {
			if mistake, ok := errors.AsType[*Error](err); !ok || !mistake.Reason.Failed() {
				t.Fatalf("refused with %#v", err)
			}
			return
		}
		switch p := p.(type) {
		case *Connack:
			if !p.Reason.Sayable(v) {
				v = V5
			}
		case *Publish:
			var m core.Message
			if p.ToMessage(&m, 1, &Attributes{}) == nil {
				p.Properties = none.WithMessage(&m, 1)
			}
		case *Subscribe:
			rebuilt := Subscribe{Type: p.Type}
			for filter := range p.Filters() {
				rebuilt.Add(v, filter)
			}
			if !bytes.Equal(rebuilt.filters, p.filters) {
				t.Fatalf("filters % x became % x", p.filters, rebuilt.filters)
			}
		}
		wire := p.Append(nil, v)
		if again := decodeWhole(t, v, wire).Append(nil, v); !bytes.Equal(again, wire) {
			t.Fatalf("% x became % x", wire, again)
		}
	})
}

func FuzzConnect(f *testing.F)    { fuzzDecoder(f, TypeConnect) }
func FuzzConnack(f *testing.F)    { fuzzDecoder(f, TypeConnack) }
func FuzzPublish(f *testing.F)    { fuzzDecoder(f, TypePublish) }
func FuzzAck(f *testing.F)        { fuzzDecoder(f, TypePuback, TypePubrec, TypePubrel, TypePubcomp) }
func FuzzSubscribe(f *testing.F)  { fuzzDecoder(f, TypeSubscribe, TypeUnsubscribe) }
func FuzzSuback(f *testing.F)     { fuzzDecoder(f, TypeSuback, TypeUnsuback) }
func FuzzDisconnect(f *testing.F) { fuzzDecoder(f, TypeDisconnect) }

// FuzzSplit requires that more bytes never change the length that fewer gave.
func FuzzSplit(f *testing.F) {
	for _, s := range specimens {
		f.Add(unhex(f, s.wire))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, length, err := Split(data)
		if err == nil && length > 0 && length <= len(data) && !bytes.HasSuffix(data[:length], frame.Body) {
			t.Fatalf("the body % x does not end the packet", frame.Body)
		}
		for cut := range min(len(data), 8) {
			if _, early, _ := Split(data[:cut]); early != 0 && early != length {
				t.Fatalf("%d bytes give length %d, and all give %d", cut, early, length)
			}
		}
	})
}
