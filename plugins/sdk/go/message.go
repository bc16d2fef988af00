//go:build wasip1

package sluice

import (
	"iter"
	"time"
	"unsafe"
)

// Message is the message being handled. It stays in the host, and only what is asked for is copied.
type Message struct{}

// Topic returns its topic.
func (Message) Topic() string {
	topic, _ := fetchText(hostTopic)
	return topic
}

// Time returns when the broker took it.
func (Message) Time() time.Time { return time.UnixMilli(hostTime()) }

// Retained returns its retain flag. A retained message with no payload deletes its topic's retained one.
func (Message) Retained() bool { return hostRetained() != 0 }

// JSON looks up fields in a JSON payload.
func (Message) JSON() Document { return Document{"JSON", hostJSONNumber, hostJSONText} }

// CBOR looks up fields in a CBOR payload.
func (Message) CBOR() Document { return Document{"CBOR", hostCBORNumber, hostCBORText} }

// Payload returns a copy of the whole payload.
func (Message) Payload() []byte {
	payload, _ := fetch(func(buffer *byte, capacity int32) int32 { return hostPayload(0, buffer, capacity) })
	return payload
}

// PayloadSize returns the payload's size in bytes.
func (Message) PayloadSize() int { return int(hostPayload(0, nil, 0)) }

// ReadPayload copies a part of the payload, which may be larger than the plugin's memory, and returns that part.
func (Message) ReadPayload(offset int, buffer []byte) []byte {
	whole := int(hostPayload(int32(offset), unsafe.SliceData(buffer), int32(len(buffer))))
	return buffer[:min(max(whole-offset, 0), len(buffer))]
}

// Property returns the first user property of that name.
func (Message) Property(name string) (value string, found bool) {
	return fetchText(func(buffer *byte, capacity int32) int32 { return hostProperty(name, buffer, capacity) })
}

// PropertyNames yields the name of each user property.
func (Message) PropertyNames() iter.Seq[string] { return names(hostPropertyName) }
