package simulate

import (
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// NewNode describes a Linux machine in dc1 that runs every built-in driver. Its
// ID is its name. Register it with [state.RegisterNode].
func NewNode(name string, cpu, memoryMB int) *model.Node {
	works := &model.DriverInfo{Detected: true, Healthy: true}
	return &model.Node{
		ID: name, Name: name, Datacenter: "dc1",
		Attributes: map[string]string{"kernel.name": "linux", "unique.hostname": name},
		Meta:       map[string]string{},
		Drivers:    map[string]*model.DriverInfo{"raw_exec": works, "exec": works, "host": works, "docker": works},
		NodeResources: model.NodeResources{
			CPU: model.NodeCPU{Shares: cpu}, Memory: model.NodeMemory{MemoryMB: memoryMB}, Disk: model.NodeDisk{DiskMB: 1 << 30},
			NodeNetworks: []*model.NodeNetwork{{
				Mode: "host", Addresses: []model.NodeAddress{{Alias: model.DefaultHostNetwork, Address: "127.0.0.1"}},
			}},
		},
	}
}

// AddDevices gives a node that is not yet registered a group of healthy devices.
func AddDevices(node *model.Node, vendor, kind, name string, count int) *model.DeviceGroup {
	group := &model.DeviceGroup{Vendor: vendor, Type: kind, Name: name}
	for i := range count {
		group.Instances = append(group.Instances, &model.Device{ID: name + "-" + strconv.Itoa(i), Healthy: true})
	}
	node.NodeResources.Devices = append(node.NodeResources.Devices, group)
	return group
}

// Outcome is what a node makes of an allocation.
type Outcome int

// The outcomes.
const (
	// Hangs leaves the allocation as it is.
	Hangs Outcome = iota
	// Starts runs it, with no verdict on its health.
	Starts
	// Runs runs it in good health.
	Runs
	// Ails runs it in bad health.
	Ails
	// Succeeds and Fails end it with exit codes 0 and 1.
	Succeeds
	Fails
	// Stops ends it before its work is done, as when it is told to stop.
	Stops
)

// Report tells the server what became of an allocation.
func (c *Cluster) Report(a *model.Allocation, outcome Outcome) {
	if outcome != Hangs {
		c.Do(state.UpdateAllocs{NodeID: a.NodeID, Updates: []*inventory.AllocUpdate{c.update(a, outcome)}})
	}
}

// Exit tells the server that an allocation's tasks have exited with this code.
func (c *Cluster) Exit(a *model.Allocation, code int) {
	c.Do(state.UpdateAllocs{NodeID: a.NodeID, Updates: []*inventory.AllocUpdate{c.exit(a, code)}})
}

func (c *Cluster) update(a *model.Allocation, outcome Outcome) *inventory.AllocUpdate {
	switch outcome {
	case Succeeds:
		return c.exit(a, 0)
	case Fails:
		return c.exit(a, 1)
	case Stops:
		return &inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientComplete, Interrupted: true}
	}
	u := &inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientRunning, DeploymentID: a.DeploymentID}
	if outcome != Starts && getsVerdict(a) {
		u.Healthy = new(outcome == Runs)
	}
	return u
}

func (c *Cluster) exit(a *model.Allocation, code int) *inventory.AllocUpdate {
	u := &inventory.AllocUpdate{ID: a.ID, ClientStatus: model.ClientComplete, DeploymentID: a.DeploymentID, TaskStates: map[string]*model.TaskState{}}
	if code != 0 {
		u.ClientStatus = model.ClientFailed
	}
	for _, task := range a.Group().Tasks {
		u.TaskStates[task.Name] = &model.TaskState{
			State: model.TaskDead, Failed: code != 0, FinishedAt: c.Now,
			Events: []*model.TaskEvent{{Type: model.EventTerminated, Time: c.Now.UnixNano(), ExitCode: code}},
		}
	}
	return u
}

// Work lets each ready node start what it should and stop what it should. It
// reports whether any had something to say.
func (c *Cluster) Work() (busy bool) {
	if c.Nodes != nil {
		return c.Nodes()
	}
	tx := c.Store.Read()
	for node := range state.Nodes.All(tx) {
		if node.Status != model.NodeReady {
			continue
		}
		var updates []*inventory.AllocUpdate
		for a := range state.AllocsOfNode(tx, node.ID) {
			if outcome := c.next(a); outcome != Hangs {
				updates = append(updates, c.update(a, outcome))
			}
		}
		if len(updates) > 0 {
			c.Do(state.UpdateAllocs{NodeID: node.ID, Updates: updates})
			busy = true
		}
	}
	return busy
}

// next returns what a node has to report of an allocation.
func (c *Cluster) next(a *model.Allocation) Outcome {
	_, judged := a.Health()
	switch {
	case a.Ended() || a.Hold != nil:
		return Hangs
	case a.Stopping():
		return Stops
	case a.ClientStatus != model.ClientRunning:
		return c.Behaviour(a)
	case !judged && getsVerdict(a):
		if outcome := c.Behaviour(a); outcome != Starts {
			return outcome
		}
	}
	return Hangs
}

// getsVerdict reports whether a node judges the allocation's health.
func getsVerdict(a *model.Allocation) bool {
	return a.Job.Type == model.JobService || a.DeploymentID != ""
}
