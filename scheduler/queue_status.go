package scheduler

import (
	"errors"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
)

// Queues answers questions about the queues, until the scheduler is next used.
type Queues struct {
	*explain.Queues
	inquiry *inquiry
}

// Queues returns the queues as of a state that the scheduler has observed.
func (s *Scheduler) Queues(st State, now time.Time) *Queues {
	return &Queues{Queues: explain.NewQueues(s.engine, s.queue.PendingByUser), inquiry: s.newDryCycle(st, now).newInquiry()}
}

// Pending returns the first workloads that wait in a queue, up to limit.
func (q *Queues) Pending(name string, limit int) []model.PendingWorkload {
	s := q.inquiry.s
	defer s.rollback()
	cq := s.queue.ClusterQueue(name)
	if cq == nil {
		return nil
	}
	var waits []explain.Wait
	for _, entry := range s.queue.List(cq, limit) {
		waits = append(waits, q.inquiry.waitOf(entry.Workload))
	}
	return explain.Pending(waits)
}

// Waiting says in one clause what a workload waits for, or nothing if it does not wait.
func (q *Queues) Waiting(w *model.Workload) string {
	defer q.inquiry.s.rollback()
	return q.inquiry.waitOf(w).String()
}

// Check verifies the invariants of the ledger and of the waiting jobs.
func (q *Queues) Check() error {
	s := q.inquiry.s
	return errors.Join(s.engine.Ledger().Check(), s.queue.Check())
}
