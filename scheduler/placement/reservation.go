package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// This file is the filter for reservations of nodes. Which of them concern a member depends
// on its owner, its time limit and the time, so that is worked out for each shape and is in its key.

// SetReservation follows a change of a stored reservation. Either argument may be nil.
func (v *View) SetReservation(before, after *model.NodeReservation) {
	v.reservations = slices.DeleteFunc(v.reservations, func(r *model.NodeReservation) bool { return r == before })
	if after != nil {
		v.reservations = append(v.reservations, after)
		slices.SortFunc(v.reservations, func(a, b *model.NodeReservation) int { return cmp.Compare(a.Name, b.Name) })
	}
	v.tablesChanged()
}

// SetTime says when the members that are placed from now on will start.
func (v *View) SetTime(now time.Time) { v.now = now }

// ReservationTimes returns when reservations will start or end.
func (v *View) ReservationTimes() (times []time.Time) {
	for _, r := range v.reservations {
		times = append(times, r.Start, r.End)
	}
	return slices.DeleteFunc(times, func(t time.Time) bool { return !t.After(v.now) })
}

// RemoveDisplaced tentatively takes out what reservations will have evicted by the view's time.
func (v *View) RemoveDisplaced() {
	for _, r := range v.reservations {
		if r.Start.After(v.now) {
			continue
		}
		for _, id := range r.NodeIDs {
			if n := v.Node(id); n != nil {
				v.RemoveFunc(n, func(a *model.Allocation) bool { return !r.Admits(a.Job) })
			}
		}
	}
}

// weighReservations finds those that keep the shape's members out, and those that are theirs now.
func (s *Shape) weighReservations(job *model.Job, group *model.TaskGroup) {
	now := s.view.now
	for _, r := range s.view.reservations {
		switch {
		case !now.Before(r.End):
		case !r.Admits(job):
			if !now.Before(r.Start) || !leavesBefore(job, group, r.Start.Sub(now)) {
				s.barredBy = append(s.barredBy, r)
			}
		case r.Active(now) && job.Type != model.JobSystem:
			s.welcomedBy = append(s.welcomedBy, r)
		}
	}
}

// leavesBefore reports whether a member that starts now may use a node that is reserved after a gap.
// A system job has no other node to go to, so it loses nothing by staying until then.
func leavesBefore(job *model.Job, group *model.TaskGroup, gap time.Duration) bool {
	fits := func(limit time.Duration) bool { return limit > 0 && limit+group.StopTime() <= gap }
	return job.Type == model.JobSystem || fits(model.Value(group.MaxRunDuration)) || fits(job.MaxExecutionTime)
}

func (s *Shape) meetsReservations() bool { return len(s.barredBy)+len(s.welcomedBy) > 0 }

const reservedAs = "reserved as "

// IsReserved reports whether a reason is that of a reservation.
func IsReserved(reason string) bool { return strings.HasPrefix(reason, reservedAs) }

func (s *Shape) reservationFilter(n *Node) string {
	for _, r := range s.barredBy {
		if r.Has(n.ID) {
			return fmt.Sprintf("%s%q from %s until %s", reservedAs, r.Name, r.Start.Format(time.RFC3339), r.End.Format(time.RFC3339))
		}
	}
	return ""
}

// reservedBonus draws users' work to the nodes that are reserved for them, which would otherwise
// stand empty while it fills everybody's. It outweighs packing, as an affinity does.
func (s *Shape) reservedBonus(n *Node) float64 {
	if slices.ContainsFunc(s.welcomedBy, func(r *model.NodeReservation) bool { return r.Has(n.ID) }) {
		return affinityWeight
	}
	return 0
}

func (k *keyWriter) reservations(label string, reservations []*model.NodeReservation) {
	for _, r := range reservations {
		k.text(label, r.Name)
	}
}
