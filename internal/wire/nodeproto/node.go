package nodeproto

import (
	"net/http"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

var (
	// Register stores a node. The first registration fixes its secret. A node registers
	// whenever its agent starts or its description changes.
	Register = Route[Registration, Lease]{"/node/v1/register"}
	// Heartbeat renews a node's lease.
	Heartbeat = Route[struct{}, Lease]{"/node/v1/heartbeat"}
)

// The refusals of a registration that only an operator can resolve.
const (
	// StatusOtherCluster means that the node belongs to other servers.
	StatusOtherCluster = http.StatusPreconditionFailed
	// StatusDuplicateNode means that another agent is running as this node.
	StatusDuplicateNode = http.StatusLocked
)

// PingPath is a GET on a node's session, by which servers find out whether its agent is alive.
const PingPath = "/node/v1/ping"

// Registration is a node's description of itself.
type Registration struct {
	model.Node
	// HasAllocs says that the node has allocations, so that it is not ready without its inventory.
	HasAllocs bool `json:",omitempty"`
	// OnlyIfKnown is set by a node that runs tasks and has no cluster ID. Servers that
	// have never heard of it are not the ones that gave it those.
	OnlyIfKnown bool `json:",omitempty"`
	// OnlyIfDown is set by an agent that was refused as a duplicate. It must not win
	// the next time that both reconnect at once.
	OnlyIfDown bool `json:",omitempty"`
}

// Lease is the answer to a registration or a heartbeat.
type Lease struct {
	// TTL is the time within which the next heartbeat is due.
	TTL time.Duration
	// Servers holds the RPC addresses of the region's servers.
	Servers []string
	// Index is the leader's state index.
	Index     uint64
	ClusterID string `json:",omitempty"`
	// OwesInventory asks the node to open a new stream, whatever it thinks of its present one.
	OwesInventory bool `json:",omitempty"`
}
