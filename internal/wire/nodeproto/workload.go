package nodeproto

import "github.com/caravan-scheduler/nomad/api/model"

var (
	// UpdateServices registers and deregisters native services of the caller's
	// allocations. Those of an allocation that has ended are dropped.
	UpdateServices = Route[ServiceUpdates, struct{}]{"/node/v1/services/update"}
	// ReadServices lists the instances of the service Name in the allocation's
	// namespace, or of every service there if Name is empty.
	ReadServices = Route[TaskQuery, ServicesReply]{"/node/v1/services"}
	// ReadVariable reads the variable at the path Name with the task's own rights.
	// A variable that does not exist is a reply without Variables, not an error.
	ReadVariable = Route[TaskQuery, VariablesReply]{"/node/v1/variable"}
	// ListVariables lists what the task may see below the prefix Name, without items.
	ListVariables = Route[TaskQuery, VariablesReply]{"/node/v1/variables"}
	// ReadSecretEnv returns the secret variables of the task's job.
	ReadSecretEnv = Route[TaskQuery, SecretEnvReply]{"/node/v1/secret-env"}
	// SignIdentity returns a new token of the task's identity Name, or with no Name of its default one.
	SignIdentity = Route[TaskQuery, IdentityReply]{"/node/v1/identity"}
	// SignServiceIdentity returns a new token for the service Name. Task is empty for a service of the group.
	SignServiceIdentity = Route[TaskQuery, IdentityReply]{"/node/v1/service-identity"}
)

// ServiceUpdates is a batch of changes to native services.
type ServiceUpdates struct {
	Register []*model.ServiceRegistration
	// Deregister holds registration IDs.
	Deregister []string
}

// TaskQuery is a read on behalf of a task of one of the caller's allocations.
type TaskQuery struct {
	AllocID string
	Task    string
	Name    string
	// Namespace defaults to the allocation's own.
	Namespace string
	// Index, if set, blocks until the reply's Index is higher, or for [MaxWait].
	Index uint64
}

// ServicesReply holds service instances.
type ServicesReply struct {
	Index    uint64
	Services []*model.ServiceRegistration
}

// VariablesReply holds decrypted variables.
type VariablesReply struct {
	Index     uint64
	Variables []*Variable
}

// Variable is what a template sees of a variable. Times are Unix nanoseconds.
type Variable struct {
	Namespace  string
	Path       string
	Items      map[string]string
	CreateTime int64
	ModifyTime int64

	CreateIndex, ModifyIndex uint64
}

// IdentityReply holds a workload identity.
type IdentityReply struct {
	Token string
}

// SecretEnvReply holds a job's secret variables, decrypted.
type SecretEnvReply struct {
	Env map[string]string
}
