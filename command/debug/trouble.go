package debug

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// trouble is what has gone wrong with the allocations of one job.
type trouble struct {
	failed, lost, restarting int
	// cause tells of the latest failure, which happened at the time when.
	cause string
	when  int64
}

func (t trouble) String() string {
	return fmt.Sprintf("%d failed, %d lost and %d restarting allocations%s", t.failed, t.lost, t.restarting, t.cause)
}

// failures are the events that say why a task did not run, beside an exit with an error.
var failures = []model.TaskEventType{
	model.EventSetupFailure, model.EventDownloadFailed, model.EventDriverFailure,
	model.EventFailedValidation, model.EventHookFailed, model.EventRestoreFailed,
}

// troublesByJob leaves out work that was evicted or drained: it ends as failed, but nothing is wrong with it.
func troublesByJob(allocs iter.Seq[model.AllocListStub]) map[model.JobKey]trouble {
	troubles := map[model.JobKey]trouble{}
	for a := range allocs {
		key := model.JobKey{Namespace: a.Namespace, ID: a.JobID}
		t := troubles[key]
		cause, when := lastFailure(a)
		switch {
		case a.ClientStatus == model.ClientLost:
			t.lost++
		case a.ClientStatus == model.ClientFailed && !a.Interrupted:
			t.failed++
		case cause != "" && a.DesiredStatus == model.DesiredRun && (a.ClientStatus == model.ClientPending || a.ClientStatus == model.ClientRunning):
			t.restarting++
		default:
			continue
		}
		if when > t.when {
			t.cause, t.when = cause, when
		}
		troubles[key] = t
	}
	return troubles
}

func lastFailure(a model.AllocListStub) (cause string, when int64) {
	for task, state := range a.TaskStates {
		for _, e := range model.Value(state).Events {
			crashed := e.Type == model.EventTerminated && e.ExitCode != 0
			if e.Time > when && (crashed || slices.Contains(failures, e.Type)) {
				cause, when = fmt.Sprintf("; latest, task %s of %.8s on %s: %s", task, a.ID, a.NodeName, e.DisplayMessage), e.Time
			}
		}
	}
	return cause, when
}

// obstacle adds to the reason of a waiting job what keeps its first group off the nodes.
func obstacle(why model.Why) string {
	if len(why.Groups) == 0 {
		return ""
	}
	g := why.Groups[0]
	var lacks []string
	for _, s := range g.Shortfalls {
		lacks = append(lacks, fmt.Sprintf("%d of the %d %s needed", s.Free, s.Need, s.Resource))
	}
	switch rules := model.Value(g.Nodes).ConstraintFiltered; {
	case len(lacks) > 0:
		return fmt.Sprintf(" The closest node, %s, has %s.", g.ClosestNode, strings.Join(lacks, ", "))
	case len(rules) > 0:
		return fmt.Sprintf(" Nodes are excluded by: %s.", strings.Join(slices.Sorted(maps.Keys(rules)), "; "))
	}
	return ""
}
