package debug

import (
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestTroubleNamesCrashesAndNotEvictions(t *testing.T) {
	alloc := func(job string, status model.ClientStatus, interrupted bool, when int64, message string) model.AllocListStub {
		return model.AllocListStub{
			ID: "0123456789", JobID: job, NodeName: "n1", DesiredStatus: model.DesiredRun, ClientStatus: status, Interrupted: interrupted,
			TaskStates: map[string]*model.TaskState{"main": {Events: []*model.TaskEvent{
				{Type: model.EventTerminated, ExitCode: 1, Time: when, DisplayMessage: message},
			}}},
		}
	}
	troubles := troublesByJob(slices.Values([]model.AllocListStub{
		alloc("evicted", model.ClientFailed, true, 1, "killed"),
		alloc("crashing", model.ClientPending, false, 3, "newer"),
		alloc("crashing", model.ClientFailed, false, 2, "older"),
	}))
	const want = "1 failed, 0 lost and 1 restarting allocations; latest, task main of 01234567 on n1: newer"
	if got := troubles[model.JobKey{ID: "crashing"}].String(); got != want || len(troubles) != 1 {
		t.Errorf("got %v, want only %q", troubles, want)
	}
}

func TestObstacleNamesWhatIsMissing(t *testing.T) {
	for want, group := range map[string]model.GroupWhy{
		" The closest node, n1, has 2 of the 8 nvidia/gpu needed.": {ClosestNode: "n1", Shortfalls: []model.Shortfall{{Resource: "nvidia/gpu", Need: 8, Free: 2}}},
		" Nodes are excluded by: missing drivers.":                 {Nodes: &model.AllocMetrics{ConstraintFiltered: map[string]int{"missing drivers": 1}}},
		"": {},
	} {
		if got := obstacle(model.Why{Groups: []model.GroupWhy{group}}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
