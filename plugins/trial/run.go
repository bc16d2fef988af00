package trial

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"reflect"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/sluicemq/sluice/core"
	"github.com/sluicemq/sluice/core/stage"
	"github.com/sluicemq/sluice/plugins"
)

// Trial is a plugin to try.
type Trial struct {
	// Spec's Logger is not used.
	Spec plugins.Spec
	// StateQuota is in bytes.
	StateQuota int
	// Above DefaultMemory and DefaultCode, where they are not zero, Run says which setting to raise.
	DefaultMemory, DefaultCode int64
}

// Expected is all that should come out, in order.
type Expected struct {
	// Name is the file's.
	Name    string
	Samples []Sample
}

var errNoSamples = errors.New("there are no samples")

// Run writes to out what the plugin does with each sample, as it comes. It is an error
// if a call fails, or if what comes out differs from expected, which may be nil.
func (t Trial) Run(out io.Writer, samples iter.Seq2[Sample, error], expected *Expected) (err error) {
	r := transcript{out: out, expected: expected, counts: map[string]int{}}
	t.Spec.Logger, t.Spec.LogAll = slog.New(&r.log), true
	plugin, err := plugins.Load(t.Spec)
	r.showLog("init")
	if err != nil {
		return err
	}
	d := newDriver(plugin, t.StateQuota, r.record)
	for sample, unreadable := range samples {
		if err = cmp.Or(unreadable, r.err); err != nil {
			break
		}
		d.feed(&sample)
		d.flush()
	}
	if err == nil {
		d.finish()
	}
	r.advise("memory", plugin.Stats().MemoryBytes, t.DefaultMemory)
	r.advise("code", plugin.Footprint(), t.DefaultCode)
	err = errors.Join(err, plugin.Close())
	switch {
	case err != nil:
		return err
	case !d.started:
		return errNoSamples
	default:
		return r.conclude()
	}
}

// transcript shows outcomes, and compares what comes out with what is expected.
type transcript struct {
	out    io.Writer
	err    error // of the first write that failed
	log    logBook
	counts map[string]int // of the lines shown, by their word

	expected   *Expected
	outputs    int
	difference error // the first, since one missing message shifts all the rest
}

func (r *transcript) line(label, word, text string) {
	r.counts[word]++
	_, err := fmt.Fprintf(r.out, "%4s  %-6s  %s\n", label, word, text)
	r.err = cmp.Or(r.err, err)
}

func (r *transcript) showLog(label string) {
	for _, text := range r.log.lines {
		r.line(label, "log", text)
	}
	r.log.lines = r.log.lines[:0]
}

func (r *transcript) advise(setting string, used, byDefault int64) {
	if byDefault > 0 && used > byDefault {
		r.line("", "note", fmt.Sprintf(`it needs more than the default: under [[plugin]], set %s = "%dMiB" or more`, setting, (used-1)>>20+1))
	}
}

func (r *transcript) record(o outcome) {
	emit := "emit"
	switch {
	case o.sample == nil && o.err == nil && len(o.emitted)+len(r.log.lines) == 0:
		return
	case o.sample == nil:
		r.line("", "tick", time.UnixMilli(int64(o.time)).UTC().Format(time.RFC3339Nano))
	default:
		word := "drop"
		switch {
		case o.err != nil:
			word = "fail"
		case o.verdict == stage.Pass:
			word = "pass"
		case len(o.emitted) == 1 && !o.stateful:
			word, emit = "change", "to"
		}
		r.line(strconv.Itoa(o.sample.Line), word, show(&o.sample.Message))
	}
	r.showLog("")
	for i := range o.emitted {
		r.line("", emit, show(&o.emitted[i])+showAttributes(&o.emitted[i]))
		r.compare(&o.emitted[i])
	}
	if o.err != nil {
		r.line("", "error", printable(o.err.Error()))
	} else if o.verdict == stage.Pass {
		r.compare(&o.sample.Message)
	}
}

func (r *transcript) compare(got *core.Message) {
	r.outputs++
	switch e := r.expected; {
	case e == nil || r.difference != nil:
	case r.outputs > len(e.Samples):
		r.difference = fmt.Errorf("%s: output %d was not expected\n   got  %s", e.Name, r.outputs, show(got))
	default:
		if want := &e.Samples[r.outputs-1]; !bytes.Equal(got.Topic, want.Topic) || !samePayload(got.Payload, want.Payload) {
			r.difference = fmt.Errorf("%s:%d: output %d differs\n  want  %s\n   got  %s", e.Name, want.Line, r.outputs, show(&want.Message), show(got))
		}
	}
}

// samePayload overlooks JSON's spacing and the order of its keys.
func samePayload(a, b []byte) bool {
	decode := func(payload []byte) (value any, ok bool) {
		decoder := json.NewDecoder(bytes.NewReader(payload))
		decoder.UseNumber()
		ok = utf8.Valid(payload) && json.Valid(payload) && decoder.Decode(&value) == nil
		return value, ok
	}
	if bytes.Equal(a, b) {
		return true
	}
	first, firstOK := decode(a)
	second, secondOK := decode(b)
	return firstOK && secondOK && reflect.DeepEqual(first, second)
}

func (r *transcript) conclude() error {
	if e := r.expected; e != nil && r.difference == nil && r.outputs < len(e.Samples) {
		want := &e.Samples[r.outputs]
		r.difference = fmt.Errorf("%s:%d: output %d never came\n  want  %s", e.Name, want.Line, r.outputs+1, show(&want.Message))
	}
	var matched string
	if r.expected != nil && r.difference == nil {
		matched = "; the output is as expected"
	}
	n := r.counts
	_, err := fmt.Fprintf(r.out, "%d passed, %d dropped, %d changed, %d emitted, %d failed%s\n", n["pass"], n["drop"], n["change"], n["emit"], n["error"], matched)
	var failed error
	if n["error"] > 0 {
		failed = fmt.Errorf("the plugin failed in %d of its calls", n["error"])
	}
	return errors.Join(cmp.Or(r.err, err), failed, r.difference)
}
