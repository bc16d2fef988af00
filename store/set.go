package store

import (
	"encoding/binary"
	"errors"
	"iter"
	"slices"

	"github.com/sluicemq/sluice/core/wire"
)

// span is the numbers from low up to but not including high.
type span struct{ low, high uint64 }

// set holds sequence numbers or reader ids, which mostly come in runs.
// Its spans ascend, are not empty and do not touch.
type set []span

// after returns the index of the first span that has a number at or above n.
func (s set) after(n uint64) int {
	low, high := 0, len(s)
	for low < high {
		if mid := int(uint(low+high) >> 1); s[mid].high <= n {
			low = mid + 1
		} else {
			high = mid
		}
	}
	return low
}

func (s set) has(n uint64) bool {
	i := s.after(n)
	return i < len(s) && s[i].low <= n
}

func (s set) count() (n int64) {
	for _, sp := range s {
		n += int64(sp.high - sp.low)
	}
	return n
}

// end returns one more than the highest member, or zero.
func (s set) end() uint64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1].high
}

// within yields the parts of the set that lie in bounds.
func (s set) within(bounds span) iter.Seq[span] {
	return func(yield func(span) bool) {
		if bounds.low >= bounds.high {
			return
		}
		for _, sp := range s[s.after(bounds.low):] {
			if sp.low >= bounds.high || !yield(span{max(sp.low, bounds.low), min(sp.high, bounds.high)}) {
				return
			}
		}
	}
}

// members yields the numbers in the set that lie in bounds.
func (s set) members(bounds span) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for sp := range s.within(bounds) {
			for n := sp.low; n < sp.high; n++ {
				if !yield(n) {
					return
				}
			}
		}
	}
}

var everything = span{0, 1<<64 - 1}

func one(n uint64) span { return span{n, n + 1} }

func (s *set) add(sp span) {
	spans := *s
	switch n := len(spans); {
	case sp.low >= sp.high:
	case n == 0 || sp.low > spans[n-1].high:
		*s = append(*s, sp)
	case sp.low >= spans[n-1].low:
		spans[n-1].high = max(spans[n-1].high, sp.high)
	default:
		first := spans.after(max(sp.low, 1) - 1)
		last := first
		for ; last < n && spans[last].low <= sp.high; last++ {
			sp = span{min(sp.low, spans[last].low), max(sp.high, spans[last].high)}
		}
		*s = slices.Replace(spans, first, last, sp)
	}
}

func (s *set) addAll(other set) {
	for _, sp := range other {
		s.add(sp)
	}
}

// take removes the members that lie in bounds and adds them to taken, if that is not nil.
func (s *set) take(bounds span, taken *set) {
	spans := *s
	first := spans.after(bounds.low)
	last := first
	for sp := range spans.within(bounds) {
		last++
		if taken != nil {
			taken.add(sp)
		}
	}
	if first == last {
		return
	}
	kept := make([]span, 0, 2)
	if low := spans[first].low; low < bounds.low {
		kept = append(kept, span{low, bounds.low})
	}
	if high := spans[last-1].high; high > bounds.high {
		kept = append(kept, span{bounds.high, high})
	}
	if first == 0 && len(kept) <= last {
		// Releases mostly come from the front, which must not cost a move of all the rest.
		*s = spans[last-len(kept):]
		copy(*s, kept)
		return
	}
	*s = slices.Replace(spans, first, last, kept...)
}

func (s set) appendTo(dst []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(s)))
	previous := uint64(0)
	for _, sp := range s {
		dst = binary.AppendUvarint(binary.AppendUvarint(dst, sp.low-previous), sp.high-sp.low)
		previous = sp.high
	}
	return dst
}

var errSetOrder = errors.New("a set is out of order")

func readSet(r *wire.Reader) set {
	s := make(set, r.Count())
	previous := uint64(0)
	for i := range s {
		low := previous + r.Uvarint()
		high := low + r.Uvarint()
		if high <= low || low < previous || i > 0 && low == previous {
			r.Fail(errSetOrder)
			return nil
		}
		s[i], previous = span{low, high}, high
	}
	return s
}
