package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Rules is a set of queues, ready to be asked. An engine counts usage in its
// own; any other never changes, and is safe for concurrent use.
type Rules struct {
	set    *model.QueueSet
	ledger *quota.Ledger
	stored map[model.LocalQueueKey]*model.LocalQueue
}

// NewRules prepares a set whose Config is not nil.
func NewRules(set *model.QueueSet) *Rules {
	r := &Rules{set: set, ledger: quota.NewLedger(set), stored: map[model.LocalQueueKey]*model.LocalQueue{}}
	for _, l := range set.LocalQueues {
		r.stored[l.Key()] = l
	}
	return r
}

// Flavors returns the flavors that an admitted group runs on.
func (r *Rules) Flavors(group *model.AdmittedGroup) (flavors []*model.Flavor) {
	for _, name := range slices.Compact(slices.Sorted(maps.Values(model.Value(group).Flavors))) {
		if flavor := r.ledger.Flavor(name); flavor != nil {
			flavors = append(flavors, flavor)
		}
	}
	return flavors
}

// Topologies returns every topology.
func (r *Rules) Topologies() []*model.Topology { return r.set.Topologies }

// route is the way from a namespace into a queue.
type route struct {
	spec *model.LocalQueue // nil if there is none
	node *quota.Node       // nil if there is none
	// fault names the object that keeps anything from being admitted this way.
	fault string
}

func (r *Rules) route(key model.LocalQueueKey, namespace *model.Namespace) route {
	if key.Name == "" {
		return route{spec: &model.LocalQueue{}, node: r.ledger.Queue(quota.NoQueue)}
	}
	to := route{spec: r.stored[key]}
	if node := r.ledger.Queue(key.Name); to.spec == nil && node != nil {
		if to.spec = node.Queue.Implies(key.Namespace); to.spec == nil {
			to.fault = fmt.Sprintf("namespace %q has no local queue %q, and is not among the namespaces of queue %[2]q", key.Namespace, key.Name)
			return to
		}
	}
	if to.spec == nil {
		to.fault = fmt.Sprintf("local queue %q does not exist in namespace %q", key.Name, key.Namespace)
		return to
	}
	switch to.node = r.ledger.Queue(to.spec.Queue); {
	case to.spec.StopPolicy != model.StopNone:
		to.fault = fmt.Sprintf("local queue %q is stopped (%s)", key.Name, to.spec.StopPolicy)
	case to.node == nil:
		to.fault = fmt.Sprintf("queue %q, which local queue %q feeds, does not exist", to.spec.Queue, key.Name)
	case to.node.Inactive != "":
		to.fault = fmt.Sprintf("queue %q is inactive: %s", to.node.Name, to.node.InactiveMessage)
	case namespace == nil || !to.node.Queue.Serves(namespace):
		to.fault = fmt.Sprintf("queue %q does not serve namespace %q", to.node.Name, key.Namespace)
	}
	return to
}

func (r *Rules) ask(node *quota.Node, spec *model.Job, groups []model.WorkloadGroup, held *model.Admission) (*quota.Ask, error) {
	return node.NewAsk(groups, held, func(group int, flavor *model.Flavor) string {
		return r.objection(node.Queue, spec, spec.Group(groups[group].Name), flavor)
	})
}

// objection says why a group cannot use a flavor, or nothing if it can.
func (r *Rules) objection(queue *model.Queue, spec *model.Job, group *model.TaskGroup, flavor *model.Flavor) string {
	if group == nil {
		return "" // it has been removed, and holds its quota until it has stopped
	}
	tolerations := slices.Concat(spec.Tolerations, group.Tolerations, flavor.Tolerations)
	for _, taint := range flavor.Taints {
		if taint.Effect != model.PreferNoSchedule && !taint.ToleratedBy(tolerations) {
			return fmt.Sprintf("has the taint %s, which the group does not tolerate", taint)
		}
	}
	constraints := slices.Concat(spec.Constraints, group.Constraints)
	for _, task := range group.Tasks {
		constraints = append(constraints, task.Constraints...)
	}
	for _, key := range slices.Sorted(maps.Keys(flavor.NodeLabels)) {
		for _, c := range constraints {
			if c.LTarget == model.LabelTarget(key) && placement.RulesOut(c, flavor.NodeLabels[key]) {
				return fmt.Sprintf("has %s=%s, against the constraint %s", key, flavor.NodeLabels[key], c)
			}
		}
	}
	if queue.Dispatch != nil {
		return "" // the topology is the worker region's
	}
	return r.topologyObjection(queue, spec, group, flavor)
}

// Warning says why a job could not be admitted through a local queue even if
// nothing else ran, or nothing if it could.
func (r *Rules) Warning(spec *model.Job, localQueue string, namespace *model.Namespace) string {
	const never = "the job can never be admitted with today's quota: "
	to := r.route(model.LocalQueueKey{Namespace: spec.Namespace, Name: localQueue}, namespace)
	if to.fault != "" {
		return "the job will wait: " + to.fault
	}
	groups := make([]model.WorkloadGroup, len(spec.TaskGroups))
	for i, g := range spec.TaskGroups {
		groups[i] = groupAsk(spec, g, *g.Count)
	}
	ask, err := r.ask(to.node, spec, groups, nil)
	if err != nil {
		return never + err.Error()
	}
	least := make([]int, len(groups))
	for i, g := range groups {
		least[i] = cmp.Or(g.MinCount, g.Count)
	}
	if short := ask.Beyond(least); short != nil {
		return never + describeShortage(short)
	}
	return ""
}
