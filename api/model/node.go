package model

import "time"

// NodeStatus says whether a node is in touch with the servers.
type NodeStatus string

// The node statuses.
const (
	NodeInitializing NodeStatus = "initializing"
	NodeReady        NodeStatus = "ready"
	NodeDown         NodeStatus = "down"
	// NodeDisconnected is a silent node with allocations that may outlast the silence.
	NodeDisconnected NodeStatus = "disconnected"
)

// Eligibility says whether a node takes new work.
type Eligibility string

// The eligibilities.
const (
	Eligible   Eligibility = "eligible"
	Ineligible Eligibility = "ineligible"
)

// Node is a machine that runs allocations.
type Node struct {
	ID                string
	SecretID          string `model:"secret"`
	Name              string
	Datacenter        string
	NodeClass         string
	NodePool          string
	HTTPAddr          string
	TLSEnabled        bool
	Attributes        map[string]string
	Meta              map[string]string
	Drivers           map[string]*DriverInfo
	HostVolumes       map[string]*HostVolume
	HostNetworks      map[string]*HostNetwork
	NodeResources     NodeResources
	ReservedResources NodeReservedResources
	// Taints come from the agent's configuration, AddedTaints from operators.
	Taints      []Taint
	AddedTaints []Taint `model:"server"`
	// Health lists the resources that operators have marked as unwell, by name.
	Health []ResourceHealth `model:"server"`
	// ReportedHealth lists those that the agent itself has found unwell, such as a full disk.
	ReportedHealth []ResourceHealth `json:",omitempty" cbor:",omitempty"`
	// CSIControllerPlugins and CSINodePlugins are the storage plugins that run as tasks on the node, by ID.
	CSIControllerPlugins map[string]*CSIInfo `cbor:",omitempty"`
	CSINodePlugins       map[string]*CSIInfo `cbor:",omitempty"`
	// MaxKillTimeout is the agent's max_kill_timeout, or zero if it has none. See [Node.KillTimeoutLimit].
	MaxKillTimeout time.Duration `json:",omitempty" cbor:",omitempty"`

	Status                NodeStatus     `model:"server"`
	StatusDescription     string         `model:"server"`
	StatusUpdatedAt       int64          `model:"server"` // Unix seconds
	SchedulingEligibility Eligibility    `model:"server"`
	Drain                 bool           `model:"server"`
	DrainStrategy         *DrainStrategy `model:"server"`
	LastDrain             *DrainMetadata `model:"server"`
	Events                []*NodeEvent   `model:"server"`
	CreateIndex           uint64         `model:"server"`
	ModifyIndex           uint64         `model:"server"`

	// Session names the agent process that is registered as this node.
	Session string `json:"-" cbor:",omitempty" model:"server"`
	// InventoryIndex is when the servers last corrected their rows by what the node runs.
	InventoryIndex uint64 `json:"-" cbor:",omitempty" model:"server"`
	// Strays are what the node was found to run that the servers do not want.
	Strays []Stray `json:",omitempty" model:"server"`
	// Unheard marks a ready node that has not answered a new leader, and may have died with the old one.
	Unheard bool `json:",omitempty" cbor:",omitempty" model:"server"`
}

// Stray is an allocation that was given up or forgotten, and whose tasks are still being stopped.
type Stray struct {
	AllocID string
	// Job is not shown, since whoever may read nodes need not see jobs.
	Job JobKey `json:"-" cbor:"Job"`
}

// InTouch reports whether the servers count on the node's heartbeats.
func (n *Node) InTouch() bool { return n.Status == NodeReady || n.Status == NodeInitializing }

// AwaitsUpgrade reports whether the node's client is too old to be told of allocations.
func (n *Node) AwaitsUpgrade() bool { return n.Session == "" && n.Attributes["caravan.version"] != "" }

// Obstacle says why a ready node takes no new work although no operator has closed it. It is empty if it does.
func (n *Node) Obstacle() string {
	switch {
	case n.Status != NodeReady:
		return ""
	case n.AwaitsUpgrade():
		return "the client is of an older release; its tasks run on, but new work and stops wait for its upgrade"
	case n.Unheard:
		return "the node has not answered the new leader; its tasks are left alone, but new work waits for its answer"
	case len(n.Strays) > 0:
		return "tasks that the servers had given up are still stopping; new work waits for their end"
	default:
		return ""
	}
}

// Schedulable reports whether the node takes new work now.
func (n *Node) Schedulable() bool {
	return n.Status == NodeReady && n.SchedulingEligibility == Eligible && !n.Drain && n.Obstacle() == ""
}

// KillTimeoutLimit returns the longest kill_timeout that the node grants to a job of this type.
// By default batch work gets longer, so that it can write a checkpoint.
func (n *Node) KillTimeoutLimit(job JobType) time.Duration {
	switch {
	case n.MaxKillTimeout != 0:
		return n.MaxKillTimeout
	case job.RunsOnce():
		return 5 * time.Minute
	}
	return 30 * time.Second
}

// DriverInfo says whether a driver works on a node.
type DriverInfo struct {
	Attributes        map[string]string
	Detected          bool
	Healthy           bool
	HealthDescription string
	UpdateTime        time.Time
}

// HostVolume is a folder of a node that jobs may mount.
type HostVolume struct {
	Name     string `hcl:",label"`
	Path     string `hcl:"path,optional"`
	ReadOnly bool   `hcl:"read_only,optional"`
}

// HostNetwork is a named network of a node that ports may ask for.
type HostNetwork struct {
	Name          string `hcl:",label"`
	CIDR          string `hcl:"cidr,optional"`
	Interface     string `hcl:"interface,optional"`
	ReservedPorts string `hcl:"reserved_ports,optional"`
}

// NodeResources is all that a node has.
type NodeResources struct {
	CPU            NodeCPU `json:"Cpu"`
	Memory         NodeMemory
	Disk           NodeDisk
	Networks       []*Network
	NodeNetworks   []*NodeNetwork
	Devices        []*DeviceGroup
	MinDynamicPort int
	MaxDynamicPort int
}

// NodeCPU is processor capacity in MHz, and the cores that tasks may reserve.
type NodeCPU struct {
	Shares          int      `json:"CpuShares"`
	TotalCores      int      `json:"TotalCpuCores"`
	ReservableCores []uint16 `json:"ReservableCpuCores"`
}

// NodeMemory is an amount of a node's memory.
type NodeMemory struct{ MemoryMB int }

// NodeDisk is an amount of a node's disk.
type NodeDisk struct{ DiskMB int }

// NodeNetwork is an interface of a node, or a network mode that it offers.
type NodeNetwork struct {
	Mode       string
	Device     string
	MacAddress string
	Speed      int
	Addresses  []NodeAddress
}

// NodeAddress is an address at which ports are given out. Alias names its host network.
type NodeAddress struct {
	Gateway Blank[string] `model:"server" cbor:"-"`

	Family        string
	Alias         string
	Address       string
	ReservedPorts string
}

// NodeReservedResources is what a node keeps for itself.
type NodeReservedResources struct {
	CPU      NodeCPU `json:"Cpu"`
	Memory   NodeMemory
	Disk     NodeDisk
	Networks struct{ ReservedHostPorts string }
}

// DrainSpec is an operator's request to empty a node. A Deadline of zero means
// none, and a negative one means now.
type DrainSpec struct {
	Deadline         time.Duration
	IgnoreSystemJobs bool
}

// DrainStrategy is a drain in progress.
type DrainStrategy struct {
	DrainSpec
	ForceDeadline time.Time
	StartedAt     time.Time
	// WasIneligible says that the node was closed to new work before the drain began.
	WasIneligible bool `cbor:",omitempty" json:",omitempty"`
}

// The statuses of a drain.
const (
	DrainDraining = "draining"
	DrainComplete = "complete"
	DrainCanceled = "canceled"
)

// DrainMetadata describes a node's latest drain.
type DrainMetadata struct {
	StartedAt  time.Time
	UpdatedAt  time.Time
	Status     string
	AccessorID string
	Meta       map[string]string
}

// NodeEvent is something that happened to a node.
type NodeEvent struct {
	Message     string
	Subsystem   string
	Details     map[string]string
	Timestamp   time.Time
	CreateIndex uint64
}

// The built-in node pools.
const (
	DefaultNodePool = "default"
	AllNodePools    = "all"
)

// NodePool is a named set of nodes that jobs may ask for.
type NodePool struct {
	Name        string            `hcl:",label"`
	Description string            `hcl:"description,optional"`
	Meta        map[string]string `hcl:"meta,block"`
	CreateIndex uint64            `model:"server"`
	ModifyIndex uint64            `model:"server"`

	Hash Blank[string] `model:"server" cbor:"-"`
}
