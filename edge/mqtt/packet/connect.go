package packet

import (
	"encoding/binary"
	"slices"

	"github.com/sluicemq/sluice/core"
)

// Connect is a CONNECT packet (3.1).
type Connect struct {
	Version Version
	// Bridge is the top bit of the protocol level, by which a Mosquitto bridge asks
	// for retain flags as published and for none of its own messages.
	Bridge     bool
	CleanStart bool
	KeepAlive  uint16
	Properties Properties
	ClientID   []byte
	// Will has no ID. Username and Password are nil if absent.
	Will               *Publish
	Username, Password []byte
}

const (
	connectReserved   = 1 << 0
	connectClean      = 1 << 1
	connectWill       = 1 << 2
	connectWillQoS    = 3 << 3
	connectWillRetain = 1 << 5
	connectPassword   = 1 << 6
	connectUsername   = 1 << 7
	levelBridge       = 0x80
)

func (v Version) protocolName() string {
	if v == V31 {
		return "MQIsdp"
	}
	return "MQTT"
}

// Decode fills in c. After an error its Version is the one to answer in, or zero for no answer.
func (c *Connect) Decode(body []byte) error {
	r := newReader(body)
	name, level := string(r.binary()), r.Byte()
	if name != V31.protocolName() && name != V5.protocolName() {
		return Errorf(ProtocolError, "the protocol name is not MQTT") // [MQTT-3.1.2-1]
	}
	c.Version, c.Bridge = Version(level&^levelBridge), level&levelBridge != 0
	if c.Version < V31 || c.Version > V5 || name != c.Version.protocolName() {
		c.Version = V311
		return Errorf(UnsupportedProtocolVersion, "level %d of %s", level, name) // [MQTT-3.1.2-2]
	}
	flags := r.Byte()
	c.CleanStart, c.KeepAlive = flags&connectClean != 0, r.Uint16()
	c.Properties, c.ClientID = r.properties(c.Version, inConnect), r.text()
	willQoS := core.QoS(flags & connectWillQoS >> 3)
	if flags&connectWill != 0 {
		c.Will = &Publish{QoS: willQoS, Retain: flags&connectWillRetain != 0}
		c.Will.Properties, c.Will.Topic, c.Will.Payload = r.properties(c.Version, inWill), r.text(), r.binary()
	}
	// 3.1 lets a client set these flags and leave the fields out.
	if flags&connectUsername != 0 && (c.Version > V31 || r.Len() > 0) {
		c.Username = r.text()
	}
	if flags&connectPassword != 0 && (c.Version > V31 || r.Len() > 0) {
		c.Password = r.binary()
	}
	switch {
	case flags&connectReserved != 0: // [MQTT-3.1.2-3]
		r.Fail(malformed("CONNECT has its reserved flag set"))
	case willQoS > core.ExactlyOnce: // [MQTT-3.1.2-12]
		r.Fail(malformed("the will has QoS 3"))
	case c.Will == nil && flags&(connectWillQoS|connectWillRetain) != 0 && c.Version > V31: // [MQTT-3.1.2-11, -13]
		r.Fail(malformed("CONNECT has will flags and no will"))
	case c.Version == V311 && flags&(connectUsername|connectPassword) == connectPassword: // 3.1.1's [MQTT-3.1.2-22]
		r.Fail(malformed("CONNECT has a password and no user name"))
	}
	return r.finish(TypeConnect)
}

// Append appends the packet.
func (c *Connect) Append(dst []byte) []byte {
	level := byte(c.Version) | flagIf(c.Bridge, levelBridge)
	flags := flagIf(c.CleanStart, connectClean) | flagIf(c.Username != nil, connectUsername) | flagIf(c.Password != nil, connectPassword)
	if c.Will != nil {
		flags |= connectWill | byte(c.Will.QoS)<<3 | flagIf(c.Will.Retain, connectWillRetain)
	}
	body := append(appendField(nil, c.Version.protocolName()), level, flags)
	body = appendProperties(binary.BigEndian.AppendUint16(body, c.KeepAlive), c.Version, c.Properties)
	body = appendField(body, c.ClientID)
	if c.Will != nil {
		body = appendField(appendField(appendProperties(body, c.Version, c.Will.Properties), c.Will.Topic), c.Will.Payload)
	}
	for _, field := range [...][]byte{c.Username, c.Password} {
		if field != nil {
			body = appendField(body, field)
		}
	}
	return appendFrame(dst, TypeConnect, body)
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// Connack is a CONNACK packet (3.2).
type Connack struct {
	SessionPresent bool
	Reason         Reason
	Properties     Properties
}

// oldReturnCodes are the reasons that the return codes before MQTT 5 stand for.
var oldReturnCodes = []Reason{Success, UnsupportedProtocolVersion, ClientIdentifierNotValid, ServerUnavailable, BadUserNameOrPassword, NotAuthorized}

// Sayable reports whether a CONNACK of the version can give this reason.
func (r Reason) Sayable(v Version) bool { return v == V5 || slices.Contains(oldReturnCodes, r) }

// Decode fills in c. It understands a refusal in the old form whichever version was asked for,
// because that is how a server that lacks MQTT 5 says so.
func (c *Connack) Decode(v Version, body []byte) error {
	r := newReader(body)
	c.SessionPresent, c.Reason = r.Byte()&1 != 0, Reason(r.Byte())
	if int(c.Reason) < len(oldReturnCodes) {
		c.Reason = oldReturnCodes[c.Reason]
	} else {
		c.Reason = max(c.Reason, UnspecifiedError)
	}
	if r.Len() > 0 {
		c.Properties = r.properties(v, inConnack)
	}
	return r.finish(TypeConnack)
}

// Append appends the packet. Its reason must be Sayable.
func (c *Connack) Append(dst []byte, v Version) []byte {
	code := byte(c.Reason)
	if v < V5 {
		code = byte(slices.Index(oldReturnCodes, c.Reason))
	}
	return appendFrame(dst, TypeConnack, appendProperties([]byte{flagIf(c.SessionPresent && v > V31, 1), code}, v, c.Properties))
}

// Disconnect is a DISCONNECT packet (3.14).
type Disconnect struct {
	Reason     Reason
	Properties Properties
}

// Decode fills in d.
func (d *Disconnect) Decode(v Version, body []byte) error {
	r := newReader(body)
	d.Reason, d.Properties = r.outcome(v, TypeDisconnect)
	return r.finish(TypeDisconnect)
}

// Append appends the packet.
func (d *Disconnect) Append(dst []byte, v Version) []byte {
	var body []byte
	if v == V5 {
		body = appendProperties([]byte{byte(d.Reason)}, v, d.Properties)
	}
	return appendFrame(dst, TypeDisconnect, body)
}

// outcome reads the reason code and the properties that MQTT 5 lets a packet end with, or leave out.
func (r *reader) outcome(v Version, t Type) (reason Reason, properties Properties) {
	if v == V5 && r.Len() > 0 {
		reason = Reason(r.Byte())
	}
	if r.Len() > 0 {
		properties = r.properties(v, 1<<t)
	}
	return reason, properties
}
