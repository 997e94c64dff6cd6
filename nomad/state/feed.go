package state

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Change is one row before and after a command. Each is a pointer to the table's
// row type, or nil if the row did not exist.
type Change struct {
	Index         uint64
	Before, After any
	// Actor is who asked for the command, or nil.
	Actor *model.Actor
}

// Batch is one link of the change feed: a transaction, and the state after it.
// The store keeps only the latest, so the feed costs nothing without readers. A
// reader keeps alive all that it has yet to read, and so must keep up or let go.
type Batch struct {
	Tx      ReadTx
	Changes []Change
	// Collected has the jobs whose deletion was garbage collection, and not a purge.
	Collected []*jobstate.Record
	// Restored means that the state was replaced by a snapshot. There are no
	// Changes, and whatever was derived from earlier batches must be rebuilt.
	Restored bool

	done chan struct{}
	next *Batch
}

// Subscribe returns the latest batch. Read its Tx, and then follow Next.
func (s *Store) Subscribe() *Batch { return s.head.Load() }

// Followed is closed once there is a next batch.
func (b *Batch) Followed() <-chan struct{} { return b.done }

// Next returns the batch after this one, or nil if there is none yet.
func (b *Batch) Next() *Batch {
	select {
	case <-b.done:
		return b.next
	default:
		return nil
	}
}

func (s *Store) publish(b *Batch) {
	s.directory.follow(b)
	last := s.head.Swap(b)
	last.next = b
	close(last.done)
}
