package config

import (
	"errors"
	"slices"
	"strings"

	"github.com/sluicemq/sluice/core/topic"
)

// Rewrite replaces the start of a topic: Local with Remote in what is forwarded, and the reverse in what is received.
type Rewrite struct{ Local, Remote string }

// MaxPriorities is how many filters a bridge's priority may list.
const MaxPriorities = 5

var errSpace = errors.New("a space at either end counts as part of the topic; remove it")

func readFilters(t *table, key string, check func(filter string) error) []string {
	var filters []string
	for _, e := range t.list(key, "site/#") {
		err := check(e.text)
		if err == nil && e.text != strings.TrimSpace(e.text) {
			err = errSpace
		}
		if err != nil {
			t.failAt(e.line, "%s: %q is not a usable topic filter: %v", key, e.text, err)
		}
		filters = append(filters, e.text)
	}
	return filters
}

const sharePrefix = "$share/"

func checkLocal(filter string) error {
	if strings.HasPrefix(filter, sharePrefix) {
		return errors.New("a bridge forwards every match and cannot share them; remove $share/ and the group")
	}
	return topic.CheckFilter(filter)
}

func readReceive(t *table, upstreams []Upstream) []string {
	return readFilters(t, "receive", func(filter string) error {
		group, _, err := topic.SplitShare(filter)
		if group != "" && anyOf(upstreams, Scheme.Link) {
			return errors.New("the Sluice link has no shared subscriptions; remove $share/ and the group")
		}
		return err
	})
}

func readPriority(t *table) []string {
	filters := readFilters(t, "priority", checkLocal)
	if len(filters) > MaxPriorities {
		t.fail("priority", "priority lists %d filters; keep it to %d, or move the most urgent to alarms", len(filters), MaxPriorities)
	}
	return filters
}

// checkTopic checks a topic, or the start of one.
func checkTopic(t *table, key, name string) bool {
	err := topic.CheckName([]byte(name))
	if err == nil && name != strings.TrimSpace(name) {
		err = errSpace
	}
	if err != nil {
		t.fail(key, "%s = %q cannot be in a topic: %v", key, name, err)
	}
	return err == nil
}

func readStatusTopic(t *table) string {
	name, ok := t.text("status_topic")
	if ok {
		checkTopic(t, "status_topic", name)
	}
	return name
}

// readRewrites returns the rules in the order they are tried, prefix last.
func readRewrites(t *table) []Rewrite {
	const example = `{ local = "site/", remote = "gw7/site/" }`
	var rules []Rewrite
	add := func(at *table, key, what string, rule Rewrite) {
		if slices.ContainsFunc(rules, rule.hiddenBy) {
			at.fail(key, "%s never applies, because an earlier rule fits all that it does; put the narrower rule first, or remove one", what)
		}
		rules = append(rules, rule)
	}
	t.eachItem("rewrite", "a list of rules, as in ["+example+"]", t.label+": rewrite", func(item *table) {
		side := func(key string) (string, bool) {
			if !item.has(key) {
				item.fail(key, "%s is missing; write a rule as %s", key, example)
			}
			text, ok := typed[string](item, key, "text in quotes")
			return text, ok && (text == "" || checkTopic(item, key, text))
		}
		local, localOK := side("local")
		if remote, ok := side("remote"); ok && localOK {
			add(item, "local", "this rule", Rewrite{local, remote})
		}
	})
	switch prefix, ok := t.text("prefix"); {
	case !ok || !checkTopic(t, "prefix", prefix):
	case !strings.HasSuffix(prefix, "/"):
		t.fail("prefix", "prefix = %q would run into each topic's first level; write %q", prefix, prefix+"/")
	default:
		add(t, "prefix", "prefix", Rewrite{Remote: prefix})
	}
	return rules
}

// hiddenBy reports whether an earlier rule takes all of r's topics, in both directions.
func (r Rewrite) hiddenBy(earlier Rewrite) bool {
	return strings.HasPrefix(r.Local, earlier.Local) && strings.HasPrefix(r.Remote, earlier.Remote)
}
