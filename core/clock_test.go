package core

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestClockCountsDowntimeOnlyWhenItIsCredible(t *testing.T) {
	const set, hour = earliestCredible + 1e10, 3_600_000
	for name, c := range map[string]struct {
		last       Stamp
		wall, want Millis
	}{
		"first start":             {Stamp{}, set, set},
		"first start in 1970":     {Stamp{}, 5, earliestCredible},
		"an hour later":           {Stamp{set - 9, set}, set + hour, set - 9 + hour},
		"back in 1970":            {Stamp{set, set}, 5, set},
		"set since a run in 1970": {Stamp{set, 5}, set + hour, set},
	} {
		synctest.Test(t, func(t *testing.T) {
			wall := c.wall
			clock := NewClock(c.last, func() time.Time { return time.UnixMilli(int64(wall)) })
			wall += 365 * 24 * hour
			time.Sleep(time.Second)
			if got := clock.Now(); got != c.want+1000 {
				t.Errorf("%s: off by %v", name, got.Sub(c.want+1000))
			}
		})
	}
}
