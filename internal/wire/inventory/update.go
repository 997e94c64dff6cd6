package inventory

import "github.com/caravan-scheduler/nomad/api/model"

// AllocUpdate is what a node reports of one of its allocations.
type AllocUpdate struct {
	ID                string
	ClientStatus      model.ClientStatus
	ClientDescription string
	TaskStates        map[string]*model.TaskState
	NetworkStatus     *model.AllocNetworkStatus
	// Interrupted says that a task was stopped before it ended by itself.
	Interrupted bool
	// Healthy is the verdict for DeploymentID, or for a drain if that is empty.
	// It is nil until there is one.
	Healthy      *bool
	DeploymentID string
	// Activity is nil unless it holds GPUs that have been measured.
	Activity *model.GPUActivity `json:",omitempty"`
}
