package jobspec

import (
	"cmp"
	"fmt"
	"reflect"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/internal/format/strictjson"
)

// ParseQueues reads a file of queues and the objects around them: HCL2 with
// variables and functions as in a job, or the JSON of the API. For Kueue's
// manifests see package kueue.
func ParseQueues(src Source) (*model.QueueSet, error) {
	set := new(model.QueueSet)
	if hclfile.IsJSON(src.Text) {
		text, err := hclfile.Clean(src.name(), src.Text, maxJSONSize)
		if err != nil {
			return nil, err
		} else if err := strictjson.Unmarshal(text, set); err != nil {
			return nil, hclfile.JSONError(src.name(), text, err)
		}
		dropNulls(set)
		return set, nil
	}
	body, err := src.parseHCL2()
	if err == nil {
		err = new(hclfile.Decoder).Decode(body, set)
	}
	if err != nil {
		return nil, err
	}
	for _, q := range set.Queues {
		// Whoever writes "namespaces = []" means it.
		if q.Namespaces == nil && q.NamespaceSelector == nil {
			q.Namespaces = []string{model.DefaultNamespace}
		}
	}
	return set, nil
}

// SetQueueDefaults fills in what a set leaves out. A local queue that names no
// namespace gets the one given; every other kind belongs to the whole cluster.
func SetQueueDefaults(set *model.QueueSet, namespace string) {
	dropNulls(set)
	for _, l := range set.LocalQueues {
		l.Namespace = cmp.Or(l.Namespace, namespace, model.DefaultNamespace)
	}
	for _, f := range set.Flavors {
		setTolerationDefaults(f.Tolerations)
		for i := range f.Taints {
			f.Taints[i].Effect = cmp.Or(f.Taints[i].Effect, model.NoSchedule)
		}
	}
}

// Every replica reads a set in one transaction, and the scheduler rebuilds its tree.
const maxQueueObjects = 10_000

// ValidateQueues checks a set that has been through [SetQueueDefaults]. What
// depends on stored objects, such as a cycle of cohorts, is checked on applying it.
func ValidateQueues(set *model.QueueSet) (warnings []string, err error) {
	objects := 0
	for _, field := range reflect.ValueOf(set).Elem().Fields() {
		if field.Kind() == reflect.Slice {
			objects += field.Len()
		}
	}
	if objects > maxQueueObjects || (objects == 0 && set.Config == nil) {
		return nil, fmt.Errorf("want from 1 to %d queues, flavors or other objects, not %d", maxQueueObjects, objects)
	}
	r := new(report)
	if set.Config != nil {
		r.queueConfig(set.Config)
	}
	each(r, "topology", set.Topologies, func(t *model.Topology) string { return t.Name }, r.topologyLevels)
	each(r, "flavor", set.Flavors, func(f *model.Flavor) string { return f.Name }, r.flavor)
	each(r, "cohort", set.Cohorts, func(c *model.Cohort) string { return c.Name }, r.cohort)
	each(r, "queue", set.Queues, func(q *model.Queue) string { return q.Name }, r.queue)
	each(r, "priority_class", set.PriorityClasses, func(p *model.PriorityClass) string { return p.Name }, r.priorityClass)
	each(r, "admission_check", set.Checks, func(c *model.AdmissionCheck) string { return c.Name }, r.admissionCheck)
	r.localQueues(set)
	return r.warnings, r.err()
}

// each checks the names of the objects of one kind, and then each object.
func each[T any](r *report, kind string, objects []*T, name func(*T) string, check func(*T)) {
	unique(r, kind, objects, name)
	for _, object := range objects {
		r.enter(kind, name(object))
		r.name("name", name(object))
		check(object)
		r.leave()
	}
}
