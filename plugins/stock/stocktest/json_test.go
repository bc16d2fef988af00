package stocktest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/sluicemq/sluice/core"
)

// randomFloat is finite, and as likely to fit 16 or 32 bits as to need 64.
func randomFloat(random *rand.Rand) float64 {
	f := []float64{
		math.Float64frombits(random.Uint64()), float64(math.Float32frombits(random.Uint32())),
		math.Ldexp(float64(random.IntN(8192)-4096), random.IntN(40)-30), float64(random.IntN(10000)) / 100,
	}[random.IntN(4)]
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return math.Copysign(0, -1)
	}
	return f
}

func randomValue(random *rand.Rand, depth int) any {
	switch kind := random.IntN(8); {
	case depth > 0 && kind < 2:
		list := make([]any, random.IntN(30)/(1+random.IntN(6)))
		for i := range list {
			list[i] = randomValue(random, depth-1)
		}
		return list
	case depth > 0 && kind < 5:
		object := map[string]any{}
		for range random.IntN(30) / (1 + random.IntN(6)) {
			object[string(rune('a'+random.IntN(3+random.IntN(40))))] = randomValue(random, depth-1)
		}
		return object
	}
	text := make([]rune, random.IntN(300)/(1+random.IntN(30)))
	for i := range text {
		text[i] = random.Int32N(1 << (5 + random.IntN(16)))
	}
	shift := random.IntN(64)
	return []any{nil, true, false, string(text), random.Uint64() >> shift, -random.Int64() >> shift, randomFloat(random)}[random.IntN(7)]
}

// reference encodes the next value's tokens with the CBOR library, keeping the order of keys.
func reference(tokens *json.Decoder, mode cbor.EncMode) ([]byte, error) {
	token, err := tokens.Token()
	if err != nil {
		return nil, err
	}
	switch value := token.(type) {
	case json.Number:
		if n, whole := new(big.Int).SetString(string(value), 10); whole && n.BitLen() <= 64 && value != "-0" {
			token = n
		} else if token, err = value.Float64(); err != nil {
			return nil, err
		}
	case json.Delim:
		var items [][]byte
		for tokens.More() {
			item, err := reference(tokens, mode)
			if items = append(items, item); err != nil {
				return nil, err
			}
		}
		if _, err := tokens.Token(); err != nil {
			return nil, err
		}
		length, major := len(items), byte(4)
		if value == '{' {
			length, major = length/2, 5
		}
		head, err := mode.Marshal(length)
		head[0] |= major << 5
		return append(head, bytes.Join(items, nil)...), err
	}
	return mode.Marshal(token)
}

func decoderOf(document []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	return decoder
}

// readers are the plugins that walk JSON themselves. Each check holds one to encoding/json.
type readers struct{ cbor, pick, batch *rig }

func startReaders(t testing.TB) readers {
	return readers{start(t, "json-to-cbor", ""), start(t, "pick", `{"drop":["a","b.c"]}`), start(t, "batch", `{"count":1,"bytes":61440}`)}
}

func (r readers) check(t *testing.T, document []byte) {
	m := core.Message{Topic: []byte("a"), Payload: document}
	r.checkCBOR(t, m)
	r.checkPick(t, m)
	if len(document) < 10_000 {
		r.checkBatch(t, m)
	}
}

// refusedRightly reports whether there is no output to check, and fails the test if that is not as it should be.
func refusedRightly(t *testing.T, m core.Message, usable bool, err error) bool {
	overLimit := strings.HasSuffix(fmt.Sprint(err), "nests too deeply") && bytes.Count(m.Payload, []byte("["))+bytes.Count(m.Payload, []byte("{")) > 128 ||
		len(m.Payload) > 128<<10
	if usable != (err == nil) && !overLimit || strings.Contains(fmt.Sprint(err), "trapped") {
		t.Fatalf("%.200q: usable: %t, error: %v", m.Payload, usable, err)
	}
	return err != nil
}

func (r readers) checkCBOR(t *testing.T, m core.Message) {
	mode, err := cbor.EncOptions{ShortestFloat: cbor.ShortestFloat16}.EncMode()
	if err != nil {
		t.Fatal(err)
	}
	want, unusable := reference(decoderOf(m.Payload), mode)
	out, err := r.cbor.handle(m)
	if refusedRightly(t, m, unusable == nil && json.Valid(m.Payload) && utf8.Valid(m.Payload), err) {
		return
	}
	if contentType, _ := out[0].Headers.Get(core.HeaderContentType); !bytes.Equal(out[0].Payload, want) || string(contentType) != "application/cbor" {
		t.Fatalf("%.200q became %s\n%.200x, want\n%.200x", m.Payload, contentType, out[0].Payload, want)
	}
}

func (r readers) checkPick(t *testing.T, m core.Message) {
	var want, got any
	usable := json.Valid(m.Payload) && decoderOf(m.Payload).Decode(&want) == nil
	object, isObject := want.(map[string]any)
	_, isList := want.([]any)
	inner, _ := object["b"].(map[string]any)
	delete(object, "a")
	delete(inner, "c")
	out, err := r.pick.handle(m)
	if refusedRightly(t, m, usable && (isObject || isList), err) {
		return
	}
	if !json.Valid(out[0].Payload) || decoderOf(out[0].Payload).Decode(&got) != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%.200q became %.200q", m.Payload, out[0].Payload)
	}
}

func (r readers) checkBatch(t *testing.T, m core.Message) {
	out, err := r.batch.handle(m)
	if err != nil {
		t.Fatal(err)
	}
	got := decode[[]struct {
		Payload json.RawMessage
		Text    string
		Base64  []byte
	}](t, out[0].Payload)[0]
	want := m.Payload
	if got.Payload != nil {
		want = bytes.TrimSpace(want)
	}
	if string(got.Payload)+got.Text+string(got.Base64) != string(want) || (got.Base64 == nil) != utf8.Valid(want) {
		t.Fatalf("%q became %s", m.Payload, out[0].Payload)
	}
}

func TestRandomDocuments(t *testing.T) {
	r, random := startReaders(t), rand.New(rand.NewPCG(5, 6))
	for i := range 2000 {
		var document bytes.Buffer
		encoder := json.NewEncoder(&document)
		encoder.SetIndent("", []string{"", " \t\r"}[i%2])
		if err := encoder.Encode(randomValue(random, 3)); err != nil {
			t.Fatal(err)
		}
		r.check(t, document.Bytes())
	}
}

func TestTheLargestDocumentsFitMemoryAndFuel(t *testing.T) {
	r := startReaders(t)
	for _, item := range []string{"0.1,", "-0,", "0,", `"",`, "[],"} {
		list := strings.Repeat(item, (128<<10-257)/len(item)) + "0"
		r.check(t, []byte(strings.Repeat("[", 127)+list+strings.Repeat("]", 127)))
	}
	deep := strings.Repeat(`{"a":`, 128) + "1" + strings.Repeat("}", 128)
	play(t, "pick", `{"keep":["`+strings.Repeat("a.", 127)+`a"]}`, "0 t "+deep+" => t "+deep)
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		``, ` {"a":1,"b":{"c":[],"\u0063":2,"d":null}} `, `"\ud83d\ude00\ud83d\u0041\udc00\b\f\n\r\t\/\\\u0000"`, "\"\xed\xa0\x80\"", "\xc0\x80",
		`[18446744073709551615,18446744073709551616,-18446744073709551615,-18446744073709551616,-0,0.0,1E+2,5e-324,65504.0,5.960464477539063e-8]`,
		`1e999`, `[1,]`, `{"a"}`, `01`, "[\x00]", strings.Repeat("[", 129) + strings.Repeat("]", 129),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(startReaders(f).check)
}
