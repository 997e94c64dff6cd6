package state

import (
	"fmt"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/ids"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/pure/spending"
)

// ReadTx is one version of the state.
type ReadTx struct {
	version version
	marks   *marks
	watch   *watch  // nil unless it came from [Store.Watch]
	buffers buffers // nil unless it is part of a [Txn]
}

// Reader is a [ReadTx], or the [Txn] of a command.
type Reader interface{ reader() ReadTx }

func (tx ReadTx) reader() ReadTx { return tx }

// Index returns the Raft index of the last entry applied.
func (tx ReadTx) Index() uint64 { return tx.marks.Index }

// LastPlan returns the index of the last plan applied.
func (tx ReadTx) LastPlan() uint64 { return tx.marks.LastPlan }

// Txn is what a command reads and writes through.
type Txn struct {
	ReadTx
	changes   []Change
	collected []*jobstate.Record
	touched   []stripe
	groups    likeGroups
	workloads likeWorkloads

	// These belong to the command being applied.
	now     time.Time
	format1 bool // see [Entry]
	seed    Seed
	origin  *Origin
	ids     *ids.Source
	result  Result
	edits   map[model.JobKey]*jobstate.Record // see editJob
	spent   map[string]*spending.Record       // see charge
	edited  []model.JobKey
}

func (tx *Txn) run(e Entry) Result {
	tx.now, tx.seed, tx.ids, tx.result = e.Time, e.Seed, nil, Result{Index: tx.Index()}
	tx.format1 = e.format1
	tx.origin = e.Origin
	earlier := len(tx.changes)
	err := tx.checkOrigin()
	if err == nil {
		err = e.Command.apply(tx)
	}
	tx.flushJobs()
	tx.flushSpending()
	for i := earlier; e.Origin != nil && i < len(tx.changes); i++ {
		tx.changes[i].Actor = &e.Origin.Actor
	}
	tx.result.Err = err
	return tx.result
}

// newID returns a UUID that is the same on every replica.
func (tx *Txn) newID() string {
	if tx.ids == nil {
		tx.ids = ids.NewSource(tx.seed[:])
	}
	return tx.ids.Next()
}

// edit returns a shallow copy of a row.
func edit[T any](row *T) *T {
	clone := *row
	return &clone
}

// must is for errors that only a mistake in this package can cause.
func must[T any](v T, err error) T {
	if err != nil {
		panic(fmt.Errorf("state: %w", err))
	}
	return v
}
