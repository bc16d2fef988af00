package bridge

import (
	"errors"
	"fmt"
	"time"

	"github.com/sluicemq/sluice/core"
)

// suspicion finds the message that makes an upstream hang up.
//
// When two links in a row are cut with the same message the oldest unanswered, messages go one at a time, each link first
// standing idle to show that it holds. A message that two such links die on is skipped for a later one, the witness. If the
// upstream takes that and then hangs up on the suspect again, the suspect is set aside. So neither a bad link nor an
// upstream that hangs up on everything sets anything aside.
type suspicion struct {
	lane *lane
	seq  core.Seq
	// careful is how many more messages go one at a time.
	careful int
	// strikes counts the careful links that died on the suspect.
	strikes  int
	struckAt time.Time
	// A witness that is taken has got ahead of the suspect, which may yet be innocent. So each
	// one that fails doubles the strikes before the next, which is one message further on.
	witnesses, witnessAt int
	skipping             bool
	waiting              bool // for the time to try the suspect again
	vouched              bool
	linked               time.Time
}

const (
	provingTime   = time.Second
	strikesToSkip = 2
	// suspectRate, in bytes a second, bounds the traffic of trying a suspect over and over.
	suspectRate = 100
)

// searching reports whether the next link is likely to settle something, so that it is not worth backing off.
func (s *suspicion) searching() bool {
	return s.careful > 0 && s.strikes <= 2*strikesToSkip && s.witnesses <= 1
}

func (s *suspicion) room(f *forwarder, l *lane) int {
	switch {
	case s.careful == 0:
		return mostFlights
	case f.unanswered > 0 || s.waiting && l == s.lane:
		return 0
	case time.Since(s.linked) < provingTime:
		f.lookAgain(s.linked.Add(provingTime))
		return 0
	default:
		return 1
	}
}

// prepare skips the suspect, or stops doing so.
func (s *suspicion) prepare(f *forwarder) {
	l := s.lane
	if s.strikes < strikesToSkip || f.unanswered > 0 {
		return
	}
	if len(l.flights) == 0 || l.flights[0].seq != s.seq {
		f.rewindLane(l)
		*s = suspicion{linked: s.linked} // it has expired, or been dropped
		return
	}
	witness, wait := s.strikes >= s.witnessAt, time.Duration(l.flights[0].size)*time.Second/suspectRate
	if witness {
		wait = max(wait, f.bridge.options.RetryMax)
	}
	skip := !s.vouched && time.Since(s.struckAt) < wait
	if skip {
		f.lookAgain(s.struckAt.Add(wait))
	}
	if s.waiting = skip && !witness; skip == s.skipping || s.waiting {
		return
	}
	f.rewindLane(l)
	for s.skipping = skip; skip && l.sent < min(1+s.witnesses, len(l.flights)); l.sent++ {
		l.flights[l.sent].state = skipped
	}
}

// taken notes that the upstream has a message.
func (s *suspicion) taken(l *lane, seq core.Seq) {
	switch {
	case s.lane == l && s.seq == seq:
		*s = suspicion{careful: max(s.careful-1, 0), linked: s.linked}
	case s.strikes >= strikesToSkip:
		s.vouched = true
	case s.lane == nil:
		s.careful = max(s.careful-1, 0)
	}
}

// blame looks at how a link ended.
func (f *forwarder) blame(cause error) {
	s := &f.suspicion
	vouched, skipping := s.vouched, s.skipping
	s.vouched, s.skipping, s.waiting = false, false, false
	var in *lane
	var oldest *flight
	for _, l := range f.lanes {
		if fl := l.oldest(); fl != nil && fl.state == unanswered && (oldest == nil || fl.order < oldest.order) {
			in, oldest = l, fl
		}
	}
	const promptly = 10 * time.Second
	if oldest == nil || !errors.Is(cause, ErrHungUp) || time.Since(in.progress) > promptly+f.transit(oldest.size) {
		return
	}
	switch same := in == s.lane && oldest.seq == s.seq; {
	case !same && skipping:
		s.witnesses, s.witnessAt = s.witnesses+1, 2*s.strikes
	case !same:
		*s = suspicion{lane: in, seq: oldest.seq, careful: s.careful, strikes: min(s.careful, 1), struckAt: time.Now()}
	case s.careful == 0:
		s.careful = f.unanswered
	case vouched:
		oldest.state, oldest.refusal = refused, fmt.Errorf("the upstream hangs up whenever it is sent this message: %w", cause)
		f.unanswered, f.bytes, f.refused = f.unanswered-1, f.bytes-oldest.size, f.refused+1
		if f.putAside(in, oldest) == nil {
			*s = suspicion{}
		}
	default:
		s.strikes, s.struckAt = s.strikes+1, time.Now()
	}
}
