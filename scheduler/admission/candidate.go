package admission

import (
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Candidate is an admission that has quota, and still needs nodes.
type Candidate struct {
	// Workload is as it waits. Groups is what it would hold in Queue.
	Workload *model.Workload
	Queue    *model.Queue
	Groups   []model.AdmittedGroup
	Victims  []*Victim
	// Awaits are the workloads whose evicted members must stop before the new ones start.
	Awaits []model.JobKey
	// OverBudget says that it would be the first to be evicted.
	OverBudget bool
	Supposition

	// The cycle's answer: Unschedulable if some member found no node, and otherwise the Members.
	Unschedulable *Unschedulable
	Members       []*model.Allocation
}

// Supposition is how the nodes are to be seen, for a question about the future.
type Supposition struct {
	// At, if set, is the time by which reservations of nodes are judged.
	At time.Time
	// Ended are jobs to suppose gone. Empty supposes all gone but system jobs.
	Ended []model.JobKey
	Empty bool
	// Avoids are allocations that do not exist yet, whose room must be left alone.
	Avoids []*model.Allocation
}

// Victim is a workload that a candidate evicts, in whole or in part.
type Victim struct {
	Workload *model.Workload
	Reason   model.WorkloadReason
	// Members is nil if the whole workload goes. Otherwise it lists, for each array,
	// the members that do, counted from the latest to have started.
	Members map[string][]int
	// Guard is what the workload is to store of this eviction.
	Guard *model.PreemptionGuard
}

// Unschedulable says which group of a candidate found too few nodes, and why.
type Unschedulable struct {
	Group string
	// Crowded says that other groups of the job took its room, so their flavors matter too.
	Crowded bool
	// Idle says that no nodes were sought, since the group has too few members that can start now.
	Idle bool
	// Until, if set, is when time alone may change the answer.
	Until time.Time
	// Reason is a clause such as "6 of 8 members fit in one rack".
	Reason string
}

// Candidate returns the admission that a viable nomination proposes. If the workload
// must wait after all, it returns nil and the nomination has the obstacle.
func (n *Nomination) Candidate() *Candidate {
	switch {
	case !n.Viable():
		return nil
	case n.Workload.Offered() && len(n.victims) > 0:
		n.Obstacle = Bidding
		return nil
	case n.waitsForPreempted():
		n.Obstacle = Releasing
		return nil
	default:
		return n.candidate(n.choice)
	}
}

// Admitted tells the engine that the nomination's candidate is in the plan. It returns
// what that has added to past usage, for [Engine.Refund].
func (n *Nomination) Admitted(w *model.Workload) Penalty {
	return n.engine.penalize(w, model.Value(n.Workload.Admission).Groups)
}

// waitsForPreempted reports whether the workload would need quota that preempted jobs
// still occupy. Those are pending again by the time it is free, and may rank higher.
// Quota that jobs give up for other reasons is reserved at once instead.
func (n *Nomination) waitsForPreempted() bool {
	if len(n.victims) > 0 || n.Usage.Fits(quota.Occupied) {
		return false
	}
	return slices.ContainsFunc(n.Queue.Root.Leaving, func(leaving *quota.Holder) bool {
		return wasPreempted(leaving.Workload) && leaving.Usage.Shares(n.Usage)
	})
}

func wasPreempted(w *model.Workload) bool {
	switch w.Reason {
	case model.ReasonPreemptedInQueue, model.ReasonReclaimed, model.ReasonReclaimedForBorrower, model.ReasonFairSharing:
		return true
	default:
		return false
	}
}

func (n *Nomination) candidate(c *choice) *Candidate {
	return &Candidate{
		Workload: n.Workload, Queue: n.Queue.Queue, Groups: granted(n.Workload, &c.Assignment),
		Victims: n.byWorkload(c.victims), Awaits: awaits(n.Queue.Root, c), Supposition: n.supposing, OverBudget: n.OverBudget != "",
	}
}

// granted returns what an assignment gives each group.
func granted(w *model.Workload, a *quota.Assignment) []model.AdmittedGroup {
	groups := make([]model.AdmittedGroup, len(w.Groups))
	for i, g := range w.Groups {
		given := model.AdmittedGroup{Name: g.Name, Count: a.Counts[i], Requests: g.Requests, Flavors: a.Flavors(i)}
		switch {
		case g.Array:
			given.Floor = max(g.MinCount, 1)
		case w.Admission != nil:
			given.Limit = model.Value(w.Admission.Group(g.Name)).Limit
		case given.Count < g.Count:
			given.Limit = given.Count
		}
		if w.Admission != nil {
			given.Evicting = model.Value(w.Admission.Group(g.Name)).Evicting
		}
		if given.Count+given.Evicting == 0 {
			given.Flavors = nil // so that it may choose again
		}
		groups[i] = given
	}
	return groups
}

// byWorkload gathers the parts that a search has chosen into one victim for each workload.
func (n *Nomination) byWorkload(parts []preempt.Victim) []*Victim {
	var victims []*Victim
	of := map[*model.Workload]*Victim{}
	for _, part := range parts {
		v := of[part.Workload]
		if v == nil {
			v = &Victim{
				Workload: part.Workload, Reason: part.Reason, Members: map[string][]int{},
				Guard: n.cohort.guardAfter(part.Workload, n.Workload.Key()),
			}
			of[part.Workload] = v
			victims = append(victims, v)
		}
		if part.Member == nil {
			v.Members = nil
		} else if v.Members != nil {
			v.Members[part.Member.Group] = append(v.Members[part.Member.Group], part.Member.Ordinal)
		}
	}
	for _, v := range victims {
		keepsSome := func(g model.AdmittedGroup) bool { return g.Count > len(v.Members[g.Name]) }
		if !slices.ContainsFunc(v.Workload.Admission.Groups, keepsSome) {
			v.Members = nil
		}
	}
	return victims
}

// awaits returns the workloads that must have stopped before a choice's members
// start: its victims, and if those do not free enough, those evicted earlier.
func awaits(root *quota.Node, c *choice) []model.JobKey {
	var jobs []model.JobKey
	for _, v := range c.victims {
		v.Usage.Sub(quota.Occupied)
		jobs = append(jobs, v.Key())
	}
	enough := c.Usage.Fits(quota.Occupied)
	for _, v := range c.victims {
		v.Usage.Add(quota.Occupied)
	}
	for _, h := range root.Leaving {
		if !enough && h.Usage.Shares(c.Usage) {
			jobs = append(jobs, h.Key())
		}
	}
	return slices.Compact(jobs)
}
