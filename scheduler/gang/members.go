package gang

import (
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Seat is the place of one member, which a series of allocations fills.
type Seat struct {
	Group string
	Index int
	// Alloc is the latest allocation that had the seat. It is nil if there is none.
	Alloc *model.Allocation
	// Vacant says that the seat needs a new allocation, and Move that it cannot
	// go where the last one was.
	Vacant, Move bool
}

func (s Seat) String() string { return fmt.Sprintf("%s[%d]", s.Group, s.Index) }

// Seats lists the seats of a run in the job's order of groups, then by index.
func (o *Observed) Seats(run int) []Seat {
	var seats []Seat
	first := map[string]int{}
	for _, group := range o.Job.TaskGroups {
		if admitted := o.Workload.Admission.Group(group.Name); admitted != nil {
			first[group.Name] = len(seats)
			for index := range admitted.Count {
				seats = append(seats, Seat{Group: group.Name, Index: index})
			}
		}
	}
	for _, alloc := range o.Allocs {
		start, known := first[alloc.TaskGroup]
		i := start + alloc.Index()
		if !known || o.runOf(alloc) != run || i >= len(seats) || seats[i].Group != alloc.TaskGroup {
			continue
		}
		if seats[i].Alloc == nil || alloc.CreateIndex > seats[i].Alloc.CreateIndex {
			seats[i].Alloc = alloc
		}
	}
	return seats
}

// runOf returns the run of an allocation, or -1 for one that is left from before
// the job was last submitted anew.
func (o *Observed) runOf(alloc *model.Allocation) int {
	if alloc.Member == nil || alloc.SpecIndex < o.RunIndex {
		return -1
	}
	return alloc.Member.Run
}

// unfit says why an allocation's node cannot keep it. It is empty if the node can.
func (o *Observed) unfit(alloc *model.Allocation) string {
	node := o.Node(alloc.NodeID)
	if node == nil || node.Status != model.NodeReady {
		return "node " + alloc.NodeName + " is down"
	}
	for _, taint := range slices.Concat(node.Taints, node.AddedTaints) {
		tolerations := slices.Concat(o.Job.Tolerations, alloc.Group().Tolerations, o.Tolerations[alloc.TaskGroup])
		if taint.Effect == model.NoExecute && !taint.ToleratedBy(tolerations) {
			return fmt.Sprintf("node %s has the taint %s", node.Name, taint)
		}
	}
	return node.Fault(alloc)
}

// displaced says why a seat's member cannot stay where it is, through no fault
// of its own. It is empty for a member that can.
func (o *Observed) displaced(seat Seat) string {
	alloc := seat.Alloc
	if alloc == nil {
		return "its allocation is gone"
	}
	if cause := o.unfit(alloc); cause != "" {
		return cause
	}
	switch {
	case alloc.ClientStatus == model.ClientLost:
		return "it was lost with node " + alloc.NodeName
	case alloc.DesiredTransition.Migrate:
		return "it was asked to leave node " + alloc.NodeName
	case alloc.DesiredStatus != model.DesiredRun || alloc.Interrupted && alloc.ClientStatus != model.ClientFailed:
		return "it was stopped on node " + alloc.NodeName
	}
	return ""
}

// census sorts the members of the present run.
type census struct {
	seats []Seat
	// displaced and failed are indexes of seats. A member that failed on bad hardware is displaced.
	displaced, failed []int
	// cause says what displaced the first of them.
	cause string
	// starting counts members that have yet to run, and working those that are
	// no helpers and have yet to succeed.
	starting, working int
	// busy has the groups with a member that has yet to succeed.
	busy map[string]bool
}

func (o *Observed) census(run int) census {
	c := census{seats: o.Seats(run), busy: map[string]bool{}}
	for i, seat := range c.seats {
		if seat.Alloc != nil && seat.Alloc.Succeeded() && o.Job.Type.RunsOnce() {
			continue
		}
		if c.busy[seat.Group] = true; !o.Job.Gang.IsHelper(seat.Group) {
			c.working++
		}
		switch cause := o.displaced(seat); {
		case cause != "":
			if c.displaced = append(c.displaced, i); c.cause == "" {
				c.cause = cause
			}
		case seat.Alloc.Ended():
			c.failed = append(c.failed, i)
		case seat.Alloc.ClientStatus == model.ClientPending:
			c.starting++
		}
	}
	return c
}

// name names the first of some seats, and counts the rest.
func (c census) name(seats []int) string {
	if len(seats) == 1 {
		return c.seats[seats[0]].String()
	}
	return fmt.Sprintf("%s and %d more", c.seats[seats[0]], len(seats)-1)
}

// failure describes the failed members, and says whether any exit code is terminal.
func (c census) failure(spec *model.Gang) (text string, terminal bool) {
	text = c.name(c.failed) + " failed"
	for _, i := range c.failed {
		for _, code := range exitCodes(c.seats[i].Alloc) {
			if spec.Terminal(code) {
				return fmt.Sprintf("%s failed with terminal exit code %d", c.seats[i], code), true
			}
		}
	}
	if codes := exitCodes(c.seats[c.failed[0]].Alloc); len(codes) > 0 {
		text += fmt.Sprintf(" with exit code %d", codes[0])
	}
	return text, false
}

// exitCodes returns the codes with which main tasks failed. A task that was
// killed because another failed has none.
func exitCodes(alloc *model.Allocation) []int {
	var codes []int
	for _, name := range slices.Sorted(maps.Keys(alloc.TaskStates)) {
		task, state := alloc.Group().Task(name), alloc.TaskStates[name]
		if code, _ := state.ExitCode(); code != 0 && state.Failed && task != nil && task.Lifecycle == nil {
			codes = append(codes, code)
		}
	}
	return codes
}
