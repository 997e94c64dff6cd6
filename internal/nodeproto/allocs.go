package nodeproto

import (
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

var (
	// PollAllocs blocks until [AllocsRequest.Answer] has news, or for [MaxWait].
	// Any server may answer it. Nodes call it through an [AllocWatcher].
	PollAllocs = Route[AllocsRequest, AllocsReply]{"/node/v1/allocs"}
	// UpdateAllocs reports status. Updates of allocations that the servers have
	// forgotten are dropped, and do not fail the batch.
	UpdateAllocs = Route[AllocUpdates, struct{}]{"/node/v1/allocs/update"}
	// AwaitPrevious blocks until the allocation that one of the caller's replaces
	// has ended or is forgotten, or for [MaxWait].
	AwaitPrevious = Route[PreviousRequest, PreviousReply]{"/node/v1/allocs/previous"}
)

// MaxWait is how long a server holds a blocking call that has no news.
const MaxWait = 5 * time.Minute

// AllocsRequest says what a node knows of its allocations.
type AllocsRequest struct {
	// Since is the Index of the previous reply, or zero.
	Since uint64
	// MinIndex keeps a server that lags from answering.
	MinIndex uint64
	// Known counts the allocations that the node has. If the server has fewer,
	// some were collected, and the node asks for ListIDs.
	Known int
	// ListIDs asks for an answer at once, with every ID.
	ListIDs bool
}

// AllocsReply holds the allocations that changed.
type AllocsReply struct {
	Index uint64
	// Allocs come without their jobs, which Specs holds once each, by SpecKey.
	Allocs []*model.Allocation `json:",omitempty"`
	Specs  map[string]Spec     `json:",omitempty"`
	// Rosters says where the members of the gangs among Allocs are, by SpecKey.
	Rosters map[string]*model.Roster `json:",omitempty"`
	// Count is the number of all the node's allocations, and IDs lists them on request.
	Count int
	IDs   []string `json:",omitempty"`
}

// Answer builds the reply from all of a node's allocations as of a state index.
// If there is no news the server waits for a change, and sends the reply only
// when its time is up.
func (r *AllocsRequest) Answer(index uint64, allocs iter.Seq[*model.Allocation]) (reply *AllocsReply, news bool) {
	if index < max(r.Since, r.MinIndex) {
		return &AllocsReply{}, false
	}
	reply = &AllocsReply{Index: index, Specs: map[string]Spec{}}
	for alloc := range allocs {
		if alloc.Hold != nil {
			continue
		}
		reply.Count++
		if r.ListIDs {
			reply.IDs = append(reply.IDs, alloc.ID)
		}
		if alloc.AllocModifyIndex > r.Since {
			bare := *alloc
			bare.Job, bare.Metrics, bare.TaskStates = nil, nil, nil
			reply.Allocs = append(reply.Allocs, &bare)
			reply.Specs[alloc.SpecKey()] = Spec{alloc.Job}
		}
	}
	return reply, r.ListIDs || len(reply.Allocs) > 0 || reply.Count != r.Known
}

// AddRosters gives the members of gangs their rosters, once for each gang.
// gangOf returns the status of a job's gang, or nil.
func (r *AllocsReply) AddRosters(gangOf func(model.JobKey) *model.GangStatus) {
	for _, alloc := range r.Allocs {
		if alloc.Member == nil || !alloc.Live() {
			continue
		}
		if gang := gangOf(alloc.JobKey()); gang != nil && gang.Run == alloc.Member.Run {
			if r.Rosters == nil {
				r.Rosters = map[string]*model.Roster{}
			}
			r.Rosters[alloc.SpecKey()] = gang.Roster
		}
	}
}

// ErrBehind means that a server has spent a whole poll behind what the node has seen.
var ErrBehind = errors.New("the server's state is older than the node's")

// AllocWatcher follows a node's allocations. It is not safe for concurrent use.
type AllocWatcher struct {
	client  *Client
	request AllocsRequest
	known   map[string]bool
}

// WatchAllocs starts from the allocations that the node has already, and the
// Index of its latest [Lease].
func (c *Client) WatchAllocs(known []string, minIndex uint64) *AllocWatcher {
	w := &AllocWatcher{client: c, request: AllocsRequest{MinIndex: minIndex, ListIDs: true}, known: map[string]bool{}}
	for _, id := range known {
		w.known[id] = true
	}
	return w
}

// Next makes one long poll. It returns the allocations that are new or changed,
// with their jobs, and the IDs of those that the servers have forgotten.
func (w *AllocWatcher) Next(ctx context.Context) (changed []*model.Allocation, collected []string, err error) {
	w.request.Known = len(w.known)
	reply, err := PollAllocs.Call(ctx, w.client, &w.request)
	if err != nil {
		return nil, nil, err
	}
	if reply.Index < max(w.request.Since, w.request.MinIndex) {
		return nil, nil, ErrBehind
	}
	for _, alloc := range reply.Allocs {
		if alloc.Job = reply.Specs[alloc.SpecKey()].Job; alloc.Member != nil {
			alloc.Member.Roster = reply.Rosters[alloc.SpecKey()]
		}
		w.known[alloc.ID] = true
	}
	if w.request.ListIDs {
		present := make(map[string]bool, len(reply.IDs))
		for _, id := range reply.IDs {
			present[id] = true
		}
		for id := range w.known {
			if !present[id] {
				collected = append(collected, id)
			}
		}
		w.known = present
	}
	w.request.Since, w.request.ListIDs = reply.Index, reply.Count != len(w.known)
	return reply.Allocs, collected, nil
}

// AllocUpdates is a batch of status reports.
type AllocUpdates struct {
	Updates []*model.AllocUpdate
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
