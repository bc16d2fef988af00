//go:build wasip1

package sluice

import "unsafe"

// Draft is the next message to emit: Draft{}.Topic("alarms").Emit(payload).
//
// The host has one draft, so changes add up until it is emitted. In each call, and after each emit, it
// starts as the handled message without its payload. On a tick it starts with QoS 1 and no topic.
type Draft struct{}

const unchanged = -1

// Topic sets the topic.
func (d Draft) Topic(topic string) Draft {
	hostDraftTopic(topic)
	return d
}

// Property replaces all the user properties of that name.
func (d Draft) Property(name, value string) Draft {
	hostDraftProperty(name, unsafe.StringData(value), int32(len(value)))
	return d
}

// WithoutProperty removes all the user properties of that name.
func (d Draft) WithoutProperty(name string) Draft {
	hostDraftProperty(name, nil, -1)
	return d
}

// ContentType sets the content type.
func (d Draft) ContentType(contentType string) Draft {
	hostDraftContentType(contentType)
	return d
}

// QoS sets the QoS: 0, 1 or 2.
func (d Draft) QoS(qos byte) Draft {
	hostDraftFlags(int32(qos), unchanged)
	return d
}

// Retain sets the retain flag.
func (d Draft) Retain(retain bool) Draft {
	var flag int32
	if retain {
		flag = 1
	}
	hostDraftFlags(unchanged, flag)
	return d
}

// Clear keeps only the topic and the QoS: for a message that stands for others.
func (d Draft) Clear() Draft {
	hostDraftClear()
	return d
}

// Emit sends the draft ahead of the handled message. An invalid topic, or too much output, traps.
func (Draft) Emit(payload []byte) { hostEmit(unsafe.SliceData(payload), int32(len(payload))) }

// EmitOriginal emits the handled message's payload, without copying it into the plugin.
func (Draft) EmitOriginal() { hostEmit(nil, -1) }
