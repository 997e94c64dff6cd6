package endpoint

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Nomad states resources twice, and its CLI still reads the older form. That form
// is never stored: it is derived here, for each reply.

type flatResources struct {
	CPU, Cores            int
	MemoryMB, MemoryMaxMB int
	DiskMB                int
	Networks              []*model.Network
	Devices               model.Blank[any]
	IOPS                  model.Blank[int]
}

type allocView struct {
	model.Allocation
	Resources       flatResources
	TaskResources   map[string]flatResources
	SharedResources flatResources
	TaskStates      map[string]taskStateView
	SigningKeyID    model.Blank[string]
}

func showAlloc(a *model.Allocation) *allocView {
	view := &allocView{Allocation: *a, TaskResources: map[string]flatResources{}}
	view.AllocatedResources = withNetworks(a)
	view.Metrics = cmp.Or(a.Metrics, new(model.AllocMetrics))
	total := &view.Resources
	total.DiskMB, total.Networks = a.AllocatedResources.Shared.DiskMB, view.AllocatedResources.Shared.Networks
	view.SharedResources, view.TaskStates = *total, showTaskStates(a.TaskStates)
	for name, held := range a.AllocatedResources.Tasks {
		task := flatResources{
			CPU: held.CPU.Shares, Cores: len(held.CPU.ReservedCores), MemoryMB: held.Memory.MemoryMB, MemoryMaxMB: held.Memory.MemoryMaxMB,
			Networks: portsAsNetworks(a, name, a.Group().Task(name).Resources.Networks),
		}
		view.TaskResources[name] = task
	}
	total.CPU, total.Cores = a.AllocatedResources.CPU(), a.AllocatedResources.CoreCount()
	total.MemoryMB, total.MemoryMaxMB = a.AllocatedResources.MemoryMB(), a.AllocatedResources.MemoryLimitMB()
	return view
}

func withNetworks(a *model.Allocation) *model.AllocatedResources {
	resources := *a.AllocatedResources
	resources.Shared.Networks = portsAsNetworks(a, "", a.Group().Networks)
	return &resources
}

// portsAsNetworks returns the networks that a task or its group asked for, with the ports that they got.
func portsAsNetworks(a *model.Allocation, task string, asked []*model.Network) (networks []*model.Network) {
	for _, wanted := range asked {
		network := *wanted
		network.DynamicPorts = slices.Clone(network.DynamicPorts)
		for _, port := range a.AllocatedResources.Shared.Ports {
			if port.Task != task {
				continue
			}
			network.IP = cmp.Or(network.IP, port.HostIP)
			if i := slices.IndexFunc(network.DynamicPorts, func(p model.Port) bool { return p.Label == port.Label }); i >= 0 {
				network.DynamicPorts[i].Value, network.DynamicPorts[i].To = port.Value, port.To
			}
		}
		networks = append(networks, &network)
	}
	return networks
}

// submissionView is a job's text, with the version that was made from it.
type submissionView struct {
	*model.JobSubmission
	Namespace, JobID        string
	Version, JobModifyIndex uint64
}

func showSubmission(version jobstate.Version) *submissionView {
	job := version.Spec
	return &submissionView{version.Submission, job.Namespace, job.ID, job.Version, job.JobModifyIndex}
}
