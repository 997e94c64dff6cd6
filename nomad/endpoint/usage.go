package endpoint

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/history"
)

// readUsage gets a caller as far as the handler, which shows each only what [mayReadUsage] allows.
const readUsage = acl.ListJobs | acl.ReadJob | acl.OperateQueue | acl.OwnJobs | acl.PerObject

const (
	defaultUsageRecords, maxUsageRecords = 1000, 10_000
	// maxReports bounds the reports that are added up at once, since one may read a gigabyte.
	maxReports = 4
)

func (s *Server) usageRoutes() {
	whose, when := httpapi.Params("job", "user", "queue", "flavor"), httpapi.Params("since", "until")
	httpapi.Handle(s.Mux, "GET /v1/usage", readUsage, s.usageReport, whose, when, httpapi.Params("by"))
	httpapi.Handle(s.Mux, "GET /v1/usage/records", readUsage, s.usageRecords, whose, when, httpapi.Params("per_page", "next_token"))
	httpapi.Handle(s.Mux, "GET /v1/usage/idle", readUsage, s.idleGPUs, whose)
}

// mayReadUsage lets a user see their own, a queue's operator the queue's, and whoever
// may read all of a namespace's jobs theirs.
func mayReadUsage(caller *acl.ACL, of model.UsageGroup) bool {
	return caller.Management ||
		of.User != "" && of.User == caller.User ||
		of.Queue != "" && caller.Allows(of.Queue, acl.OperateQueue) ||
		caller.Allows(of.Namespace, acl.ReadJob)
}

func (s *Server) usageQuery(r *request) (q history.Query, err error) {
	r.Permits(r.Namespace) // the scope is checked for each run
	r.Index = s.Store.Read().Index()
	q = history.Query{
		Now: time.Now().UTC(), User: r.Param("user"), Queue: r.Param("queue"), Flavor: r.Param("flavor"), JobID: r.Param("job"),
		Visible: func(of model.UsageGroup) bool { return mayReadUsage(r.ACL, of) },
	}
	if !r.AllNamespaces() {
		q.Namespace = r.Namespace
	}
	if q.Since, err = r.Time("since"); err != nil {
		return q, err
	}
	if q.Until, err = r.Time("until"); err != nil {
		return q, err
	}
	switch {
	case q.JobID != "" && r.AllNamespaces():
		return q, httpapi.BadRequest("a job is in one namespace; name it in place of %q", model.AllNamespaces)
	case !q.Until.IsZero() && !q.Since.Before(q.Until):
		return q, httpapi.BadRequest("since (%s) must be before until (%s)", q.Since.Format(time.RFC3339), q.Until.Format(time.RFC3339))
	}
	return q, nil
}

func (s *Server) usageReport(r *request) (*model.UsageReport, error) {
	q, err := s.usageQuery(r)
	if err != nil {
		return nil, err
	}
	by := []model.UsageKey{}
	for word := range strings.FieldsFuncSeq(strings.ToLower(r.Param("by")), func(c rune) bool { return c == ',' || c == ' ' }) {
		key := model.UsageKey(word)
		if !slices.Contains(model.UsageKeys, key) {
			return nil, httpapi.BadRequest("usage cannot be broken down by %.40q; use any of %v", word, model.UsageKeys)
		}
		if !slices.Contains(by, key) {
			by = append(by, key)
		}
	}
	if err := s.reports.Acquire(r.Context(), 1); err != nil {
		return nil, err
	}
	defer s.reports.Release(1)
	return s.History.Report(r.Context(), q, by)
}

func (s *Server) usageRecords(r *request) (*page, error) {
	q, err := s.usageQuery(r)
	if err != nil {
		return nil, err
	}
	size, err := r.Uint("per_page")
	if err != nil {
		return nil, err
	}
	if size > maxUsageRecords {
		return nil, httpapi.BadRequest("per_page is at most %d", maxUsageRecords)
	}
	found, err := s.History.Records(r.Context(), q, cmp.Or(int(size), defaultUsageRecords), r.Param("next_token"))
	return httpapi.PageOf(found.Records, found.Next), err
}

func (s *Server) idleGPUs(r *request) ([]model.IdleGPU, error) {
	q, err := s.usageQuery(r)
	if err != nil {
		return nil, err
	}
	return history.Idle(s.Store.Read(), q), nil
}
