package kueue

import (
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

func (r *reader) flavor(m *manifest) {
	var spec struct {
		Labels   map[string]string `hcl:"nodeLabels,block"`
		Topology string            `hcl:"topologyName,optional"`
		Taints   []struct {
			Key    string            `hcl:"key"`
			Value  string            `hcl:"value,optional"`
			Effect model.TaintEffect `hcl:"effect"`
		} `hcl:"nodeTaints,block"`
		Tolerations []struct {
			model.Toleration
			Seconds *int64 `hcl:"tolerationSeconds,optional"`
		} `hcl:"tolerations,block"`
	}
	if !r.decode(m.Spec, &spec) {
		return
	}
	flavor := &model.Flavor{Name: m.Metadata.Name, Topology: spec.Topology, NodeLabels: map[string]string{}}
	for key, value := range spec.Labels {
		flavor.NodeLabels[Label(key)] = value
	}
	for _, taint := range spec.Taints {
		flavor.Taints = append(flavor.Taints, model.Taint(taint))
	}
	for _, t := range spec.Tolerations {
		flavor.Tolerations = append(flavor.Tolerations, &t.Toleration)
		if t.Seconds != nil {
			r.note("tolerationSeconds does not carry over: the toleration of %q has no end", t.Key)
		}
	}
	r.set.Flavors = append(r.set.Flavors, flavor)
}

func (r *reader) topology(m *manifest) {
	var spec struct {
		Levels []struct {
			Label string `hcl:"nodeLabel"`
		} `hcl:"levels"`
	}
	if !r.decode(m.Spec, &spec) {
		return
	}
	topology := &model.Topology{Name: m.Metadata.Name}
	for _, level := range spec.Levels {
		topology.Levels = append(topology.Levels, Label(level.Label))
	}
	r.set.Topologies = append(r.set.Topologies, topology)
}

func (r *reader) priorityClass(m *manifest) {
	var fields struct {
		Value       int    `hcl:"value"`
		Description string `hcl:"description,optional"`
	}
	if r.decode(m.Spec, new(struct{})) && r.decode(m.Rest, &fields) {
		r.set.PriorityClasses = append(r.set.PriorityClasses, &model.PriorityClass{Name: m.Metadata.Name, Value: fields.Value, Description: fields.Description})
	}
}

func (r *reader) admissionCheck(m *manifest) {
	var spec struct {
		Controller string            `hcl:"controllerName"`
		Parameters map[string]string `hcl:"parameters,block"`
		RetryDelay *int              `hcl:"retryDelayMinutes,optional"`
	}
	if !r.decode(m.Spec, &spec) {
		return
	}
	if spec.Controller == "kueue.x-k8s.io/multikueue" {
		r.fail("controllerName: MultiKueue needs no check here; name the worker regions in the dispatch block of a queue")
	} else if strings.HasPrefix(spec.Controller, "kueue.x-k8s.io/") {
		r.note("Kueue's controller %q does not run here; queues with this check admit nothing until one of yours answers it", spec.Controller)
	}
	if spec.RetryDelay != nil {
		r.note("retryDelayMinutes has no effect, as in Kueue")
	}
	r.set.Checks = append(r.set.Checks, &model.AdmissionCheck{Name: m.Metadata.Name, Controller: spec.Controller, Parameters: spec.Parameters})
}
