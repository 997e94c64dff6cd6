package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/pure/spending"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Observe follows one change of a stored row. st holds this change, and perhaps
// later ones. To start, observe every row as new, nodes and volumes before allocations.
//
// It makes ready the jobs that a change names. Those that merely wait for room are
// not its concern: the view and the engine move versions, which the queue watches.
func (s *Scheduler) Observe(st State, before, after any) {
	s.tracker.Observe(before, after)
	s.keepers.stale = len(s.keepers.byJob) > 0
	switch cmp.Or(after, before).(type) {
	case *model.Allocation:
		s.observeAlloc(st, as[model.Allocation](before), as[model.Allocation](after))
	case *model.Evaluation:
		s.observeEval(st, as[model.Evaluation](before), as[model.Evaluation](after))
	case *jobstate.Record:
		s.observeJob(as[jobstate.Record](before), as[jobstate.Record](after))
	case *model.Workload:
		s.observeWorkload(st, as[model.Workload](before), as[model.Workload](after))
	case *model.Deployment:
		s.observeDeployment(st, as[model.Deployment](before), as[model.Deployment](after))
	case *model.Node:
		s.observeNode(as[model.Node](before), as[model.Node](after))
	case *model.NodeReservation:
		s.nodeChanges++
		s.view.SetReservation(as[model.NodeReservation](before), as[model.NodeReservation](after))
	case *spending.Record:
		s.engine.ObserveSpending(as[spending.Record](after))
	case *model.CSIVolume:
		s.view.SetVolume(as[model.CSIVolume](before), as[model.CSIVolume](after))
	case *model.CSIClaim:
		s.view.SetClaim(as[model.CSIClaim](before), as[model.CSIClaim](after))
	case *plan.PastUsage:
		if s.advisor && after != nil {
			s.use(st)
			s.engine.ObserveUsage(as[plan.PastUsage](after))
		}
	case *model.SchedulerConfig:
		s.view.SetConfig(as[model.SchedulerConfig](after))
		s.queue.RetryAll()
	case *model.QueueConfig, *model.Topology, *model.Flavor, *model.Cohort, *model.Queue, *model.LocalQueue,
		*model.AdmissionCheck, *model.Namespace:
		s.reconfigure = true
	}
}

func as[T any](row any) *T {
	typed, _ := row.(*T)
	return typed
}

// rankOf returns a job's place among the ready ones.
func rankOf(job *jobstate.Record) queue.Rank {
	return queue.Rank{Priority: job.Spec().Priority, Index: job.RunIndex, Job: job.Key()}
}

// workFor returns the work of looking at a job, which may have been purged, without an evaluation.
func workFor(st State, key model.JobKey) queue.Work {
	if job := st.Job(key); job != nil {
		return queue.Work{Rank: rankOf(job)}
	}
	return queue.Work{Rank: queue.Rank{Priority: model.DefaultPriority, Job: key}}
}

func (s *Scheduler) observeNode(before, after *model.Node) {
	s.nodeChanges++
	s.view.SetNode(before, after)
	s.engine.ObserveNode(cmp.Or(after, before).ID, after)
}

func (s *Scheduler) observeAlloc(st State, before, after *model.Allocation) {
	s.view.SetAlloc(before, after)
	s.keepers.count(before, -1)
	s.keepers.count(after, +1)
	if before == nil || after == nil || before.Ended() != after.Ended() || before.Stopping() != after.Stopping() {
		s.nodeChanges++
	}
	switch {
	case after == nil:
	case after.Ended():
		s.queue.AllocEnded(after.ID)
		if s.engine.Leaving(after.JobKey()) || s.passesOnRoom(st, before) {
			s.queue.Push(workFor(st, after.JobKey()))
		}
	case after.Hold != nil && (before == nil || before.Hold != after.Hold):
		s.observeHold(st, after)
	}
}

// passesOnRoom reports whether the end of an allocation, given as it was just before, leaves
// its job a turn or quota to pass on, although the state may have made no evaluation.
func (s *Scheduler) passesOnRoom(st State, before *model.Allocation) bool {
	if before == nil || before.Ended() {
		return false
	}
	if before.Group().Parallelism != nil {
		return true
	}
	if !s.engine.HoldsQuota(before) {
		return false
	}
	endedByPlan := before.Hold != nil || before.ClientStatus == model.ClientUnknown
	// The last member to run leaves no evaluation, though others may have failed and be due to run again.
	jobGoesOn := model.Value(st.Job(before.JobKey())).Status != model.JobDead
	return endedByPlan || jobGoesOn
}

// observeHold makes a held allocation's job ready when the allocation may be released.
func (s *Scheduler) observeHold(st State, held *model.Allocation) {
	work := workFor(st, held.JobKey())
	if held.Member != nil {
		s.queue.Push(work) // a gang's members are placed by one plan and released by a later one
	}
	for _, id := range held.Hold.Allocs {
		if a := st.Alloc(id); a == nil || a.Ended() {
			s.queue.Push(work)
		} else {
			s.queue.Await(work.Rank, id)
		}
	}
}

func (s *Scheduler) observeEval(st State, before, after *model.Evaluation) {
	if s.advisor {
		s.observeBlockedEval(st, before, after)
		return
	}
	if before != nil || after.Status != model.EvalPending || !after.WaitUntil.IsZero() {
		return
	}
	rank := queue.Rank{Priority: after.Priority, Index: after.CreateIndex, Job: after.JobKey()}
	if job := st.Job(rank.Job); job != nil {
		rank.Index = job.RunIndex
	}
	s.queue.Push(queue.Work{Rank: rank, Evals: []string{after.ID}})
}

// observeBlockedEval lets an advisor, which attempts nothing, tell a job's place among those that lack nodes.
func (s *Scheduler) observeBlockedEval(st State, before, after *model.Evaluation) {
	if model.Value(before).Status != model.EvalBlocked && model.Value(after).Status != model.EvalBlocked {
		return
	}
	eval := cmp.Or(after, before)
	job := st.Job(eval.JobKey())
	if job != nil && job.BlockedEval != "" && job.BlockedEval != eval.ID {
		return // it has been followed by another
	}
	var shortages []queue.Shortage
	if job != nil && job.BlockedEval == eval.ID {
		for _, name := range slices.Sorted(maps.Keys(eval.FailedTGAllocs)) {
			noFeasibleNode := job.Spec().Type.PerNode() && eval.FailedTGAllocs[name].NodesExhausted == 0
			if group := job.Spec().Group(name); group != nil && !noFeasibleNode {
				lack := s.lackOf(job.Spec(), group, s.view.Shape(job.Spec(), group, placement.Extra{}))
				shortages = append(shortages, queue.Shortage{Class: lack.class()})
			}
		}
	}
	s.queue.SetUnschedulable(workFor(st, eval.JobKey()).Rank, shortages)
}

func (s *Scheduler) observeJob(before, after *jobstate.Record) {
	switch {
	case after == nil:
		s.queue.StopTimer(before.Key())
		s.queue.SetUnschedulable(rankOf(before), nil)
		s.setPending(before.Key(), nil)
		return
	case after.WakeAt.IsZero():
		s.queue.StopTimer(after.Key())
	default:
		// Even if the time is unchanged: its timer may have gone off, and a plan have asked for the same time again.
		s.queue.SetTimer(rankOf(after), after.WakeAt)
	}
	if before == nil && after.BlockedEval != "" { // it was unschedulable under an earlier leader
		s.queue.Push(queue.Work{Rank: rankOf(after)})
	}
}

// observeDeployment reviews a workload whose deployment has ended or been promoted, since it may hold
// quota for canaries. If a plan made the change, no evaluation says so.
func (s *Scheduler) observeDeployment(st State, before, after *model.Deployment) {
	if before == nil || after == nil || s.engine.Holder(after.JobKey()) == nil {
		return
	}
	decided := before.Status != after.Status
	for name, group := range after.TaskGroups {
		decided = decided || before.TaskGroups[name].AwaitsPromotion() != group.AwaitsPromotion()
	}
	if decided {
		s.queue.Push(workFor(st, after.JobKey()))
	}
}

func (s *Scheduler) observeWorkload(st State, before, after *model.Workload) {
	key := cmp.Or(after, before).Key()
	s.use(st)
	s.engine.Observe(before, after)
	s.setPending(key, after)

	had, has := model.Value(model.Value(before).Admission), model.Value(model.Value(after).Admission)
	if before == nil && after.Admission != nil && !s.advisor {
		s.queue.Push(workFor(st, key)) // an earlier leader may have had quota to take back, which no evaluation records
	}
	if !has.ReleaseAt.IsZero() && !has.ReleaseAt.Equal(had.ReleaseAt) {
		s.queue.Push(workFor(st, key)) // evicted members that were only held have ended already
	}
	if had.Queue != quota.NoQueue && has.Queue == quota.NoQueue && model.Value(st.Job(key)).Live > 0 {
		for a := range st.JobAllocs(key) {
			s.view.Unprotect(a)
		}
	}
}
