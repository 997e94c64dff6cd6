package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// ShownFailures is how many failed tasks are worth listing. Their siblings mostly failed alike.
const ShownFailures = 3

// Failure is a task that failed.
type Failure struct {
	Alloc *model.AllocListStub
	Task  string
	// ExitCode is zero if it never exited, or failed in another way.
	ExitCode int
	Cause    string
}

// Failures lists the failed tasks of allocations, the latest first.
func Failures(allocs []*model.AllocListStub) (failures []Failure) {
	latestFirst := func(a, b *model.AllocListStub) int { return cmp.Compare(b.ModifyIndex, a.ModifyIndex) }
	for _, a := range slices.SortedStableFunc(slices.Values(allocs), latestFirst) {
		for _, task := range slices.Sorted(maps.Keys(a.TaskStates)) {
			if state := a.TaskStates[task]; state.Failed {
				code, _ := state.ExitCode()
				failures = append(failures, Failure{a, task, code, Cause(state)})
			}
		}
	}
	return failures
}

// Cause returns the latest event that says what went wrong, and not what was done about it.
func Cause(state *model.TaskState) string {
	for _, event := range slices.Backward(state.Events) {
		switch event.Type {
		case model.EventNotRestarting, model.EventRestarting, model.EventKilling, model.EventKilled, model.EventUnhealthy:
		default:
			return fmt.Sprintf("%s (%s)", event.Type, event.DisplayMessage)
		}
	}
	return "no event says why"
}
