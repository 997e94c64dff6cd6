package scheduler

import (
	"iter"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file is the admission step of a cycle: it joins quota, from package admission, with nodes, from attempt.go.

// admit admits as many workloads as fit, or as the plan has room for. It goes in
// rounds, each of which takes one head from every queue that has one to attempt.
func (c *Cycle) admit() {
	for !c.planIsFull() {
		c.s.queue.WakeChanged()
		if c.s.queue.HasActive() {
			c.round()
			continue
		}
		hadBlockedHead := c.backfill()
		if !hadBlockedHead {
			break
		}
	}
	for name := range c.toBackfill { // the plan is full
		c.s.queue.Activate(c.s.queue.ClusterQueue(name))
	}
}

// planIsFull reports whether the plan has no room for another admission. Admission has room
// of its own, so that a backlog of other work cannot keep it waiting.
func (c *Cycle) planIsFull() bool { return c.size >= 2*planSize }

// round gives the head of each active queue one turn, after which it is admitted or blocked.
// A head whose nomination an earlier turn has outdated waits for the next round.
func (c *Cycle) round() {
	var heads []*admission.Nomination
	for _, cq := range c.s.queue.Active() {
		if n := c.nominate(cq); n != nil {
			heads = append(heads, n)
		}
	}
	for n := range c.s.engine.NewRound(heads).Turns() {
		if c.planIsFull() {
			return
		}
		admitted := false
		if n.Viable() {
			admitted = c.admitHead(n)
		}
		if !admitted {
			c.block(n)
		}
	}
}

// nominate returns the nomination with which a queue takes part in a round, or nil.
func (c *Cycle) nominate(cq *queue.ClusterQueue) *admission.Nomination {
	for {
		head := c.headOf(cq)
		if head == nil {
			return nil
		}
		n := c.s.engine.Nominate(head.Workload, &memoOf(head).Memo)
		switch {
		case !n.Viable() && cq.Strict() && stepsAside(n):
			c.block(n) // and the next job is the head of this very round
		case n.Obstacle == admission.NoQuota || n.Obstacle == admission.NoFlavor:
			c.block(n) // no order of turns would help it, and it claims nothing
			return nil
		default:
			return n
		}
	}
}

// headOf returns the workload of a queue that is to be attempted. If there is none it
// leaves the queue inactive.
func (c *Cycle) headOf(cq *queue.ClusterQueue) *queue.Entry {
	waiting, engine := c.s.queue, c.s.engine
	head := waiting.Head(cq)
	if head != nil && head.Class.Blocked() && memoOf(head).last.Behind() {
		waiting.Retry(head.Class) // as the head it has more rights than it was turned down with
	}
	if claimant := engine.Claimant(cq.Name); claimant != nil && (head == nil || head.Job != claimant.Key() || !head.Class.Blocked()) {
		engine.DropClaim(cq.Name)
		if entry := waiting.Pending(claimant.Key()); entry != nil {
			waiting.Retry(entry.Class) // to claim again when it is next the head
		}
	}
	switch {
	case head == nil:
		engine.DropForecast(cq.Name)
	case !head.Class.Blocked():
		return head
	case cq.Strategy == model.Backfill:
		c.toBackfill[cq.Name] = true
	}
	waiting.Deactivate(cq)
	return nil
}

// stepsAside reports whether a workload that was turned down lets others pass in a strict queue.
func stepsAside(n *admission.Nomination) bool {
	cannotStartYet := n.Obstacle == admission.NoNodes && n.Unschedulable.Idle
	return n.Obstacle == admission.OverLimit || cannotStartYet || workload.OnlyWidens(n.Workload)
}

// admitHead admits a workload that has quota, if it finds nodes too, and reports whether it did.
// The flavors and victims that quota alone chose usually have nodes, so they are tried first.
// Only if that fails are all the candidates tried on nodes, and the best of them admitted.
func (c *Cycle) admitHead(n *admission.Nomination) bool {
	// Unqueued jobs of a higher priority go first, but only if this workload fits.
	// Otherwise they would overtake the heads that come after it.
	if c.isOutranked(n.Workload) {
		c.tryOnNodes(n.Candidates())
		if !n.Viable() {
			return false
		}
		c.takeUnqueued(n.Workload)
	}
	if !workload.HasArrays(n.Workload) { // whose width is settled only with nodes
		admitted := c.admitCandidate(n)
		if admitted {
			return true
		}
		if n.Obstacle == admission.Releasing {
			return false
		}
	}
	c.tryOnNodes(n.Candidates())
	return c.admitCandidate(n)
}

// tryOnNodes attempts each candidate and rolls the attempt back, so the plan and the view stay
// as they were. The search that yields the candidates reads each answer, and keeps the best.
func (c *Cycle) tryOnNodes(candidates iter.Seq[*admission.Candidate]) {
	for candidate := range candidates {
		mark := c.s.view.Mark()
		c.suppose(candidate)
		c.attempt(candidate)
		c.s.view.Rollback(mark)
		c.s.view.SetTime(c.now)
	}
}

// admitCandidate attempts the candidate that a nomination has settled on. If its members find
// nodes, the attempt goes into the plan. Otherwise it reports false, and the nomination says why.
func (c *Cycle) admitCandidate(n *admission.Nomination) bool {
	candidate := n.Candidate()
	if candidate == nil {
		return false
	}
	mark := c.s.view.Mark()
	d := c.attempt(candidate)
	if candidate.Unschedulable != nil {
		c.s.view.Rollback(mark)
		n.SetUnschedulable(candidate.Unschedulable)
		return false
	}

	job := d.jobPlan.Job
	work, wasReady := c.deferred[job]
	if !wasReady {
		work = queue.Work{Rank: rankOf(d.job)}
		c.s.queue.Started(c.s.queue.Pending(job))
	}
	delete(c.deferred, job)
	c.s.queue.SetUnschedulable(work.Rank, nil)

	for _, w := range d.jobPlan.Workloads {
		c.assume(w)
	}
	c.withdraw(job)
	for _, victim := range candidate.Victims {
		// An array may lose members while a new version waits. The state has yet to show which.
		c.leaveQueue(victim.Workload.Key())
	}
	c.penalties[len(c.Plan.Parts)] = n.Admitted(d.workload)

	d.jobPlan.Evals = work.Evals
	d.jobPlan.Needs = append(d.jobPlan.Needs, c.gaveBack[n.Queue.Root]...)
	c.size++
	c.admissionSize += 1 + d.jobPlan.Size()
	c.addToPlan(d, work)
	return true
}

// assume has the rest of the cycle see a workload as the plan will store it.
func (c *Cycle) assume(w *model.Workload) {
	c.workloads[w.Key()] = w
	c.s.engine.Assume(w)
	c.s.setPending(w.Key(), w)
}

// withdraw keeps a job from being admitted or evicted in the rest of the cycle, because
// its plan has changed what either would have to do.
func (c *Cycle) withdraw(job model.JobKey) {
	c.s.engine.SpareThisCycle(job)
	c.leaveQueue(job)
}

// leaveQueue keeps a job from being admitted in the rest of the cycle.
func (c *Cycle) leaveQueue(job model.JobKey) {
	if c.s.queue.Pending(job) != nil {
		c.s.setPending(job, nil)
		c.s.assumed = append(c.s.assumed, job)
	}
}
