package topic

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		filter, name string
		want         bool
	}{
		{"a/b", "a/b", true}, {"a/b", "a/b/c", false}, {"a/b/c", "a/b", false}, {"a", "A", false},
		{"a/#", "a", true}, {"a/#", "a/b/c", true}, {"a/#", "ab", false}, {"#", "/", true},
		{"a/+", "a/", true}, {"a/+", "a", false}, {"+/+", "/a", true}, {"+", "/a", false}, {"a/+/#", "a/b", true},
		{"#", "$SYS/x", false}, {"+/x", "$SYS/x", false}, {"$SYS/#", "$SYS/x", true}, {"a/+", "a/$x", true},
	} {
		if got := Matches(c.filter, []byte(c.name)); got != c.want {
			t.Errorf("Matches(%q, %q) = %v", c.filter, c.name, got)
		}
	}
}

func TestChecksNameTheCause(t *testing.T) {
	deep := strings.Repeat("/", MaxLevels)
	for filter, want := range map[string]error{
		"a/+/#": nil, deep[1:]: nil, "": errEmpty, "a#": errHash, "#/a": errHash, "a+/b": errPlus,
		"a\x00": errText, "\xff": errText, deep: errLevels, strings.Repeat("a", MaxLength+1): errLength,
		"$share/g/a/#": nil, "$share/g": errShare, "$share//a": errShare, "$share/+/a": errShare, "$share/g/": errEmpty,
	} {
		if _, _, got := SplitShare(filter); got != want { //nolint:errorlint // the very error is meant
			t.Errorf("%.20q: got %v, want %v", filter, got, want)
		}
	}
	if CheckName([]byte("a/+")) == nil {
		t.Error("a name with a wildcard was accepted")
	}
}

type entry struct {
	filter string
	key    uint64
}

func (e entry) Key() uint64 { return e.key }

func matching(x *Index[entry], name string) []entry {
	return sorted(slices.Concat(x.Match(nil, []byte(name))...))
}

func sorted(entries []entry) []entry {
	slices.SortFunc(entries, func(a, b entry) int { return 4*strings.Compare(a.filter, b.filter) + int(a.key) - int(b.key) })
	return entries
}

func TestIndexAgreesWithMatches(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	path := func(levels ...string) string {
		parts := make([]string, 1+random.IntN(4))
		for i := range parts {
			parts[i] = levels[random.IntN(len(levels))]
		}
		return strings.Join(parts, "/")
	}
	var x Index[entry]
	var held []entry
	for range 20_000 {
		e := entry{path("a", "ab", "b", "c", "d", "$s", "", "+", "+", "#"), 1 + random.Uint64N(3)}
		if at := random.IntN(80); at < len(held) {
			x.Remove(held[at].filter, held[at].key)
			held = slices.Delete(held, at, at+1)
		} else if CheckFilter(e.filter) == nil && !slices.Contains(held, e) {
			x.Remove(e.filter, e.key)
			x.Put(e.filter, e)
			held = append(held, e)
		}
		if name := path("a", "ab", "b", "c", "d", "$s", ""); name != "" {
			want := slices.DeleteFunc(slices.Clone(held), func(e entry) bool { return !Matches(e.filter, []byte(name)) })
			if got := matching(&x, name); !slices.Equal(got, sorted(want)) {
				t.Fatalf("%q: got %v, want %v", name, got, want)
			}
		}
	}
	for _, e := range held {
		x.Remove(e.filter, e.key)
	}
	if x.Bytes() != 0 {
		t.Errorf("%d bytes are left after every value was removed", x.Bytes())
	}
}

func FuzzFilter(f *testing.F) {
	f.Add("a/+/#", "a/b/c")
	f.Add("$share/g/#", "$x")
	f.Fuzz(func(t *testing.T, text, name string) {
		_, filter, err := SplitShare(text)
		if err != nil || CheckName([]byte(name)) != nil {
			return
		}
		var x Index[entry]
		x.Put(filter, entry{filter, 1})
		matches := Matches(filter, []byte(name))
		if found := len(matching(&x, name)) == 1; found != matches {
			t.Fatalf("the index says %v and Matches %v", found, matches)
		}
		if prefix, wild := Prefix(filter); matches && (!strings.HasPrefix(name, prefix) || !wild && name != prefix) {
			t.Fatalf("the name is outside the prefix %q", prefix)
		}
	})
}
