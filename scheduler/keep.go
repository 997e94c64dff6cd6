package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
)

// This file keeps small unqueued jobs from starving a large workload. Say a gang has quota
// for 8 GPUs, and jobs of priority 1 take each GPU the moment that it is free. If the gang
// would fit once those have ended, the nodes that it would get are kept for it: jobs of
// lower priority that hold no quota start elsewhere. The nodes are stored in the workload.

// keepSearchPause spaces the searches for one class, since each looks at every allocation.
const keepSearchPause = 5 * time.Second

// keepers are the pending workloads for which nodes are kept.
type keepers struct {
	byJob map[model.JobKey]*model.Workload
	// highest is the highest of their priorities.
	highest int
	// stale says that the state has changed since they were last checked.
	stale bool
	// unqueued counts, by priority, the batch allocations whose job names no queue. Unlike
	// elsewhere, that includes gangs, and jobs that reach a queue by default.
	unqueued map[int]int
}

func newKeepers() keepers {
	return keepers{byJob: map[model.JobKey]*model.Workload{}, unqueued: map[int]int{}}
}

func isUnqueuedBatch(a *model.Allocation) bool {
	return a != nil && !a.Ended() && a.Job.Type == model.JobBatch && a.Job.Queue == ""
}

func (k *keepers) count(a *model.Allocation, sign int) {
	if !isUnqueuedBatch(a) {
		return
	}
	k.unqueued[a.Job.Priority] += sign
	if k.unqueued[a.Job.Priority] == 0 {
		delete(k.unqueued, a.Job.Priority)
	}
}

func (k *keepers) hasUnqueuedBelow(priority int) bool {
	for other := range k.unqueued {
		if other < priority {
			return true
		}
	}
	return false
}

// followKeeper tells the view of a change to the nodes that are kept for a job.
func (s *Scheduler) followKeeper(key model.JobKey) {
	k := &s.keepers
	var now *model.Workload
	if entry := s.queue.Pending(key); entry != nil && len(entry.Workload.KeptNodes) > 0 {
		now = entry.Workload
	}
	before := k.byJob[key]
	switch {
	case before == nil && now == nil:
		return
	case now == nil:
		delete(k.byJob, key)
	case before != nil && before.Priority == now.Priority && slices.Equal(before.KeptNodes, now.KeptNodes):
		return
	default:
		k.byJob[key] = now
		k.stale = true
	}
	k.highest = 0
	priorities := map[string]int{}
	for _, w := range k.byJob {
		k.highest = max(k.highest, w.Priority)
		for _, id := range w.KeptNodes {
			priorities[id] = max(priorities[id], w.Priority)
		}
	}
	s.view.SetKept(priorities)
}

// yieldsAt returns the job's priority if nodes may be kept from it, and otherwise zero.
// System jobs belong on every node, and a gang that has started may go back to its own.
func (d *decision) yieldsAt() int {
	if len(d.s.keepers.byJob) == 0 || d.job == nil {
		return 0
	}
	spec := d.job.Spec()
	priority := spec.Priority
	if d.workload != nil {
		priority = max(d.workload.Priority, 1)
	}
	if priority >= d.s.keepers.highest || spec.Type.PerNode() || !d.holdsNoQuota() || d.workload != nil && !d.admitting {
		return 0
	}
	return priority
}

// keepNodes checks the nodes that are kept, and looks for some for the workloads that have just lacked nodes.
func (c *Cycle) keepNodes() {
	s := c.s
	var seekers []*queue.Entry
	if s.keepers.stale || len(c.Plan.Parts) > 0 {
		for _, job := range slices.SortedFunc(maps.Keys(s.keepers.byJob), model.JobKey.Compare) {
			if entry := s.queue.Pending(job); !c.mayKeep(entry) {
				c.keep(entry, nil)
			} else if !c.fitsOnKept(entry) {
				seekers = append(seekers, entry)
			}
		}
	}
	for _, job := range c.lackNodes {
		entry := s.queue.Pending(job)
		if entry == nil || s.keepers.byJob[job] != nil || !c.mayKeep(entry) {
			continue
		}
		if memo := memoOf(entry); !c.now.Before(memo.soughtNodesAt.Add(keepSearchPause)) {
			memo.soughtNodesAt = c.now
			seekers = append(seekers, entry)
		}
	}
	c.seekNodes(seekers)
	s.keepers.stale = false
	s.queue.WakeChanged()
}

// mayKeep reports whether it is a workload's turn, and some unqueued job could be in its way.
func (c *Cycle) mayKeep(entry *queue.Entry) bool {
	w, waiting := entry.Workload, c.s.queue
	if w.Admission != nil || !c.s.keepers.hasUnqueuedBelow(w.Priority) {
		return false
	}
	if _, open := c.s.engine.Route(w.LocalQueueKey()); !open {
		return false
	}
	cq := waiting.QueueOf(entry)
	return !cq.Strict() || waiting.Head(cq) == entry
}

// isSmallerThan returns the test for the allocations that a workload with kept nodes waits out.
func (c *Cycle) isSmallerThan(w *model.Workload) func(*model.Allocation) bool {
	return func(a *model.Allocation) bool {
		return isUnqueuedBatch(a) && a.Job.Priority < w.Priority && !c.s.engine.HoldsQuota(a)
	}
}

// fitsOnKept reports whether a workload still waits for jobs on its kept nodes, and would fit without those.
func (c *Cycle) fitsOnKept(entry *queue.Entry) bool {
	view := c.s.view
	defer view.Rollback(view.Mark())
	removed := 0
	for _, id := range entry.Workload.KeptNodes {
		if n := view.Node(id); n != nil {
			removed += view.RemoveFunc(n, c.isSmallerThan(entry.Workload))
		}
	}
	return removed > 0 && c.nodesFor(entry) != nil
}

// seekNodes keeps for each workload the nodes that it would get if the unqueued batch
// jobs of lower priority had ended. Lowest priority first, so that none is removed twice.
func (c *Cycle) seekNodes(seekers []*queue.Entry) {
	view := c.s.view
	slices.SortStableFunc(seekers, func(a, b *queue.Entry) int { return cmp.Compare(a.Priority, b.Priority) })
	found := make([][]string, len(seekers))
	mark, cleared := view.Mark(), map[string]bool{}
	for i, entry := range seekers {
		if i == 0 || entry.Priority != seekers[i-1].Priority {
			isSmaller := c.isSmallerThan(entry.Workload)
			for n := range view.Nodes() {
				if view.RemoveFunc(n, isSmaller) > 0 {
					cleared[n.ID] = true
				}
			}
		}
		if nodes := c.nodesFor(entry); slices.ContainsFunc(nodes, func(id string) bool { return cleared[id] }) {
			found[i] = nodes
		}
	}
	view.Rollback(mark)
	for i, entry := range seekers {
		c.keep(entry, found[i])
	}
}

// nodesFor returns, in order, the nodes on which a workload would be admitted in the view as it is.
func (c *Cycle) nodesFor(entry *queue.Entry) []string {
	n := c.s.engine.NominateNarrow(entry.Workload, &memoOf(entry).Memo)
	c.tryOnNodes(n.Candidates())
	if !n.Viable() {
		return nil
	}
	var nodes []string
	for _, a := range n.Members {
		nodes = append(nodes, a.NodeID)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// keep has the plan store the nodes that are kept for a workload.
func (c *Cycle) keep(entry *queue.Entry, nodes []string) {
	if slices.Equal(entry.Workload.KeptNodes, nodes) {
		return
	}
	w := new(*entry.Workload)
	w.KeptNodes = nodes
	c.assume(w)
	if _, deferred := c.deferred[entry.Job]; !deferred {
		c.deferred[entry.Job] = workFor(c.s.state, entry.Job)
	}
}
