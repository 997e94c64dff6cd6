package state

import (
	"encoding/binary"
	"iter"
	"slices"
	"strings"

	"github.com/google/btree"
)

// version holds every [tree] as of one transaction. Versions share all that has not
// changed between them, and one that owns no tree is safe for concurrent readers.
type version []slot

type slot struct {
	tree any // a *btree.BTreeG of the tree's entries, or nil while there are none
	// owned means that nothing else sees the tree, so it may be changed in place.
	owned bool
}

// tree names an ordered set of rows by its place in a [version].
type tree[T any] int

// treeCount is the length of a version. It is final once the tables are declared.
var treeCount int

func newTree[T any]() tree[T] {
	treeCount++
	return tree[T](treeCount - 1)
}

func emptyVersion() version { return make(version, treeCount) }

// next returns a version to write to, which starts as the frozen v.
func (v version) next() version { return slices.Clone(v) }

// freeze ends the writing of v.
func (v version) freeze() {
	for i := range v {
		v[i].owned = false
	}
}

// degree weighs depth against the size of nodes: a transaction copies each node that it changes.
const degree = 16

type entry[T any] struct {
	// head repeats the start of key, which settles most comparisons without a cache miss.
	head uint64
	key  string
	row  *T
}

func newEntry[T any](key string, row *T) entry[T] {
	var head [8]byte
	copy(head[:], key)
	return entry[T]{binary.BigEndian.Uint64(head[:]), key, row}
}

func (a entry[T]) less(b entry[T]) bool {
	if a.head != b.head {
		return a.head < b.head
	}
	return a.key < b.key
}

func (t tree[T]) in(v version) *btree.BTreeG[entry[T]] {
	entries, _ := v[t].tree.(*btree.BTreeG[entry[T]])
	return entries
}

func (t tree[T]) writable(v version) *btree.BTreeG[entry[T]] {
	switch entries := t.in(v); {
	case entries == nil:
		v[t] = slot{btree.NewG(degree, entry[T].less), true}
	case !v[t].owned:
		// Clone writes to its receiver, which forks may be cloning too.
		v[t] = slot{edit(entries).Clone(), true}
	}
	return t.in(v)
}

// get returns the row with this key, or nil.
func (t tree[T]) get(v version, key string) *T {
	entries := t.in(v)
	if entries == nil {
		return nil
	}
	found, _ := entries.Get(newEntry[T](key, nil))
	return found.row
}

// set stores a row, and returns the one that it replaces, or nil.
func (t tree[T]) set(v version, key string, row *T) *T {
	old, _ := t.writable(v).ReplaceOrInsert(newEntry(key, row))
	return old.row
}

// remove returns the row that had this key, or nil.
func (t tree[T]) remove(v version, key string) *T {
	old, _ := t.writable(v).Delete(newEntry[T](key, nil))
	return old.row
}

// prefixed iterates over the rows whose keys start with prefix, as they are when
// the loop starts, so a command may write to the tree inside it.
func (t tree[T]) prefixed(v version, prefix string) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		entries := t.in(v)
		if entries == nil {
			return
		}
		if v[t].owned {
			v[t].owned = false
			defer func() { v[t].owned = v[t].owned || t.in(v) == entries }()
		}
		entries.AscendGreaterOrEqual(newEntry[T](prefix, nil), func(e entry[T]) bool {
			return strings.HasPrefix(e.key, prefix) && yield(e.row)
		})
	}
}
