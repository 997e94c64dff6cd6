package scheduler

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file finds out what a workload waits for. A real cycle reads that from its class's
// last attempt. A question attempts it anew, since an advisor has made no attempts.

// newWait returns all that can be told of a workload without an attempt.
func (c *Cycle) newWait(w *model.Workload) explain.Wait {
	wait := explain.Wait{Workload: w, Pending: workload.IsPending(w)}
	if w.Admission != nil {
		wait.Queue = c.s.engine.Queue(w.Admission.Queue)
	}
	if wait.Pending {
		wait.Queue, _ = c.s.engine.Route(w.LocalQueueKey())
		wait.Fault = c.s.engine.Fault(w.LocalQueueKey())
	}
	return wait
}

// lastWait returns what a workload waits for, by the last attempt at its class.
func (c *Cycle) lastWait(w *model.Workload) explain.Wait {
	wait, entry := c.newWait(w), c.s.queue.Pending(w.Key())
	if entry == nil || wait.Fault != "" {
		return wait
	}
	if cq := c.s.queue.QueueOf(entry); cq.Strict() {
		if head := c.s.queue.Head(cq); head != nil && c.s.queue.Compare(cq, head.Workload, w) < 0 {
			wait.Head = head.Workload
			if f := c.s.engine.Promised(cq.Name); f != nil && f.Head.Key() == head.Job {
				wait.Forecast = f
			}
		}
	}
	if entry.Class.Blocked() {
		memo := memoOf(entry)
		if memo.nodesClause == "" {
			memo.nodesClause = explain.LackOfNodes(c.s.view, memo.last.Unschedulable, memo.short.failed, memo.short.levels)
		}
		wait.Nomination, wait.Nodes = memo.last, memo.nodesClause
	}
	return wait
}

// inquiry attempts pending workloads for one question, such as "job why", each class at most once.
type inquiry struct {
	*Cycle
	heads map[string]blockingHead // by queue
	waits map[classTurn]explain.Wait
}

// blockingHead is the first workload of a strict queue that does not step aside, if it has one.
type blockingHead struct {
	nomination *admission.Nomination
	forecast   *admission.Forecast // if it is the blocked head of a backfill queue
}

type classTurn struct {
	class  *queue.Class
	behind bool
}

func (c *Cycle) newInquiry() *inquiry {
	return &inquiry{Cycle: c, heads: map[string]blockingHead{}, waits: map[classTurn]explain.Wait{}}
}

// waitOf returns what a workload would wait for if it were attempted now.
func (q *inquiry) waitOf(w *model.Workload) explain.Wait {
	wait := q.newWait(w)
	if !wait.Pending || wait.Fault != "" || q.s.state.Job(w.Key()) == nil {
		return wait
	}
	if cq := q.s.queue.ClusterQueue(wait.Queue.Name); cq != nil && cq.Strict() {
		head := q.blockingHead(cq)
		switch n := head.nomination; {
		case n == nil:
		case n.Workload.Key() == w.Key():
			wait.Forecast = head.forecast
		case q.s.queue.Compare(cq, n.Workload, w) < 0:
			wait.Head, wait.Forecast = n.Workload, head.forecast
		}
	}
	if wait.Head != nil && wait.Forecast == nil {
		return wait
	}

	turn := classTurn{behind: wait.Head != nil}
	if entry := q.s.queue.Pending(w.Key()); entry != nil && entry.Workload == w {
		turn.class = entry.Class
	}
	if known, ok := q.waits[turn]; ok && turn.class != nil {
		wait.Nomination, wait.Nodes = known.Nomination, known.Nodes
		return wait
	}
	if turn.behind {
		wait.Nomination = q.s.engine.NominateBehind(w, &admission.Memo{}, wait.Forecast)
		q.tryOnNodes(wait.Nomination.Candidates())
	} else {
		wait.Nomination = q.nominateWithNodes(w)
	}
	if n := wait.Nomination; n.Viable() {
		n.UnderClaims(q.strictHeads(n.Queue.Root, n.Queue))
		n.Candidate() // which finds the obstacles that come after nodes
	}
	short := q.shortOf[wait.Nomination.Unschedulable]
	wait.Nodes = explain.LackOfNodes(q.s.view, wait.Nomination.Unschedulable, short.failed, short.levels)
	q.waits[turn] = wait
	return wait
}

func (q *inquiry) nominateWithNodes(w *model.Workload) *admission.Nomination {
	n := q.s.engine.Nominate(w, &admission.Memo{})
	if n.Viable() {
		q.tryOnNodes(n.Candidates())
	}
	return n
}

func (q *inquiry) blockingHead(cq *queue.ClusterQueue) blockingHead {
	head, known := q.heads[cq.Name]
	if known {
		return head
	}
	for _, entry := range q.s.queue.ClassHeads(cq) {
		next := blockingHead{nomination: q.nominateWithNodes(entry.Workload)}
		if !next.nomination.Viable() && stepsAside(next.nomination) {
			continue
		}
		if cq.Strategy == model.Backfill && next.nomination.Candidate() == nil {
			next.forecast = q.forecast(entry.Workload, &admission.Memo{})
		}
		if next.forecast == nil || !next.forecast.Never {
			head = next
			break
		}
	}
	q.heads[cq.Name] = head
	return head
}

// strictHeads returns the nominations of the heads of the strict queues below a node, but for one queue's.
func (q *inquiry) strictHeads(node, except *quota.Node) []*admission.Nomination {
	var heads []*admission.Nomination
	for _, child := range node.Children {
		heads = append(heads, q.strictHeads(child, except)...)
	}
	if node.Queue == nil || node == except || !node.Queue.Strict() {
		return heads
	}
	if cq := q.s.queue.ClusterQueue(node.Name); cq != nil && q.blockingHead(cq).nomination != nil {
		heads = append(heads, q.blockingHead(cq).nomination)
	}
	return heads
}
