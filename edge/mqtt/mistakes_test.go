package mqtt_test

import (
	"encoding/hex"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluicemq/sluice/edge/internal/mqtttest"
	"github.com/sluicemq/sluice/edge/mqtt/packet"
)

func unhex(text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return data
}

var mistakes = []struct {
	in     []packet.Version
	bytes  string
	reason packet.Reason
	logged string
}{
	{versions, "00 00", packet.ProtocolError, "may not send packet type 0"},
	{versions, "10 00", packet.ProtocolError, "may not send CONNECT"},
	{versions, "d0 00", packet.ProtocolError, "may not send PINGRESP"},
	{versions, "f0 00", packet.ProtocolError, "may not send AUTH"},
	{versions, "30 ff ff ff ff 01", packet.MalformedPacket, "more than four bytes"},
	{versions, "30 ff ff ff 7f", packet.PacketTooLarge, "the limit is"},
	{versions, "c0 01 00", packet.MalformedPacket, "PINGREQ has a body"},
	{versions, "c1 00", packet.MalformedPacket, "reserved flags"},
	{versions, "60 02 0001", packet.MalformedPacket, "reserved flags"},
	{versions, "40 01 00", packet.MalformedPacket, "PUBACK ends inside a field"},
	{versions, "30 03 0009 74", packet.MalformedPacket, "PUBLISH ends inside a field"},
	{versions, "36 06 0001 74 0001 00", packet.MalformedPacket, "QoS 3"},
	{versions, "34 06 0001 74 0000 00", packet.ProtocolError, "identifier 0"},
	{versions, "30 04 0001 23 00", packet.TopicNameInvalid, "only a filter"},
	{versions, "30 03 0000 00", packet.ProtocolError, "it is empty"},
	{versions, "30 04 0001 ff 00", packet.MalformedPacket, "not UTF-8"},
	{versions, "30 04 0001 00 00", packet.MalformedPacket, "free of NUL"},
	{versions[:1], "82 07 0001 0002 2361 00", packet.TopicFilterInvalid, "whole last level"},
	{versions[:2], "82 02 0001", packet.ProtocolError, "no topic filter"},
	{versions[:2], "82 06 0001 0001 74 04", packet.MalformedPacket, "reserved option bits"},
	{versions[:2], "e0 01 00", packet.MalformedPacket, "after its last field"},
	{only5, "a2 03 0001 00", packet.ProtocolError, "no topic filter"},
	{only5, "82 07 0001 00 0001 74 03", packet.ProtocolError, "QoS 3"},
	{only5, "82 07 0001 00 0001 74 30", packet.ProtocolError, "retain handling 3"},
	{only5, "82 09 0001 02 0b00 0001 74 00", packet.ProtocolError, "property 11 is zero"},
	{only5, "82 10 0001 00 000a 2473686172652f672f74 04", packet.ProtocolError, "No Local"},
	{only5, "30 07 0001 74 03 230000", packet.TopicAliasInvalid, "alias 0"},
	{only5, "30 07 0001 74 03 23ffff", packet.TopicAliasInvalid, "alias 65535"},
	{only5, "30 06 0001 74 02 0b01", packet.ProtocolError, "subscription identifier"},
	{only5, "30 08 0001 74 04 0100 0100", packet.ProtocolError, "appears twice"},
	{only5, "30 06 0001 74 02 0102", packet.ProtocolError, "neither 0 nor 1"},
	{only5, "30 05 0001 74 01 7f", packet.MalformedPacket, "no property 127"},
	{only5, "30 07 0001 74 03 210001", packet.MalformedPacket, "does not belong"},
	{only5, "30 08 0001 74 04 08 0001 23", packet.ProtocolError, "response topic"},
	{only5, "e0 07 00 05 11 00000001", packet.ProtocolError, "gives an expiry"},
}

func TestMistakeClosesOnlyItsOwnConnection(t *testing.T) {
	everywhere(t, versions, func(s *site) {
		bystander, before := s.subscriber("bystander", "#", 0), message("ok", "before", 0)
		for _, m := range mistakes {
			if !slices.Contains(m.in, s.version) {
				continue
			}
			c, after := s.connect("faulty"), message("ok", "after", 0)
			c.Send(after.Append(append(before.Append(nil, s.version), unhex(m.bytes)...), s.version))
			equal(s, m.bytes, c.ExpectClose(), s.told(m.reason))
			s.logs.Await("level=WARN", "client=faulty ", m.reason.String(), m.logged)
			bystander.Take("before")
		}
		s.publish(message("ok", "end", 0))
		bystander.Take("end")
	})
}

func TestRefusedConnections(t *testing.T) {
	const silence = packet.Success
	connect5 := func(c packet.Connect) []byte { c.Version = packet.V5; return c.Append(nil) }
	cases := []struct {
		version packet.Version
		bytes   []byte
		answer  packet.Reason
		logged  string
	}{
		{packet.V311, []byte("GET / HTTP/1.1\r\n\r\n"), silence, "not CONNECT"},
		{packet.V311, unhex("10 0c 0004 4d515458 04 02 0000 0000"), silence, "protocol name"},
		{packet.V311, unhex("10 0c 0004 4d515454 06 02 0000 0000"), packet.UnsupportedProtocolVersion, "level 6"},
		{packet.V311, unhex("10 0c 0004 4d515454 04 03 0000 0000"), silence, "reserved flag"},
		{packet.V311, unhex("10 0c 0004 4d515454 04 22 0000 0000"), silence, "will flags"},
		{packet.V311, unhex("10 0e 0004 4d515454 04 42 0000 0000 0000"), silence, "no user name"},
		{packet.V311, unhex("10 ff ff 7f"), silence, "the limit is"},
		{packet.V5, unhex("10 0d 0004 4d515454 05 03 0000 00 0000"), packet.MalformedPacket, "reserved flag"},
		{packet.V5, connect5(packet.Connect{Properties: number(packet.ReceiveMaximum, 0)}), packet.ProtocolError, "is zero"},
		{packet.V5, connect5(packet.Connect{Will: new(message("#", "", 0))}), packet.TopicNameInvalid, "will's topic"},
		{packet.V5, connect5(packet.Connect{Properties: packet.Properties(nil).WithData(packet.AuthenticationMethod, []byte("x"))}), packet.BadAuthenticationMethod, "authentication"},
	}
	everywhere(t, only5, func(s *site) {
		for _, tc := range cases {
			s.version = tc.version
			c := s.raw()
			if c.Send(tc.bytes); tc.answer != silence {
				s.check(c.Connack.Decode(tc.version, c.Expect(packet.TypeConnack).Body))
				equal(s, tc.logged, c.Connack.Reason, tc.answer)
			}
			equal(s, "DISCONNECT before a session", c.ExpectClose(), silence)
			s.logs.Await("level=WARN", tc.logged)
		}
	})
}

func TestBadFilterIsRefusedAlone(t *testing.T) {
	everywhere(t, oldAndNew, func(s *site) {
		c := s.connect("c")
		var filters []packet.Filter
		for _, text := range []string{"a/#/b", "a+", "", "$share/g", "$share/+/t", "t"} {
			filters = append(filters, packet.Filter{Text: []byte(text), QoS: 1})
		}
		refusal := max(s.told(packet.TopicFilterInvalid), packet.UnspecifiedError)
		if got, want := c.Request(packet.TypeSubscribe, nil, filters...), append(slices.Repeat([]packet.Reason{refusal}, 5), 1); !slices.Equal(got, want) {
			s.Fatalf("SUBACK has %v, want %v", got, want)
		}
		s.publish(message("t", "granted", 1))
		c.Take("granted")
	})
}

func TestFirmwareMistakesAreToleratedAndCounted(t *testing.T) {
	timed(t, versions, func(s *site) {
		c := s.connect("device", durable)
		request := packet.Subscribe{Type: packet.TypeSubscribe}
		request.Add(s.version, packet.Filter{Text: []byte("t"), QoS: 1})
		c.Send(request.Append(nil, s.version))
		c.Expect(packet.TypeSuback)
		c.Send(new(message("t", "first", 1)).Append(nil, s.version))
		c.ExpectAck(packet.TypePuback, 0, packet.Success)
		first := c.Take("first")

		s.publish(message("t", "second", 1))
		second := c.Want("second")
		c.Acknowledge(first)
		c.SendAck(packet.TypePuback, 0, packet.Success)
		c.SendAck(packet.TypePubcomp, second.ID, packet.Success)
		c.SendAck(packet.TypePubrec, 77, packet.Success)
		c.ExpectAck(packet.TypePubrel, 77, s.told(packet.PacketIdentifierNotFound))
		equal(s, "tolerated", s.broker.MQTT.Tolerated(), 6)
		c.SendAck(packet.TypePubrel, 78, packet.Success)
		c.ExpectAck(packet.TypePubcomp, 78, s.told(packet.PacketIdentifierNotFound))
		s.connect("device", durable).Take("second")
	})
}

// FuzzConnection requires that whatever follows a CONNECT, the broker answers
// only in whole packets, lets go of the connection, and still serves others.
func FuzzConnection(f *testing.F) {
	for _, m := range mistakes {
		f.Add(uint8(m.in[0]), unhex(m.bytes))
	}
	f.Add(uint8(packet.V5), unhex("82 07 0001 00 0001 23 02  35 07 0001 74 0001 00 78  62 02 0001  50 02 0001  70 02 0001  a2 06 0002 00 0001 23"))
	f.Add(uint8(packet.V311), unhex("82 0f 0001 000a 2473686172652f672f74 01  32 06 0001 74 0001 78  40 02 0001  e0 00"))
	f.Add(uint8(0), (&packet.Connect{Version: packet.V5, Will: new(retained("t", "will", 2)), Username: []byte("u")}).Append(nil))
	f.Fuzz(func(t *testing.T, level uint8, data []byte) {
		inBubble(t, packet.V5, mqtttest.Settings{MaxPacket: 1 << 20}, func(s *site) {
			if version := packet.Version(level); slices.Contains(versions, version) {
				connect := packet.Connect{Version: version, ClientID: []byte("fuzzed"), Properties: number(packet.SessionExpiry, 9)}
				data = append(connect.Append(nil), data...)
			}
			conn := s.dial()
			go func() {
				_, _ = conn.Write(data) // the broker may close first
				time.Sleep(time.Second)
				_ = conn.Close()
			}()
			answers, _ := io.ReadAll(conn) // either end's close ends it
			for len(answers) > 0 {
				frame, length, err := packet.Split(answers)
				if err != nil || length == 0 || length > len(answers) || frame.CheckFlags(packet.V5) != nil {
					s.Fatalf("the broker sent % x", answers)
				}
				answers = answers[length:]
			}
			time.Sleep(2 * time.Second)
			s.logs.Await("connection closed")
			s.restart()
			other := s.connect("other")
			other.SubscribeWith(nil, packet.Filter{Text: []byte("alive"), QoS: 1, RetainHandling: 2})
			other.Publish(message("alive", "yes", 1))
			other.Take("yes")
		})
	})
}
