package nodeproto

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
)

var (
	// UpdateAllocs reports status. Updates of allocations that the servers have
	// forgotten are dropped, and do not fail the batch.
	UpdateAllocs = Route[AllocUpdates, struct{}]{"/node/v1/allocs/update"}
	// AwaitPrevious blocks until the allocation that one of the caller's replaces
	// has ended or is forgotten, or for [MaxWait].
	AwaitPrevious = Route[PreviousRequest, PreviousReply]{"/node/v1/allocs/previous"}
)

// MaxWait is how long a server holds a blocking call that has no news.
const MaxWait = 5 * time.Minute

// AllocUpdates is a batch of status reports.
type AllocUpdates struct {
	Updates []*inventory.AllocUpdate
}

// PreviousRequest names an allocation of the caller that replaces another.
type PreviousRequest struct {
	AllocID string
}

// PreviousReply describes the allocation that was replaced.
type PreviousReply struct {
	// Ended is also set if the servers have forgotten it.
	Ended bool
	// Reachable says that its node is ready, so that its data can be fetched.
	Reachable bool
}

// The data of a migrating disk passes through a server as a tar stream.
const (
	// PreviousDataPath, followed by the ID of one of the caller's allocations, is a
	// GET on servers. They relay it to the node of that one's PreviousAllocation.
	PreviousDataPath = "/node/v1/previous-data/"
	// AllocDataPath, followed by an allocation's ID, is that relayed GET. A node
	// serves it only on its session with a server.
	AllocDataPath = "/node/v1/alloc-data/"
)

// PreviousData opens the data of the allocation that allocID replaces.
func (c *Client) PreviousData(ctx context.Context, allocID string) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, PreviousDataPath+url.PathEscape(allocID), nil)
}
