package reconcile

import (
	"cmp"
	"math"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// slot is the place of one member: an index of a group, or a node of a per-node job.
type slot struct {
	// holder is the allocation that has the place: it is live, or it has
	// finished, or it failed and is not to be replaced now.
	holder *model.Allocation
	// previous is what the next holder replaces, and reschedule the failures that it inherits.
	previous   *model.Allocation
	reschedule *model.RescheduleTracker
	// blocked keeps the place empty for now.
	blocked bool
}

func (s *slot) vacant() bool { return s.holder == nil && !s.blocked }

// follow makes the next holder replace this allocation, unless the slot has a later one.
func (s *slot) follow(a *model.Allocation, reschedule *model.RescheduleTracker) {
	if newer(s.previous, a) == a {
		s.previous, s.reschedule = a, reschedule
	}
}

// assign puts an allocation into its slot, as holder or as predecessor.
func (r *Result) assign(s *slot, a *model.Allocation, group *model.TaskGroup, shape *placement.Shape) {
	if a.Live() {
		r.assignLive(s, a, group, shape)
		return
	}
	switch inRun := r.in.Job.InRun(a); {
	case inRun && (a.TimedOut || a.Succeeded() && a.Job.Type.RunsOnce()):
		r.contend(s, a)
	case a.NextAllocation != "": // replaced already
	case failed(a) && !a.DesiredTransition.Migrate && r.wouldRepeat(a, group, inRun):
		r.assignFailed(s, a, group)
	default:
		// A node that is cut off stops its tasks by itself after this long.
		wait := group.StopAfterClientDisconnect
		if wait != nil && a.ClientStatus == model.ClientLost && !r.due(time.Unix(0, a.SilentSince).Add(*wait)) {
			s.blocked = true
		}
		// A replacement that was reserved now would inherit the room, and nobody else would get a turn.
		if a.Stopping() && a.DesiredDescription == reasonRequeued {
			s.blocked = true
		}
		s.follow(a, nil)
	}
}

// wouldRepeat reports whether a failed allocation's replacement would run what it
// ran, and so must keep to the reschedule policy.
func (r *Result) wouldRepeat(a *model.Allocation, group *model.TaskGroup, inRun bool) bool {
	if inRun && (a.Job.Type.RunsOnce() || r.current(a)) {
		return true
	}
	return r.rollout.holdsBack(group) && (inRun || r.in.Job.Serves(a))
}

// failed reports whether an allocation ended by its own fault.
func failed(a *model.Allocation) bool {
	return a.Ended() && a.DesiredStatus == model.DesiredRun && !a.Interrupted
}

func (r *Result) assignLive(s *slot, a *model.Allocation, group *model.TaskGroup, shape *placement.Shape) {
	switch r.decideFate(a, group, shape) {
	case stays:
		r.contend(s, a)
	case timedOut, awaited:
		s.blocked = true
	case requeued:
		s.blocked = true
		s.follow(a, nil)
	case silent, leaves:
		if a.NextAllocation == "" {
			s.follow(a, nil)
		}
	}
}

func (r *Result) assignFailed(s *slot, a *model.Allocation, group *model.TaskGroup) {
	retry := retryOf(a, group.ReschedulePolicy)
	switch {
	case a.DesiredTransition.ForceReschedule:
		s.follow(a, retry.tracker(r.in.Now))
	case a.Job.Type == model.JobSystem:
		s.follow(a, nil)
		if !r.due(failedAt(a).Add(systemRetryDelay)) {
			s.blocked = true
		}
	case !retry.allowed || r.rollout.failedWith(a):
		r.contend(s, a)
	case r.due(retry.at()):
		s.follow(a, retry.tracker(r.in.Now))
	default:
		r.Delayed = append(r.Delayed, a)
		r.RetryAt = earliest(r.RetryAt, retry.at())
		r.contend(s, a)
	}
}

// contend gives a slot to the better of two claimants, and stops the other. Two
// meet when a canary is promoted, and when a node returns to find its member replaced.
func (r *Result) contend(s *slot, a *model.Allocation) {
	if s.holder == nil {
		s.holder = a
		return
	}
	loser := a
	if outranks(a, s.holder) {
		loser, s.holder = s.holder, a
	}
	switch {
	case loser.DesiredStatus != model.DesiredRun || loser.Succeeded(): // nothing is left to stop
	case loser.SpecIndex == s.holder.SpecIndex:
		r.stop(loser, reasonReconnected)
	default:
		r.stop(loser, ReasonNotNeeded)
	}
}

// outranks prefers a success to a live allocation to a failure, then the later version,
// and then the one that the group's disconnect block keeps.
func outranks(a, b *model.Allocation) bool {
	standing := func(a *model.Allocation) int {
		switch {
		case a.Succeeded() && a.Job.Type.RunsOnce():
			return 2
		case a.Live():
			return 1
		default:
			return 0
		}
	}
	return cmp.Or(standing(a)-standing(b), cmp.Compare(a.SpecIndex, b.SpecIndex), compareCopies(a, b)) > 0
}

// compareCopies is positive if a is the one to keep of two allocations of one version. By default that is the older.
func compareCopies(a, b *model.Allocation) int {
	older := cmp.Compare(b.CreateIndex, a.CreateIndex)
	switch model.Value(a.Group().Disconnect).Reconcile {
	case model.KeepReplacement:
		if a.ClientStatus == b.ClientStatus { // one that has yet to start does not displace one that runs
			return -older
		}
	case model.KeepLongestRunning:
		return cmp.Or(cmp.Compare(runningSince(b), runningSince(a)), older)
	}
	return older
}

// runningSince returns when the last of an allocation's tasks started or restarted, in Unix nanoseconds.
func runningSince(a *model.Allocation) int64 {
	if a.ClientStatus != model.ClientRunning {
		return math.MaxInt64
	}
	since := a.StartTime
	for _, task := range a.TaskStates {
		if !task.LastRestart.IsZero() {
			since = max(since, task.LastRestart.UnixNano())
		}
	}
	return since
}

// retire stops an allocation that has no slot any more.
func (r *Result) retire(a *model.Allocation, reason string) {
	if needsRetiring(r.in.Job, a) {
		r.stop(a, reason)
	}
}

// needsRetiring is true of an allocation that failed too: marked as stopped, it does not count against the job.
func needsRetiring(job *jobstate.Record, a *model.Allocation) bool {
	return a.Live() || job.Needs(a) && failed(a) && !a.Succeeded()
}

// request returns the member that fills an empty slot with the current version.
func (r *Result) request(s *slot, group *model.TaskGroup, index int) PlacementRequest {
	return PlacementRequest{Spec: r.in.Job.Spec(), Group: group, Index: index, Previous: s.previous, Reschedule: s.reschedule}
}

// add records a request, and counts it unless it was counted when its predecessor stopped.
func (r *Result) add(request PlacementRequest) {
	r.Requests = append(r.Requests, request)
	r.countChange(request, +1)
}

// Withhold counts the member of a vacant slot as queued. The caller takes its request out of Requests.
func (r *Result) Withhold(request PlacementRequest) {
	r.countChange(request, -1)
	r.queue(request.Group, 1)
}

func (r *Result) countChange(request PlacementRequest, sign int) {
	changes, previous := r.changes(request.Group.Name), request.Previous
	switch {
	case request.Canary:
		changes.Canary += sign
	case request.Outdated:
		changes.DestructiveUpdate += sign
	case previous == nil || !previous.Live() || !previous.DesiredTransition.Migrate:
		changes.Place += sign
	}
}
