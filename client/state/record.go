package state

import (
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Node is what the node remembers of itself.
type Node struct {
	ID     string
	Secret string
	// ClusterID is that of the servers that first took the node. It works for no others.
	ClusterID string `json:",omitempty"`
	// Reset lets a node that runs tasks join servers that do not know it.
	Reset bool `json:",omitempty"`
	// Duplicate is set while the servers say that another agent is running as this node.
	Duplicate bool `json:",omitempty"`
	// Meta is the dynamic metadata. A nil value hides a configured key.
	Meta map[string]*string
	// Integrations holds the attributes that Consul and Vault last gave.
	Integrations map[string]map[string]string `json:",omitempty"`
	// SpentConsulTokens are those of ended allocations that have yet to be logged out, oldest first.
	SpentConsulTokens []string `json:",omitempty"`
}

// Alloc is all that is needed to take up an allocation after a restart.
type Alloc struct {
	// Alloc is as the servers last sent it.
	Alloc *model.Allocation
	Tasks map[string]*Task

	// Inherited is set once the previous allocation's data has been taken over.
	Inherited     bool                      `json:",omitempty"`
	Network       *driver.Network           `json:",omitempty"`
	NetworkStatus *model.AllocNetworkStatus `json:",omitempty"`
	// Healthy is the verdict for Alloc.DeploymentID.
	Healthy *bool `json:",omitempty"`
	// Activity is replaced, and never changed.
	Activity *model.GPUActivity `json:",omitempty"`

	// ConsulTokens holds the tokens that the allocation's tasks and services have logged in for. It is replaced, never changed.
	ConsulTokens map[string]string `json:",omitempty"`

	Phase Phase `json:",omitempty"`
	// Interrupted says that a stop cut a task's work short.
	Interrupted bool `json:",omitempty"`
}

// Phase is how far an allocation has come on its node.
type Phase string

// The phases. An allocation that leaves Active never returns to it.
const (
	Active Phase = ""
	// Finishing allocations stop their other tasks because one ended.
	Finishing Phase = "finishing"
	// Stopping allocations were told to stop.
	Stopping Phase = "stopping"
	// Ended allocations hold nothing but their folder.
	Ended Phase = "ended"
)

// Task is all that is needed to take up one task.
type Task struct {
	State model.TaskState
	// Handle names the current run. It is stored before the run starts.
	Handle *driver.Handle `json:",omitempty"`
	// Spent names a run whose end is recorded, and which the driver may still hold.
	Spent *driver.Handle `json:",omitempty"`
	// SignalledAt is when the current run was told to stop. An exit after it is
	// not the task's own, whatever its code.
	SignalledAt time.Time `json:",omitzero"`
	// Downloaded is set once the payload and the artifacts are in place.
	Downloaded bool `json:",omitempty"`

	// VaultToken is kept here since the task can change, or do without, its file.
	VaultToken string `json:",omitempty"`
	// IdentitiesDue says when each identity with a TTL is to be renewed, by name. It is replaced, never changed.
	IdentitiesDue map[string]time.Time `json:",omitempty"`
	// TemplateInputs has a digest of what each template's file was made from, by its destination.
	// With it a restarted agent can tell whether the file is still up to date. It is replaced, never changed.
	TemplateInputs map[string]string `json:",omitempty"`

	// DeviceEnv and DeviceDefaults are the variables of the task's devices, as its templates see
	// them. The job may override the defaults. Both are replaced, never changed.
	DeviceEnv      map[string]string `json:",omitempty"`
	DeviceDefaults map[string]string `json:",omitempty"`

	// Attempts counts the restarts of the policy's interval that began at IntervalStart.
	Attempts      int       `json:",omitempty"`
	IntervalStart time.Time `json:",omitzero"`
}
