package state

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// waitingSince returns since when the members that a plan is about to place have
// waited. It must be called before the plan changes the job's workload.
func (tx *Txn) waitingSince(job *jobstate.Record) int64 {
	if job.Spec().Type.PerNode() {
		return tx.now.UnixNano() // a member is wanted only once its node is there
	}
	var w *model.Workload
	if job.Whole {
		w = Workload(tx, job.Key())
	}
	switch {
	case w == nil, w.Phase == model.WorkloadAdmitted && w.Evictions == 0:
		return job.Spec().SubmitTime
	case w.Phase == model.WorkloadAdmitted:
		return w.Admission.ReservedAt.UnixNano()
	case w.Phase == model.WorkloadQueued:
		return w.ChangedAt.UnixNano()
	default: // this very plan puts it back in line
		return tx.now.UnixNano()
	}
}

// accountant gives the members of one placement their accounts. Equal ones share their memory.
type accountant struct {
	tx           *Txn
	terms        terms
	waitingSince int64
	last         *model.Account
}

func (tx *Txn) newAccountant(job *jobstate.Record, group string, waitingSince int64) accountant {
	c := accountant{tx: tx, waitingSince: waitingSince}
	if job.Whole {
		c.terms = termsOf(tx, job.Key(), group)
	}
	return c
}

// open returns the account of a new allocation. previous is the one that it replaces, or nil.
func (c *accountant) open(a, previous *model.Allocation, node *model.Node) *model.Account {
	if c.tx.format1 {
		return nil
	}
	account := c.terms.account(a, node)
	account.WaitingSince = c.waitingSince
	if previous != nil {
		account.WaitingSince = max(c.waitingSince, cmp.Or(previous.EndTime, a.CreateTime))
	}
	if c.last == nil || *c.last != account {
		c.last = new(account)
	}
	return c.last
}

// AccountOf returns an allocation's account. One from before accounts were kept is
// charged as its job would be now.
func AccountOf(r Reader, a *model.Allocation) model.Account {
	if a.Account != nil {
		return *a.Account
	}
	account := termsOf(r, a.JobKey(), a.TaskGroup).account(a, Nodes.Get(r, a.NodeID))
	account.Queue = cmp.Or(account.Queue, QueueOf(r, a.Namespace, LocalQueueOf(r, a.Job)))
	account.WaitingSince = a.CreateTime
	if a.PreviousAllocation == "" && !a.Job.Type.PerNode() {
		account.WaitingSince = a.Job.SubmitTime
	}
	return account
}

// QueueOf returns the name of the queue that a local queue leads to. One that is gone
// most likely had its queue's name.
func QueueOf(r Reader, namespace, localQueue string) string {
	if localQueue == "" {
		return ""
	}
	local := LocalQueue(r, model.LocalQueueKey{Namespace: namespace, Name: localQueue})
	return cmp.Or(model.Value(local).Queue, localQueue)
}

// terms is what a group was admitted under. It is zero for a job without a queue.
type terms struct {
	queue string
	// flavors has the flavor of each resource that the queue lists, sorted by resource.
	flavors []givenFlavor
	// main is the flavor of its devices, or else of its first resource. It also prices what the queue does not list.
	main model.Flavor
}

type givenFlavor struct {
	resource string
	flavor   model.Flavor
}

func termsOf(r Reader, job model.JobKey, group string) (t terms) {
	admission := model.Value(Workload(r, job)).Admission
	if admission == nil || admission.Queue == "" {
		return t
	}
	t.queue = admission.Queue
	given := model.Value(admission.Group(group)).Flavors
	hasDevice := false
	for i, resource := range slices.Sorted(maps.Keys(given)) {
		flavor := model.Value(Flavors.Get(r, given[resource]))
		flavor.Name = given[resource]
		t.flavors = append(t.flavors, givenFlavor{resource, flavor})
		if isDevice := model.IsDevice(resource); i == 0 || isDevice && !hasDevice {
			t.main, hasDevice = flavor, isDevice
		}
	}
	return t
}

// account returns all of an account but its wait. The node may be nil.
func (t terms) account(a *model.Allocation, node *model.Node) model.Account {
	account := model.Account{Queue: t.queue, Flavor: t.main.Name}
	if node != nil {
		account.CoreMHz = node.NodeResources.CPU.CoreMHz()
	}
	if !slices.ContainsFunc(t.flavors, func(given givenFlavor) bool { return len(given.flavor.Prices) > 0 }) {
		return account
	}
	// Each product is rounded by a conversion, since only some processors would fuse it with the sum.
	held := a.AllocatedResources
	account.HourlyCost = float64(held.Cores(account.CoreMHz)*t.price(model.ResourceCPU)) +
		float64(float64(held.MemoryMB())/1024*t.price(model.ResourceMemory))
	devices := held.Devices()
	for _, name := range slices.Sorted(maps.Keys(devices)) {
		account.HourlyCost += float64(float64(devices[name]) * t.price(name))
	}
	return account
}

// price returns what one core, GiB or device costs for an hour. Of the prices that cover it, the most specific holds.
func (t terms) price(resource string) (price float64) {
	flavor := t.main
	if i := slices.IndexFunc(t.flavors, func(given givenFlavor) bool { return model.ResourceCovers(given.resource, resource) }); i >= 0 {
		flavor = t.flavors[i].flavor
	}
	best := -1
	for listed, amount := range flavor.Prices {
		if parts := strings.Count(listed, "/"); parts > best && model.ResourceCovers(listed, resource) {
			best, price = parts, amount
		}
	}
	return price
}
