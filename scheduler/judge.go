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

// judge attempts pending workloads for one question, such as "job why", each class at most once.
type judge struct {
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

func (c *Cycle) newJudge() *judge {
	return &judge{Cycle: c, heads: map[string]blockingHead{}, waits: map[classTurn]explain.Wait{}}
}

// waitOf returns what a workload would wait for if it were attempted now.
func (j *judge) waitOf(w *model.Workload) explain.Wait {
	wait := j.newWait(w)
	if !wait.Pending || wait.Fault != "" || j.s.state.Job(w.Key()) == nil {
		return wait
	}
	if cq := j.s.queue.ClusterQueue(wait.Queue.Name); cq != nil && cq.Strict() {
		head := j.blockingHead(cq)
		switch n := head.nomination; {
		case n == nil:
		case n.Workload.Key() == w.Key():
			wait.Forecast = head.forecast
		case j.s.queue.Compare(cq, n.Workload, w) < 0:
			wait.Head, wait.Forecast = n.Workload, head.forecast
		}
	}
	if wait.Head != nil && wait.Forecast == nil {
		return wait
	}

	turn := classTurn{behind: wait.Head != nil}
	if entry := j.s.queue.Pending(w.Key()); entry != nil && entry.Workload == w {
		turn.class = entry.Class
	}
	if known, ok := j.waits[turn]; ok && turn.class != nil {
		wait.Nomination, wait.Nodes = known.Nomination, known.Nodes
		return wait
	}
	if turn.behind {
		wait.Nomination = j.s.engine.NominateBehind(w, &admission.Memo{}, wait.Forecast)
		j.answer(wait.Nomination.Candidates())
	} else {
		wait.Nomination = j.nominateWithNodes(w)
	}
	if n := wait.Nomination; n.Viable() {
		n.UnderClaims(j.strictHeads(n.Queue.Root, n.Queue))
		n.Candidate() // which finds the obstacles that come after nodes
	}
	short := j.shortOf[wait.Nomination.Unschedulable]
	wait.Nodes = explain.LackOfNodes(j.s.view, wait.Nomination.Unschedulable, short.failed, short.levels)
	j.waits[turn] = wait
	return wait
}

func (j *judge) nominateWithNodes(w *model.Workload) *admission.Nomination {
	n := j.s.engine.Nominate(w, &admission.Memo{})
	if n.Viable() {
		j.answer(n.Candidates())
	}
	return n
}

func (j *judge) blockingHead(cq *queue.ClusterQueue) blockingHead {
	head, known := j.heads[cq.Name]
	if known {
		return head
	}
	for _, entry := range j.s.queue.ClassHeads(cq) {
		next := blockingHead{nomination: j.nominateWithNodes(entry.Workload)}
		if !next.nomination.Viable() && stepsAside(next.nomination) {
			continue
		}
		if cq.Strategy == model.Backfill && next.nomination.Candidate() == nil {
			next.forecast = j.forecast(entry.Workload, &admission.Memo{})
		}
		if next.forecast == nil || !next.forecast.Never {
			head = next
			break
		}
	}
	j.heads[cq.Name] = head
	return head
}

// strictHeads returns the nominations of the heads of the strict queues below a node, but for one queue's.
func (j *judge) strictHeads(node, except *quota.Node) []*admission.Nomination {
	var heads []*admission.Nomination
	for _, child := range node.Children {
		heads = append(heads, j.strictHeads(child, except)...)
	}
	if node.Queue == nil || node == except || !node.Queue.Strict() {
		return heads
	}
	if cq := j.s.queue.ClusterQueue(node.Name); cq != nil && j.blockingHead(cq).nomination != nil {
		heads = append(heads, j.blockingHead(cq).nomination)
	}
	return heads
}
