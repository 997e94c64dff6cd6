package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// This file chooses the nodes, CPUs and GPUs of a step among those of its job that no other step has claimed.

// stepNode is one of a step's nodes.
type stepNode struct {
	model.MemberRun
	tasks int
	// claim is what the step takes there. Its Devices are empty if it sees all of the job's GPUs.
	claim model.StepClaim
}

// fit leaves the step those of the job's nodes that its options allow, and checks that they could hold it.
func (st *step) fit() error {
	given := st.given
	named, namedErr := namedHosts(given)
	excluded, excludedErr := readHosts(given["exclude"])
	skipped, relativeErr := parseCount(cmp.Or(given["relative"], "0"))
	if err := cmp.Or(namedErr, excludedErr, about("relative", relativeErr)); err != nil {
		return err
	}
	for _, name := range named {
		if !slices.Contains(st.nodeNames(), name) {
			return fmt.Errorf("%s is not one of its nodes", name)
		}
	}
	st.members = slices.DeleteFunc(slices.Clone(st.members[min(skipped, len(st.members)):]), func(m model.MemberRun) bool {
		return len(named) > 0 && !slices.Contains(named, m.NodeName) || slices.Contains(excluded, m.NodeName)
	})
	asked, err := shapeOf(given, max(len(st.members), 1))
	held := st.held
	switch {
	case err != nil:
		return err
	case asked.nodes > len(st.members):
		return fmt.Errorf("it asks for %d nodes, and has %d to choose from", asked.nodes, len(st.members))
	case held.cpus > 0 && asked.cpus > held.cpus:
		return fmt.Errorf("More processors requested than permitted: %d on a node, and the job has %d", asked.cpus, held.cpus) //nolint:staticcheck // tools look for Slurm's words
	case asked.gpus.Count > held.gpus:
		return fmt.Errorf("it asks for %d GPUs on a node, and the job has %d", asked.gpus.Count, held.gpus)
	case slices.ContainsFunc(memoryOptions, given.has) && asked.memoryMB > held.memoryMB:
		return fmt.Errorf("it asks for %d MB on a node, and the job has %d", asked.memoryMB, held.memoryMB)
	case len(asked.devices) > 0:
		return errors.New("--gres of a step can count only GPUs")
	}
	st.asked = asked
	return nil
}

// onAll places the one step of a job that srun has made for it.
func (st *step) onAll() []stepNode {
	st.overlaps = true
	st.held = holding{cpus: st.asked.cpus, gpus: st.asked.gpus.Count}
	return st.place(nil)
}

// place returns the first nodes that have enough unclaimed, or nil if there are too few.
func (st *step) place(claimed map[string]model.StepClaim) (nodes []stepNode) {
	for _, member := range st.members {
		tasks, taken := st.asked.tasksOn(len(nodes)), claimed[member.AllocID]
		cpus, gpus := st.needFor(tasks)
		var free []int
		for gpu := range st.held.gpus {
			if !slices.Contains(taken.Devices, gpu) {
				free = append(free, gpu)
			}
		}
		if taken.CPUs+cpus > st.held.cpus || gpus > len(free) {
			continue
		}
		nodes = append(nodes, stepNode{member, tasks, model.StepClaim{CPUs: cpus, Devices: free[:gpus]}})
		if len(nodes) == st.asked.nodes {
			return nodes
		}
	}
	return nil
}

// needFor returns what some tasks take of one node. As in Slurm, a step that is not exact takes all of its CPUs.
func (st *step) needFor(tasks int) (cpus, gpus int) {
	fullest := st.asked.tasksOn(0)
	cpus, gpus = st.held.cpus, st.asked.gpus.Count
	if st.exact {
		cpus = min(cpus, divideUp(st.asked.cpus*tasks, fullest))
	}
	if st.given.has("gpus-per-task") {
		gpus = gpus / fullest * tasks
	}
	return cpus, gpus
}

// runWhenFree runs the step once its job's other steps leave room. The server decides between those that try at once.
func (st *step) runWhenFree(ctx context.Context, job string) (int, error) {
	nodes := st.place(nil)
	waiting, stopWaiting, err := withImmediate(ctx, st.given)
	if err != nil {
		return 0, err
	}
	defer stopWaiting()
	for told := false; ; {
		code, err := st.run(ctx, nodes)
		if st.id != "" || !errors.Is(err, api.ErrConflict) {
			return code, err
		}
		progress := st.client.Progress(st.jobID).With("alloc", st.first)
		_, err = progress.Until(waiting, func(p *model.JobProgress) bool {
			if len(p.Runs) == 0 || p.Runs[0].Outcome != model.RunRunning {
				return true // the next attempt is told that the job has ended
			}
			free := st.place(model.Claimed(p.Runs[0].Steps))
			if free != nil {
				nodes = free
			} else if !told && !st.given.has("quiet") {
				st.notef("Job %s step creation temporarily disabled, retrying (Requested nodes are busy)", job)
				told = true
			}
			return free != nil
		})
		if err != nil {
			return 0, fmt.Errorf("Unable to create step for job %s: %w", job, cmp.Or(context.Cause(waiting), err)) //nolint:staticcheck // tools look for Slurm's words
		}
	}
}
