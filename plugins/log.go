package plugins

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/time/rate"
)

const (
	// maxText bounds a log line and an error reason, in bytes before escaping.
	maxText = 512

	logLinesPerSecond = 5
	logBurst          = 50

	// costLogLine is paid whether or not the line is kept, since that depends on the clock.
	costLogLine = 500
)

// guestLog limits what a guest can write to the broker's log. It outlives
// each instance, so a guest cannot renew its allowance by trapping.
type guestLog struct {
	logger     *slog.Logger
	limiter    *rate.Limiter
	suppressed int64
	// partial is what has been printed since the last newline.
	partial []byte
}

func newGuestLog(logger *slog.Logger, plugin string) guestLog {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	return guestLog{logger: logger.With("plugin", plugin), limiter: rate.NewLimiter(logLinesPerSecond, logBurst)}
}

// line logs text as an attribute's value, where it cannot pass for a message of the broker's.
func (l *guestLog) line(level slog.Level, text []byte) {
	ctx := context.Background()
	if !l.logger.Enabled(ctx, level) {
		return
	}
	if !l.limiter.Allow() {
		l.suppressed++
		return
	}
	attrs := []slog.Attr{slog.String("text", plainText(string(appendCapped(nil, text))))}
	if l.suppressed > 0 {
		attrs = append(attrs, slog.Int64("suppressed", l.suppressed))
		l.suppressed = 0
	}
	l.logger.LogAttrs(ctx, level, "plugin log", attrs...)
}

// reportSuppressed accounts for lines that no later line has counted.
func (l *guestLog) reportSuppressed() {
	if l.suppressed > 0 {
		l.logger.Warn("plugin logged too much", "suppressed", l.suppressed)
		l.suppressed = 0
	}
}

// print takes a piece of standard output.
func (l *guestLog) print(text []byte) {
	for more := true; more; {
		var head []byte
		head, text, more = bytes.Cut(text, []byte{'\n'})
		if l.partial = appendCapped(l.partial, head); more {
			l.flush()
		}
	}
}

func (l *guestLog) flush() {
	if len(l.partial) > 0 {
		l.line(slog.LevelInfo, l.partial)
		l.partial = l.partial[:0]
	}
}

// appendCapped keeps one byte past maxText, by which plainText knows that more was offered.
func appendCapped(dst, text []byte) []byte {
	return append(dst, text[:min(len(text), maxText+1-len(dst))]...)
}

// plainText makes a guest's bytes one short line of printable UTF-8, whatever handler or terminal shows it.
func plainText(text string) string {
	var b strings.Builder
	for i := 0; i < len(text); {
		c, size := utf8.DecodeRuneInString(text[i:])
		if i+size > maxText || len(text) > maxText && !utf8.FullRuneInString(text[i:]) {
			b.WriteString("...")
			break
		}
		if c != utf8.RuneError && unicode.IsPrint(c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[i:i+size]), `"`))
		}
		i += size
	}
	return b.String()
}
