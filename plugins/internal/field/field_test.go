package field

import (
	"encoding/json"
	"strings"
	"testing"
)

func lookup(document, path string) Value {
	var d Document
	d.Reset([]byte(document))
	value, _ := d.Lookup([]byte(path))
	return value
}

const sample = ` {"n":-1.5e2,"s":"a\"b","t":true,"f":false,"z":null,"o":{"a":[10,{"b":2}]},"7":1,
	"pm2.5":12,"back\\slash":13,"":{"":14},"caf\u00e9":15,"@this":16,"*":17,"twice":1,"twice":2}`

func TestLookup(t *testing.T) {
	for path, want := range map[string]Value{
		"n":           {Number, -150, "-1.5e2"},
		"s":           {String, 0, `a"b`},
		"t":           {Bool, 1, "true"},
		"f":           {Bool, 0, "false"},
		"z":           {Null, 0, "null"},
		"o.a":         {Array, 0, `[10,{"b":2}]`},
		"o.a.1":       {Object, 0, `{"b":2}`},
		"o.a.1.b":     {Number, 2, "2"},
		"7":           {Number, 1, "1"},
		`pm2\.5`:      {Number, 12, "12"},
		`back\\slash`: {Number, 13, "13"},
		".":           {Number, 14, "14"},
		"café":        {Number, 15, "15"},
		"@this":       {Number, 16, "16"},
		"*":           {Number, 17, "17"},
		"twice":       {Number, 1, "1"},
		"":            {Object, 0, sample[1:]},
		"pm2.5":       {},
		"o.a.2":       {},
		"o.a.b":       {},
		"n.0":         {},
		"s.b":         {},
		"o.":          {},

		"o.a.18446744073709551616": {},
	} {
		if got := lookup(sample, path); got != want {
			t.Errorf("%q: got %v, want %v", path, got, want)
		}
	}
}

func TestQuerySyntaxIsOutOfReach(t *testing.T) {
	for _, path := range []string{
		"@pretty", "o.@this", "o|a", "o.a.#", "o.a.#.b", "o.a.#(b==2)", "o.a.0|@this", `o.a.0\|@this`,
		"o.a.@reverse", "[n,n]", "{n}", "!true", "..0", "o.*", "tw?ce", "@dig:b",
	} {
		if got := lookup(sample, path); got.Kind != Missing {
			t.Errorf("%q found %v", path, got)
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for document, want := range map[string]Kind{
		nested(MaxDepth):                                     Array,
		nested(MaxDepth + 1):                                 TooDeep,
		"[" + strings.Repeat("{},", 1000) + "{}]":            Array,
		`["\"` + strings.Repeat("[", 1000) + `"]`:            Array,
		`["\\",` + nested(MaxDepth) + `]`:                    TooDeep,
		`["` + strings.Repeat("]", 500) + `",` + nested(500): TooDeep,
		strings.Repeat("]", 500) + nested(500):               Malformed,
	} {
		if got := lookup(document, "").Kind; got != want {
			t.Errorf("%.40s: got %d, want %d", document, got, want)
		}
	}
}

func TestValidationIsPaidForOnce(t *testing.T) {
	var d Document
	d.Reset([]byte(sample))
	_, first := d.Lookup([]byte("n"))
	_, second := d.Lookup([]byte("n"))
	if size := int64(len(sample)); first != 2*size || second != size {
		t.Errorf("scanned %d and then %d of %d bytes", first, second, size)
	}
}

// FuzzLookup holds the verdict on a document to that of encoding/json.
func FuzzLookup(f *testing.F) {
	f.Add(sample, "o.a.1.b")
	f.Add(`[1,`, `\`)
	f.Add(`{"n":-123456.7890123,"long string with \"é\" in it":0}`, "n")
	f.Add(`{"\u0061":1,"a":2}`, "a")
	f.Add(`{"a" : [ ] , "b":{ },"c":"\u00Ef\n","d":-0.1E+2}`, "c")
	f.Add("{"+strings.Repeat(`"a":1,`, maxIndexed)+`"b":2}`, "b")
	for _, malformed := range []string{`{"a":1,}`, `{"a"}`, `[1,]`, `01`, `-`, `1.`, `1e`, `"\u12"`, `"\x"`, "\"\n\"", `tru`, `{}x`} {
		f.Add(malformed, "")
	}
	f.Fuzz(func(t *testing.T, document, path string) {
		got := lookup(document, path)
		if got.Kind != TooDeep && (got.Kind != Malformed) != json.Valid([]byte(document)) {
			t.Errorf("kind %d disagrees with encoding/json", got.Kind)
		}
		if got.Kind != String && !strings.Contains(document, got.Text) {
			t.Errorf("%q is not in the document", got.Text)
		}
		// Inside an array the same value is out of the index's reach.
		if unindexed := lookup("["+document+"]", "0."+path); path != "" && got.Kind >= Missing && unindexed.Kind != TooDeep && got != unindexed {
			t.Errorf("got %v, but %v without the index", got, unindexed)
		}
	})
}
