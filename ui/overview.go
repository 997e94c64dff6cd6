package ui

import (
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

type overviewPage struct {
	*visit
	// Nodes only counts; Unwell lists.
	Nodes, Unwell     model.NodeSurvey
	Waiting, Troubled model.Survey[*model.JobRow]
	Queues            []branch
}

func overview(v *visit) (any, error) {
	if !v.rights.AllowsSomewhere(acl.ListJobs | acl.ReadNode | acl.ReadQueue) {
		return nil, refusal(http.StatusForbidden, "This token may not list jobs, clients or queues.")
	}
	const shown = 6
	page, f := overviewPage{visit: v}, &fetches{visit: v}
	var tree []*model.CohortStatus
	jobs := v.everywhere().SurveyJobs().With("sort", "age").With("limit", shown)
	fetch(f, &page.Nodes, v.api.SurveyNodes().With("limit", 1))
	fetch(f, &page.Waiting, jobs.With("standing", model.StandingWaiting).With("reverse", true))
	fetch(f, &tree, v.api.QueueTree())
	if err := f.Wait(); err != nil {
		return nil, err
	}
	// Each survey reads a whole table, so these two are made only if they will find something.
	if n := page.Nodes.Standings; n["down"]+n["disconnected"]+n["unhealthy"] > 0 {
		fetch(f, &page.Unwell, v.api.SurveyNodes().With("standing", "down,disconnected,unhealthy").With("limit", shown))
	}
	if n := page.Waiting.Standings; n["degraded"]+n["failed"] > 0 {
		fetch(f, &page.Troubled, jobs.With("standing", "degraded,failed"))
	}
	for _, job := range page.Waiting.Rows {
		if job.Waiting == "" {
			f.Go(func() error {
				why, err := optional(v.api.InNamespace(job.Namespace).Why(job.ID).Get(v.ctx))
				job.Waiting = model.Value(why).Reason
				return err
			})
		}
	}
	for _, b := range branches(tree) {
		if b.Queue != nil && len(page.Queues) < shown {
			b.Depth = 0
			page.Queues = append(page.Queues, b)
		}
	}
	return page, f.Wait()
}
