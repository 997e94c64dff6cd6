package simulate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/jobspec/kueue"
)

// Limits of a scenario. Every member and every device is a row or an entry in memory.
const (
	maxScenarioSize    = 64 << 20
	maxScenarioMembers = 100_000 // of one group
	maxScenarioDevices = 100_000 // of one kind, on one node or asked for at once
)

// Scenario is a set of queues and what happens to them, in Kubernetes's terms.
type Scenario struct {
	Name        string            `json:"name"`
	About       string            `json:"about"`
	FairSharing bool              `json:"fair_sharing"`
	Objects     []json.RawMessage `json:"objects"`
	// Without Nodes only quota limits admission.
	Nodes []scenarioNode `json:"nodes"`
	Steps []step         `json:"steps"`
	// Expect has the state after each step, if somebody has recorded it.
	Expect []Settled `json:"expect"`
}

type scenarioNode struct {
	Name        string              `json:"name"`
	Labels      map[string]string   `json:"labels"`
	Allocatable map[string]quantity `json:"allocatable"`
}

// step has exactly one field set.
type step struct {
	Submit     *submission     `json:"submit,omitempty"`
	Finish     string          `json:"finish,omitempty"`
	Apply      json.RawMessage `json:"apply,omitempty"`
	Deactivate string          `json:"deactivate,omitempty"`
	Activate   string          `json:"activate,omitempty"`
	FailNode   string          `json:"fail_node,omitempty"`
}

type submission struct {
	Name      string           `json:"name"`
	Namespace string           `json:"namespace"`
	Queue     string           `json:"queue"`
	Priority  int32            `json:"priority"`
	Groups    []submittedGroup `json:"groups"`
}

type submittedGroup struct {
	Name         string              `json:"name"`
	Count        int                 `json:"count"`
	MinCount     *int                `json:"min_count"`
	Requests     map[string]quantity `json:"requests"`
	NodeSelector map[string]string   `json:"node_selector"`
	Tolerations  []*model.Toleration `json:"tolerations"`
	Topology     *struct {
		Required      string `json:"required"`
		Preferred     string `json:"preferred"`
		Unconstrained bool   `json:"unconstrained"`
		SliceLevel    string `json:"slice_level"`
		SliceSize     int    `json:"slice_size"`
	} `json:"topology"`
}

// quantity is a Kubernetes quantity, which may be written as text or as a number.
type quantity string

func (q *quantity) UnmarshalJSON(data []byte) error {
	*q = quantity(bytes.Trim(data, `"`))
	return nil
}

// ReadScenario reads a scenario's JSON. The name is for messages.
func ReadScenario(name string, text []byte) (*Scenario, error) {
	text, err := hclfile.Clean(name, text, maxScenarioSize)
	if err != nil {
		return nil, err
	}
	var s Scenario
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return nil, fmt.Errorf("%s is not a scenario: %w", name, err)
	}
	if decoder.More() {
		return nil, fmt.Errorf("%s has more text after the scenario", name)
	}
	for i, step := range s.Steps {
		set := []bool{step.Submit != nil, step.Finish != "", step.Apply != nil, step.Deactivate != "", step.Activate != "", step.FailNode != ""}
		if len(slices.DeleteFunc(set, func(is bool) bool { return !is })) != 1 {
			return nil, fmt.Errorf("%s: step %d needs exactly one of submit, finish, apply, deactivate, activate and fail_node", name, i+1)
		}
	}
	return &s, nil
}

// job returns the batch job that a submission stands for. It has the resources
// that are asked for and no others, and any priority.
func (s *submission) job(units kueue.Units, gang bool) (*model.Job, error) {
	job := &model.Job{ID: s.Name, Namespace: s.Namespace, Type: model.JobBatch, Queue: s.Queue}
	if s.Name == "" || s.Queue == "" || len(s.Groups) == 0 {
		return nil, errors.New("a submission needs a name, a queue and groups")
	}
	if gang {
		job.Gang = &model.Gang{OnNodeFailure: model.GangReplace}
	}
	for _, g := range s.Groups {
		job.TaskGroups = append(job.TaskGroups, g.group())
	}
	jobspec.SetDefaults(job)
	if _, err := jobspec.Validate(job); err != nil {
		return nil, err
	}
	job.Priority = int(s.Priority)
	for i, g := range s.Groups {
		if err := g.request(job.TaskGroups[i], units); err != nil {
			return nil, fmt.Errorf("group %q: %w", g.Name, err)
		}
	}
	return job, nil
}

func (g *submittedGroup) group() *model.TaskGroup {
	group := &model.TaskGroup{
		Name: cmp.Or(g.Name, "main"), Count: &g.Count, MinCount: g.MinCount, Tolerations: g.Tolerations,
		Tasks: []*model.Task{{Name: "main", Driver: "exec", Config: map[string]any{"command": "main"}}},
	}
	for _, key := range slices.Sorted(maps.Keys(g.NodeSelector)) {
		group.Constraints = append(group.Constraints, &model.Constraint{LTarget: model.LabelTarget(kueue.Label(key)), RTarget: g.NodeSelector[key]})
	}
	if t := g.Topology; t != nil {
		group.Topology = &model.TopologyRequest{Required: kueue.Label(t.Required), Preferred: kueue.Label(t.Preferred), Unconstrained: t.Unconstrained}
		if t.SliceLevel != "" || t.SliceSize != 0 {
			group.Topology.Slices = []*model.TopologySlice{{Level: kueue.Label(t.SliceLevel), Size: t.SliceSize}}
		}
	}
	return group
}

// request replaces a group's default resources.
func (g *submittedGroup) request(group *model.TaskGroup, units kueue.Units) error {
	if g.Count > maxScenarioMembers {
		return fmt.Errorf("count is above %d", maxScenarioMembers)
	}
	resources := &model.Resources{CPU: new(0), MemoryMB: new(0)}
	group.Tasks[0].Resources, group.EphemeralDisk.SizeMB = resources, new(0)
	for _, name := range slices.Sorted(maps.Keys(g.Requests)) {
		amount, err := units.Request(name, string(g.Requests[name]))
		if err != nil {
			return fmt.Errorf("request for %s: %w", name, err)
		}
		switch resource := kueue.Resource(name); resource {
		case model.ResourceCPU:
			*resources.CPU = int(amount)
		case model.ResourceMemory:
			*resources.MemoryMB = int(amount)
		case model.ResourceDisk:
			*group.EphemeralDisk.SizeMB = int(amount)
		case model.ResourceAllocations, model.ResourceCores:
			return fmt.Errorf("%s cannot be requested", name)
		default:
			if amount > 0 {
				resources.Devices = append(resources.Devices, &model.DeviceRequest{Name: resource, Count: new(int(amount))})
			}
		}
	}
	return nil
}
