package explain

import (
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// NeverAdmitted starts a [QuotaWarning] that no wait will help.
const NeverAdmitted = "the job can never be admitted with today's quota: "

// QuotaWarning says why a job could not be admitted through a local queue even if
// nothing else ran, or nothing if it could.
func QuotaWarning(rules *admission.Rules, spec *model.Job, localQueue string, namespace *model.Namespace) string {
	remote := rules.Dispatches(model.LocalQueueKey{Namespace: spec.Namespace, Name: localQueue}, namespace)
	groups := make([]model.WorkloadGroup, len(spec.TaskGroups))
	for i, g := range spec.TaskGroups {
		groups[i] = workload.Ask(spec, g, *g.Count, remote)
	}
	switch prospect := rules.Prospect(spec, groups, localQueue, namespace); {
	case prospect.Fault != "":
		return "the job will wait: " + prospect.Fault
	case prospect.NoFlavor != nil:
		return NeverAdmitted + prospect.NoFlavor.Error()
	case prospect.Short == nil:
		return ""
	default:
		warning := NeverAdmitted + describeShortage(prospect.Short)
		for i := range groups {
			groups[i].MinCount = min(1, groups[i].Count)
		}
		if rules.Prospect(spec, groups, localQueue, namespace).Short == nil {
			warning += orParallelism(spec) // since one member at a time would fit
		}
		return warning
	}
}

// orParallelism returns a clause for a job that is admitted whole, but could be an array.
func orParallelism(spec *model.Job) string {
	whole := func(g *model.TaskGroup) bool { return g.Parallelism == nil && *g.Count > 1 }
	if spec.Type != model.JobBatch || spec.Gang != nil || !slices.ContainsFunc(spec.TaskGroups, whole) {
		return ""
	}
	return "; if its members are independent, set parallelism in the group to run them a few at a time"
}

// ShapeAtSubmission returns what a group asks of a node before its flavors are known.
// A flavor may bring tolerations, so no taint rules a node out yet.
func ShapeAtSubmission(view *placement.View, spec *model.Job, g *model.TaskGroup) *placement.Shape {
	return view.Shape(spec, g, placement.Extra{Tolerations: tolerateAll})
}

// NodeWarnings says which of a job's groups no node of the view could take even if nothing else ran.
func NodeWarnings(view *placement.View, spec *model.Job) []string {
	var warnings []string
	for _, g := range spec.TaskGroups {
		if *g.Count == 0 {
			continue
		}
		shape := ShapeAtSubmission(view, spec, g)
		if cause, remedy := describeMisfit(shape.Misfit()); cause != "" {
			warnings = append(warnings, fmt.Sprintf("group %q can never fit today's nodes: %s. %s", g.Name, cause, remedy))
		}
	}
	return warnings
}

// Misfit says why the view's nodes could not run a job even if nothing else ran, or nothing if they could.
func Misfit(view *placement.View, spec *model.Job) string {
	for _, g := range spec.TaskGroups {
		if *g.Count == 0 {
			continue
		}
		shape := ShapeAtSubmission(view, spec, g)
		if cause, _ := describeMisfit(shape.Misfit()); cause != "" {
			return cause
		}
		if spec.Gang == nil || !slices.ContainsFunc(slices.Concat(spec.Constraints, g.Constraints), isDistinctHosts) {
			continue
		}
		if nodes := shape.LargeEnough(); nodes > 0 && nodes < *g.Count {
			return fmt.Sprintf("it needs %d nodes, and only %d could take a member", *g.Count, nodes)
		}
	}
	return ""
}

func isDistinctHosts(c *model.Constraint) bool {
	return c.Operand == model.OpDistinctHosts && c.RTarget != "false"
}

var tolerateAll = []*model.Toleration{{Operator: model.TolerateExists}}
