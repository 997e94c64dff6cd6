package state

import (
	"iter"

	"github.com/hashicorp/go-memdb"
)

// Table is a table of go-memdb with the type of its rows. They are ordered by a text key.
type Table[T any] struct {
	name    string
	key     func(*T) string
	indexes []*Index[T]
	// restored, if set, is shown each row of a snapshot before it is stored.
	restored func(*Txn, *T)
}

// Index finds the rows of a table by a second key.
type Index[T any] struct {
	table *Table[T]
	name  string
	keys  func(row *T, yield func(key string))
	// postings names the table that holds a posting index. It is empty for an index of go-memdb's.
	postings string
}

// table is what the database and snapshots need of any [Table].
type table interface {
	schemas() []*memdb.TableSchema
	tableName() string
	each(tx ReadTx, yield func(row any) bool) bool
	save(tx ReadTx, emit func(chunk any) error) error
	load(tx *Txn, chunk []byte) error
}

// tables lists every table. One that is declared is also in snapshots.
var tables []table

func newTable[T any](name string, key func(*T) string) *Table[T] {
	t := &Table[T]{name: name, key: key}
	tables = append(tables, t)
	return t
}

// index adds an index with one key for each row. It costs some 450 bytes a row.
func (t *Table[T]) index(name string, key func(*T) string) *Index[T] {
	return t.multiIndex(name, func(row *T, yield func(string)) { yield(key(row)) })
}

// multiIndex adds an index with any number of keys for each row.
func (t *Table[T]) multiIndex(name string, keys func(*T, func(string))) *Index[T] {
	index := &Index[T]{table: t, name: name, keys: keys}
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
	if row, written := t.buffer(tx).get(key); written {
		return row
	}
	if !tx.version.used[t.name] {
		return nil
	}
	row, _ := must(tx.version.read.First(t.name, primary, key)).(*T)
	return row
}

// KeyOf returns a row's key, which also serves as a pagination token.
func (t *Table[T]) KeyOf(row *T) string { return t.key(row) }

// All returns every row in key order.
func (t *Table[T]) All(r Reader) iter.Seq[*T] { return t.Prefix(r, "") }

// Prefix returns the rows whose key starts with prefix, in key order. Like
// [Index.Find], it gives the rows as they are when the loop starts, so a command
// may write to the table inside it.
func (t *Table[T]) Prefix(r Reader, prefix string) iter.Seq[*T] {
	tx := r.reader()
	tx.watch.add(t.name, "", "")
	return func(yield func(*T) bool) {
		stored := scan[T](tx.version, t.name, primary+"_prefix", prefix)
		t.merge(stored, t.buffer(tx).withPrefix(prefix), yield)
	}
}

// Index returns the Raft index at which the table last changed.
func (t *Table[T]) Index(r Reader) uint64 { return max(1, r.reader().marks.Tables[t.name]) }

// Find returns the rows that have this key, in the table's order.
func (x *Index[T]) Find(r Reader, key string) iter.Seq[*T] {
	tx := r.reader()
	tx.watch.add(x.table.name, x.name, key)
	return func(yield func(*T) bool) {
		x.table.merge(x.stored(tx.version, key), x.table.buffer(tx).withIndexKey(x, key), yield)
	}
}

// stored yields the rows that have this key, without those of a running transaction.
func (x *Index[T]) stored(v version, key string) iter.Seq[*T] {
	if !v.used[x.table.name] {
		return func(func(*T) bool) {}
	}
	if x.postings != "" {
		return x.postingList(v.read, key).rows()
	}
	return scan[T](v, x.table.name, x.name, key)
}

// put inserts or replaces a row, which must not be changed afterwards.
func (t *Table[T]) put(tx *Txn, row *T) { t.replace(tx, t.Get(tx, t.key(row)), row) }

// replace is put for a caller that has the stored row, or knows there is none.
func (t *Table[T]) replace(tx *Txn, old, row *T) {
	t.write(tx, t.key(row), old, row)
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
	t.write(tx, t.key(row), t.Get(tx, t.key(row)), nil)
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
