package topic

import (
	"cmp"
	"slices"
	"strings"
)

// Keyed is a value that an Index can hold. A filter holds at most one value per key.
type Keyed interface{ Key() uint64 }

// Index maps filters to values, and finds those that select a name in time that grows
// with the name's depth and not with the number of filters. The zero value is empty.
type Index[V Keyed] struct{ root node[V] }

// A node's label is one or more levels: a chain that does not branch is one node, so a
// filter costs one node or two however deep it is. Children are keyed by their first level.
type node[V Keyed] struct {
	label    string
	values   []V // ascending by key
	children map[string]*node[V]
}

// Put adds a value under a valid filter and returns the one with the same key that it replaced.
func (x *Index[V]) Put(filter string, value V) (old V, replaced bool) {
	n := x.root.descend(filter)
	i, found := n.search(value.Key())
	if found {
		old, n.values[i] = n.values[i], value
	} else {
		n.values = slices.Insert(n.values, i, value)
	}
	return old, found
}

// Remove takes the value with the given key from under a filter.
func (x *Index[V]) Remove(filter string, key uint64) { x.root.remove(filter, key) }

// Empty reports whether the index holds nothing.
func (x *Index[V]) Empty() bool { return len(x.root.children) == 0 }

// Match appends the values of each filter that selects name, one ascending list
// per filter. The lists belong to the index and are valid until it changes.
func (x *Index[V]) Match(lists [][]V, name []byte) [][]V {
	if name[0] == '$' {
		level, _, _ := cutLevel(name)
		return x.root.children[string(level)].match(lists, name, true)
	}
	return x.root.matchChildren(lists, name, true)
}

// match consumes the node's label from name; more is false when name has no levels left.
func (n *node[V]) match(lists [][]V, name []byte, more bool) [][]V {
	if n == nil {
		return lists
	}
	for label, labelMore := n.label, true; labelMore; {
		var want string
		if want, label, labelMore = cutText(label); want == "#" {
			return append(lists, n.values)
		}
		if !more {
			return lists
		}
		var level []byte
		if level, name, more = cutLevel(name); want != "+" && want != string(level) {
			return lists
		}
	}
	if !more && len(n.values) > 0 {
		lists = append(lists, n.values)
	}
	return n.matchChildren(lists, name, more)
}

func (n *node[V]) matchChildren(lists [][]V, name []byte, more bool) [][]V {
	if len(n.children) == 0 {
		return lists
	}
	if more {
		level, _, _ := cutLevel(name)
		lists = n.children[string(level)].match(lists, name, true)
		lists = n.children["+"].match(lists, name, true)
	}
	return n.children["#"].match(lists, name, more)
}

// descend returns the node for a path beneath n, making it if need be.
func (n *node[V]) descend(path string) *node[V] {
	first, _, _ := cutText(path)
	child := n.children[first]
	if child == nil {
		return n.adopt(&node[V]{label: strings.Clone(path)})
	}
	shared := sharedLevels(child.label, path)
	if shared < len(child.label) {
		fork := n.adopt(&node[V]{label: child.label[:shared]})
		child.label = child.label[shared+1:]
		fork.adopt(child)
		child = fork
	}
	if shared == len(path) {
		return child
	}
	return child.descend(path[shared+1:])
}

func (n *node[V]) adopt(child *node[V]) *node[V] {
	if n.children == nil {
		n.children = map[string]*node[V]{}
	}
	first, _, _ := cutText(child.label)
	n.children[first] = child
	return child
}

func (n *node[V]) remove(path string, key uint64) {
	first, _, _ := cutText(path)
	child := n.children[first]
	switch {
	case child == nil || sharedLevels(child.label, path) < len(child.label):
		return
	case len(path) > len(child.label):
		child.remove(path[len(child.label)+1:], key)
	default:
		if i, found := child.search(key); found {
			child.values = slices.Delete(child.values, i, i+1)
		}
	}
	switch {
	case len(child.values) > 0:
	case len(child.children) == 0:
		delete(n.children, first)
	case len(child.children) == 1:
		for _, only := range child.children {
			only.label = child.label + "/" + only.label
			n.adopt(only)
		}
	}
}

func (n *node[V]) search(key uint64) (int, bool) {
	return slices.BinarySearchFunc(n.values, key, func(v V, key uint64) int { return cmp.Compare(v.Key(), key) })
}

// sharedLevels returns the length of the whole levels that a and b start with. Their first levels are equal.
func sharedLevels(a, b string) int {
	shared := 0
	for i := 0; ; i++ {
		endA, endB := i == len(a) || a[i] == '/', i == len(b) || b[i] == '/'
		if endA && endB {
			shared = i
		}
		if i == len(a) || i == len(b) || a[i] != b[i] {
			return shared
		}
	}
}

func cutText(path string) (level, rest string, more bool) { return strings.Cut(path, "/") }
