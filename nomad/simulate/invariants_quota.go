package simulate

import (
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// workloadsAreSound checks that a workload holds quota exactly in the phases that
// do, and that no member runs beyond what has been admitted.
func workloadsAreSound(tx state.ReadTx) error {
	for w := range state.Workloads.All(tx) {
		holds := slices.Contains([]model.WorkloadPhase{model.WorkloadReserved, model.WorkloadAdmitted, model.WorkloadEvicting}, w.Phase)
		job := state.Job(tx, w.Key())
		switch {
		case holds != (w.Admission != nil):
			return fmt.Errorf("%s is %s, and has an admission: %t", w.Key(), w.Phase, w.Admission != nil)
		case holds && w.Admission.Queue != quota.NoQueue && state.Queues.Get(tx, w.Admission.Queue) == nil:
			return fmt.Errorf("%s holds quota of queue %q, which is gone", w.Key(), w.Admission.Queue)
		case job == nil && !holds:
			return fmt.Errorf("%s has outlived its job", w.Key())
		case job == nil || job.PendingEvals > 0 || job.Spec().Gang != nil:
			continue // the scheduler has yet to see it, or it keeps room for its next run
		}
		started := map[string]int{}
		for _, a := range ownAllocs(tx, job) {
			adopted := w.Phase == model.WorkloadReserved && a.CreateIndex <= w.Admission.Seen
			if a.Live() && a.Hold == nil && a.ClientStatus != model.ClientUnknown && !adopted {
				started[a.TaskGroup]++
			}
		}
		for group, members := range started {
			if w.Phase != model.WorkloadAdmitted || members > model.Value(w.Admission.Group(group)).Count {
				return fmt.Errorf("group %q of %s has %d members, but it is %s with %+v", group, w.Key(), members, w.Phase, model.Value(w.Admission).Groups)
			}
		}
	}
	return nil
}

// ledgerOf counts afresh what the workloads of a state hold.
func ledgerOf(tx state.ReadTx) *quota.Ledger {
	ledger := quota.NewLedger(state.QueueSet(tx))
	for w := range state.Holders(tx, "") {
		ledger.Queue(w.Admission.Queue).Hold(w)
	}
	return ledger
}

// CheckAdmissions checks that whatever a batch admitted is within its queue's limits.
func CheckAdmissions(batch *state.Batch, before state.ReadTx) error {
	if state.QueueSetIndex(batch.Tx) != state.QueueSetIndex(before) {
		return nil // a queue that was being deleted has taken its quota with it
	}
	for _, change := range batch.Changes {
		w, _ := change.After.(*model.Workload)
		was, _ := change.Before.(*model.Workload)
		if w == nil || was == nil {
			continue
		}
		if w.Admission == nil || w.Admission.Queue == quota.NoQueue || !gained(was, w) || state.Workload(batch.Tx, w.Key()) != w {
			continue
		}
		if holdsNoMore(batch.Tx, was, w) {
			continue // it has only cut what it held into other members, which is allowed in a cohort that is over its quota
		}
		// Of those admitted together, each fitted before the later ones did.
		ledger := quota.NewLedger(state.QueueSet(batch.Tx))
		var had quota.Usage
		for other := range state.Holders(batch.Tx, "") {
			kept := ledger.Queue(other.Admission.Queue).Hold(keptOf(state.Workload(before, other.Key()), other))
			if other == w {
				had = kept.Usage
			}
		}
		queue := ledger.Queue(w.Admission.Queue)
		h := queue.Hold(w)
		h.Release()
		var more quota.Usage
		for _, a := range h.Usage {
			more = more.Plus(a.Cell, a.Value-had.Of(a.Pair))
		}
		starts := w.Phase == model.WorkloadAdmitted && len(w.Admission.Awaits) == 0
		if !more.Fits(quota.Committed) || starts && !more.Fits(quota.Occupied) && !evictedIn(batch) {
			_, before := queue.Status()
			return fmt.Errorf("%s was given %+v beyond the limits of queue %q, which had %+v", w.Key(), w.Admission.Groups, w.Admission.Queue, before)
		}
	}
	return nil
}

// holdsNoMore reports whether a workload uses no more of anything, in the same queue, than before.
func holdsNoMore(tx state.ReadTx, before, after *model.Workload) bool {
	if model.Value(before.Admission).Queue != after.Admission.Queue {
		return false
	}
	queue := quota.NewLedger(state.QueueSet(tx)).Queue(after.Admission.Queue)
	had, has := queue.Hold(before).Usage, queue.Hold(after).Usage
	return !slices.ContainsFunc(has, func(a quota.Amount) bool { return a.Value > had.Of(a.Pair) })
}

// gained reports whether a workload has been given an admission, or a larger one.
func gained(before, after *model.Workload) bool {
	return after.Admission != nil && (before == nil || before.Admission == nil || before.Admission.Seen != after.Admission.Seen)
}

// keptOf returns a workload with only the members that it held before too.
func keptOf(before, after *model.Workload) *model.Workload {
	if !gained(before, after) {
		return after
	}
	kept, had := new(*after), model.Value(model.Value(before).Admission)
	kept.Admission = &model.Admission{Queue: after.Admission.Queue}
	for _, g := range had.Groups {
		has := model.Value(after.Admission.Group(g.Name))
		g.Count, g.Evicting = min(g.Count, has.Count), has.Evicting
		g.Requests = maps.Clone(g.Requests)
		for resource, amount := range g.Requests { // a plan may take a slot back, and admit smaller members
			g.Requests[resource] = min(amount, has.Requests[resource])
		}
		g.Flavors = maps.Clone(g.Flavors)
		maps.DeleteFunc(g.Flavors, func(resource, flavor string) bool { return has.Flavors[resource] != flavor })
		kept.Admission.Groups = append(kept.Admission.Groups, g)
	}
	return kept
}

func evictedIn(batch *state.Batch) bool {
	return slices.ContainsFunc(batch.Changes, func(change state.Change) bool {
		w, ok := change.After.(*model.Workload)
		return ok && !model.Value(w.Admission).ReleaseAt.IsZero()
	})
}

// CheckQuota is for a cluster with no plan in flight. The scheduler's books must
// balance, and agree with those that are made afresh from the state.
func (c *Cluster) CheckQuota() (err error) {
	c.Planner.Consult(func(s *scheduler.Scheduler, st state.Scheduling) {
		queues, fresh := s.Queues(st, c.Now), ledgerOf(st.ReadTx)
		err = queues.Check()
		for q := range state.Queues.All(st.ReadTx) {
			_, resources := fresh.Queue(q.Name).Status()
			for _, want := range resources {
				if !slices.ContainsFunc(queues.Status(q.Name).Resources, func(r model.ResourceStatus) bool {
					return r.Flavor == want.Flavor && r.Resource == want.Resource && r.Used == want.Used && r.Releasing == want.Releasing
				}) {
					err = fmt.Errorf("the scheduler counts %+v for queue %q, but its workloads hold %+v", queues.Status(q.Name).Resources, q.Name, want)
				}
			}
		}
	})
	return err
}
