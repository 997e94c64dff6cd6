package model

import "time"

// The providers of service discovery.
const (
	ProviderConsul = "consul"
	ProviderNomad  = "nomad"
)

// Service announces a port of a task or group for discovery.
type Service struct {
	Name              string            `hcl:"name,optional"`
	Tags              []string          `hcl:"tags,optional"`
	CanaryTags        []string          `hcl:"canary_tags,optional"`
	EnableTagOverride bool              `hcl:"enable_tag_override,optional"`
	PortLabel         string            `hcl:"port,optional"`
	AddressMode       string            `hcl:"address_mode,optional"`
	Address           string            `hcl:"address,optional"`
	Checks            []*ServiceCheck   `hcl:"check,block"`
	CheckRestart      *CheckRestart     `hcl:"check_restart,block"`
	Meta              map[string]string `hcl:"meta,block"`
	CanaryMeta        map[string]string `hcl:"canary_meta,block"`
	TaggedAddresses   map[string]string `hcl:"tagged_addresses,block"`
	TaskName          string            `hcl:"task,optional"`
	OnUpdate          string            `hcl:"on_update,optional"`
	Provider          string            `hcl:"provider,optional"`
	Weights           *ServiceWeights   `hcl:"weights,block" cbor:",omitempty"`
	Kind              string            `hcl:"kind,optional" model:"unsupported" cbor:",omitempty"`
	Connect           *ConsulConnect    `hcl:"connect,block"`

	// Identity has the service registered with a Consul token of its own.
	Identity *WorkloadIdentity `hcl:"identity,block" json:",omitempty"`
	Cluster  string            `hcl:"cluster,optional" json:",omitempty"`

	Namespace Blank[string] `model:"server" cbor:"-"`
}

// Consul selects the namespace of Consul Enterprise for the services and templates of a group or task.
type Consul struct {
	Namespace string `hcl:"namespace,optional"`
	Cluster   string `hcl:"cluster,optional" json:",omitempty"`
	Partition string `hcl:"partition,optional" model:"unsupported" json:",omitempty"`
}

// ConsulNamespace returns the namespace of a task's services and templates, or with no task of the group's services.
func (g *TaskGroup) ConsulNamespace(task string) string {
	if t := g.Task(task); t != nil && t.Consul != nil {
		return t.Consul.Namespace
	}
	return Value(g.Consul).Namespace
}

// ServiceWeights is an instance's share of the answers of Consul's DNS, by the state of its checks.
type ServiceWeights struct {
	Passing int `hcl:"passing,optional"`
	Warning int `hcl:"warning,optional"`
}

// ServiceCheck probes a service's health.
type ServiceCheck struct {
	Name                   string              `hcl:"name,optional"`
	Type                   string              `hcl:"type,optional"`
	Command                string              `hcl:"command,optional"`
	Args                   []string            `hcl:"args,optional"`
	Path                   string              `hcl:"path,optional"`
	Protocol               string              `hcl:"protocol,optional"`
	PortLabel              string              `hcl:"port,optional"`
	Expose                 bool                `hcl:"expose,optional"`
	Advertise              string              `hcl:"advertise,optional" model:"unsupported"`
	AddressMode            string              `hcl:"address_mode,optional"`
	Interval               time.Duration       `hcl:"interval,optional"`
	Timeout                time.Duration       `hcl:"timeout,optional"`
	InitialStatus          string              `hcl:"initial_status,optional"`
	TLSServerName          string              `hcl:"tls_server_name,optional"`
	TLSSkipVerify          bool                `hcl:"tls_skip_verify,optional"`
	Header                 map[string][]string `hcl:"header,block"`
	Method                 string              `hcl:"method,optional"`
	Body                   string              `hcl:"body,optional"`
	CheckRestart           *CheckRestart       `hcl:"check_restart,block"`
	GRPCService            string              `hcl:"grpc_service,optional"`
	GRPCUseTLS             bool                `hcl:"grpc_use_tls,optional"`
	TaskName               string              `hcl:"task,optional"`
	SuccessBeforePassing   int                 `hcl:"success_before_passing,optional"`
	FailuresBeforeCritical int                 `hcl:"failures_before_critical,optional"`
	OnUpdate               string              `hcl:"on_update,optional"`
	// A check's ID in Consul is a digest of its JSON, so these are left out where they are not used.
	FailuresBeforeWarning int    `hcl:"failures_before_warning,optional" json:",omitempty"`
	Notes                 string `hcl:"notes,optional" json:",omitempty"`
}

// CheckRestart restarts a task whose check keeps failing.
type CheckRestart struct {
	Limit          int            `hcl:"limit,optional"`
	Grace          *time.Duration `hcl:"grace,optional"`
	IgnoreWarnings bool           `hcl:"ignore_warnings,optional"`
}

// ServiceRegistration is one running instance of a native service.
type ServiceRegistration struct {
	ID          string
	ServiceName string
	Namespace   string
	NodeID      string
	Datacenter  string
	JobID       string
	AllocID     string
	Tags        []string
	Address     string
	Port        int
	CreateIndex uint64
	ModifyIndex uint64
}
