package nodeproto

import (
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

var (
	// Register stores a node and marks it ready. The first registration fixes its
	// secret. A node registers again whenever its description changes.
	Register = Route[model.Node, Lease]{"/node/v1/register"}
	// Heartbeat renews a node's lease, and marks it ready if it was not.
	Heartbeat = Route[struct{}, Lease]{"/node/v1/heartbeat"}
)

// Lease is the answer to a registration or a heartbeat.
type Lease struct {
	// TTL is the time within which the next heartbeat is due.
	TTL time.Duration
	// Servers holds the RPC addresses of the region's servers.
	Servers []string
	// Index is the leader's state index.
	Index uint64
}
