package scheduler

import (
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// This file works out what a group asks of a node: its job's rules, and those of the flavors that it was admitted on.

// groupVersion is a group of one version of a job. Versions share the groups that are equal.
type groupVersion struct {
	spec  *model.Job
	group *model.TaskGroup
}

func (d *decision) shape(spec *model.Job, group *model.TaskGroup) *placement.Shape {
	key := groupVersion{spec, group}
	if d.shapes[key] == nil {
		d.shapes[key] = d.s.view.Shape(spec, group, d.extra(group.Name))
	}
	return d.shapes[key]
}

// extra returns the rules that a group has beside its job's own.
func (d *decision) extra(group string) placement.Extra {
	extra := placement.OnFlavors(d.flavors(group))
	extra.YieldsAt = d.yieldsAt()
	return extra
}

func (d *decision) flavors(group string) []*model.Flavor {
	if d.workload == nil || d.workload.Admission == nil {
		return nil
	}
	return d.s.engine.Flavors(d.workload.Admission.Group(group))
}

// levels returns those of the topology in which a group is placed, or nil.
func (d *decision) levels(group *model.TaskGroup) []string {
	topologies, flavors := d.s.engine.Topologies(), d.flavors(group.Name)
	if len(flavors) == 0 {
		return placement.LevelsFor(group.Topology, topologies)
	}
	for _, flavor := range flavors {
		if at := slices.IndexFunc(topologies, func(t *model.Topology) bool { return t.Name == flavor.Topology }); at >= 0 {
			return topologies[at].Levels
		}
	}
	return nil
}
