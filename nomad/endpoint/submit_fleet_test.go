package endpoint

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/simulate"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

func jobOfCPU(cpu int) *model.Job {
	job := &model.Job{ID: "job", TaskGroups: []*model.TaskGroup{{
		Name: "g", Tasks: []*model.Task{{Name: "t", Driver: "exec", Resources: &model.Resources{CPU: &cpu}}},
	}}}
	jobspec.SetDefaults(job)
	return job
}

func TestTheFitWarningReadsOnlyUntilANodeSuits(t *testing.T) {
	cluster := simulate.New(1)
	for i := range 50 {
		cluster.Do(state.RegisterNode{Node: simulate.NewNode(fmt.Sprint("n", i), 2000, 4096)})
	}
	var fleet fleetCache
	if warnings := fleet.warnings(cluster.Store.Read(), jobOfCPU(1000)); warnings != nil || fleet.view.Len() != 1 {
		t.Errorf("a job that fits anywhere got %q, after %d nodes were read", warnings, fleet.view.Len())
	}
}

func TestTheFitWarningIsThatOfAllTheNodes(t *testing.T) {
	cluster, rng := simulate.New(1), rand.New(rand.NewPCG(1, 0))
	var fleet fleetCache
	warned := 0
	for step := range 500 {
		id := fmt.Sprint("n", rng.IntN(4))
		switch rng.IntN(4) {
		case 0:
			cluster.Do(state.RegisterNode{Node: simulate.NewNode(id, 1000*(1+rng.IntN(4)), 4096)})
		case 1:
			cluster.Do(state.PurgeNodes{NodeIDs: []string{id}})
		}
		tx, job, all := cluster.Store.Read(), jobOfCPU(1000*(1+rng.IntN(4))), placement.NewView(nil)
		for node := range state.Nodes.All(tx) {
			all.SetNode(nil, node)
		}
		got, want := fleet.warnings(tx, job), explain.NodeWarnings(all, job)
		if !slices.Equal(got, want) {
			t.Fatalf("step %d: warnings = %q, want %q", step, got, want)
		}
		warned += len(got)
	}
	if warned == 0 {
		t.Error("no job was too large")
	}
}
