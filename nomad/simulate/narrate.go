package simulate

import (
	"fmt"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Narrate tells, a line each, what has happened to jobs, deployments and
// allocations since a point in the change feed, and moves that point on.
func Narrate(since **state.Batch) string {
	var story strings.Builder
	for next := (*since).Next(); next != nil; next = next.Next() {
		for _, change := range next.Changes {
			if line := narrate(change); line != "" {
				story.WriteString(line + "\n")
			}
		}
		*since = next
	}
	return story.String()
}

func narrate(change state.Change) string {
	switch after := change.After.(type) {
	case *model.Allocation:
		before, _ := change.Before.(*model.Allocation)
		if what := narrateAlloc(before, after); what != "" {
			return fmt.Sprintf("%s on %s: %s", after.Name, after.NodeName, what)
		}
	case *model.Workload:
		before, _ := change.Before.(*model.Workload)
		if before != nil && (before.Phase != after.Phase || wasResized(before, after)) {
			return narrateWorkload(before, after)
		}
	case *model.Deployment:
		if before, _ := change.Before.(*model.Deployment); before == nil || before.StatusDescription != after.StatusDescription {
			return fmt.Sprintf("%s v%d: %s", after.JobID, after.JobVersion, after.StatusDescription)
		}
	case *jobstate.Record:
		before, _ := change.Before.(*jobstate.Record)
		switch id := after.Spec().ID; {
		case before == nil:
		case after.Result != "" && before.Result != after.Result:
			return strings.TrimSuffix(fmt.Sprintf("%s has %s: %s", id, after.Result, after.Reason), ": ")
		case after.Queued() > 0 && before.Queued() != after.Queued():
			return fmt.Sprintf("%s: %d waiting", id, after.Queued())
		}
	}
	return ""
}

// wasResized reports whether an admitted workload has been given more, or has lost members of an array.
func wasResized(before, after *model.Workload) bool {
	if before.Admission == nil || after.Admission == nil {
		return false
	}
	return before.Admission.Seen != after.Admission.Seen || before.Turns != after.Turns || before.Message != after.Message
}

func narrateWorkload(before, w *model.Workload) string {
	if w.Message == "" || before.Message == w.Message {
		return fmt.Sprintf("%s is %s", w.JobID, w.Phase)
	}
	return w.JobID + ": " + w.Message
}

func narrateAlloc(before, a *model.Allocation) string {
	switch {
	case before == nil:
		what := "placed"
		if a.Hold != nil {
			what = "reserved"
		}
		if a.Job.Version > 0 {
			what += fmt.Sprintf(" at v%d", a.Job.Version)
		}
		if a.Canary() {
			what += " as a canary"
		}
		return what
	case before.ClientStatus != a.ClientStatus && (a.Ended() || a.ClientStatus == model.ClientUnknown):
		if a.Interrupted {
			return string(a.ClientStatus) + ", interrupted"
		}
		return string(a.ClientStatus)
	case before.ClientStatus == model.ClientUnknown && a.ClientStatus != model.ClientUnknown:
		return "back"
	case before.DesiredStatus != a.DesiredStatus && a.DesiredStatus == model.DesiredEvict:
		return "evicted"
	case before.DesiredStatus != a.DesiredStatus && !a.Ended():
		return "stopping (" + a.DesiredDescription + ")"
	case before.Hold != nil && a.Hold == nil:
		return "released"
	case before.SpecIndex != a.SpecIndex:
		return fmt.Sprintf("updated in place to v%d", a.Job.Version)
	default:
		return ""
	}
}
