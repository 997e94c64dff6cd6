// Package state is the replicated state machine: its tables, the commands that
// change them, snapshots and the change feed.
//
// Invariants:
//   - Every table is in go-memdb. Only a transaction's own writes are anywhere else.
//   - Applying is deterministic. Time and randomness arrive in the [Entry], no
//     configuration is read, and map order decides nothing.
//   - A Raft batch is one transaction, and batches differ between replicas, so
//     nothing is rolled back: a command validates before it writes.
//   - Rows are immutable and shared. Copy one before changing it.
//   - Counts change in the same transaction as the rows that they count.
package state

import (
	"errors"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// Errors that commands wrap.
var (
	ErrNotFound = errors.New("not found")
	ErrConflict = errors.New("conflict")
	ErrInvalid  = errors.New("invalid request")
)

// Result is what applying a command returns.
type Result struct {
	Index uint64
	// EvalID is the evaluation that the command made for its caller.
	EvalID string `cbor:",omitempty"`
	// Value is the ID of what the command created, if its caller cannot know it.
	Value    string           `cbor:",omitempty"`
	Rejected []plan.Rejection `cbor:",omitempty"`
	// Changes says what became of each object of a queue's configuration.
	Changes []model.QueueChange `cbor:",omitempty"`
	Err     error               `cbor:"-"`
}

// Store holds the state. It is a [raft.BatchingFSM].
type Store struct {
	head    atomic.Pointer[Batch]
	watches watches
	decoder Decoder // Raft applies from one goroutine

	directory directory

	mu          sync.Mutex // serializes writers
	idempotency idempotencyCache
	groups      likeGroups
	workloads   likeWorkloads
}

// marks are the indexes that describe one version of the state.
type marks struct {
	Index    uint64
	LastPlan uint64
	Tables   map[string]uint64 // when each last changed
	// LastJobNumber is no row of a table, which every submission would have to write.
	LastJobNumber uint64 `cbor:",omitempty"`
}

// blankStore returns a store that has no state yet.
func blankStore() *Store {
	return &Store{idempotency: newIdempotencyCache(), groups: newLikeGroups(), workloads: newLikeWorkloads()}
}

// New returns a store that holds what a new cluster starts with.
func New() *Store {
	s := blankStore()
	tx := s.begin(emptyVersion(tables), marks{})
	seedDefaults(tx)
	s.head.Store(tx.finish())
	return s
}

// Read returns the current state. It never changes, and needs no closing.
func (s *Store) Read() ReadTx { return s.head.Load().Tx }

// Fork returns an independent store that starts from the given state, for dry runs.
func Fork(from ReadTx) *Store {
	s := blankStore()
	s.head.Store(s.begin(from.version, *from.marks).finish())
	return s
}

// Execute applies one entry at the next index, without Raft. It serves forks,
// simulations and tests.
func (s *Store) Execute(e Entry) Result {
	return s.apply([]indexedEntry{{s.Read().Index() + 1, e}})[0]
}

// Apply implements [raft.FSM]. It returns a [Result].
func (s *Store) Apply(log *raft.Log) any { return s.ApplyBatch([]*raft.Log{log})[0] }

// ApplyBatch implements [raft.BatchingFSM]. It panics on an entry that it cannot
// read: going on without it would let this replica drift from the others.
func (s *Store) ApplyBatch(logs []*raft.Log) []any {
	entries := make([]indexedEntry, len(logs))
	for i, log := range logs {
		entries[i].index = log.Index
		if log.Type != raft.LogCommand {
			continue
		}
		var err error
		if entries[i].Entry, err = s.decoder.Decode(log.Data); err != nil {
			panic(fmt.Errorf("cannot apply Raft entry %d: %w", log.Index, err))
		}
	}
	replies := make([]any, len(logs))
	for i, result := range s.apply(entries) {
		replies[i] = result
	}
	return replies
}

type indexedEntry struct {
	index uint64
	Entry
}

func (s *Store) apply(entries []indexedEntry) []Result {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.Read()
	tx := s.begin(last.version, *last.marks)
	results := make([]Result, len(entries))
	for i, e := range entries {
		tx.marks.Index = e.index
		if e.Command == nil {
			continue
		}
		if earlier, ok := s.idempotency.find(e.Seed); ok {
			results[i] = earlier
			continue
		}
		results[i] = tx.run(e.Entry)
		if results[i].Err == nil {
			s.idempotency.add(e.Seed, results[i])
		}
	}
	batch := tx.finish()
	s.publish(batch)
	s.watches.notify(batch.Tx.Index(), tx.touched)
	return results
}

func (s *Store) begin(v version, from marks) *Txn {
	from.Tables = maps.Collect(maps.All(from.Tables))
	return &Txn{ReadTx: ReadTx{version: v, marks: &from, buffers: buffers{}}, groups: s.groups, workloads: s.workloads}
}

func (tx *Txn) finish() *Batch {
	after := ReadTx{version: tx.version.with(tx.buffers), marks: tx.marks}
	return &Batch{Tx: after, Changes: tx.changes, Collected: tx.collected, done: make(chan struct{})}
}
