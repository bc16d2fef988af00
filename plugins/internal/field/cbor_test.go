package field

import (
	"encoding/hex"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"
)

func unhex(t testing.TB, digits string) string {
	t.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func lookupCBOR(data, path string) Value {
	var d CBOR
	d.Reset([]byte(data))
	value, _ := d.Lookup([]byte(path))
	return value
}

// cborSample is {_ "a": [_ 1, {"b": -2.0}], -2: "x", 7: h'00ff', (_ "p", ".q"): 1(5), "a": 9}.
const cborSample = "bf 6161 9f01a16162f9c000ff 21 6178 07 4200ff 7f6170622e71ff c105 6161 09 ff"

func TestCBORLookup(t *testing.T) {
	for _, c := range []struct {
		data, path string
		kind       Kind
		number     float64
		text       string
	}{
		{cborSample, "a", Array, 0, "9f01a16162f9c000ff"},
		{cborSample, "a.0", Number, 1, "01"},
		{cborSample, "a.1", Object, 0, "a16162f9c000"},
		{cborSample, "a.1.b", Number, -2, "f9c000"},
		{cborSample, "-2", String, 0, "78"},
		{cborSample, "7", String, 0, "00ff"},
		{cborSample, `p\.q`, Number, 5, "c105"},
		{cborSample, "a.2", Missing, 0, ""},
		{cborSample, "a.b", Missing, 0, ""},
		{cborSample, "a.0.0", Missing, 0, ""},
		{cborSample, "z.a", Missing, 0, ""},
		{"3903e7", "", Number, -1000, "3903e7"},
		{"f90001", "", Number, 5.960464477539063e-8, "f90001"},
		{"f97c00", "", Number, math.Inf(1), "f97c00"},
		{"fa47c35000", "", Number, 100000, "fa47c35000"},
		{"fb3ff199999999999a", "", Number, 1.1, "fb3ff199999999999a"},
		{"f4", "", Bool, 0, "f4"},
		{"f5", "", Bool, 1, "f5"},
		{"f7", "", Null, 0, "f7"},
		{"5f42010243030405ff", "", String, 0, "0102030405"},
		{"", "", Malformed, 0, ""},
		{"0101", "", Malformed, 0, ""},
		{"ff", "", Malformed, 0, ""},
		{"c1", "", Malformed, 0, ""},
		{"f818", "", Malformed, 0, ""},
		{"bf01ff", "", Malformed, 0, ""},
		{"5f6100ff", "", Malformed, 0, ""},
		{"9bffffffffffffffff00", "", Malformed, 0, ""},
		{"7bffffffffffffffff00", "", Malformed, 0, ""},
		{strings.Repeat("81", MaxDepth) + "00", "1", Missing, 0, ""},
		{strings.Repeat("81", MaxDepth+1) + "00", "", TooDeep, 0, ""},
		{strings.Repeat("c1", 1<<20) + "00", "a", Missing, 0, ""},
	} {
		if got, want := lookupCBOR(unhex(t, c.data), c.path), (Value{c.kind, c.number, unhex(t, c.text)}); got != want {
			t.Errorf("%q in %.40s: got %v, want %v", c.path, c.data, got, want)
		}
	}
}

func TestCBORIsCheckedOnceAndWithoutAllocating(t *testing.T) {
	var d CBOR
	data, path := []byte(unhex(t, cborSample)), []byte(`p\.q`)
	var first, second int64
	allocations := testing.AllocsPerRun(10, func() {
		d.Reset(data)
		_, first = d.Lookup(path)
		_, second = d.Lookup(path)
	})
	if allocations != 0 || first-second != int64(len(data)) {
		t.Errorf("%v allocations; scanned %d and then %d of %d bytes", allocations, first, second, len(data))
	}
}

// FuzzCBOR holds the verdict on a document, and what is found in it, to another decoder's.
func FuzzCBOR(f *testing.F) {
	f.Add(unhex(f, cborSample), "a.1.b")
	f.Add(unhex(f, "82fa47c350003903e7"), "1")
	other, err := cbor.DecOptions{MaxNestedLevels: 65535, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode()
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data, path string) {
		got, err := lookupCBOR(data, path), other.Wellformed([]byte(data))
		if _, deep := errors.AsType[*cbor.MaxNestedLevelError](err); deep || got.Kind == TooDeep {
			return
		}
		if (got.Kind == Malformed) != (err != nil) {
			t.Fatalf("kind %d, but the other decoder says %v", got.Kind, err)
		}
		if got.Kind > Missing && got.Kind != String && (other.Wellformed([]byte(got.Text)) != nil || !strings.Contains(data, got.Text)) {
			t.Fatalf("%x is not an item of the document", got.Text)
		}
		var want float64
		if got.Kind == Number && other.Unmarshal([]byte(got.Text), &want) == nil && math.Abs(got.Number-want) > math.Abs(want)*1e-15 {
			t.Fatalf("%x is %v, not %v", got.Text, want, got.Number)
		}
	})
}
