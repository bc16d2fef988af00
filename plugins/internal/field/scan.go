package field

import "math/bits"

// maxIndexed is how many members of the outermost object the scan remembers. A reading seldom has more.
const maxIndexed = 32

// span is a part of the document.
type span struct{ start, end int }

// index holds the first members of the outermost object, up to one whose name has an escape.
// It saves a lookup from scanning the document a second time.
type index struct {
	members [maxIndexed]struct{ name, value span }
	count   int
	// whole is set when there are no other members.
	whole bool
}

// A scanning function returns the offset after what it scanned, or a negative Kind.
const malformed = int(Malformed)

// scan checks json against RFC 8259, as encoding/json does: any bytes above ASCII may be in a string.
func (x *index) scan(json string) (fault Kind) {
	x.count, x.whole = 0, false
	i := skipSpace(json, 0)
	if i < len(json) && json[i] == '{' {
		i = scanObject(json, i, MaxDepth, x)
	} else {
		i = scanValue(json, i, MaxDepth)
	}
	switch {
	case i < 0:
		return Kind(i)
	case skipSpace(json, i) < len(json):
		return Malformed
	default:
		return 0
	}
}

// find returns the JSON of the first member of that name, or "". If it is not certain, the index cannot tell.
func (x *index) find(json, name string) (value string, certain bool) {
	for i := range x.count {
		if m := &x.members[i]; json[m.name.start:m.name.end] == name {
			return json[m.value.start:m.value.end], true
		}
	}
	return "", x.whole
}

func skipSpace(json string, i int) int {
	for i < len(json) && json[i] <= ' ' && (json[i] == ' ' || json[i] == '\n' || json[i] == '\r' || json[i] == '\t') {
		i++
	}
	return i
}

// scanValue recurses through at most that many levels of containers.
func scanValue(json string, i, levels int) int {
	if i >= len(json) {
		return malformed
	}
	var word string
	switch json[i] {
	case '"':
		end, _ := scanString(json, i)
		return end
	case '{':
		return scanObject(json, i, levels, nil)
	case '[':
		return scanArray(json, i, levels)
	case 't':
		word = "true"
	case 'f':
		word = "false"
	case 'n':
		word = "null"
	default:
		return scanNumber(json, i)
	}
	if end := i + len(word); end <= len(json) && json[i:end] == word {
		return end
	}
	return malformed
}

// scanObject fills x, unless that is nil.
func scanObject(json string, i, levels int, x *index) int {
	if levels == 0 {
		return int(TooDeep)
	}
	if i = skipSpace(json, i+1); i < len(json) && json[i] == '}' {
		return i + 1
	}
	for i < len(json) && json[i] == '"' {
		nameEnd, escaped := scanString(json, i)
		if nameEnd < 0 {
			break
		}
		colon := skipSpace(json, nameEnd)
		if colon >= len(json) || json[colon] != ':' {
			break
		}
		start := skipSpace(json, colon+1)
		end := scanValue(json, start, levels-1)
		if end < 0 {
			return end
		}
		if x != nil && !escaped && x.count < maxIndexed {
			m := &x.members[x.count]
			m.name, m.value = span{i + 1, nameEnd - 1}, span{start, end}
			x.count++
		} else {
			x = nil
		}
		if i = skipSpace(json, end); i < len(json) && json[i] == '}' {
			if x != nil {
				x.whole = true
			}
			return i + 1
		}
		if i >= len(json) || json[i] != ',' {
			break
		}
		i = skipSpace(json, i+1)
	}
	return malformed
}

func scanArray(json string, i, levels int) int {
	if levels == 0 {
		return int(TooDeep)
	}
	if i = skipSpace(json, i+1); i < len(json) && json[i] == ']' {
		return i + 1
	}
	for {
		if i = scanValue(json, i, levels-1); i < 0 {
			return i
		}
		if i = skipSpace(json, i); i < len(json) && json[i] == ']' {
			return i + 1
		}
		if i >= len(json) || json[i] != ',' {
			return malformed
		}
		i = skipSpace(json, i+1)
	}
}

// skipPlain finds the next quote, backslash or control character. A 64-bit machine takes eight bytes at a time:
// subtracting sets the top bit of the first byte that was too small, whatever borrowing does to later ones.
func skipPlain(json string, i int) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	for ; bits.UintSize == 64 && i+8 <= len(json); i += 8 {
		s := json[i : i+8]
		word := uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
			uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
		if found := (((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')) &^ word & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(json) && json[i] >= ' ' && json[i] != '"' && json[i] != '\\' {
		i++
	}
	return i
}

func scanString(json string, i int) (end int, escaped bool) {
	for i++; i < len(json); i++ {
		if i = skipPlain(json, i); i == len(json) {
			break
		}
		c := json[i]
		if c == '"' {
			return i + 1, escaped
		}
		if i++; c != '\\' || i == len(json) {
			break
		}
		switch escaped = true; json[i] {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		case 'u':
			for range 4 {
				if i++; i == len(json) || json[i]-'0' > 9 && (json[i]|0x20)-'a' > 5 {
					return malformed, false
				}
			}
		default:
			return malformed, false
		}
	}
	return malformed, false
}

func scanNumber(json string, i int) int {
	if json[i] == '-' {
		i++
	}
	if i < len(json) && json[i] == '0' {
		i++
	} else if i = scanDigits(json, i); i < 0 {
		return i
	}
	if i < len(json) && json[i] == '.' {
		if i = scanDigits(json, i+1); i < 0 {
			return i
		}
	}
	if i < len(json) && json[i]|0x20 == 'e' {
		if i++; i < len(json) && (json[i] == '+' || json[i] == '-') {
			i++
		}
		return scanDigits(json, i)
	}
	return i
}

func scanDigits(json string, start int) int {
	i := start
	for i < len(json) && json[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return malformed
	}
	return i
}
