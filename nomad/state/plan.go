package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

func init() { register[ApplyPlan]("plan") }

// ApplyPlan applies those of the jobs' plans whose preconditions still hold, and
// lists the others in the result's Rejected.
//
// It does not add up what is on a node. Only plans take room, each names the one
// before it, and so the scheduler has seen every allocation that holds any.
type ApplyPlan struct {
	Plan *plan.Plan
}

func (c ApplyPlan) apply(tx *Txn) error {
	if c.Plan.Previous != tx.LastPlan() || c.Plan.Seen >= tx.Index() {
		return fmt.Errorf("%w: the plan follows plan %d, but the last one is %d", ErrConflict, c.Plan.Previous, tx.LastPlan())
	}
	tx.marks.LastPlan = tx.Index()
	// All job plans are checked first, so that none is taken for another's outside change.
	failed := make([]bool, len(c.Plan.Parts))
	for i, jobPlan := range c.Plan.Parts {
		err := checkJobPlan(tx, jobPlan, c.Plan.Seen)
		if slices.ContainsFunc(jobPlan.Needs, func(earlier int) bool { return failed[earlier] }) {
			err = errors.New("it needs room that a rejected part would have freed")
		}
		failed[i] = err != nil
		if failed[i] {
			tx.result.Rejected = append(tx.result.Rejected, plan.Rejection{Part: i, Reason: err.Error()})
		}
	}
	for i, jobPlan := range c.Plan.Parts {
		if !failed[i] {
			tx.applyJobPlan(jobPlan, c.Plan.Seen)
		}
	}
	for _, used := range c.Plan.Usage {
		pastUsage.put(tx, used)
	}
	return nil
}

// checkJobPlan returns what has changed since the scheduler looked. Reports from
// nodes do not count, unless a member that was to be replaced has succeeded.
func checkJobPlan(tx *Txn, jobPlan *plan.JobPlan, seen uint64) error {
	job := Job(tx, jobPlan.Job)
	if job == nil && jobPlan.SpecIndex != 0 || job != nil && job.Spec().JobModifyIndex != jobPlan.SpecIndex {
		return errors.New("the job has changed")
	}
	if job != nil && job.StoppedIndex > seen {
		return errors.New("members of the job have been stopped")
	}
	if job != nil && job.InventoryIndex > seen {
		return errors.New("a node has come back with one of the job's allocations")
	}
	if d := LatestDeployment(tx, job); d != nil && d.ModifyIndex > seen {
		return errors.New("the deployment has changed")
	}
	touched := slices.Concat(jobPlan.Updates, jobPlan.Releases)
	for _, stop := range jobPlan.Stops {
		touched = append(touched, stop.ID)
	}
	nodesChanged, volumesChanged := Nodes.Index(tx) > seen, Volumes.Index(tx) > seen
	for _, p := range jobPlan.Placements {
		for _, m := range p.Members {
			if nodesChanged {
				if node := Nodes.Get(tx, m.NodeID); node == nil || node.ModifyIndex > seen {
					return fmt.Errorf("node %s has changed", m.NodeID)
				}
			}
			if placedSpec(tx, job, p, m) == nil {
				return errors.New("the version to run is gone")
			}
			if m.Previous != "" {
				if a := Allocs.Get(tx, m.Previous); a != nil && a.ModifyIndex > seen && a.Succeeded() {
					return fmt.Errorf("allocation %s has finished", a.ID)
				}
			}
		}
		if volumesChanged && len(p.Members) > 0 {
			if err := checkVolumes(tx, placedSpec(tx, job, p, p.Members[0]), p, seen); err != nil {
				return err
			}
		}
	}
	for _, id := range touched {
		if a := Allocs.Get(tx, id); a == nil || a.AllocModifyIndex > seen {
			return fmt.Errorf("allocation %s has changed", id)
		}
	}
	return checkWorkloads(tx, jobPlan, seen)
}

// placedSpec returns the version of the job that a new member runs.
func placedSpec(tx *Txn, job *jobstate.Record, p *plan.Placement, m plan.Member) *model.Job {
	if p.SpecIndex == 0 {
		return job.Spec()
	}
	if previous := Allocs.Get(tx, m.Previous); previous != nil && previous.SpecIndex == p.SpecIndex {
		return previous.Job
	}
	return listedSpec(tx, specKey{job.Key(), p.SpecIndex})
}

func (tx *Txn) applyJobPlan(jobPlan *plan.JobPlan, seen uint64) {
	job := tx.editJob(jobPlan.Job)
	for _, stop := range jobPlan.Stops {
		tx.stopAlloc(stop, jobPlan)
	}
	var waitingSince int64
	if len(jobPlan.Placements) > 0 {
		waitingSince = tx.waitingSince(job)
	}
	tx.storeWorkloads(jobPlan)
	if job == nil {
		tx.answerEvals(jobPlan, &jobstate.Record{})
		return
	}
	if jobPlan.Deployment != nil {
		tx.storeDeployment(edit(jobPlan.Deployment))
	}
	for _, id := range jobPlan.Updates {
		tx.updateInPlace(Allocs.Get(tx, id), job)
	}
	for _, id := range jobPlan.Releases {
		tx.updateAlloc(Allocs.Get(tx, id), tellNode, func(a *model.Allocation) { a.Hold = nil })
	}
	evalID := cmp.Or(job.BlockedEval, job.DelayedEval)
	if len(jobPlan.Evals) > 0 {
		evalID = jobPlan.Evals[len(jobPlan.Evals)-1]
	}
	for _, p := range jobPlan.Placements {
		tx.place(job, p, evalID, tx.newAccountant(job, p.Group, waitingSince))
	}

	for name, counts := range job.Groups {
		counts.Queued = jobPlan.Queued[name]
		job.Groups[name] = counts
	}
	job.WakeAt = jobPlan.WakeAt
	if jobPlan.Verdict != "" {
		job.Verdict, job.Reason = jobPlan.Verdict, jobPlan.Reason
	}
	tx.updateBlockedEval(jobPlan, job)
	tx.updateDelayedEval(jobPlan, job)
	tx.answerEvals(jobPlan, job)
	if jobPlan.RevertTo != nil {
		_ = RevertJob{Job: jobPlan.Job, Version: *jobPlan.RevertTo}.apply(tx) // if it is no longer valid, the job stays as it is
	}
	if job.WakeIndex > seen {
		tx.wake(jobPlan.Job, job.WakeTrigger) // that event counted on an evaluation that had been taken already
	} else if len(jobPlan.Queued) > 0 && job.EndIndex > seen {
		tx.wake(jobPlan.Job, model.TriggerAllocEnd) // a member has given up its turn since
	}
}

func (tx *Txn) stopAlloc(stop plan.Stop, jobPlan *plan.JobPlan) {
	old := Allocs.Get(tx, stop.ID)
	if old.Succeeded() && old.Job.Type.RunsOnce() {
		return
	}
	if stop.Kind == plan.Killed {
		tx.updateAlloc(old, tellNode, func(a *model.Allocation) { a.DesiredTransition.Kill = true })
		return
	}
	a := tx.updateAlloc(old, tellNode, func(a *model.Allocation) {
		a.DesiredStatus, a.DesiredDescription, a.TimedOut = model.DesiredStop, stop.Reason, stop.Kind == plan.TimedOut
		if stop.Kind == plan.Evicted {
			a.DesiredStatus, a.PreemptedByAllocation = model.DesiredEvict, stop.For
		} else {
			tx.noteWhyStopped(a, jobPlan)
		}
		switch {
		case a.Hold != nil: // no node has heard of it, so none will report its end
			a.Hold, a.ClientStatus, a.ClientDescription, a.Interrupted = nil, model.ClientComplete, "Never started", true
		case a.ClientStatus == model.ClientUnknown:
			markLost(a)
		}
	})
	if a.ClientStatus == model.ClientLost {
		tx.settleDisconnected(a.NodeID)
	}
	if stop.Kind == plan.Evicted {
		tx.wake(a.JobKey(), model.TriggerPreemption)
	}
}

func (tx *Txn) updateInPlace(old *model.Allocation, job *jobstate.Record) {
	if !old.Live() && !old.Ended() {
		return // evicted by an earlier job plan
	}
	d := LatestDeployment(tx, job)
	tx.updateAlloc(old, tellNode, func(a *model.Allocation) {
		a.Job, a.SpecIndex = job.Spec(), job.Spec().JobModifyIndex
		if d != nil && d.Active() && d.TaskGroups[a.TaskGroup].DesiredTotal > 0 {
			a.DeploymentID, a.DeploymentStatus = d.ID, nil
		}
	})
}

func (tx *Txn) place(job *jobstate.Record, p *plan.Placement, evalID string, accounts accountant) {
	for _, m := range p.Members {
		spec, node := placedSpec(tx, job, p, m), Nodes.Get(tx, m.NodeID)
		a := &model.Allocation{
			ID: m.ID, Namespace: spec.Namespace, JobID: spec.ID, Job: spec, SpecIndex: spec.JobModifyIndex,
			TaskGroup: p.Group, Name: model.AllocName(spec.ID, p.Group, m.Index), EvalID: evalID,
			NodeID: node.ID, NodeName: node.Name, Metrics: p.Metrics, Hold: m.Hold,
			AllocatedResources: &model.AllocatedResources{
				Tasks:  p.Tasks,
				Shared: model.AllocatedSharedResources{DiskMB: p.DiskMB, Ports: m.Ports},
			},
			DesiredStatus: model.DesiredRun, ClientStatus: model.ClientPending, DeploymentID: p.DeploymentID,
			PreviousAllocation: m.Previous, RescheduleTracker: m.Reschedule, PreemptedAllocations: m.Preempted,
			CreateIndex: tx.Index(), ModifyIndex: tx.Index(), AllocModifyIndex: tx.Index(),
			CreateTime: tx.now.UnixNano(), ModifyTime: tx.now.UnixNano(),
		}
		if m.Previous != "" && !tx.format1 {
			a.Predecessors = model.Value(Allocs.Get(tx, m.Previous)).Predecessors + 1
		}
		if m.Tasks != nil {
			a.AllocatedResources.Tasks = m.Tasks
		}
		if p.Run > 0 {
			a.Member = &model.GangMember{Run: p.Run}
		}
		if m.Canary {
			a.DeploymentStatus = &model.AllocDeploymentStatus{Canary: true}
		}
		var previous *model.Allocation
		if m.Previous != "" {
			previous = Allocs.Get(tx, m.Previous)
		}
		a.Account = accounts.open(a, previous, node)
		tx.storeAlloc(nil, a)
		tx.reserveClaims(a)
		if previous != nil {
			tx.updateAlloc(previous, quietly, func(previous *model.Allocation) { previous.NextAllocation = a.ID })
		}
	}
}
