package state

import (
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-memdb"
)

// buffers holds what a transaction has written, by table, until it ends.
//
// A write transaction of go-memdb copies each tree node that it changes once, but
// forgets its copies whenever the index is read. Commands alternate reads and
// writes, so every write would copy its whole path again. Buffered, a row that a
// batch changes five times is also inserted only once.
type buffers map[string]interface {
	flush(before version, txn *memdb.Txn)
}

// buffer is one table's part of [buffers]. A nil buffer is an empty one.
type buffer[T any] struct {
	table *Table[T]
	rows  map[string]bufferedRow[T]
	// touched lists, for each key of an index, the rows that have it or had it. Few
	// transactions look up what they have written, so an index is added on first use.
	touched map[*Index[T]]map[string][]string
}

// bufferedRow is a row before and after the transaction. Either may be nil.
type bufferedRow[T any] struct{ stored, row *T }

// keyedRow is a row that takes the place of the stored one with its key. A nil row only hides that.
type keyedRow[T any] struct {
	key string
	row *T
}

func (t *Table[T]) buffer(tx ReadTx) *buffer[T] {
	b, _ := tx.buffers[t.name].(*buffer[T])
	return b
}

// write buffers a row in place of the old one, and tells nobody. Either may be nil.
func (t *Table[T]) write(tx *Txn, key string, old, row *T) {
	b := t.buffer(tx.ReadTx)
	if b == nil {
		b = &buffer[T]{table: t, rows: map[string]bufferedRow[T]{}}
		tx.buffers[t.name] = b
	}
	entry, written := b.rows[key]
	if !written {
		entry.stored = old
	}
	entry.row = row
	b.rows[key] = entry
	for index := range b.touched {
		b.file(index, key, entry)
	}
}

func (b *buffer[T]) get(key string) (row *T, written bool) {
	if b == nil {
		return nil, false
	}
	entry, written := b.rows[key]
	return entry.row, written
}

// withPrefix returns the written rows whose key starts with prefix, in key order.
func (b *buffer[T]) withPrefix(prefix string) []keyedRow[T] {
	if b == nil {
		return nil
	}
	var found []keyedRow[T]
	for key, entry := range b.rows {
		if strings.HasPrefix(key, prefix) {
			found = append(found, keyedRow[T]{key, entry.row})
		}
	}
	slices.SortFunc(found, func(a, b keyedRow[T]) int { return strings.Compare(a.key, b.key) })
	return found
}

// withIndexKey returns the written rows that have a key of an index, in the table's
// order. Those that have lost it are among them, as nil.
func (b *buffer[T]) withIndexKey(index *Index[T], indexKey string) []keyedRow[T] {
	if b == nil {
		return nil
	}
	if b.touched[index] == nil {
		b.addIndex(index)
	}
	keys := b.touched[index][indexKey]
	slices.Sort(keys)
	keys = slices.Compact(keys)
	b.touched[index][indexKey] = keys

	found := make([]keyedRow[T], len(keys))
	for i, key := range keys {
		found[i].key = key
		row := b.rows[key].row
		if row == nil {
			continue
		}
		index.keys(row, func(has string) {
			if has == indexKey {
				found[i].row = row
			}
		})
	}
	return found
}

func (b *buffer[T]) addIndex(index *Index[T]) {
	if b.touched == nil {
		b.touched = map[*Index[T]]map[string][]string{}
	}
	b.touched[index] = map[string][]string{}
	for key, entry := range b.rows {
		b.file(index, key, entry)
	}
}

func (b *buffer[T]) file(index *Index[T], key string, entry bufferedRow[T]) {
	touched := b.touched[index]
	for _, row := range []*T{entry.stored, entry.row} {
		if row != nil {
			index.keys(row, func(indexKey string) { touched[indexKey] = append(touched[indexKey], key) })
		}
	}
}

// manyRows is how many rows it takes before a second goroutine saves more time than it costs.
const manyRows = 256

// flush writes in key order, so that neighbours find their common path copied already.
func (b *buffer[T]) flush(before version, txn *memdb.Txn) {
	sorted := b.withPrefix("")
	// Making the posting lists takes as long as inserting the rows, and needs no transaction.
	lists := make([][]*postingList[T], len(b.table.indexes))
	var listing sync.WaitGroup
	for i, index := range b.table.indexes {
		switch {
		case index.postings == "":
		case len(sorted) < manyRows:
			lists[i] = b.changedLists(before, index, sorted)
		default:
			listing.Go(func() { lists[i] = b.changedLists(before, index, sorted) })
		}
	}

	for _, written := range sorted {
		if written.row != nil {
			must(0, txn.Insert(b.table.name, written.row))
		} else if stored := b.rows[written.key].stored; stored != nil {
			must(0, txn.Delete(b.table.name, stored))
		}
	}

	listing.Wait()
	for i, index := range b.table.indexes {
		index.storeLists(txn, lists[i])
	}
}

// merge yields the stored rows with the written ones among them, or in their place.
func (t *Table[T]) merge(stored iter.Seq[*T], written []keyedRow[T], yield func(*T) bool) {
	// next yields the first of written, unless it is a deletion, and reports whether to go on.
	next := func() bool {
		row := written[0].row
		written = written[1:]
		return row == nil || yield(row)
	}
	for row := range stored {
		replaced := false
		for len(written) > 0 && written[0].key <= t.key(row) {
			replaced = written[0].key == t.key(row)
			if !next() {
				return
			}
		}
		if !replaced && !yield(row) {
			return
		}
	}
	for len(written) > 0 && next() {
	}
}
