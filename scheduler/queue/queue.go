// Package queue is the only place where jobs wait. It keeps their order, and
// decides when each is worth another attempt. It never picks quota or nodes.
//
// The one [Queue] holds every waiting job. Each queue that users configure is a [ClusterQueue] in it.
//
// A job can wait in three ways:
//   - Ready: something has happened to it, and the next cycle will reconcile it.
//     Timers and awaited allocations make jobs ready.
//   - Unschedulable: some of its members found no node.
//   - Pending: its workload waits for admission, in a local queue.
//
// Unschedulable and pending jobs are grouped into equivalence classes of jobs that
// ask for the same. Only the head of a class is attempted, since the others would
// fail as it does. So the cost of a cycle grows with the classes, not with the jobs in them.
//
// Waking is level-triggered. A failed attempt blocks its class with a [Failure]: the
// versions of what the attempt read. [Queue.Wake] retries the classes whose versions
// have moved. So code that frees something need not know who waits for it.
//
// Invariants, verified by [Queue.Check]:
//   - A class is never empty, and is either active or blocked.
//   - A blocked class is registered with every source that its failure read.
package queue

import (
	"cmp"
	"time"

	"github.com/google/btree"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/heaps"
)

// Queue is for one goroutine at a time.
type Queue struct {
	ready  *heaps.Keyed[model.JobKey, *Work]
	timers *heaps.Keyed[model.JobKey, timer]
	// awaited lists, for each stopping allocation, the jobs with a held allocation that waits for it.
	awaited map[string][]Rank
	// turns counts the times that a large job has given way to others.
	turns int64

	// unschedulable has a job's first entry; the rest follow from that.
	unschedulable        map[model.JobKey]*Entry
	unschedulableClasses map[string]*Class

	routes  Routes
	pending map[model.JobKey]*Entry
	locals  map[localKey]*localQueue
	queues  map[string]*ClusterQueue
	// active are the queues that may have a head to attempt.
	active map[*ClusterQueue]bool
	// stalled has the blocked head of each inactive queue whose order may change.
	stalled map[*ClusterQueue]*Entry

	// watched has the values of watches again. Each cycle goes through them several
	// times, and with a thousand cohorts a map is too slow for that.
	watches map[Source]*watch
	watched []*watch
	retries *heaps.Keyed[*Class, time.Time]
	// foundBySweep counts the jobs that started although no version had moved.
	foundBySweep int

	// spare recycles the nodes of all the B-trees.
	spare *btree.FreeListG[*Entry]
}

// New returns an empty queue.
func New(routes Routes) *Queue {
	return &Queue{
		ready:                heaps.New[model.JobKey](func(a, b *Work) int { return a.Compare(b.Rank) }),
		timers:               heaps.New[model.JobKey](compareTimers),
		awaited:              map[string][]Rank{},
		unschedulable:        map[model.JobKey]*Entry{},
		unschedulableClasses: map[string]*Class{},
		routes:               routes,
		pending:              map[model.JobKey]*Entry{},
		locals:               map[localKey]*localQueue{},
		queues:               map[string]*ClusterQueue{},
		active:               map[*ClusterQueue]bool{},
		stalled:              map[*ClusterQueue]*Entry{},
		watches:              map[Source]*watch{},
		retries:              heaps.New[*Class](time.Time.Compare),
		spare:                btree.NewFreeListG[*Entry](btree.DefaultFreeListSize),
	}
}

// Rank is a job's place in an order: highest priority first, then lowest Since,
// then lowest Index.
type Rank struct {
	Priority int
	// Since is when a workload joined its queue, in Unix nanoseconds. For other work
	// it is zero until the job gives way to others with [Queue.Yield].
	Since int64
	// Index is the Raft index of the job's submission.
	Index uint64
	Job   model.JobKey
}

// Compare is negative if r goes first.
func (r Rank) Compare(other Rank) int {
	switch {
	case r.Priority != other.Priority:
		return cmp.Compare(other.Priority, r.Priority)
	case r.Since != other.Since:
		return cmp.Compare(r.Since, other.Since)
	case r.Index != other.Index:
		return cmp.Compare(r.Index, other.Index)
	default:
		return r.Job.Compare(other.Job)
	}
}

// Work is a ready job, with the evaluations that reconciling it will answer.
type Work struct {
	Rank
	Evals []string
}

// Push makes a job ready. If it is ready already, the two are merged.
func (q *Queue) Push(w Work) {
	if old, ok := q.ready.Get(w.Job); ok {
		w.Evals = append(old.Evals, w.Evals...)
		w.Priority = max(old.Priority, w.Priority)
		w.Since = old.Since
	}
	q.ready.Set(w.Job, &w)
}

// Peek returns the first ready job.
func (q *Queue) Peek() (Work, bool) {
	_, w, ok := q.ready.First()
	if !ok {
		return Work{}, false
	}
	return *w, true
}

// Pop removes and returns the first ready job.
func (q *Queue) Pop() (Work, bool) {
	w, ok := q.Peek()
	if ok {
		q.ready.Delete(w.Job)
	}
	return w, ok
}

// DropReady forgets the ready jobs.
func (q *Queue) DropReady() {
	for q.ready.Len() > 0 {
		q.Pop()
	}
}

// Yield returns the work ranked behind all other work of its priority.
func (q *Queue) Yield(w Work) Work {
	q.turns++
	w.Since = q.turns
	return w
}

type timer struct {
	at time.Time
	Rank
}

func compareTimers(a, b timer) int { return cmp.Or(a.at.Compare(b.at), a.Compare(b.Rank)) }

// SetTimer makes a job ready at a time, in place of any earlier timer.
func (q *Queue) SetTimer(job Rank, at time.Time) { q.timers.Set(job.Job, timer{at, job}) }

// StopTimer cancels a job's timer, if it has one.
func (q *Queue) StopTimer(job model.JobKey) { q.timers.Delete(job) }

// Await makes a job ready when [Queue.AllocEnded] is called for the allocation.
func (q *Queue) Await(job Rank, allocID string) {
	q.awaited[allocID] = append(q.awaited[allocID], job)
}

// AllocEnded makes the jobs ready that await an allocation.
func (q *Queue) AllocEnded(allocID string) {
	for _, job := range q.awaited[allocID] {
		q.Push(Work{Rank: job})
	}
	delete(q.awaited, allocID)
}

// HasWork reports whether a job is ready, or a queue has a head to attempt.
func (q *Queue) HasWork() bool { return q.ready.Len() > 0 || len(q.active) > 0 }

// NextTimer returns when time alone will next wake something, or zero for never.
func (q *Queue) NextTimer() time.Time {
	_, first, hasTimer := q.timers.First()
	_, retryAt, hasRetry := q.retries.First()
	if !hasTimer || hasRetry && retryAt.Before(first.at) {
		return retryAt
	}
	return first.at
}
