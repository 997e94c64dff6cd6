package state

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"github.com/hashicorp/raft"
)

// A snapshot is the format version, a header, chunks of rows, and a chunk with
// no table that proves it complete.
type (
	snapshotHeader struct {
		Marks    marks
		Receipts []cachedResult
	}
	chunk[Rows any] struct {
		Table string
		Rows  Rows
	}
)

const rowsPerChunk = 1024

type snapshot struct {
	tx      ReadTx
	results []cachedResult
}

// Snapshot implements [raft.FSM].
func (s *Store) Snapshot() (raft.FSMSnapshot, error) { return s.snapshot(), nil }

// Save writes a snapshot of the current state.
func (s *Store) Save(w io.Writer) error { return s.snapshot().write(w) }

func (s *Store) snapshot() snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return snapshot{s.Read(), s.idempotency.list()}
}

func (s snapshot) Release() {}

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.write(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (s snapshot) write(w io.Writer) error {
	if _, err := w.Write([]byte{FormatVersion}); err != nil {
		return err
	}
	out := encoding.NewEncoder(w)
	if err := out.Encode(snapshotHeader{*s.tx.marks, s.results}); err != nil {
		return err
	}
	for _, t := range tables {
		name := t.tableName()
		if err := t.save(s.tx, func(rows any) error { return out.Encode(chunk[any]{name, rows}) }); err != nil {
			return fmt.Errorf("saving %s: %w", name, err)
		}
	}
	return out.Encode(chunk[any]{})
}

// Restore implements [raft.FSM]. It changes nothing unless the whole snapshot is sound.
func (s *Store) Restore(r io.ReadCloser) error {
	defer r.Close()
	fresh := blankStore()
	batch, err := fresh.read(bufio.NewReader(r))
	if err != nil {
		return fmt.Errorf("cannot read the snapshot: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idempotency = fresh.idempotency
	s.publish(batch)
	s.watches.notifyAll()
	return nil
}

func (s *Store) read(r *bufio.Reader) (*Batch, error) {
	version, err := r.ReadByte()
	if err != nil {
		return nil, errors.New("it is empty")
	}
	if err := checkFormat(version); err != nil {
		return nil, err
	}
	in := decoding.NewDecoder(r)
	var header snapshotHeader
	if err := in.Decode(&header); err != nil {
		return nil, fmt.Errorf("its header is damaged: %w", err)
	}
	for _, cached := range header.Receipts {
		s.idempotency.add(cached.Seed, cached.Result)
	}
	tx := s.begin(emptyVersion(tables), header.Marks)
	for {
		var next chunk[cbor.RawMessage]
		if err := in.Decode(&next); err != nil {
			return nil, fmt.Errorf("it is cut short or damaged: %w", err)
		}
		if next.Table == "" {
			batch := tx.finish()
			batch.Restored = true
			return batch, nil
		}
		i := slices.IndexFunc(tables, func(t table) bool { return t.tableName() == next.Table })
		if i < 0 {
			return nil, fmt.Errorf("its table %q is from a newer release; upgrade this server", next.Table)
		}
		if err := tables[i].load(tx, next.Rows); err != nil {
			return nil, fmt.Errorf("its %s are damaged: %w", next.Table, err)
		}
	}
}

func (t *Table[T]) save(tx ReadTx, emit func(any) error) error {
	return inChunks(t.All(tx), func(rows []*T) error { return emit(rows) })
}

func (t *Table[T]) load(tx *Txn, data []byte) error {
	var rows []*T
	if err := decoding.Unmarshal(data, &rows); err != nil {
		return err
	}
	return t.restore(tx, rows)
}

// restore inserts rows that come from outside, and so may lack what their keys are made of.
func (t *Table[T]) restore(tx *Txn, rows []*T) (err error) {
	defer func() {
		if problem := recover(); problem != nil {
			err = fmt.Errorf("a row is incomplete: %v", problem)
		}
	}()
	for _, row := range rows {
		if t.restored != nil {
			t.restored(tx, row)
		}
		for _, index := range t.indexes {
			index.keys(row, func(string) {}) // so that it panics here, and not when the buffer is flushed
		}
		t.write(tx, t.key(row), nil, row)
	}
	return nil
}

func inChunks[T any](rows iter.Seq[*T], emit func([]*T) error) error {
	pending := make([]*T, 0, rowsPerChunk)
	for row := range rows {
		pending = append(pending, row)
		if len(pending) == rowsPerChunk {
			if err := emit(pending); err != nil {
				return err
			}
			pending = pending[:0]
		}
	}
	if len(pending) == 0 {
		return nil
	}
	return emit(pending)
}
