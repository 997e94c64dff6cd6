// Package history keeps a usage record of every run of every allocation, on each
// server's disk, and answers questions about them.
//
// It follows the state's change feed, so the state machine never waits for it. What
// Raft must not forget passes through [History.Checkpoint] and [History.Export].
//
// Invariants:
//   - An allocation has at most one record, and writing it again replaces it. So a log
//     may be replayed over a history that is ahead of it, and nothing counts twice.
//   - The totals of a day are the sum of the records' parts in that day, and change in
//     the transaction that changes a record.
//   - An answer is of one moment: a run is either in the state or has a record.
//   - Memory does not grow with the number of records.
package history

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.etcd.io/bbolt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// History is one server's copy. It is safe for concurrent use.
type History struct {
	path string // empty if nothing is to outlast the process

	mu sync.Mutex
	db *bbolt.DB
	// cursor is the last batch of the feed that has been read, and pending what has yet
	// to be written for it and for those before.
	cursor  *state.Batch
	pending []write
	// metering spares each batch the question whether it is [metered]: once one is, so are all after it.
	metering bool
	progress
}

// progress is how far a history has come. Its file holds this too.
type progress struct {
	// begun says that what the state held when recording began has been taken over.
	begun bool
	// covered is the index of the last checkpoint.
	covered uint64
}

// write is one change to the database.
type write func(tables) error

// Open opens or creates the history at path, which from now on follows the store. With
// an empty path it is temporary.
func Open(path string, store *state.Store) (*History, error) {
	db, reached, err := openDatabase(path)
	if err != nil {
		return nil, err
	}
	h := &History{path: path, db: db, progress: reached}
	h.Follow(store)
	return h, nil
}

// Close releases the file. What was not yet written is still in the Raft log.
func (h *History) Close() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.db.Close()
}

// Follow turns to another store.
func (h *History) Follow(store *state.Store) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.cursor != nil {
		h.readFeed()
	}
	h.cursor, h.metering = store.Subscribe(), false
	h.beginIfDue()
}

const (
	// gathering is how long changes wait, so that a burst of short jobs shares pages and syncs.
	gathering = 500 * time.Millisecond
	// retryPause follows a failure, such as a full disk.
	retryPause = 5 * time.Second
	// writesPerTransaction bounds the pages that bbolt holds in memory.
	writesPerTransaction = 4096
)

// Run writes changes as they come, and deletes records older than keep, until ctx ends.
func (h *History) Run(ctx context.Context, keep time.Duration, log hclog.Logger) {
	expiry := time.NewTicker(min(time.Hour, max(keep, time.Second)))
	defer expiry.Stop()
	for ctx.Err() == nil {
		followed, err := h.sync()
		if err != nil {
			log.Error("cannot write usage records; they stay in the Raft log until that works", "error", err)
			pace.Sleep(ctx, retryPause)
			continue
		}
		select {
		case <-ctx.Done():
		case <-followed:
			pace.Sleep(ctx, gathering)
		case <-expiry.C:
			if err := h.Expire(ctx, time.Now(), keep); err != nil {
				log.Error("cannot delete old usage records", "error", err)
			}
		}
	}
}

// Sync returns once all that the store has applied so far is on disk.
func (h *History) Sync() error {
	_, err := h.sync()
	return err
}

// sync also returns a channel that is closed when there is more to do.
func (h *History) sync() (followed <-chan struct{}, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err = h.catchUp()
	return h.cursor.Followed(), err
}

// catchUp holds the lock.
func (h *History) catchUp() error {
	h.readFeed()
	for len(h.pending) > 0 {
		count := min(len(h.pending), writesPerTransaction)
		if err := h.update(h.pending[:count]...); err != nil {
			return err
		}
		clear(h.pending[:count])
		h.pending = h.pending[count:]
	}
	h.pending = nil
	return nil
}

// update holds the lock.
func (h *History) update(writes ...write) (err error) {
	defer h.catchDamage(&err)()
	return h.db.Update(func(tx *bbolt.Tx) error {
		defer releasePages(tx)
		t := tablesOf(tx)
		for _, write := range writes {
			if err := write(t); err != nil {
				return err
			}
		}
		return t.storeTotals()
	})
}

// readFeed turns the batches that have come into writes. It holds the lock.
func (h *History) readFeed() {
	for batch := h.cursor.Next(); batch != nil; batch = batch.Next() {
		h.cursor = batch
		h.metering = h.metering || metered(batch.Tx)
		if !h.metering {
			continue
		}
		h.beginIfDue()
		for _, change := range batch.Changes {
			h.note(batch.Tx, change)
		}
		for _, job := range batch.Collected {
			h.keepSpec(batch.Tx, job)
		}
	}
}

// metered reports whether usage is recorded yet. During an upgrade from a release that
// kept none, all servers begin at the same entry.
func metered(tx state.ReadTx) bool { return state.Cluster(tx).Format > 1 }

func (h *History) note(tx state.ReadTx, change state.Change) {
	if after, ok := change.After.(*model.Allocation); ok {
		before, _ := change.Before.(*model.Allocation)
		h.noteAlloc(tx, before, after)
		return
	}
	if change.After != nil {
		return
	}
	switch deleted := change.Before.(type) {
	case *jobstate.Record: // if it was collected and not purged, its own spec follows
		h.dropSpec(deleted.Key())
	case *model.FinishedJob:
		if key := (model.JobKey{Namespace: deleted.Namespace, ID: deleted.ID}); !hasFinished(tx, key) {
			h.dropSpec(key)
		}
	}
}

func (h *History) noteAlloc(tx state.ReadTx, before, after *model.Allocation) {
	hadEnded := before != nil && before.Ended()
	switch {
	case hadEnded && !after.Ended(): // it was lost, and its node is back
		identity := identityOf(after)
		h.pending = append(h.pending, func(t tables) error { return t.remove(identity) })
	case !after.Ended():
	case !hadEnded, before.RunSpan() != after.RunSpan(), before.ClientStatus != after.ClientStatus:
		h.record(recordOf(tx, after, time.Time{}))
	}
}

// record has a record written, unless it is nil.
func (h *History) record(r *model.UsageRecord) {
	if r != nil {
		h.pending = append(h.pending, func(t tables) error { return t.put(r) })
	}
}

// view calls read with the records and the state as of one moment.
func (h *History) view(read func(tables, state.ReadTx) error) (err error) {
	defer h.catchDamage(&err)()
	tx, current, err := h.beginRead()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // a read has nothing to undo
	defer releasePages(tx)
	return read(tablesOf(tx), current)
}

func (h *History) beginRead() (*bbolt.Tx, state.ReadTx, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.catchUp(); err != nil {
		return nil, state.ReadTx{}, fmt.Errorf("writing usage records: %w", err)
	}
	tx, err := h.db.Begin(false)
	return tx, h.cursor.Tx, err
}
