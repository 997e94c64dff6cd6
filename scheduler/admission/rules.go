package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Rules is a set of queues, ready to be asked. An engine counts usage in its
// own; any other never changes, and is safe for concurrent use.
type Rules struct {
	set    *model.QueueSet
	ledger *quota.Ledger
	stored map[model.LocalQueueKey]*model.LocalQueue
	// configHash is the configuration's share of every epoch.
	configHash uint64
	rulesOut   LabelTest
}

// LabelTest reports whether a constraint fails on every node whose label has this value.
// Only package placement knows what the operators of constraints mean.
type LabelTest func(c *model.Constraint, value string) bool

// NewRules prepares a set whose Config is not nil.
func NewRules(set *model.QueueSet, rulesOut LabelTest) *Rules {
	r := &Rules{
		set: set, ledger: quota.NewLedger(set), stored: map[model.LocalQueueKey]*model.LocalQueue{},
		configHash: hashConfig(set), rulesOut: rulesOut,
	}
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

// Ledger returns the quota trees, to be read only.
func (r *Rules) Ledger() *quota.Ledger { return r.ledger }

// Config returns the settings that hold for all queues.
func (r *Rules) Config() *model.QueueConfig { return r.set.Config }

// Queue returns the queue of that name, or nil.
func (r *Rules) Queue(name string) *model.Queue {
	if node := r.ledger.Queue(name); node != nil {
		return node.Queue
	}
	return nil
}

// Topologies returns every topology.
func (r *Rules) Topologies() []*model.Topology { return r.set.Topologies }

func (r *Rules) ask(node *quota.Node, spec *model.Job, groups []model.WorkloadGroup, held *model.Admission) (*quota.Ask, error) {
	return node.NewAsk(groups, held, func(group int, flavor *model.Flavor) string {
		return r.Objection(node.Queue, spec, spec.Group(groups[group].Name), flavor)
	})
}

// Objection says why a group cannot use a flavor, or nothing if it can.
func (r *Rules) Objection(queue *model.Queue, spec *model.Job, group *model.TaskGroup, flavor *model.Flavor) string {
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
			if c.LTarget == model.LabelTarget(key) && r.rulesOut(c, flavor.NodeLabels[key]) {
				return fmt.Sprintf("has %s=%s, against the constraint %s", key, flavor.NodeLabels[key], c)
			}
		}
	}
	if queue.Dispatch != nil {
		return "" // the topology is the worker region's
	}
	return r.topologyObjection(queue, spec, group, flavor)
}

// Prospect is what a job could hope for from its queue if nothing else ran.
type Prospect struct {
	// Fault names the object that keeps its local queue from admitting anything.
	Fault string
	// NoFlavor says why no flavor suits one of its groups.
	NoFlavor error
	// Short has, if its smallest size is beyond the queue, an amount that rules out
	// each flavor of one group.
	Short quota.Usage
}

// Prospect judges a job that asks for these groups through a local queue.
func (r *Rules) Prospect(spec *model.Job, groups []model.WorkloadGroup, localQueue string, namespace *model.Namespace) Prospect {
	to := r.route(model.LocalQueueKey{Namespace: spec.Namespace, Name: localQueue}, namespace)
	if to.fault != "" {
		return Prospect{Fault: to.fault}
	}
	ask, err := r.ask(to.node, spec, groups, nil)
	if err != nil {
		return Prospect{NoFlavor: err}
	}
	least := make([]int, len(groups))
	for i, g := range groups {
		least[i] = cmp.Or(g.MinCount, g.Count)
	}
	return Prospect{Short: ask.Beyond(least)}
}
