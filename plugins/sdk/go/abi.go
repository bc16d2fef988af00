//go:build wasip1

package sluice

import (
	"iter"
	"unsafe"
)

// The host's functions. The compiler passes a string as a pointer and a size.

//go:wasmimport sluice topic
//go:noescape
func hostTopic(buffer *byte, capacity int32) int32

//go:wasmimport sluice time
func hostTime() int64

//go:wasmimport sluice retained
func hostRetained() int32

//go:wasmimport sluice payload
//go:noescape
func hostPayload(offset int32, buffer *byte, capacity int32) int32

//go:wasmimport sluice property
//go:noescape
func hostProperty(name string, buffer *byte, capacity int32) int32

//go:wasmimport sluice property_name
//go:noescape
func hostPropertyName(index int32, buffer *byte, capacity int32) int32

//go:wasmimport sluice json_number
//go:noescape
func hostJSONNumber(path string, value *float64) int32

//go:wasmimport sluice json_text
//go:noescape
func hostJSONText(path string, buffer *byte, capacity int32, size *int32) int32

//go:wasmimport sluice cbor_number
//go:noescape
func hostCBORNumber(path string, value *float64) int32

//go:wasmimport sluice cbor_text
//go:noescape
func hostCBORText(path string, buffer *byte, capacity int32, size *int32) int32

//go:wasmimport sluice setting_number
//go:noescape
func hostSettingNumber(path string, value *float64) int32

//go:wasmimport sluice setting_text
//go:noescape
func hostSettingText(path string, buffer *byte, capacity int32, size *int32) int32

//go:wasmimport sluice setting_name
//go:noescape
func hostSettingName(index int32, buffer *byte, capacity int32) int32

//go:wasmimport sluice draft_topic
//go:noescape
func hostDraftTopic(topic string)

//go:wasmimport sluice draft_property
//go:noescape
func hostDraftProperty(name string, value *byte, size int32)

//go:wasmimport sluice draft_content_type
//go:noescape
func hostDraftContentType(text string)

//go:wasmimport sluice draft_flags
func hostDraftFlags(qos, retain int32)

//go:wasmimport sluice draft_clear
func hostDraftClear()

//go:wasmimport sluice emit
//go:noescape
func hostEmit(payload *byte, size int32)

//go:wasmimport sluice state_get
//go:noescape
func hostStateGet(key string, buffer *byte, capacity int32) int32

//go:wasmimport sluice state_set
//go:noescape
func hostStateSet(key string, value *byte, size int32) int32

//go:wasmimport sluice state_delete
//go:noescape
func hostStateDelete(key string)

//go:wasmimport sluice state_next
//go:noescape
func hostStateNext(after string, buffer *byte, capacity int32) int32

//go:wasmimport sluice tick_every
func hostTickEvery(milliseconds int32)

//go:wasmimport sluice log
//go:noescape
func hostLog(level int32, text string)

//go:wasmimport sluice fail
//go:noescape
func hostFail(text string)

// scratch can be shared because a plugin has one thread.
var scratch [256]byte

// fetch calls a function that fills a buffer, and again if the first was too small. A negative size is not found.
func fetch(fill func(buffer *byte, capacity int32) int32) (value []byte, found bool) {
	size := fill(&scratch[0], int32(len(scratch)))
	if size < 0 {
		return nil, false
	}
	value = make([]byte, size)
	if copy(value, scratch[:]) < len(value) {
		fill(&value[0], size)
	}
	return value, true
}

func fetchText(fill func(buffer *byte, capacity int32) int32) (text string, found bool) {
	value, found := fetch(fill)
	return unsafe.String(unsafe.SliceData(value), len(value)), found
}

// names yields what a function gives for each index, until it has no more.
func names(name func(index int32, buffer *byte, capacity int32) int32) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := int32(0); ; i++ {
			text, found := fetchText(func(buffer *byte, capacity int32) int32 { return name(i, buffer, capacity) })
			if !found || !yield(text) {
				return
			}
		}
	}
}
