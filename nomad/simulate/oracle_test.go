package simulate

import (
	"fmt"
	"math"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// oracle checks invariant 6 by brute force, from the stored rows and without the
// scheduler's code. It may overlook work that fits, but is never wrong about work that
// it says does: it passes over whatever it does not fully understand.
type oracle struct {
	tx  state.ReadTx
	set *model.QueueSet
}

// nothingFitsAndWaits is for a cluster at rest.
func nothingFitsAndWaits(tx state.ReadTx) error {
	for range state.NodeReservations.All(tx) {
		return nil // it does not know whom reserved nodes are for
	}
	o := oracle{tx, state.QueueSet(tx)}
	for job := range state.Jobs.All(tx) {
		if job.Halted() || job.Spec().Type.PerNode() {
			continue
		}
		w := state.Workload(tx, job.Key())
		if w == nil && o.unqueuedFits(job) || w != nil && o.workloadFits(job, w) {
			return fmt.Errorf("%s waits, although brute force finds quota and nodes for it", job.Key())
		}
	}
	return nil
}

func (o oracle) unqueuedFits(job *jobstate.Record) bool {
	// With one version and one group it is certain which member lacks a node.
	spec := job.Spec()
	if job.BlockedEval == "" || spec.Version > 0 || len(spec.TaskGroups) > 1 {
		return false
	}
	return o.nodesFit([]ask{{group: spec.TaskGroups[0], members: 1}}, false)
}

// ask is some members of one group, on the flavors chosen so far.
type ask struct {
	group   *model.TaskGroup
	members int
	each    map[string]int64
	// held are the flavors that the group must keep, by resource.
	held    map[string]string
	flavors []*model.Flavor
}

func (o oracle) workloadFits(job *jobstate.Record, w *model.Workload) bool {
	asks := o.asksOf(job, w)
	if asks == nil {
		return false
	}
	if w.LocalQueue == "" {
		return o.nodesFit(asks, false)
	}
	queue := state.Queues.Get(o.tx, w.LocalQueue)
	if queue == nil || !o.admitsFreely(queue, w) {
		return false
	}
	for _, a := range asks {
		if a.each["gpu"] > 0 && !lists(queue, "gpu") {
			return false
		}
	}
	return o.someFlavorsFit(queue, asks, 0, map[pair]int64{})
}

// asksOf returns the least with which a workload could start or grow, or nil if it asks for nothing.
func (o oracle) asksOf(job *jobstate.Record, w *model.Workload) []ask {
	if w.Suspend != "" || !w.RequeueAt.IsZero() || job.DelayedEval != "" || job.Unended > job.Live {
		return nil
	}
	for a := range state.AllocsOfJob(o.tx, job.Key()) {
		if a.ClientStatus == model.ClientFailed && !a.Interrupted && a.NextAllocation == "" {
			return nil // it may be waiting out a reschedule delay
		}
	}
	var asks []ask
	for _, g := range w.Groups {
		a := ask{group: job.Spec().Group(g.Name), members: g.Count, each: g.Requests}
		switch {
		case a.group == nil:
			return nil
		case w.Phase == model.WorkloadQueued && g.Array:
			a.members = g.MinCount
		case w.Phase == model.WorkloadQueued:
		case w.Phase != model.WorkloadAdmitted || len(w.Groups) > 1 || w.Admission.SpecIndex != job.Spec().JobModifyIndex:
			return nil
		default:
			has := w.Admission.Groups[0]
			if !g.Array || has.Count >= g.Count || has.Count != job.Live || has.Evicting > 0 || job.Queued() == 0 {
				return nil
			}
			a.members, a.held = 1, has.Flavors
		}
		if a.members > 0 {
			asks = append(asks, a)
		}
	}
	return asks
}

// admitsFreely reports whether a queue is open to a workload, and no order can hold that up.
func (o oracle) admitsFreely(queue *model.Queue, w *model.Workload) bool {
	if queue.StopPolicy != model.StopNone || queue.Deleting || model.Value(state.LocalQueue(o.tx, w.LocalQueueKey())).StopPolicy != model.StopNone {
		return false
	}
	if queue.UserLimits != nil || len(queue.Budgets) > 0 || queue.MaxRunTime > 0 {
		return false
	}
	return !slices.ContainsFunc(o.set.Queues, func(other *model.Queue) bool { return other.Strict() && o.root(other.Cohort) == o.root(queue.Cohort) })
}

func (o oracle) cohort(name string) *model.Cohort {
	if c := state.Cohorts.Get(o.tx, name); c != nil {
		return c
	}
	return &model.Cohort{Name: name}
}

func (o oracle) root(cohort string) string {
	for cohort != "" && o.cohort(cohort).Parent != "" {
		cohort = o.cohort(cohort).Parent
	}
	return cohort
}

func lists(queue *model.Queue, resource string) bool {
	return slices.ContainsFunc(queue.Quotas, func(q *model.FlavorQuota) bool { return q.Resources[0].Name == resource })
}

type pair struct{ flavor, resource string }

// quotaResources are those that the random queues limit, each in flavors of its own.
var quotaResources = []string{model.ResourceCPU, "gpu"}

// someFlavorsFit tries every flavor for every resource of every group, from one choice on.
func (o oracle) someFlavorsFit(queue *model.Queue, asks []ask, choice int, taken map[pair]int64) bool {
	if choice == len(asks)*len(quotaResources) {
		return o.nodesFit(asks, true)
	}
	a, resource := &asks[choice/len(quotaResources)], quotaResources[choice%len(quotaResources)]
	amount := int64(a.members) * a.each[resource]
	if amount == 0 || !lists(queue, resource) {
		return o.someFlavorsFit(queue, asks, choice+1, taken)
	}
	for _, quota := range queue.Quotas {
		p := pair{quota.Flavor, resource}
		held, holds := a.held[resource]
		if quota.Resources[0].Name != resource || holds && held != p.flavor || taken[p]+amount > o.available(queue, p) {
			continue
		}
		taken[p] += amount
		a.flavors = append(a.flavors, state.Flavors.Get(o.tx, p.flavor))
		if o.someFlavorsFit(queue, asks, choice+1, taken) {
			return true
		}
		a.flavors = a.flavors[:len(a.flavors)-1]
		taken[p] -= amount
	}
	return false
}

// account is what a queue or a cohort has of one pair, in the terms of the manual.
type account struct {
	parent                string
	owns, kept, used, may int64
}

const noLimit = math.MaxInt32

func quotaOf(quotas []*model.FlavorQuota, p pair) model.ResourceQuota {
	for _, q := range quotas {
		if q.Flavor == p.flavor && q.Resources[0].Name == p.resource {
			return *q.Resources[0]
		}
	}
	return model.ResourceQuota{}
}

func (a account) limitedBy(quota model.ResourceQuota) account {
	a.may = noLimit
	if quota.BorrowingLimit != nil {
		a.may = *quota.BorrowingLimit
	}
	if quota.LendingLimit != nil {
		a.kept = max(0, a.owns-*quota.LendingLimit)
	}
	return a
}

func (o oracle) queueAccount(queue *model.Queue, p pair) account {
	quota := quotaOf(queue.Quotas, p)
	a := account{parent: queue.Cohort, owns: quota.Nominal}
	for w := range state.Holders(o.tx, queue.Name) {
		for _, g := range w.Admission.Groups {
			if g.Flavors[p.resource] == p.flavor {
				a.used += int64(g.Count+g.Evicting) * g.Requests[p.resource]
			}
		}
	}
	if queue.Slack {
		quota.LendingLimit = new(int64) // the least that it may lend
	}
	return a.limitedBy(quota)
}

func (o oracle) cohortAccount(name string, p pair) account {
	cohort := o.cohort(name)
	quota := quotaOf(cohort.Quotas, p)
	a := account{parent: cohort.Parent, owns: quota.Nominal}
	add := func(child account) {
		a.owns += child.owns - child.kept
		a.used += max(0, child.used-child.kept)
	}
	for _, queue := range o.set.Queues {
		if queue.Cohort == name {
			add(o.queueAccount(queue, p))
		}
	}
	for _, child := range o.set.Cohorts {
		if child.Parent == name {
			add(o.cohortAccount(child.Name, p))
		}
	}
	return a.limitedBy(quota)
}

func (o oracle) available(queue *model.Queue, p pair) int64 {
	if queue.Slack {
		return 0 // how much of its own it has lent depends on the nodes
	}
	return o.availableTo(o.queueAccount(queue, p), p)
}

func (o oracle) availableTo(a account, p pair) int64 {
	if a.parent == "" {
		return a.owns - a.used
	}
	mayTake := a.owns - a.kept - max(0, a.used-a.kept) + a.may
	return max(0, a.kept-a.used) + min(o.availableTo(o.cohortAccount(a.parent, p), p), mayTake)
}

// room is CPU, memory and GPUs.
type room [3]int

// needOf returns what a member takes, if its group asks for nothing more intricate.
func needOf(g *model.TaskGroup) (need room, simple bool) {
	asked := g.Tasks[0].Resources
	onRack := func(c *model.Constraint) bool { return c.Operand == "=" || c.Operand == "!=" }
	if len(g.Networks) > 0 || asked.Cores > 0 || g.Topology != nil || len(g.Constraints) > 1 || len(g.Constraints) == 1 && !onRack(g.Constraints[0]) {
		return need, false
	}
	need = room{*asked.CPU, *asked.MemoryMB}
	for _, device := range asked.Devices {
		need[2] += *device.Count
	}
	return need, true
}

// nodesFit reports whether each group has room wherever the others' members go.
func (o oracle) nodesFit(asks []ask, holdsQuota bool) bool {
	for _, a := range asks {
		need, simple := needOf(a.group)
		if !simple {
			return false
		}
		places := 0
		for node := range state.Nodes.All(o.tx) {
			if a.suits(node) && (holdsQuota || !o.isKept(node)) {
				places += timesInto(need, o.freeOn(node))
			}
		}
		for _, other := range asks {
			if theirs, _ := needOf(other.group); other.group != a.group {
				places -= other.members * displaces(theirs, need)
			}
		}
		if places < a.members {
			return false
		}
	}
	return true
}

func (a ask) suits(node *model.Node) bool {
	for _, c := range a.group.Constraints {
		if (node.Meta["rack"] == c.RTarget) != (c.Operand == "=") {
			return false
		}
	}
	for _, flavor := range a.flavors {
		if rack, set := flavor.NodeLabels["rack"]; set && node.Meta["rack"] != rack {
			return false
		}
	}
	return node.Schedulable() && !node.Unhealthy()
}

func (o oracle) isKept(node *model.Node) bool {
	for w := range state.Workloads.All(o.tx) {
		if slices.Contains(w.KeptNodes, node.ID) {
			return true
		}
	}
	return false
}

func (o oracle) freeOn(node *model.Node) room {
	free := room{node.NodeResources.CPU.Shares, node.NodeResources.Memory.MemoryMB}
	for _, group := range node.NodeResources.Devices {
		free[2] += len(group.Instances)
	}
	for a := range state.AllocsOfNode(o.tx, node.ID) {
		if held := a.AllocatedResources; !a.Ended() {
			free = room{free[0] - held.CPU(), free[1] - held.MemoryMB(), free[2] - held.DeviceCount()}
		}
	}
	return free
}

func timesInto(need, free room) int {
	times := noLimit
	for i := range need {
		if need[i] > 0 {
			times = min(times, max(0, free[i])/need[i])
		}
	}
	return times
}

// displaces returns the most members of one size whose place a member of another can take.
func displaces(theirs, need room) int {
	most := 0
	for i := range need {
		if need[i] > 0 {
			most = max(most, (theirs[i]+need[i]-1)/need[i])
		}
	}
	return most
}
