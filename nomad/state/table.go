package state

import (
	"iter"
	"slices"
)

// Table is a set of rows, ordered by a text key.
type Table[T any] struct {
	name    string
	key     func(*T) string
	rows    tree[T]
	indexes []*Index[T]
	// restored, if set, is shown each row of a snapshot before it is stored.
	restored func(*Txn, *T)
}

// Index finds the rows of a table by a second key.
type Index[T any] struct {
	table *Table[T]
	name  string
	keys  func(row *T, yield func(key string))
	rows  tree[T] // by that key, the terminator and the table's key
}

// table is what snapshots need of any [Table].
type table interface {
	tableName() string
	each(tx ReadTx, yield func(row any) bool) bool
	save(tx ReadTx, emit func(chunk any) error) error
	load(tx *Txn, chunk []byte) error
}

// tables lists every table. One that is declared is also in snapshots.
var tables []table

func newTable[T any](name string, key func(*T) string) *Table[T] {
	t := &Table[T]{name: name, key: key, rows: newTree[T]()}
	tables = append(tables, t)
	return t
}

// index adds an index with one key for each row.
func (t *Table[T]) index(name string, key func(*T) string) *Index[T] {
	return t.multiIndex(name, func(row *T, yield func(string)) { yield(key(row)) })
}

// multiIndex adds an index with any number of keys for each row.
func (t *Table[T]) multiIndex(name string, keys func(*T, func(string))) *Index[T] {
	index := &Index[T]{table: t, name: name, keys: keys, rows: newTree[T]()}
	t.indexes = append(t.indexes, index)
	return index
}

// Key joins the parts of a compound key. Names cannot hold the separator, and it
// sorts before all that they can. Key(namespace, prefix) is a prefix for
// [Table.Prefix].
func Key(first, second string) string { return first + separator + second }

const (
	separator  = "\x01"
	terminator = "\x00" // keeps one key of an index from matching as a prefix of another
	primary    = "id"
)

// Get returns the row with this key, or nil.
func (t *Table[T]) Get(r Reader, key string) *T {
	tx := r.reader()
	tx.watch.add(t.name, primary, key)
	return t.rows.get(tx.version, key)
}

// KeyOf returns a row's key, which also serves as a pagination token.
func (t *Table[T]) KeyOf(row *T) string { return t.key(row) }

// All returns every row in key order.
func (t *Table[T]) All(r Reader) iter.Seq[*T] { return t.Prefix(r, "") }

// Prefix returns the rows whose key starts with prefix, in key order.
func (t *Table[T]) Prefix(r Reader, prefix string) iter.Seq[*T] {
	tx := r.reader()
	tx.watch.add(t.name, "", "")
	return t.rows.prefixed(tx.version, prefix)
}

// Index returns the Raft index at which the table last changed.
func (t *Table[T]) Index(r Reader) uint64 { return max(1, r.reader().marks.Tables[t.name]) }

// Find returns the rows that have this key, in the table's order.
func (x *Index[T]) Find(r Reader, key string) iter.Seq[*T] {
	tx := r.reader()
	tx.watch.add(x.table.name, x.name, key)
	return x.rows.prefixed(tx.version, key+terminator)
}

// put inserts or replaces a row, which must not be changed afterwards.
func (t *Table[T]) put(tx *Txn, row *T) { t.replace(tx, t.Get(tx, t.key(row)), row) }

// replace is put for a caller that has the stored row, or knows there is none.
func (t *Table[T]) replace(tx *Txn, old, row *T) {
	t.store(tx.version, row)
	change := Change{Index: tx.Index(), After: row}
	if old != nil {
		change.Before = old
		t.touch(tx, old)
	}
	t.touch(tx, row)
	tx.changes = append(tx.changes, change)
}

// delete removes a stored row.
func (t *Table[T]) delete(tx *Txn, row *T) {
	id := t.key(row)
	stored := t.rows.remove(tx.version, id)
	for _, index := range t.indexes {
		index.update(tx.version, id, stored, nil)
	}
	t.touch(tx, row)
	tx.changes = append(tx.changes, Change{Index: tx.Index(), Before: row})
}

// touch notes the blocking queries that a change to this row may concern.
func (t *Table[T]) touch(tx *Txn, row *T) {
	if tx.marks.Tables[t.name] != tx.Index() {
		tx.marks.Tables[t.name] = tx.Index()
		tx.touched = append(tx.touched, stripeOf(t.name, "", ""))
	}
	tx.touched = append(tx.touched, stripeOf(t.name, primary, t.key(row)))
	for _, index := range t.indexes {
		index.keys(row, func(key string) { tx.touched = append(tx.touched, stripeOf(t.name, index.name, key)) })
	}
}

// store writes a row to the table and its indexes, and tells nobody.
func (t *Table[T]) store(v version, row *T) {
	id := t.key(row)
	old := t.rows.set(v, id, row)
	for _, index := range t.indexes {
		index.update(v, id, old, row)
	}
}

// update files a row in place of the old one. Either may be nil.
func (x *Index[T]) update(v version, id string, old, row *T) {
	var kept []string
	if row != nil {
		x.keys(row, func(key string) {
			x.rows.set(v, key+terminator+id, row)
			kept = append(kept, key)
		})
	}
	if old != nil {
		x.keys(old, func(key string) {
			if !slices.Contains(kept, key) {
				x.rows.remove(v, key+terminator+id)
			}
		})
	}
}

func (t *Table[T]) tableName() string { return t.name }

// each yields every row, and reports whether it reached the end.
func (t *Table[T]) each(tx ReadTx, yield func(any) bool) bool {
	for row := range t.All(tx) {
		if !yield(row) {
			return false
		}
	}
	return true
}
