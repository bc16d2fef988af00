package core

import (
	"fmt"
	"slices"
	"testing"
)

func TestPropertiesKeepTypeOrderAndRepeats(t *testing.T) {
	var p Properties
	for _, v := range []Value{StringValue([]byte("é")), BytesValue([]byte{0, 255}), BoolValue(true), BoolValue(false), IntValue(-7), FloatValue(0.25)} {
		p = p.Append([]byte("k"), v)
	}
	var got []string
	for name, v := range p.All() {
		got = append(got, fmt.Sprintf("%s %d %s", name, v.Kind, v.AppendText(nil)))
	}
	if want := []string{"k 1 é", "k 2 00ff", "k 3 true", "k 3 false", "k 4 -7", "k 5 0.25"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzAttributes(f *testing.F) {
	f.Add([]byte(Headers(nil).Append(HeaderReplyTo, []byte("a/b"))))
	f.Add([]byte(Properties(nil).Append([]byte("k"), IntValue(3))))
	f.Fuzz(func(t *testing.T, data []byte) {
		var headers Headers
		for name, value := range Headers(data).All() {
			headers = headers.Append(name, value)
		}
		var properties Properties
		for name, value := range Properties(data).All() {
			value.AppendText(nil)
			properties = properties.Append(name, value)
		}
		if len(headers) > len(data) || len(properties) > len(data) {
			t.Fatal("more came out than went in")
		}
	})
}
