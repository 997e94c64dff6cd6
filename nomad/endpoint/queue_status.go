package endpoint

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

// Other questions wait while a queue is listed, so only its first jobs can be.
const defaultPending, maxPending = 100, 10_000

// queueStatusRoutes adds the reads that only the leader's scheduler can answer.
func (s *Server) queueStatusRoutes() {
	queryQueues(s, "GET /v1/queues/status", s.listQueueStatuses)
	queryQueues(s, "GET /v1/queues/tree", s.queueTree)
	queryQueues(s, "GET /v1/queue/{queue}/status", s.queueStatus)
	queryQueues(s, "GET /v1/queue/{queue}/pending", s.pendingWorkloads, httpapi.Params("limit"))
}

// queryQueues adds a blocking query that the leader answers anew whenever queues or workloads change.
func queryQueues[Out any](s *Server, pattern string, handler func(*request) (Out, error), options ...httpapi.Option) {
	httpapi.HandleQuery(s.Mux, pattern, acl.ReadQueue, s.Store.Watch, func(r *request, tx state.ReadTx) (Out, error) {
		r.Index = state.QueueingIndex(tx)
		return handler(r)
	}, append(options, httpapi.On(httpapi.Leader))...)
}

func (s *Server) consultQueues(r *request, ask func(*scheduler.Queues)) error {
	return s.Leader.Consult(r.Context(), func(s *scheduler.Scheduler, st state.Scheduling) { ask(s.Queues(st, time.Now())) })
}

func noSuchQueue(r *request) error {
	return httpapi.NotFound(fmt.Sprintf("queue %q", r.PathValue("queue")))
}

func (s *Server) queueStatus(r *request) (status *model.QueueStatus, err error) {
	err = s.consultQueues(r, func(e *scheduler.Queues) { status = e.Status(r.PathValue("queue")) })
	if err == nil && status == nil {
		err = noSuchQueue(r)
	}
	return status, err
}

func (s *Server) listQueueStatuses(r *request) (*page, error) {
	var all []*model.QueueStatus
	err := s.consultQueues(r, func(e *scheduler.Queues) {
		for q := range state.Queues.Prefix(s.Store.Read(), r.Param("prefix")) {
			if status := e.Status(q.Name); status != nil {
				all = append(all, status)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return httpapi.List(r, httpapi.Listing[*model.QueueStatus]{
		Key:   func(q *model.QueueStatus) httpapi.Key { return httpapi.Key{ID: q.Name} },
		Scope: func(q *model.QueueStatus) string { return q.Name },
	}, slices.Values(all))
}

func (s *Server) queueTree(r *request) ([]*model.CohortStatus, error) {
	roots := []*model.CohortStatus{}
	err := s.consultQueues(r, func(e *scheduler.Queues) { roots = append(roots, e.Tree()...) })
	hideQueues(r, roots)
	return roots, err
}

// hideQueues takes out the queues that the caller may not read. They still count in their cohorts.
func hideQueues(r *request, cohorts []*model.CohortStatus) {
	for _, c := range cohorts {
		c.Queues = slices.DeleteFunc(c.Queues, func(q *model.QueueStatus) bool { return !r.Permits(q.Name) })
		hideQueues(r, c.Cohorts)
	}
}

func (s *Server) pendingWorkloads(r *request) ([]model.PendingWorkload, error) {
	limit, err := r.Uint("limit")
	if err != nil {
		return nil, err
	} else if limit > maxPending {
		return nil, httpapi.BadRequest("limit is at most %d; /v1/workloads pages through more", maxPending)
	} else if state.Queues.Get(s.Store.Read(), r.PathValue("queue")) == nil {
		return nil, noSuchQueue(r)
	}
	line := []model.PendingWorkload{}
	err = s.consultQueues(r, func(e *scheduler.Queues) {
		line = append(line, e.Pending(r.PathValue("queue"), cmp.Or(int(limit), defaultPending))...)
	})
	return hideOtherJobs(r, line), err
}
