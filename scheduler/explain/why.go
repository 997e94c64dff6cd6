package explain

import (
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// State is what an explanation reads of the stored state. A method returns nil for what does not exist.
type State interface {
	Job(model.JobKey) *jobstate.Record
	JobAllocs(model.JobKey) iter.Seq[*model.Allocation]
	Alloc(id string) *model.Allocation
	Deployment(id string) *model.Deployment
}

// Job is what a dry cycle has found out about one job.
type Job struct {
	Record *jobstate.Record
	State  State
	Now    time.Time
	Paused bool

	// Wait is that of its stored workload. Never says that it would not be admitted even
	// if nothing else ran, and Unplaced is the group that had quota but no nodes.
	Wait     Wait
	Never    bool
	Unplaced *Group
	// Position is its place among Of jobs that wait for the same, from 1.
	Position, Of int
	// RoomBy is when time limits will have freed its room, if it is first in its queue.
	RoomBy time.Time

	// The rest is what a cycle would make of it without new quota.
	Workload *model.Workload
	Needs    *reconcile.Result
	// Fits says that some member would be placed, and Groups has those that would not.
	Fits   bool
	Groups []Group
}

// Group is a group whose members have no node.
type Group struct {
	model.GroupWhy
	Misfit *placement.Misfit
	// Volume says why a member that waits can have its volumes on no node.
	Volume string
}

// sentences gathers what a job waits for, the weightiest first.
type sentences []string

func (s *sentences) add(format string, args ...any) { *s = append(*s, fmt.Sprintf(format, args...)) }

// Why returns the explanation.
func (j *Job) Why() *model.Why {
	key := j.Record.Key()
	why := &model.Why{Namespace: key.Namespace, JobID: key.ID}
	var said sentences
	if !j.Record.Halted() {
		j.admission(&said)
	}
	said = append(said, regionAnswers(j.Workload)...)
	if !j.Record.Halted() {
		j.dependencies(&said)
		j.nodes(&said)
		j.members(&said)
	}
	if len(said) == 0 {
		why.Reason = j.standing()
		return why
	}
	why.Waiting, why.Reason, why.Details = true, said[0], said[1:]
	why.Position, why.InLine, why.ExpectedStart = j.Position, j.Of, j.Wait.ExpectedStart()
	why.RoomBy = j.RoomBy
	for _, group := range j.Groups {
		why.Groups = append(why.Groups, group.GroupWhy)
	}
	if j.Unplaced != nil {
		j.Unplaced.Waiting = j.Needs.Queued[j.Unplaced.Name]
		why.Groups = append(why.Groups, j.Unplaced.GroupWhy)
	}
	return why
}

func (j *Job) admission(said *sentences) {
	w, clause := j.Wait.Workload, j.Wait.String()
	switch {
	case clause == "":
		return
	case w.Phase != model.WorkloadAdmitted:
		said.add("It is not admitted: %s.", clause)
	case j.Wait.Pending && workload.OnlyWidens(w):
		said.add("It runs fewer members at a time than its parallelism allows: %s.", clause)
	default:
		said.add("It runs as it was admitted, and its new size or version waits: %s.", clause)
	}
	if w.Phase != model.WorkloadAdmitted && w.Phase != model.WorkloadReserved && w.Message != "" {
		said.add("%s.", w.Message)
	}
	if j.Never {
		j.never(said)
	}
	if len(w.KeptNodes) > 0 && j.Wait.Pending {
		said.add("%d node(s) are kept for it, and it starts when the unqueued jobs of lower priority there have ended.", len(w.KeptNodes))
	}
}

// never names the remedy for a workload that no wait will help.
func (j *Job) never(said *sentences) {
	if j.Unplaced != nil && (j.Unplaced.Volume != "" || j.Unplaced.addMisfit(said)) {
		return
	}
	switch j.Wait.Nomination.Obstacle {
	case admission.NoFlavor, admission.OverLimit, admission.DelaysHead: // the clause has said all that is known
	default:
		said.add("It can never be admitted with today's quota and nodes, even if nothing else ran. Ask for less, or add more%s.",
			orParallelism(j.Record.Spec()))
	}
}

// addMisfit reports whether the group can never fit, and if so says why.
func (g *Group) addMisfit(said *sentences) bool {
	cause, remedy := describeMisfit(g.Misfit)
	if cause != "" {
		said.add("Group %q can never fit: %s.", g.Name, cause)
		said.add("%s.", remedy)
	}
	return cause != ""
}

func (j *Job) dependencies(said *sentences) {
	if spec := j.Record.Spec(); j.Record.Deferred && spec.Hold {
		said.add("It is held.")
	} else if j.Record.Deferred {
		said.add("It is not to start before %s.", spec.StartAt)
	}
	for _, dependency := range j.Record.Awaiting {
		status := "has not been submitted"
		if other := j.State.Job(model.JobKey{Namespace: j.Record.Key().Namespace, ID: dependency.JobID}); other != nil {
			status = "is " + string(other.Status)
		}
		said.add("It waits for the %s of job %q, which %s.", dependency.Condition, dependency.JobID, status)
	}
	if j.Paused && j.Record.PendingEvals+j.Record.Queued() > 0 {
		said.add("Scheduling is paused. Resume it with: nomad operator scheduler set-config -pause-eval-broker=false")
	}
}

func (j *Job) nodes(said *sentences) {
	for _, group := range j.Groups {
		if group.addMisfit(said) {
			continue
		}
		kept := group.Nodes.ConstraintFiltered[placement.KeptForAnother]
		reserved := maps.Clone(group.Nodes.ConstraintFiltered)
		maps.DeleteFunc(reserved, func(reason string, _ int) bool { return !placement.IsReserved(reason) })
		switch {
		case group.Volume != "":
			said.add("Group %q waits, since %s.", group.Name, group.Volume)
		case group.Nodes.NodesEvaluated == 0:
			said.add("Group %q has no ready and eligible node in its datacenters and node pool.", group.Name)
		case len(reserved) > 0:
			chief := placement.ChiefReason(reserved)
			said.add("Group %q needs room for %d more, and %d node(s) are %s.", group.Name, group.Waiting, reserved[chief], chief)
		case kept > 0:
			said.add("Group %q needs room for %d more, and %d node(s) are %s.", group.Name, group.Waiting, kept, placement.KeptForAnother)
		case group.Nodes.NodesExhausted == 0:
			said.add("Group %q is ruled out on every node.", group.Name)
		default:
			said.add("Group %q needs room for %d more.", group.Name, group.Waiting)
		}
	}
}

func (j *Job) members(said *sentences) {
	job := j.Record
	j.gang(said)
	if awaited := j.awaitedAllocs(); awaited > 0 {
		said.add("Its room is reserved, and it starts when %d allocation(s) have stopped.", awaited)
	}
	if delayed := len(j.Needs.Delayed); delayed > 0 {
		said.add("%d failed member(s) wait out a reschedule delay; the first is replaced in %s.", delayed, j.until(j.Needs.RetryAt))
	}
	// The deployment of a job that has no member left, and gets none, will never move.
	d := j.State.Deployment(job.DeploymentID)
	if d != nil && d.JobModifyIndex == job.Spec().JobModifyIndex && d.Status != model.DeploymentSuccessful && job.Status != model.JobDead {
		said.add("Its deployment %.8s is not complete: %s.", d.ID, d.StatusDescription)
	}
	for _, group := range job.Spec().TaskGroups {
		if waiting := j.Needs.Queued[group.Name]; waiting > 0 && job.Live > 0 && j.width(group) > 0 {
			said.add("Group %q runs %d at a time, and %d wait their turn.", group.Name, j.width(group), waiting)
		}
	}
	if len(*said) == 0 && j.Fits {
		said.add("It fits, and waits for the scheduler's next cycle.")
	}
	if len(*said) == 0 && workload.IsPending(j.Workload) {
		said.add("It waits for the scheduler's next cycle.")
	}
}

// width returns how many members of a batch group may run at a time now, or zero if all may.
func (j *Job) width(group *model.TaskGroup) int {
	if held := model.Value(j.Workload).Admission; held != nil {
		if has := model.Value(held.Group(group.Name)); has.Floor > 0 || has.Limit > 0 && j.Record.Spec().Type.RunsOnce() {
			return has.Count
		}
	}
	return model.Value(group.Parallelism)
}

// awaitedAllocs counts the allocations that the job's held allocations still wait for.
func (j *Job) awaitedAllocs() int {
	awaited := map[string]bool{}
	for a := range j.State.JobAllocs(j.Record.Key()) {
		for _, id := range model.Value(a.Hold).Allocs {
			if other := j.State.Alloc(id); other != nil && !other.Ended() {
				awaited[id] = true
			}
		}
	}
	return len(awaited)
}

func (j *Job) gang(said *sentences) {
	switch status := model.Value(model.Value(j.Workload).Gang); {
	case status.Phase == model.GangUnhealthy:
		said.add("A member has failed, and the gang's failure grace ends in %s.", j.until(status.Deadline))
	case status.Phase == model.GangResetting && status.Deadline.After(j.Now):
		said.add("The gang is resetting, and its retry pause ends in %s.", j.until(status.Deadline))
	case status.Phase == model.GangResetting:
		said.add("The gang is resetting, and starts again when its last run has stopped.")
	case status.Phase == model.GangHeld:
		said.add("The gang has failed, and is held for inspection for another %s.", j.until(status.Deadline))
	}
}

func (j *Job) until(at time.Time) time.Duration { return at.Sub(j.Now).Round(time.Second) }

// standing describes a job that waits for nothing.
func (j *Job) standing() string {
	switch job := j.Record; {
	case job.Result != "" && job.Reason != "":
		return fmt.Sprintf("It has %s: %s.", job.Result, job.Reason)
	case job.Result != "":
		return fmt.Sprintf("It has %s.", job.Result)
	case job.Halted() && job.Spec().IsParent():
		return "It only launches other jobs."
	case job.Halted():
		return "It is stopping."
	case job.RemoteStatus != "":
		return fmt.Sprintf("It is %s in region %q.", job.RemoteStatus, model.Value(model.Value(j.Workload).Remote).Region)
	case job.Status == model.JobDead:
		return "It is dead: its members have ended, and none is to be replaced."
	default:
		return "It waits for nothing: every member that should run has a node."
	}
}
