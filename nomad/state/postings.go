package state

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-memdb"
)

// A posting index is for keys that many rows share, such as the node of an allocation.
//
// An index of go-memdb is a radix tree with a leaf for each row, which costs some 450
// bytes and is written again whenever the row is. A posting index is a go-memdb table
// with one row for each key, its [postingList], and costs 8 bytes for each row listed.

// postingIndex adds a posting index with one key for each row.
func (t *Table[T]) postingIndex(name string, key func(*T) string) *Index[T] {
	index := t.index(name, key)
	index.postings = Key(t.name, name)
	return index
}

// postingList lists the rows that share a key. Like any row, it is never changed.
type postingList[T any] struct {
	key string
	// pages holds the rows in the table's order. None is empty. A change copies only its
	// page and this slice, so the 100,000 members of a sweep are not copied when one ends.
	pages [][]*T
}

// maxPage is enough for all the allocations of most nodes and jobs.
const maxPage = 128

func (x *Index[T]) postingSchema() *memdb.TableSchema {
	key := primaryIndexer[postingList[T]](func(list *postingList[T]) string { return list.key })
	return &memdb.TableSchema{
		Name:    x.postings,
		Indexes: map[string]*memdb.IndexSchema{primary: {Name: primary, Unique: true, Indexer: key}},
	}
}

// postingList returns the stored list for a key, or nil.
func (x *Index[T]) postingList(txn *memdb.Txn, key string) *postingList[T] {
	list, _ := must(txn.First(x.postings, primary, key)).(*postingList[T])
	return list
}

// allListed yields every stored row, in the order of the index.
func (x *Index[T]) allListed(v version) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for list := range scan[postingList[T]](v, x.postings, primary) {
			for row := range list.rows() {
				if !yield(row) {
					return
				}
			}
		}
	}
}

// rows yields the rows of a list, which may be nil.
func (list *postingList[T]) rows() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		if list == nil {
			return
		}
		for _, page := range list.pages {
			for _, row := range page {
				if !yield(row) {
					return
				}
			}
		}
	}
}

// changedLists returns the index's lists as the written rows leave them, both in key order.
// It reads from before, because reading the transaction would slow its writes.
func (b *buffer[T]) changedLists(before version, index *Index[T], written []keyedRow[T]) []*postingList[T] {
	changes := map[string][]keyedRow[T]{}
	for _, w := range written {
		if stored := b.rows[w.key].stored; stored != nil {
			index.keys(stored, func(key string) { changes[key] = append(changes[key], keyedRow[T]{key: w.key}) })
		}
		if w.row != nil {
			index.keys(w.row, func(key string) {
				// Most rows keep their key. Then the row takes the place of its removal.
				if n := len(changes[key]); n > 0 && changes[key][n-1].key == w.key {
					changes[key][n-1] = w
					return
				}
				changes[key] = append(changes[key], w)
			})
		}
	}
	lists := make([]*postingList[T], 0, len(changes))
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		list := &postingList[T]{key: key}
		if old := index.postingList(before.read, key); old != nil {
			list.pages = old.pages
		}
		list.pages = b.table.changePages(list.pages, changes[key])
		lists = append(lists, list)
	}
	return lists
}

// storeLists replaces lists of the index, and deletes those that have become empty.
func (x *Index[T]) storeLists(txn *memdb.Txn, lists []*postingList[T]) {
	for _, list := range lists {
		if len(list.pages) == 0 {
			must(0, txn.Delete(x.postings, list))
			continue
		}
		must(0, txn.Insert(x.postings, list))
	}
}

// changePages returns pages with the changes applied, which are in key order. It
// shares the pages that no change falls in.
func (t *Table[T]) changePages(pages [][]*T, changes []keyedRow[T]) [][]*T {
	if len(pages) == 0 {
		pages = [][]*T{nil}
	}
	changed := make([][]*T, 0, len(pages))
	for len(changes) > 0 {
		// The next change falls in the last page that starts at or before its key, or else in the first.
		at, starts := slices.BinarySearchFunc(pages[1:], changes[0].key, func(page []*T, key string) int {
			return strings.Compare(t.key(page[0]), key)
		})
		if starts {
			at++
		}
		within := len(changes)
		if at+1 < len(pages) {
			within, _ = slices.BinarySearchFunc(changes, t.key(pages[at+1][0]), func(c keyedRow[T], key string) int {
				return strings.Compare(c.key, key)
			})
		}
		changed = append(changed, pages[:at]...)
		changed = appendPages(changed, t.changePage(pages[at], changes[:within]))
		pages, changes = pages[at+1:], changes[within:]
	}
	return append(changed, pages...)
}

// changePage returns a copy of a page with the changes applied. It may be of any length.
func (t *Table[T]) changePage(page []*T, changes []keyedRow[T]) []*T {
	changed := make([]*T, 0, len(page)+len(changes))
	for _, change := range changes {
		at, listed := slices.BinarySearchFunc(page, change.key, func(row *T, key string) int {
			return strings.Compare(t.key(row), key)
		})
		changed = append(changed, page[:at]...)
		if change.row != nil {
			changed = append(changed, change.row)
		}
		if listed {
			at++
		}
		page = page[at:]
	}
	return append(changed, page...)
}

// appendPages adds rows as one page, or if they are too many as half-full ones, which
// leaves each room to grow.
func appendPages[T any](pages [][]*T, rows []*T) [][]*T {
	if len(rows) == 0 {
		return pages
	}
	if len(rows) <= maxPage {
		return append(pages, rows)
	}
	for page := range slices.Chunk(rows, maxPage/2) {
		// Pages that shared an array would keep each other's replaced rows in memory.
		pages = append(pages, slices.Clone(page))
	}
	return pages
}
