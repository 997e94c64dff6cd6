package state

import (
	"iter"
	"maps"

	"github.com/hashicorp/go-memdb"
)

// version is the database as of one transaction. It never changes, shares with
// other versions all that they have in common, and is safe for concurrent readers.
type version struct {
	db   *memdb.MemDB
	read *memdb.Txn
	// used has the tables that have ever been written. Each submission looks into a dozen that
	// many clusters never use, and a look into go-memdb allocates five times even then.
	used map[string]bool
}

func versionOf(db *memdb.MemDB, used map[string]bool) version {
	return version{db, db.Txn(false), used}
}

func emptyVersion(of []table) version {
	schema := &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{}}
	for _, t := range of {
		for _, s := range t.schemas() {
			schema.Tables[s.Name] = s
		}
	}
	return versionOf(must(memdb.NewMemDB(schema)), map[string]bool{})
}

// with returns the version that results from a transaction's writes.
//
// It writes to a snapshot of the database. That leaves this version as it is, and
// turns off go-memdb's own watches, for which it would compare whole trees after
// each large transaction. Blocking queries are served by [watches] instead.
func (v version) with(writes buffers) version {
	if len(writes) == 0 {
		return v
	}
	db := v.db.Snapshot()
	txn := db.Txn(true)
	used := v.used
	for table, buffer := range writes {
		buffer.flush(v, txn)
		if !used[table] {
			used = maps.Clone(used)
			used[table] = true
		}
	}
	txn.Commit()
	return versionOf(db, used)
}

// scan yields the stored rows that have a key of an index, or without a key all of them.
func scan[T any](v version, table, index string, key ...any) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		found := must(v.read.Get(table, index, key...))
		for row := found.Next(); row != nil; row = found.Next() {
			if !yield(row.(*T)) {
				return
			}
		}
	}
}

// schemas describes the table, and those that hold its posting indexes.
func (t *Table[T]) schemas() []*memdb.TableSchema {
	indexes := map[string]*memdb.IndexSchema{
		primary: {Name: primary, Unique: true, Indexer: primaryIndexer[T](t.key)},
	}
	schemas := []*memdb.TableSchema{{Name: t.name, Indexes: indexes}}
	for _, index := range t.indexes {
		if index.postings != "" {
			schemas = append(schemas, index.postingSchema())
			continue
		}
		indexes[index.name] = &memdb.IndexSchema{Name: index.name, AllowMissing: true, Indexer: secondaryIndexer[T](index.keys)}
	}
	return schemas
}

// terminated returns a key as the radix trees hold it.
func terminated(key string) []byte {
	bytes := make([]byte, 0, len(key)+len(terminator))
	bytes = append(bytes, key...)
	return append(bytes, terminator...)
}

type primaryIndexer[T any] func(*T) string

func (key primaryIndexer[T]) FromObject(row any) (bool, []byte, error) {
	return true, terminated(key(row.(*T))), nil
}

func (primaryIndexer[T]) FromArgs(args ...any) ([]byte, error) {
	return terminated(args[0].(string)), nil
}

func (primaryIndexer[T]) PrefixFromArgs(args ...any) ([]byte, error) {
	return []byte(args[0].(string)), nil
}

type secondaryIndexer[T any] func(*T, func(string))

func (keys secondaryIndexer[T]) FromObject(row any) (found bool, values [][]byte, err error) {
	keys(row.(*T), func(key string) { values = append(values, terminated(key)) })
	return values != nil, values, nil
}

func (secondaryIndexer[T]) FromArgs(args ...any) ([]byte, error) {
	return terminated(args[0].(string)), nil
}
