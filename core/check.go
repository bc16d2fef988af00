package core

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core/topic"
	"github.com/sluicemq/sluice/core/wire"
)

var errAttributes = errors.New("its headers or properties are malformed")

// CheckAttributes says why headers and properties that came ready packed from outside cannot be handed to every protocol.
func (m *Message) CheckAttributes() error {
	if size := len(m.Headers) + len(m.Properties); size > 2*MaxAttributes {
		return fmt.Errorf("its headers and properties take %d bytes", size)
	}
	valid, seen := true, [256]bool{}
	r := wire.NewReader(m.Headers)
	for valid && r.Len() > 0 {
		name, value := Header(r.Byte()), r.Bytes()
		valid = !seen[name] && len(value) <= math.MaxUint16 && name != headerShare && name != HeaderSetAside && name != HeaderResume &&
			(name != HeaderContentType || isText(value)) && (name != HeaderReplyTo || topic.CheckName(value) == nil)
		seen[name] = true
	}
	if r.Err() == nil {
		r = wire.NewReader(m.Properties)
	}
	for valid && r.Len() > 0 {
		name, value := r.Bytes(), Value{Kind(r.Byte()), r.Bytes()}
		// As text, other kinds take up to twice their size.
		valid = isText(name) && (value.Kind == KindString && isText(value.data) ||
			value.Kind > KindString && value.Kind <= KindFloat && len(value.data) <= math.MaxUint16/2)
	}
	if !valid || r.Err() != nil {
		return errAttributes
	}
	return nil
}

func isText(text []byte) bool {
	return len(text) <= math.MaxUint16 && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0
}
