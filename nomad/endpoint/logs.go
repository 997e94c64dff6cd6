package endpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Nodes keep logs for weeks after the servers have collected the allocation. A row for each would
// undo that collection, so the rare search for old logs asks the nodes instead, within these limits.
const (
	maxLogSearches      = 2
	nodesSearchedAtOnce = 64
	nodeSearchTimeout   = 5 * time.Second
	logSearchTimeout    = 30 * time.Second
	// maxLogsReplyBytes has room for [nodeproto.MaxFoundLogs] allocations with many tasks.
	maxLogsReplyBytes = 4 << 20
)

// listKeptLogs lists the ended allocations whose logs the caller may read.
func (s *Server) listKeptLogs(r *request) (_ *model.KeptLogsResponse, err error) {
	query := nodeproto.LogsQuery{AllocPrefix: r.Param("prefix"), JobID: r.Param("job")}
	if query.OnlyFailed, err = r.Bool("failed", false); err != nil {
		return nil, err
	}
	if !r.AllNamespaces() {
		query.Namespace = r.Namespace
		if err := r.Permit(r.Namespace); err != nil && !r.ACL.Allows(r.Namespace, acl.OwnJobs) {
			return nil, err
		}
	}
	return s.searchLogs(r, query)
}

// toLogsNode passes a request for a log to the node that has it.
func (s *Server) toLogsNode(w http.ResponseWriter, r *request) error {
	id := r.PathValue("alloc")
	if state.Allocs.Get(knowing(r.Context(), s, state.Allocs, id), id) != nil {
		return s.toAllocNode(w, r)
	}
	found, err := s.searchLogs(r, nodeproto.LogsQuery{AllocPrefix: id})
	if err != nil {
		return err
	}
	for _, logs := range found.Logs {
		if logs.AllocID == id {
			return s.ToNode(w, r.Request, logs.NodeID)
		}
	}
	if found.UnreachedNodes > 0 {
		return httpapi.Errorf(http.StatusNotFound, "alloc not found, though %d nodes that may have its logs are out of reach", found.UnreachedNodes)
	}
	return httpapi.NotFound("alloc")
}

// searchLogs asks every node, or the one that ?node_id names. It leaves out what the caller may not read.
func (s *Server) searchLogs(r *request, query nodeproto.LogsQuery) (*model.KeptLogsResponse, error) {
	if err := s.logSearches.Acquire(r.Context(), 1); err != nil {
		return nil, err
	}
	defer s.logSearches.Release(1)
	// Under the request's own context, the relay would panic to abort a reply that breaks off.
	ctx, cancel := context.WithTimeout(context.Background(), logSearchTimeout)
	defer cancel()
	defer context.AfterFunc(r.Context(), cancel)()

	r.Permits(r.Namespace) // each result is checked below, and there may be none
	var mu sync.Mutex
	var asking errgroup.Group
	asking.SetLimit(nodesSearchedAtOnce)
	found := &model.KeptLogsResponse{Logs: []*model.KeptLogs{}}
	for node := range state.Nodes.Prefix(s.Store.Read(), r.Param("node_id")) {
		asking.Go(func() error {
			reply, err := s.askForLogs(ctx, node, query)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				found.UnreachedNodes++
				return nil
			}
			found.Truncated = found.Truncated || reply.Truncated
			nodeproto.AddLogs(found, slices.DeleteFunc(reply.Logs, func(logs *model.KeptLogs) bool { return !r.PermitsJob(logs.Job()) }))
			return nil
		})
	}
	return found, asking.Wait()
}

// askForLogs sends no token, which would otherwise reach every node of the cluster.
func (s *Server) askForLogs(ctx context.Context, node *model.Node, query nodeproto.LogsQuery) (*model.KeptLogsResponse, error) {
	if node.Status != model.NodeReady {
		return nil, fmt.Errorf("the node is %s", node.Status)
	}
	ctx, cancel := context.WithTimeout(ctx, nodeSearchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://node"+nodeproto.FindLogsPath+"?"+query.Encode(), http.NoBody)
	if err != nil {
		return nil, err
	}
	answer := &nodeAnswer{header: http.Header{}, status: http.StatusOK}
	if err := s.ToNode(answer, request, node.ID); err != nil {
		return nil, err
	}
	if answer.status != http.StatusOK {
		return nil, fmt.Errorf("the node answered with status %d", answer.status)
	}
	reply := new(model.KeptLogsResponse)
	if err := json.Unmarshal(answer.body.Bytes(), reply); err != nil {
		return nil, err
	}
	reply.Logs = slices.DeleteFunc(reply.Logs, func(logs *model.KeptLogs) bool { return logs == nil })
	for _, logs := range reply.Logs {
		logs.NodeID = node.ID // a node that lost its state has a new ID
	}
	return reply, nil
}

// nodeAnswer takes a relayed reply that is for the server itself.
type nodeAnswer struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (a *nodeAnswer) Header() http.Header    { return a.header }
func (a *nodeAnswer) WriteHeader(status int) { a.status = status }

func (a *nodeAnswer) Write(data []byte) (int, error) {
	if a.body.Len()+len(data) > maxLogsReplyBytes {
		return 0, errors.New("the node's reply is too long")
	}
	return a.body.Write(data)
}
