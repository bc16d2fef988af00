package store

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluicemq/sluice/core/wire"
)

func TestSetAgreesWithABitmap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var s set
	var bits uint64
	asBits := func(s set) (bits uint64) {
		for n := range s.members(everything) {
			bits |= 1 << n
		}
		return bits
	}
	for range 50_000 {
		low := random.Uint64N(56)
		sp := span{low, low + random.Uint64N(8)}
		mask := uint64(1)<<sp.high - 1<<sp.low
		if random.IntN(2) == 0 {
			s.add(sp)
			bits |= mask
		} else {
			var taken set
			if s.take(sp, &taken); asBits(taken) != bits&mask {
				t.Fatalf("took %v of %v", taken, sp)
			}
			bits &^= mask
		}
		// Decoding refuses spans that touch or are out of order.
		r := wire.NewReader(s.appendTo(nil))
		if decoded := readSet(&r); r.Err() != nil || !slices.Equal(decoded, s) || asBits(s) != bits {
			t.Fatalf("after %v: %v is not %b (%v)", sp, s, bits, r.Err())
		}
	}
}
