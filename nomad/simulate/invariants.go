package simulate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// invariants hold of every state. Each counts afresh what the product keeps incrementally.
var invariants = []func(state.ReadTx) error{
	nodesAreNotOvercommitted,
	countsMatchRows,
	gangsRunWhole,
	workloadsAreSound,
}

// Check returns the invariants that the present state breaks.
func (c *Cluster) Check() error {
	latest := c.Store.Subscribe()
	if latest == c.sound {
		return nil // many steps of a random run change nothing
	}
	errs := []error{c.finishedWorkStaysDone(), c.evictionsHaveBeneficiaries()}
	for _, invariant := range invariants {
		errs = append(errs, invariant(c.Store.Read()))
	}
	err := errors.Join(errs...)
	if err == nil {
		c.sound = latest
	}
	return err
}

func nodesAreNotOvercommitted(tx state.ReadTx) error {
	for node := range state.Nodes.All(tx) {
		var used placement.Vector
		holders := map[string]string{}
		tenants, exclusive := 0, false
		for a := range state.AllocsOfNode(tx, node.ID) {
			if a.Ended() || a.Hold != nil {
				continue
			}
			if !a.Job.Type.PerNode() {
				tenants++
				exclusive = exclusive || a.Job.Exclusive
			}
			if exclusive && tenants > 1 {
				return fmt.Errorf("an exclusive job shares node %s", node.Name)
			}
			held := placement.VectorOf(a)
			used = placement.Vector{CPU: used.CPU + held.CPU, MemoryMB: used.MemoryMB + held.MemoryMB, DiskMB: used.DiskMB + held.DiskMB}
			for _, thing := range exclusives(a) {
				if other, taken := holders[thing]; taken {
					return fmt.Errorf("%s of node %s is given to %s and to %s", thing, node.Name, other, a.Name)
				}
				holders[thing] = a.Name
			}
		}
		if has := node.NodeResources; used.CPU > has.CPU.Shares || used.MemoryMB > has.Memory.MemoryMB || used.DiskMB > has.Disk.DiskMB {
			return fmt.Errorf("node %s is overcommitted: %+v in use", node.Name, used)
		}
	}
	return nil
}

// exclusives names the ports, cores and devices of an allocation.
func exclusives(a *model.Allocation) (things []string) {
	for _, port := range a.AllocatedResources.Shared.Ports {
		things = append(things, fmt.Sprintf("port %s:%d", port.HostIP, port.Value))
	}
	for _, task := range a.AllocatedResources.Tasks {
		for _, core := range task.CPU.ReservedCores {
			things = append(things, fmt.Sprintf("core %d", core))
		}
		for _, devices := range task.Devices {
			for _, id := range devices.DeviceIDs {
				things = append(things, "device "+devices.Name+" "+id)
			}
		}
	}
	slices.Sort(things)
	return slices.Compact(things) // its own tasks may take turns with one
}

func countsMatchRows(tx state.ReadTx) error {
	type counts struct{ live, unended, starting, running, unknown, evals int }
	count := func(n *int, is bool) {
		if is {
			*n++
		}
	}
	for job := range state.Jobs.All(tx) {
		if job.RemoteStatus != "" {
			continue // its counts are those of another region
		}
		kept, found := counts{live: job.Live, unended: job.Unended, evals: job.PendingEvals}, counts{}
		for name, g := range job.Groups {
			if min(g.Queued, g.Starting, g.Running, g.Complete, g.Failed, g.Lost, g.Unknown) < 0 {
				return fmt.Errorf("group %s of %s has a negative count: %+v", name, job.Key(), g)
			}
			kept.starting, kept.running, kept.unknown = kept.starting+g.Starting, kept.running+g.Running, kept.unknown+g.Unknown
		}
		for _, a := range ownAllocs(tx, job) {
			count(&found.live, a.Live())
			count(&found.unended, !a.Ended())
			count(&found.starting, a.ClientStatus == model.ClientPending)
			count(&found.running, a.ClientStatus == model.ClientRunning)
			count(&found.unknown, a.ClientStatus == model.ClientUnknown)
		}
		for e := range state.EvalsOfJob(tx, job.Key()) {
			count(&found.evals, e.Status == model.EvalPending && e.WaitUntil.IsZero() && e.CreateIndex >= job.CreateIndex)
		}
		if kept != found {
			return fmt.Errorf("job %s counts %+v, but has %+v", job.Key(), kept, found)
		}
	}
	return nil
}

func ownAllocs(tx state.ReadTx, job *jobstate.Record) []*model.Allocation {
	return slices.DeleteFunc(slices.Collect(state.AllocsOfJob(tx, job.Key())), func(a *model.Allocation) bool { return !job.Owns(a) })
}

// finishedWorkStaysDone checks that no member which has succeeded is started again,
// and that a job is not shown as a success while a member's work is not done. It
// keeps its own record of successes, since the state may have collected one wrongly.
func (c *Cluster) finishedWorkStaysDone() error {
	tx := c.Store.Read()
	for job := range state.Jobs.All(tx) {
		spec := job.Spec()
		if !spec.Type.RunsOnce() || spec.Gang != nil {
			continue
		}
		member := func(a *model.Allocation) string {
			if spec.Type.PerNode() {
				return a.TaskGroup + " on " + a.NodeName
			}
			return a.Name
		}
		allocs, done := slices.DeleteFunc(ownAllocs(tx, job), func(a *model.Allocation) bool { return !job.InRun(a) }), map[string]*model.Allocation{}
		for _, a := range slices.Concat(c.successes[job.Key()], allocs) {
			if first := done[member(a)]; a.Succeeded() && job.InRun(a) && (first == nil || a.EndTime < first.EndTime) {
				done[member(a)] = a
			}
		}
		c.successes[job.Key()] = slices.Collect(maps.Values(done))
		for _, a := range allocs {
			recovered := a.AllocatedResources.Tasks == nil // the row of a success that a node has told of late
			if first := done[member(a)]; first != nil && a.CreateTime > first.EndTime && !recovered {
				return fmt.Errorf("%s of %s was placed again after it had succeeded", member(a), job.Key())
			}
			stillCounted := spec.Group(a.TaskGroup) != nil && indexset.OfGroup(spec.Group(a.TaskGroup)).Has(a.Index()) && !spec.Type.PerNode()
			if job.Result == model.JobSucceeded && stillCounted && done[member(a)] == nil && !spec.Stop && spec.Queue == "" {
				return fmt.Errorf("%s has succeeded, but %s has not", job.Key(), member(a))
			}
		}
	}
	return nil
}

// evictionsHaveBeneficiaries checks that nothing starts before its victim has ended, or the grace of a
// victim that holds quota has run out. It notes each grace, since the job may leave its queue afterwards.
func (c *Cluster) evictionsHaveBeneficiaries() error {
	tx := c.Store.Read()
	for a := range state.Allocs.All(tx) {
		if a.DesiredStatus != model.DesiredEvict || a.Ended() || a.PreemptedByAllocation == "" {
			continue
		}
		w := state.Workload(tx, a.JobKey())
		grace, hadGrace := c.graces[a.ID]
		switch releaseAt := model.Value(model.Value(w).Admission).ReleaseAt; {
		case !releaseAt.IsZero():
			c.graces[a.ID] = releaseAt
		case w != nil, hadGrace && !c.Now.Before(grace):
			continue // its grace has run out
		}
		if winner := state.Allocs.Get(tx, a.PreemptedByAllocation); winner != nil && winner.Live() && winner.Hold == nil {
			return fmt.Errorf("%s was let start before its victim %s had ended", winner.Name, a.Name)
		}
	}
	return nil
}

// CheckAtRest is for a settled cluster. A scheduler that starts afresh must find
// nothing to do for any job: work that fits has not stayed waiting.
func (c *Cluster) CheckAtRest() error {
	fork := NewFrom(state.Fork(c.Store.Read()), c.Now, 0)
	for job := range state.Jobs.All(fork.Store.Read()) {
		// A finished sysbatch job goes to new nodes only when it is asked to.
		if job.Spec().Type != model.JobSysBatch || job.Status != model.JobDead {
			fork.Do(state.EvaluateJob{Job: job.Key()})
		}
	}
	err := fork.findsNoWork()
	if err != nil && c.nodesReordered {
		// Ties between nodes go by their numbers, and decide whether some gangs fit. So
		// the last word is that of this leader, once it has retried everything.
		c.Planner.Sweep()
		return c.findsNoWork()
	}
	return err
}

// admittedMembers counts the members for which a workload holds quota. It is -1 if it has no admission.
func admittedMembers(w *model.Workload) (members int) {
	if w.Admission == nil {
		return -1
	}
	for _, g := range w.Admission.Groups {
		members += g.Count + g.Evicting
	}
	return members
}

// findsNoWork cycles until nothing is due, and fails at the first plan that acts.
func (c *Cluster) findsNoWork() error {
	for {
		cycle, _ := c.Planner.Cycle(c.Now)
		if cycle == nil {
			return nil
		}
		for _, jobPlan := range cycle.Plan.Parts {
			releasesQuota := slices.ContainsFunc(jobPlan.Workloads, func(w *model.Workload) bool {
				return admittedMembers(w) < admittedMembers(state.Workload(c.Store.Read(), w.Key()))
			})
			if jobPlan.Size() > 0 || jobPlan.Verdict != "" || releasesQuota {
				since := c.Store.Subscribe()
				c.Commit(cycle)
				return fmt.Errorf("%s was left with work to do:\n%s", jobPlan.Job, Narrate(&since))
			}
		}
		c.Commit(cycle)
	}
}

// CheckReplica applies a whole log to a new store, in batches of a given size
// and through a snapshot half-way, and compares the outcome with the cluster's.
func (c *Cluster) CheckReplica(log []*raft.Log, batch int) error {
	replica := state.New()
	for i, half := range [][]*raft.Log{log[:len(log)/2], log[len(log)/2:]} {
		for entries := range slices.Chunk(half, batch) {
			replica.ApplyBatch(entries)
		}
		if i > 0 {
			break
		}
		var snapshot bytes.Buffer
		if err := errors.Join(replica.Save(&snapshot), replica.Restore(io.NopCloser(&snapshot))); err != nil {
			return err
		}
	}
	return state.Compare(c.Store.Read(), replica.Read())
}
