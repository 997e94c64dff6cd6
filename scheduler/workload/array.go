package workload

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// An array is a batch group with parallelism, in a job that is no gang. Its members
// are independent, so its admission is a number of slots that goes up and down:
//   - While it has fewer slots than it could use, it is pending for more.
//   - A preemptor takes single slots, those of the members that started last.
//   - When a member ends and other jobs wait in its cohort tree, it gives the slot
//     back and competes for it like any other job.

func hasArray(held *model.Admission) bool {
	return slices.ContainsFunc(held.Groups, func(g model.AdmittedGroup) bool { return g.Floor > 0 })
}

// HasArrays reports whether any of a workload's groups is an array.
func HasArrays(w *model.Workload) bool {
	return slices.ContainsFunc(w.Groups, func(g model.WorkloadGroup) bool { return g.Array })
}

func hasEvictingMembers(held *model.Admission) bool {
	return slices.ContainsFunc(held.Groups, func(g model.AdmittedGroup) bool { return g.Evicting > 0 })
}

// isNarrow reports whether any array has fewer slots than it could use.
func isNarrow(groups []model.WorkloadGroup, held *model.Admission) bool {
	return slices.ContainsFunc(groups, func(g model.WorkloadGroup) bool {
		return g.Array && g.Count > model.Value(held.Group(g.Name)).Count
	})
}

// OnlyWidens reports whether a pending workload runs as it is, and asks only for more slots for its arrays.
func OnlyWidens(w *model.Workload) bool {
	return w.Phase == model.WorkloadAdmitted && !outgrows(w.Groups, w.Admission)
}

// describeWidths returns a clause on each array that is narrow.
func describeWidths(w *model.Workload) string {
	text := ""
	for _, g := range w.Groups {
		if has := model.Value(w.Admission.Group(g.Name)).Count; g.Array && has < g.Count {
			text += fmt.Sprintf(", with %d of %d members of group %q at a time", has, g.Count, g.Name)
		}
	}
	return text
}

// goToBack puts a workload behind all that are pending at its priority, even those
// that were queued at this very moment.
func (l Lifecycle) goToBack(w *model.Workload) { w.TurnAt = l.Now.Add(time.Nanosecond) }

func hasTimedArray(spec *model.Job) bool {
	return slices.ContainsFunc(spec.TaskGroups, func(g *model.TaskGroup) bool { return g.Parallelism != nil && g.MaxRunDuration != nil })
}

// noteStart records that members of an editable workload are placed now, from which
// backfill can tell when its slots will be free.
func (l Lifecycle) noteStart(w *model.Workload, spec *model.Job) {
	if hasTimedArray(spec) {
		w.Admission.LastStart = l.Now
	}
}

// Refilled returns a workload as it is once new members have taken over slots that it holds.
func (l Lifecycle) Refilled(w *model.Workload, spec *model.Job) *model.Workload {
	if w.Admission == nil || !hasArray(w.Admission) || !hasTimedArray(spec) {
		return w
	}
	w = editable(w)
	l.noteStart(w, spec)
	return w
}

// SpareSlots returns how many slots a group could give back. It is zero for all but
// the arrays of an admitted workload, which may be nil.
func SpareSlots(w *model.Workload, group string) int {
	if w == nil || w.Phase != model.WorkloadAdmitted {
		return 0
	}
	switch has := model.Value(w.Admission.Group(group)); has.Floor {
	case 0:
		return 0
	case 1:
		return has.Count
	default:
		return max(0, has.Count-has.Floor)
	}
}

// HasEmptySlots reports whether an array has spare slots, and slots without a member.
func HasEmptySlots(w *model.Workload, allocs []*model.Allocation) bool {
	if w.Phase != model.WorkloadAdmitted {
		return false
	}
	return slices.ContainsFunc(w.Admission.Groups, func(has model.AdmittedGroup) bool {
		return SpareSlots(w, has.Name) > 0 && EmptySlots(has, allocs) > 0
	})
}

// EmptySlots counts the slots of an array in which a member could start. One that is
// stopping keeps its slot, unless its replacement has taken it.
func EmptySlots(has model.AdmittedGroup, allocs []*model.Allocation) int {
	empty := has.Count
	for _, a := range allocs {
		if a.TaskGroup == has.Name && !a.Ended() && (a.Live() || a.NextAllocation == "") {
			empty--
		}
	}
	return max(0, empty)
}

// GiveBack returns a workload without some empty slots of an array, no more than are
// spare. If it then holds nothing it is queued again, which is no eviction.
func (l Lifecycle) GiveBack(before *model.Workload, group string, slots int) *model.Workload {
	w := editable(before)
	if !isNarrow(w.Groups, w.Admission) {
		l.goToBack(w) // if it was pending already, it keeps its place
	}
	w.Turns++
	has := w.Admission.Group(group)
	has.Count -= slots
	if has.Count+has.Evicting == 0 {
		has.Flavors = nil
	}
	if holdsNothing(w.Admission) {
		l.requeue(w)
	} else {
		jobstate.Become(w, w.Phase, model.ReasonResized, "Gave back quota that no member uses"+describeWidths(w), l.Now)
	}
	return w
}

// requeue is for an editable workload of arrays that has no member left.
func (l Lifecycle) requeue(w *model.Workload) {
	w.RunTime = w.TotalRunTime(l.Now)
	w.Admission = nil
	l.resetChecks(w)
	jobstate.Become(w, model.WorkloadQueued, model.ReasonResized, "Its members have ended, and the rest wait their turn", l.Now)
}

// evictMembers takes slots from the arrays of an editable workload, and returns the
// allocations that had them. Empty slots go before any that has a member.
func (l Lifecycle) evictMembers(w *model.Workload, allocs []*model.Allocation, p Preemption, cause string) []*model.Allocation {
	var evicted []*model.Allocation
	slots := 0
	for i := range w.Admission.Groups {
		has := &w.Admission.Groups[i]
		members := latestFirst(allocs, has.Name)
		empty := has.Count - len(members)
		for _, ordinal := range p.Members[has.Name] {
			if ordinal >= empty {
				evicted = append(evicted, members[ordinal-empty])
			}
		}
		taken := len(p.Members[has.Name])
		has.Count -= taken
		has.Evicting += taken
		slots += taken
	}
	w.Admission.ReleaseAt = l.releaseTime(allocs)
	w.Waiting = ""
	jobstate.Become(w, w.Phase, p.Reason, fmt.Sprintf("Lost %d member(s) %s", slots, cause), l.Now)
	return evicted
}

// latestFirst returns a group's live members, the one that has done least work first.
func latestFirst(allocs []*model.Allocation, group string) []*model.Allocation {
	members := slices.DeleteFunc(slices.Clone(allocs), func(a *model.Allocation) bool { return a.TaskGroup != group || !a.Live() })
	started := func(a *model.Allocation) int64 { return cmp.Or(a.StartTime, math.MaxInt64) }
	slices.SortFunc(members, func(a, b *model.Allocation) int {
		return cmp.Or(cmp.Compare(started(b), started(a)), cmp.Compare(b.CreateIndex, a.CreateIndex), cmp.Compare(b.Index(), a.Index()))
	})
	return members
}

// releaseEvictedMembers returns the quota of evicted array members that have stopped, or should have.
func (r *review) releaseEvictedMembers() {
	held := r.w.Admission
	if held.ReleaseAt.IsZero() {
		return
	}
	stopping := map[string]int{}
	for _, a := range r.Allocs {
		if !a.Ended() && r.View.Stopping(a) && !r.reached(held.ReleaseAt) {
			stopping[a.TaskGroup]++
		}
	}
	for i := range held.Groups {
		has := &held.Groups[i]
		has.Evicting = min(has.Evicting, stopping[has.Name])
	}
	if !hasEvictingMembers(held) {
		held.ReleaseAt = time.Time{}
	}
}
