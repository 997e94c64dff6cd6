// Package taskenv builds a task's environment, and expands the ${...} references that
// a job leaves for run time. It reads nothing but its arguments.
package taskenv

import (
	"maps"
	"net"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Input is what an environment is made from.
type Input struct {
	Node  *model.Node
	Alloc *model.Allocation
	// Task is nil for the environment of the group itself.
	Task      *model.Task
	Dir       allocdir.Dir
	Isolation driver.Isolation
	// Address is that of the allocation's own network namespace, if it has one.
	Address string
	// Host is what tasks may inherit from the agent.
	Host map[string]string
	// Secret is the job's secret environment. It overrides only the host's variables.
	Secret map[string]string
	// Defaults override the host's variables, and the job may override them.
	Defaults map[string]string
	// Extra comes from devices, tokens and templates, and overrides all else.
	Extra map[string]string
}

// Env is an environment, together with the node's properties.
type Env struct {
	Vars map[string]string
	// Err says why some meta values could not be expanded. No task should start with them.
	Err error

	node *model.Node
	// region is the job's, which is the node's too.
	region string
}

// New builds an environment. From weakest to strongest it holds the host's variables,
// Secret, Defaults, the NOMAD_ ones, the task's env block, and Extra.
func New(in Input) *Env {
	e := &Env{Vars: make(map[string]string, len(in.Host)+32), node: in.Node, region: in.Alloc.Job.Region}
	if in.Isolation != driver.IsolationImage {
		maps.Copy(e.Vars, in.Host)
	}
	maps.Copy(e.Vars, in.Secret)
	maps.Copy(e.Vars, in.Defaults)
	e.addAlloc(in)
	e.addPorts(in)
	layers := []map[string]string{in.Alloc.Job.Meta, in.Alloc.Group().Meta}
	if in.Task != nil {
		e.addTask(in)
		layers = append(layers, in.Task.Meta)
	}
	e.addGang(in.Alloc)
	e.addMeta(in.Alloc.Job, layers)
	e.addUpstreams(in.Alloc.Group())
	maps.Copy(e.Vars, in.Extra) // first so that the env block can refer to it
	if in.Task != nil {
		own := make(map[string]string, len(in.Task.Env))
		for name, value := range in.Task.Env {
			own[CleanName(e.Expand(name))] = e.Expand(value)
		}
		maps.Copy(e.Vars, own)
		maps.Copy(e.Vars, in.Extra)
	}
	return e
}

func (e *Env) set(name, value string) {
	if value != "" {
		e.Vars[CleanName(name)] = value
	}
}

func (e *Env) addAlloc(in Input) {
	alloc := in.Alloc
	e.set("NOMAD_ALLOC_ID", alloc.ID)
	e.set("NOMAD_SHORT_ALLOC_ID", alloc.ID[:min(8, len(alloc.ID))])
	e.set("NOMAD_ALLOC_NAME", alloc.Name)
	e.set("NOMAD_ALLOC_INDEX", strconv.Itoa(alloc.Index()))
	e.set("NOMAD_GROUP_NAME", alloc.TaskGroup)
	e.set("NOMAD_JOB_ID", alloc.JobID)
	e.set("NOMAD_JOB_NAME", alloc.Job.Name)
	e.set("NOMAD_JOB_PARENT_ID", alloc.Job.ParentID)
	e.set("NOMAD_NAMESPACE", alloc.Namespace)
	e.set("NOMAD_REGION", e.region)
	e.set("NOMAD_DC", in.Node.Datacenter)
	if alloc.Job.Number > 0 {
		e.set("NOMAD_JOB_NUMBER", strconv.FormatUint(alloc.Job.Number, 10))
	}
	if alloc.Job.MemberNumbers > 0 {
		if at := indexset.OfGroup(alloc.Group()).Position(alloc.Index()); at >= 0 && at < alloc.Job.MemberNumbers {
			e.set("NOMAD_MEMBER_NUMBER", strconv.FormatUint(alloc.Job.Number+1+uint64(at), 10))
		}
	}
	if alloc.Predecessors > 0 {
		e.set("NOMAD_ALLOC_PREDECESSORS", strconv.Itoa(alloc.Predecessors))
	}
}

func (e *Env) addTask(in Input) {
	name := in.Task.Name
	e.set("NOMAD_TASK_NAME", name)
	shared, own := "/", "/"
	if in.Isolation == driver.IsolationNone {
		shared, own = string(in.Dir)+"/", in.Dir.Path(name)+"/"
	}
	e.set("NOMAD_ALLOC_DIR", shared+allocdir.Shared)
	e.set("NOMAD_TASK_DIR", own+allocdir.Local)
	e.set("NOMAD_SECRETS_DIR", own+allocdir.Secrets)
	e.set("NOMAD_UNIX_ADDR", "unix://"+own+allocdir.Secrets+"/"+allocdir.APISocket)
	if in.Isolation == driver.IsolationChroot {
		e.set("TMPDIR", "/"+allocdir.Tmp) // the agent's own does not exist in there
	}

	held := in.Alloc.AllocatedResources.Tasks[name]
	if held == nil {
		return
	}
	e.set("NOMAD_CPU_LIMIT", strconv.Itoa(held.CPU.Shares))
	e.set("NOMAD_MEMORY_LIMIT", strconv.Itoa(held.Memory.MemoryMB))
	if held.Memory.MemoryMaxMB > 0 {
		e.set("NOMAD_MEMORY_MAX_LIMIT", strconv.Itoa(held.Memory.MemoryMaxMB))
	}
	var cores []string
	for _, core := range held.CPU.ReservedCores {
		cores = append(cores, strconv.Itoa(int(core)))
	}
	e.set("NOMAD_CPU_CORES", strings.Join(cores, ","))
}

func (e *Env) addPorts(in Input) {
	for _, port := range in.Alloc.AllocatedResources.Shared.Ports {
		label := port.Label
		if port.Task != "" && (in.Task == nil || port.Task != in.Task.Name) {
			label = port.Task + "_" + label
		}
		outer, inner := strconv.Itoa(port.Value), strconv.Itoa(InnerPort(port))
		for _, prefix := range []string{"NOMAD_", "NOMAD_HOST_"} {
			e.set(prefix+"IP_"+label, port.HostIP)
			e.set(prefix+"ADDR_"+label, net.JoinHostPort(port.HostIP, outer))
		}
		e.set("NOMAD_HOST_PORT_"+label, outer)
		e.set("NOMAD_PORT_"+label, inner)
		e.set("NOMAD_ALLOC_PORT_"+label, inner)
		if in.Address != "" {
			e.set("NOMAD_ALLOC_IP_"+label, in.Address)
			e.set("NOMAD_ALLOC_ADDR_"+label, net.JoinHostPort(in.Address, inner))
		}
	}
}

// InnerPort returns the port on which a task listens.
func InnerPort(port model.PortMapping) int {
	if port.To > 0 {
		return port.To
	}
	return port.Value
}

// CleanName replaces what a variable's name cannot hold.
func CleanName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '.' || r >= '0' && r <= '9' || r >= 'A' && r <= 'Z' || r >= 'a' && r <= 'z' {
			return r
		}
		return '_'
	}, name)
}
