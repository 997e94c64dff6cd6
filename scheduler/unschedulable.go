package scheduler

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
)

// This file is how a job waits for nodes when it needs no new quota. It tells package
// queue which members are alike, and which freed nodes could help them.

// lack is one group's members that found no node.
type lack struct {
	view    *placement.View
	spec    *model.Job
	group   string
	shape   *placement.Shape
	preempt bool
	// only, for a job that runs on every node, has the nodes that would help.
	only map[*placement.Node]bool
	// anyNode says that any freed node may help, even one that the shape alone would not fit on.
	anyNode bool
}

func (s *Scheduler) lackOf(spec *model.Job, group *model.TaskGroup, shape *placement.Shape) *lack {
	l := &lack{
		view: s.view, spec: spec, group: group.Name, shape: shape,
		preempt: s.view.Config().PreemptionConfig.Allows(spec.Type), anyNode: group.Topology != nil,
	}
	if spec.Type.PerNode() {
		l.only = map[*placement.Node]bool{}
	}
	return l
}

// class is equal for members that the same nodes would help.
func (l *lack) class() string {
	if l.anyNode || l.only != nil || l.shape.KeepsApart() {
		return fmt.Sprintf("%q %q %q %d", l.spec.Namespace, l.spec.ID, l.group, l.spec.JobModifyIndex)
	}
	// The type says whether it preempts, also once the settings have changed.
	return string(l.spec.Type) + "!" + placement.VictimsNamespace(l.spec) + "!" + l.shape.Key
}

func (l *lack) shortage() queue.Shortage {
	readings := []queue.Reading{queue.Read(l.view.Freed(), l)}
	if l.shape.ReadsTables() {
		readings = append(readings, queue.Read(l.view.Tables(), nil))
	}
	return queue.Shortage{Class: l.class(), Failure: queue.Failure{Readings: readings}}
}

// Helps implements [queue.Hint].
func (l *lack) Helps(since uint64, priority int) (uint64, bool) {
	return l.view.Freed().Find(since, func(n *placement.Node) bool {
		if l.only != nil && !l.only[n] {
			return false
		}
		return l.anyNode || l.view.MightFit(l.shape, n, placement.ReachOf(l.spec, priority, l.preempt))
	})
}
