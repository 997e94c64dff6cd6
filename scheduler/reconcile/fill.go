package reconcile

import (
	"math"

	"github.com/caravan-scheduler/nomad/api/model"
)

// unlisted is the members of a group that could start now, and have no request yet.
type unlisted struct {
	table *slotTable
	count int
	// next is the index from which to look for them.
	next int
}

// fill requests a member for each vacant slot, lowest index first, up to turns.
// It counts the others as queued.
func (r *Result) fill(table *slotTable, turns int) {
	group := table.group
	limit := math.MaxInt
	// Only members that are alike may go unlisted: if those listed find no node, neither would they.
	if r.in.Limit > 0 && r.in.Job.Spec().Type == model.JobBatch && !table.shape.PerMember() && !r.rollout.holdsBack(group) {
		limit = r.in.Limit
	}
	listed, next := r.list(table, 0, min(turns, limit))

	vacant, blocked := table.empty()
	notListed := 0
	if listed == limit {
		notListed = min(turns, vacant) - listed
	}
	if notListed > 0 {
		if r.unlisted == nil {
			r.unlisted = map[string]*unlisted{}
		}
		r.unlisted[group.Name] = &unlisted{table: table, count: notListed, next: next}
	}
	r.queue(group, vacant+blocked-listed-notListed)
}

// list adds requests for up to n vacant slots, from an index up. It returns how many
// it added, and the index to go on from.
func (r *Result) list(table *slotTable, from, n int) (listed, next int) {
	for index := range table.unfinished.From(from) {
		if listed >= n {
			break
		}
		next = index + 1
		s := table.peek(index)
		if !s.vacant() {
			continue
		}
		if request, allowed := r.requestUnderRollout(&s, table.group, index); allowed {
			r.add(request)
			listed++
		}
	}
	return listed, next
}

// requestUnderRollout returns the request for a vacant slot. While a deployment is paused,
// has failed or awaits promotion, the new version may not spread: a member that ran
// before comes back at the version that it had, and one that did not must wait.
func (r *Result) requestUnderRollout(s *slot, group *model.TaskGroup, index int) (request PlacementRequest, allowed bool) {
	request = r.request(s, group, index)
	switch {
	case !r.rollout.holdsBack(group):
		request.DeploymentID = r.rollout.joinedBy(group)
	case s.previous == nil || s.previous.Canary():
		return request, false
	case !r.needsRestart(s.previous):
		request.DeploymentID = r.rollout.joinedBy(group)
	case s.previous.DesiredDescription == ReasonNotNeeded:
		return request, false // the group had shrunk, and what ran here then may be many versions old
	default:
		request.Spec, request.Group = s.previous.Job, s.previous.Group()
	}
	return request, true
}

// MayComeBack reports whether an allocation that has ended would be replaced at its own
// version, should a deployment hold the current one back.
func MayComeBack(a *model.Allocation) bool {
	return a.Ended() && a.NextAllocation == "" && !a.Canary() && a.DesiredDescription != ReasonNotNeeded
}

// Unlisted returns how many more members of a group need a node than [Input.Limit] let
// be listed. They are in neither Requests nor Queued.
func (r *Result) Unlisted(group string) int {
	if rest := r.unlisted[group]; rest != nil {
		return rest.count
	}
	return 0
}

// ListMore returns the requests of up to n of a group's unlisted members, and appends them to Requests.
func (r *Result) ListMore(group string, n int) []PlacementRequest {
	rest := r.unlisted[group]
	if rest == nil {
		return nil
	}
	first := len(r.Requests)
	listed, next := r.list(rest.table, rest.next, min(n, rest.count))
	rest.next = next
	rest.count -= listed
	if listed == 0 {
		rest.count = 0
	}
	return r.Requests[first:]
}
