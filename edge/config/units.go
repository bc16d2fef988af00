package config

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	kib int64 = 1 << (10 * (iota + 1))
	mib
	gib
	tib

	// maxSize keeps every size exact in a float64, and sums of them far from overflow.
	maxSize = 1024 * tib
)

var (
	sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-z]*)$`)
	sizeUnits   = map[string]int64{
		"b":   1,
		"kib": kib, "mib": mib, "gib": gib, "tib": tib,
		"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12,
	}
)

func parseSize(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, errors.New(`is not a size; write a number and a unit, as in "64MiB" or "1.5GiB"`)
	}
	unit, ok := sizeUnits[match[2]]
	if !ok {
		return 0, errors.New("needs a unit of bytes; end it with B, KiB, MiB, GiB or TiB (or kB, MB, GB or TB for powers of 1000)")
	}
	number, err := strconv.ParseFloat(match[1], 64)
	if err != nil || number*float64(unit) > float64(maxSize) {
		return 0, fmt.Errorf("is too large; use at most %s", formatSize(maxSize))
	}
	return int64(number * float64(unit)), nil
}

// formatSize is exact, so that a limit quoted in a message can be copied into the file.
func formatSize(size int64) string {
	for _, name := range []string{"TiB", "GiB", "MiB", "KiB", "GB", "MB", "kB"} {
		if unit := sizeUnits[strings.ToLower(name)]; size%unit == 0 {
			return fmt.Sprintf("%d%s", size/unit, name)
		}
	}
	return fmt.Sprintf("%dB", size)
}

// size returns a number of bytes, no fewer than least.
func (t *table) size(key string, fallback, least int64) int64 {
	return t.sizeEnding("", key, fallback, least)
}

// rate returns a number of bytes a second, or zero if the key is absent.
func (t *table) rate(key string, least int64) int64 { return t.sizeEnding("/s", key, 0, least) }

// sizeEnding is size for text that may end in suffix.
func (t *table) sizeEnding(suffix, key string, fallback, least int64) int64 {
	text, ok := typed[string](t, key, `a size with a unit, in quotes, as in "64MiB"`)
	if !ok {
		return fallback
	}
	switch size, err := parseSize(strings.TrimSuffix(text, suffix)); {
	case err != nil:
		t.fail(key, "%s = %q %v", key, text, err)
	case size < least:
		t.fail(key, "%s = %q is too small; use at least %s", key, text, formatSize(least))
	default:
		return size
	}
	return fallback
}

// duration returns a time no shorter than least.
func (t *table) duration(key string, fallback, least time.Duration) time.Duration {
	text, ok := typed[string](t, key, `a duration with a unit, in quotes, as in "30s"`)
	if !ok {
		return fallback
	}
	switch d, err := parseDuration(text); {
	case err != nil:
		t.fail(key, `%s = %q is not a duration; write a number and a unit (ms, s, m, h or d), as in "30s"`, key, text)
	case d < least:
		t.fail(key, "%s = %q is too short; use at least %v", key, text, least)
	default:
		return d
	}
	return fallback
}

// parseDuration adds whole days to Go's units.
func parseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(spacedUnit.ReplaceAllString(strings.TrimSpace(text), "$1"))
	if number, rest, hasDays := strings.Cut(text, "d"); hasDays {
		days, err := strconv.ParseUint(number, 10, 16)
		if err != nil {
			return 0, err
		}
		text = fmt.Sprint(24*days, "h", rest)
	}
	return time.ParseDuration(text)
}

// spacedUnit takes in the space in "30 s" and "1m 30s", but not the one in "1 5s".
var spacedUnit = regexp.MustCompile(`\s*(\pL+)\s*`)

// keepAlive returns a duration that fits MQTT's 16-bit count of seconds.
func (t *table) keepAlive(key string, fallback, least time.Duration) time.Duration {
	d := t.duration(key, fallback, least)
	if d%time.Second != 0 || d > 65535*time.Second {
		t.fail(key, "%s = %q does not fit MQTT; use whole seconds, up to 65535s", key, t.values[key])
	}
	return d
}
