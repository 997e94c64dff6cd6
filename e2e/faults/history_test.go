//go:build linux && system

package faults

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

type period struct{ from, to time.Time }

func (p period) String() string {
	const layout = time.TimeOnly + ".00"
	return fmt.Sprintf("%s to %s", p.from.Local().Format(layout), p.to.Local().Format(layout))
}

func (p period) meets(other period) bool { return !p.from.After(other.to) && !other.from.After(p.to) }

func moment(at time.Time) period { return period{at, at} }

// A blow is one fault that was caused. Its period ends when it was healed.
type blow struct {
	fault
	agent string
	period
	recovered time.Time
}

type gangRun struct {
	job string
	run int
}

// history is what the servers decided, and when. It is gathered after every fault,
// because they keep only a node's latest events, and a restore forgets more.
type history struct {
	blows    []blow
	restores []period
	// runningInEngine has the names of the containers that the engine still showed as running
	// when a fault began that stopped it. Each ends in the ID of its allocation.
	runningInEngine string

	placed   map[string]time.Time    // by allocation
	released map[gangRun][]time.Time // after a restore, a run's number is used again
	// presence has, by node and Unix nanoseconds, each change of whether the servers could reach it.
	presence map[string]map[int64]bool
}

func newHistory() *history {
	return &history{placed: map[string]time.Time{}, released: map[gangRun][]time.Time{}, presence: map[string]map[int64]bool{}}
}

var presenceEvents = map[string]bool{
	"Node heartbeat missed": false, "Node has not answered the new leader": false,
	"Node reregistered by heartbeat": true, "Node has answered the new leader": true,
}

func anything[T any](T) bool { return true }

func (h *history) observe(s *site) {
	for _, a := range harness.Await(s.t, "the allocations", s.API.Allocs(), anything) {
		if _, known := h.placed[a.ID]; !known {
			h.placed[a.ID] = time.Unix(0, a.CreateTime)
		}
	}
	for _, w := range harness.Await(s.t, "the workloads", s.API.Workloads(), anything) {
		for _, event := range model.Value(w.Gang).Events {
			key := gangRun{w.JobID, event.Run}
			if event.Phase == model.GangStarting && !slices.ContainsFunc(h.released[key], event.Time.Equal) {
				h.released[key] = append(h.released[key], event.Time)
			}
		}
	}
	for name, id := range s.nodeIDs {
		if h.presence[name] == nil {
			h.presence[name] = map[int64]bool{}
		}
		for _, event := range harness.Await(s.t, "a node", s.API.Node(id), anything).Events {
			if present, matters := presenceEvents[event.Message]; matters {
				h.presence[name][event.Timestamp.UnixNano()] = present
			}
		}
	}
}

// clockSlack allows for the ledger's coarse clock, and for a plan being timed before the state that it saw.
const clockSlack = 250 * time.Millisecond

// sent returns when the servers gave a process to its node, or zero.
func (h *history) sent(p *process) (at time.Time) {
	if p.run == 0 {
		return h.placed[p.alloc]
	}
	for _, release := range h.released[gangRun{p.job, p.run}] {
		if release.Before(p.from.Add(clockSlack)) {
			at = release
		}
	}
	return at
}

// absences returns the periods in which the servers had given up on a node.
func (h *history) absences(node string) (all []period) {
	var since time.Time
	for _, nanos := range slices.Sorted(maps.Keys(h.presence[node])) {
		switch at, present := time.Unix(0, nanos), h.presence[node][nanos]; {
		case !present && since.IsZero():
			since = at.Add(-clockSlack)
		case present && !since.IsZero():
			all, since = append(all, period{since, at}), time.Time{}
		}
	}
	return all
}

func (h *history) absent(node string, during period) bool {
	return slices.ContainsFunc(h.absences(node), during.meets)
}

func (h *history) restored(during period) bool { return slices.ContainsFunc(h.restores, during.meets) }

// harmed reports whether tasks on a node had reason to fail.
func (h *history) harmed(node string, during period) bool {
	return slices.ContainsFunc(h.blows, func(b blow) bool {
		return b.failsTasks && b.agent == node && during.meets(period{b.from, b.recovered})
	})
}

// cutOff reports whether a node had been unable to hear of a stop for a while.
func (h *history) cutOff(node string, at time.Time) bool {
	return slices.ContainsFunc(h.blows, func(b blow) bool {
		return !b.failsTasks && b.agent == node && at.After(b.from.Add(time.Second)) && at.Before(b.to)
	})
}
