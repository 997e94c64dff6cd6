package workload

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/reconcile"
)

// review is one step in a workload's life. It changes its own copy, w.
type review struct {
	Lifecycle
	reconcile.Input
	before, w *model.Workload
	// remaining counts, by group, the members that have neither succeeded nor failed for good.
	remaining map[string]int
	present   map[string]*members
}

// Review steps a workload as far as it can go without being given quota. It
// returns the same pointer if nothing changed.
func (l Lifecycle) Review(w *model.Workload, in reconcile.Input) *model.Workload {
	if in.Job != nil && in.Job.Spec().Gang != nil {
		return l.reviewGang(w, in)
	}
	return l.review(w, in)
}

func (l Lifecycle) review(w *model.Workload, in reconcile.Input) *model.Workload {
	r := &review{Lifecycle: l, Input: in, before: w, w: editable(w)}
	if !r.halted() && w.LocalQueue == "" && in.Job.Spec().Gang == nil && !w.Remote.Live() {
		if r.isStillReleasing() {
			return w
		}
		jobstate.Finish(r.w, "The job has left its queue", l.Now) // its members run on, as those of any job
		return r.w
	}
	if in.Job != nil {
		r.remaining = in.Progress.Remaining(in.Job, in.Allocs)
		r.present = presentMembers(in.Job.Spec(), in.Allocs)
	}
	for phase := model.WorkloadPhase(""); phase != r.w.Phase; {
		phase = r.w.Phase
		switch phase {
		case model.WorkloadReserved, model.WorkloadAdmitted:
			r.holding()
		case model.WorkloadEvicting:
			r.evicting()
		default:
			r.waiting()
		}
	}
	if reflect.DeepEqual(r.w, w) {
		return w
	}
	return r.w
}

func (r *review) now() time.Time { return r.Lifecycle.Now }

func (r *review) evict(reason model.WorkloadReason, message string) {
	r.Lifecycle.evict(r.w, r.Allocs, reason, message)
}

func (r *review) halted() bool { return r.Job == nil || r.Job.Halted() }

// isStillReleasing reports whether evicted members have yet to stop, and still have time to.
// A preemptor starts as soon as their quota is returned, so it must be held until then.
func (r *review) isStillReleasing() bool {
	held := r.w.Admission
	if held == nil || !r.now().Before(held.ReleaseAt) {
		return false
	}
	if r.w.Phase != model.WorkloadEvicting && Covered(r.Job, r.Allocs, held) == nil {
		return false // the rest of the array would have no version to run meanwhile
	}
	return slices.ContainsFunc(r.Allocs, func(a *model.Allocation) bool { return !a.Ended() && r.View.Stopping(a) })
}

// waiting is for a workload that holds nothing.
func (r *review) waiting() {
	w := r.w
	if !r.halted() {
		w.Groups = r.needsToStart()
	}
	over := r.halted() || r.Job.Result != "" && (r.Job.Spec().Gang != nil || !slices.ContainsFunc(r.Allocs, runsAgain)) ||
		!slices.ContainsFunc(w.Groups, func(g model.WorkloadGroup) bool { return g.Count > 0 && r.remaining[g.Name] > 0 })
	switch {
	case over && w.Phase != model.WorkloadFinished:
		jobstate.Finish(w, "The job has nothing left to run", r.now())
	case over:
		w.Groups = r.before.Groups
	case w.Phase == model.WorkloadFinished:
		jobstate.Become(w, model.WorkloadQueued, model.ReasonSubmitted, "Members are to run again", r.now())
	case w.Suspend != "" && w.Phase == model.WorkloadQueued:
		jobstate.Become(w, model.WorkloadSuspended, w.Suspend, "Suspended", r.now())
	case w.Suspend == "" && w.Phase == model.WorkloadSuspended:
		jobstate.Become(w, model.WorkloadQueued, model.ReasonResumed, "Resumed", r.now())
	case r.Job.Waits():
		w.Groups = nil
	case r.reached(w.RequeueAt):
		w.RequeueAt = time.Time{}
	}
}

// needsToStart returns what a workload that holds nothing asks for.
func (r *review) needsToStart() []model.WorkloadGroup {
	inherited := r.inherited()
	groups := r.needs(inherited)
	for i, g := range groups {
		if g.Array && inherited != nil {
			groups[i].MinCount = max(g.MinCount, inherited.Group(g.Name).Count)
		}
	}
	return groups
}

// inherited stands for the members of a job that ran before it had a queue. If it
// is admitted at once they keep running, so it must ask for them all.
func (r *review) inherited() *model.Admission {
	if !slices.ContainsFunc(r.Allocs, (*model.Allocation).Live) {
		return nil
	}
	held := &model.Admission{}
	for _, g := range r.Job.Spec().TaskGroups {
		held.Groups = append(held.Groups, model.AdmittedGroup{Name: g.Name, Count: model.Value(r.present[g.Name]).unended})
	}
	return held
}

// runsAgain reports whether an operator has asked for an allocation to be replaced.
func runsAgain(a *model.Allocation) bool {
	return a.NextAllocation == "" && (a.DesiredTransition.ForceReschedule || a.DesiredTransition.Migrate)
}

// evicting returns the quota once the members have stopped, or should have.
func (r *review) evicting() {
	w := r.w
	if w.Remote.Live() || r.now().Before(w.Admission.ReleaseAt) && slices.ContainsFunc(r.Allocs, func(a *model.Allocation) bool { return !a.Ended() }) {
		return
	}
	w.Admission = nil
	w.Phase, w.ChangedAt = model.WorkloadQueued, r.now() // the cause of the eviction stays
	if w.Suspend != "" {
		w.Phase = model.WorkloadSuspended
	}
}

// holding is for a workload that is reserved or admitted.
func (r *review) holding() {
	w := r.w
	if reason, message := r.causeToLeave(); reason != "" {
		r.evict(reason, message)
		return
	}
	r.releaseEvictedMembers()
	w.Admission.Awaits = slices.DeleteFunc(slices.Clone(w.Admission.Awaits), func(job model.JobKey) bool { return !r.Queues.Leaving(job) })
	if len(w.Admission.Awaits) == 0 {
		w.Admission.Awaits = nil
	}
	unsuitable := r.resize()
	switch {
	case unsuitable != "":
		r.evict(model.ReasonJobChanged, unsuitable)
	case w.Phase == model.WorkloadReserved:
		r.reserved()
	case w.Phase != model.WorkloadAdmitted: // an array that has no member left
	case r.reached(outOfTimeAt(w, r.Job.Spec())):
		r.timeOut()
	case r.reachedRequeueLimit():
		w.QueuedAt = r.now()
		r.evict(model.ReasonTimeLimit, "It reached its max_run_duration, and is back in line")
	default:
		r.watchReadiness()
	}
}

// causeToLeave returns why a workload must give up its quota, if it must.
func (r *review) causeToLeave() (model.WorkloadReason, string) {
	w := r.w
	if r.halted() {
		return model.ReasonJobStopped, "The job has ended"
	}
	stops := func(policy model.StopPolicy) bool {
		return policy == model.StopDrain || policy == model.StopHold && w.Phase == model.WorkloadReserved
	}
	local, queue := r.Queues.LocalQueue(w.LocalQueueKey()), r.Queues.Queue(w.Admission.Queue)
	fed, _ := r.Queues.Route(w.LocalQueueKey())
	switch {
	case w.Suspend != "":
		return w.Suspend, "Suspended"
	case w.Admission.SpecIndex < r.Job.RunIndex:
		return model.ReasonJobChanged, "The job was submitted anew"
	case queue == nil || fed != queue && (local != nil || w.Admission.SpecIndex != r.Job.Spec().JobModifyIndex):
		return model.ReasonJobChanged, "The job has moved to another queue"
	case stops(model.Value(local).StopPolicy):
		return model.ReasonLocalQueueStopped, fmt.Sprintf("Local queue %q was stopped", w.LocalQueue)
	case stops(queue.StopPolicy):
		return model.ReasonQueueStopped, fmt.Sprintf("Queue %q was stopped", queue.Name)
	}
	if reason, message := r.verdictOfChecks(); reason != "" {
		return reason, message
	}
	return r.causeToRedispatch(queue)
}

func (r *review) verdictOfChecks() (reason model.WorkloadReason, message string) {
	w := r.w
	for _, check := range w.Checks {
		switch check.State {
		case model.VerdictRejected:
			r.suspend(model.ReasonCheckRejected)
			return w.Suspend, fmt.Sprintf("Admission check %q rejected it: %s", check.Name, cmp.Or(check.Message, "no reason given"))
		case model.VerdictRetry:
			if at := check.ChangedAt.Add(check.RequeueAfter); at.After(w.RequeueAt) {
				w.RequeueAt = at
			}
			reason, message = model.ReasonCheckRetry, fmt.Sprintf("Admission check %q asked for a retry: %s", check.Name, cmp.Or(check.Message, "no reason given"))
		}
	}
	if reason != "" {
		w.QueuedAt = r.now()
	}
	return reason, message
}

func (r *review) suspend(cause model.WorkloadReason) {
	r.w.Suspend, r.w.Requeues, r.w.RequeueAt = cause, 0, time.Time{}
}

// resize gives up what the job no longer needs, and notes what more it does. It
// says why, if the admission cannot be made to suit the job as it now is.
func (r *review) resize() (unsuitable string) {
	w, spec, held := r.w, r.Job.Spec(), r.w.Admission
	w.Groups = r.needs(held)
	if held.SpecIndex != spec.JobModifyIndex {
		unsuitable = r.checkNewVersion()
		if unsuitable != "" {
			return unsuitable
		}
	}
	held.Groups = shrunk(held, w.Groups)
	if !outgrows(w.Groups, held) {
		held.SpecIndex = spec.JobModifyIndex
		if isNarrow(w.Groups, held) && len(r.present) == 0 && holdsNothing(held) {
			r.requeue(w)
		}
		return ""
	}
	if w.Phase == model.WorkloadReserved || len(r.present) == 0 && w.Remote == nil || Covered(r.Job, r.Allocs, held) == nil {
		return "The job asks for more than it was given, and has nothing running to keep"
	}
	// More of what the queue does not limit need not wait for admission.
	if needsMoreMembers(w.Groups, held) {
		return ""
	}
	if groups := r.Queues.FreeGrowth(spec, w); groups != nil {
		held.Groups = groups
		held.SpecIndex = spec.JobModifyIndex
	}
	return ""
}

// checkNewVersion says why a version of the job needs a new admission, if it does.
func (r *review) checkNewVersion() string {
	w, spec := r.w, r.Job.Spec()
	was := Covered(r.Job, r.Allocs, w.Admission)
	if was != nil && (was.Gang == nil) != (spec.Gang == nil) {
		return "The job's gang block has come or gone"
	}
	if then := admittedVersion(r.Job, r.Allocs, w.Admission); then != nil && r.Queues.Overstays(w, then, spec) {
		return "It passed the first job of its queue on a time limit that has since been raised"
	}
	// A gang starts whole, and a reserved workload has certain members held on certain nodes.
	rigid := spec.Gang != nil || w.Phase == model.WorkloadReserved
	if rigid && len(spec.TaskGroups) != len(w.Admission.Groups) {
		return "The job's groups have changed"
	}
	for _, g := range spec.TaskGroups {
		has := model.Value(w.Admission.Group(g.Name))
		if rigid && (model.Value(r.present[g.Name]).outdated || !r.keepsSize(g, has)) {
			return fmt.Sprintf("Group %q has changed", g.Name)
		}
		// Members that have finished are not present, but their work is to be done again.
		// A gang that runs in another region is restarted there.
		if spec.Gang != nil && !w.Remote.Live() && r.Job.Restarted[g.Name] > w.Admission.SpecIndex {
			return fmt.Sprintf("Group %q has changed", g.Name)
		}
		if has.Limit > 0 && !r.ask(g).Array && has.Limit < cmp.Or(model.Value(g.MinCount), *g.Count) {
			return fmt.Sprintf("Group %q no longer accepts %d members", g.Name, has.Limit)
		}
		for _, flavor := range r.Queues.Flavors(&has) {
			if objection := r.Queues.Objection(r.Queues.Queue(w.Admission.Queue), spec, g, flavor); objection != "" {
				return fmt.Sprintf("Group %q must leave flavor %q, which %s", g.Name, flavor.Name, objection)
			}
		}
	}
	return ""
}

// keepsSize reports whether a group of the current version would be given the members that it has.
func (r *review) keepsSize(g *model.TaskGroup, has model.AdmittedGroup) bool {
	ask := r.ask(g)
	if ask.Array {
		return ask.MinCount <= has.Count && has.Count <= ask.Count
	}
	return cmp.Or(min(has.Limit, *g.Count), ask.Count) == has.Count
}

// reserved admits a workload that no longer has anything to wait for.
func (r *review) reserved() {
	w := r.w
	w.Checks = r.applicableChecks(w)
	ready := w.Cleared() && !awaitsChoice(w)
	for _, a := range r.Allocs {
		if a.CreateIndex <= w.Admission.Seen {
			continue
		}
		if !a.Live() || r.isUnfit(a) {
			r.evict(model.ReasonNodeFailures, fmt.Sprintf("Node %s can no longer take the member that was reserved on it", a.NodeName))
			return
		}
		ready = ready && !r.isBlocked(a)
	}
	if ready {
		w.Admission.AdmittedAt = r.now()
		jobstate.Become(w, model.WorkloadAdmitted, model.ReasonAdmitted, describeAdmission(w), r.now())
	}
}

// isUnfit reports whether a held allocation's node can no longer take it.
func (r *review) isUnfit(a *model.Allocation) bool {
	node := r.View.Node(a.NodeID)
	return node == nil || node.Status != model.NodeReady || node.Drain || node.Fault(a) != "" || a.DesiredTransition.Migrate
}

// isBlocked reports whether the room of a held allocation is still in use.
func (r *review) isBlocked(a *model.Allocation) bool {
	return slices.ContainsFunc(model.Value(a.Hold).Allocs, func(id string) bool { return !r.Ended(id) })
}
