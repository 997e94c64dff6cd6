package state

import (
	"bytes"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/fixture"
)

// specimens is what only tests need of a [Table].
type specimens interface {
	putSpecimen(*Txn) any
	first(ReadTx) any
}

func (t *Table[T]) putSpecimen(tx *Txn) any {
	row := new(T)
	fixture.Fill(row, "cbor")
	if a, ok := any(row).(*model.Allocation); ok {
		a.Job = &model.Job{Namespace: a.Namespace, ID: a.JobID, JobModifyIndex: a.SpecIndex}
	}
	t.put(tx, row)
	return row
}

func (t *Table[T]) first(tx ReadTx) any {
	for row := range t.All(tx) {
		return row
	}
	return nil
}

// writeSpecimens stores one of each command and one row of each table, with every field set.
func writeSpecimens(t *testing.T, dir string) {
	contents := fixture.Record{}
	var log [][]byte
	for _, name := range slices.Sorted(maps.Keys(commandTypes)) {
		command := reflect.New(commandTypes[name]).Interface().(Command)
		fixture.Fill(command, "cbor")
		entry := Entry{Time: time.Date(2030, 1, 1, 0, 0, 0, 1, time.UTC), Seed: Seed{1}, Command: command}
		log = append(log, must(Encode(entry)))
		contents.AddValue("entry "+name, entry)
	}
	s := blankStore()
	tx := s.begin(emptyVersion(tables), marks{Index: 2, LastPlan: 1})
	for _, table := range tables {
		contents.AddValue("table "+table.tableName(), table.(specimens).putSpecimen(tx))
	}
	s.head.Store(tx.finish())
	var result Result
	fixture.Fill(&result, "cbor")
	s.idempotency.add(Seed{1}, result)
	contents.AddValue("header", snapshotHeader{*tx.marks, s.idempotency.list()})

	var snapshot bytes.Buffer
	fixture.Check(t, s.Save(&snapshot))
	fixture.Check(t, os.WriteFile(filepath.Join(dir, "state.bin"), snapshot.Bytes(), 0o644))
	fixture.Check(t, os.WriteFile(filepath.Join(dir, "entries.cbor"), must(encoding.Marshal(log)), 0o644))
	contents.Write(t, filepath.Join(dir, fixture.Contents))
}

func storedEntries(t testing.TB, dir string) (log [][]byte) {
	fixture.Check(t, decoding.Unmarshal(fixture.Read(t, dir, "entries.cbor"), &log))
	return log
}

func TestStoredCommandsAndRowsOpenWhole(t *testing.T) {
	held := fixture.Record{}
	for _, dir := range fixture.All(t, func(dir string) { writeSpecimens(t, dir) }) {
		found, s := fixture.Record{}, New()
		for _, data := range storedEntries(t, dir) {
			entry, err := Decode(data)
			fixture.Check(t, err)
			found.AddValue("entry "+commandNames[reflect.TypeOf(entry.Command)], entry)
		}
		fixture.Check(t, s.Restore(io.NopCloser(bytes.NewReader(fixture.Read(t, dir, "state.bin")))))
		found.AddValue("header", snapshotHeader{*s.Read().marks, s.idempotency.list()})
		for _, table := range tables {
			if row := table.(specimens).first(s.Read()); row != nil {
				found.AddValue("table "+table.tableName(), row)
				held.Add("table "+table.tableName(), dir)
			}
		}
		found.Keeps(t, filepath.Join(dir, fixture.Contents))
		maps.Copy(held, found)
	}

	var needed []string
	for name := range commandTypes {
		needed = append(needed, "entry "+name)
	}
	for _, table := range tables {
		needed = append(needed, "table "+table.tableName())
	}
	if needed = slices.DeleteFunc(needed, func(name string) bool { return held[name] != nil }); len(needed) > 0 {
		t.Errorf("no fixture holds %q; add one with: make fixtures NAME=...", needed)
	}
}
