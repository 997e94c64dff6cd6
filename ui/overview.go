package ui

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/describe"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// overviewRows is how many rows each of the overview's lists has.
const overviewRows = 6

type overviewPage struct {
	*visit
	// Nodes only counts; Unwell lists. The standings of Troubled count all jobs.
	Nodes, Unwell     dashboard.NodeSurvey
	Waiting, Troubled dashboard.Survey[*dashboard.JobRow]
	// Queues has the busiest of QueueCount, and Elsewhere the devices that those do not hold.
	Queues     []branch
	QueueCount int
	Elsewhere  []deviceHolder
}

func overview(v *visit) (any, error) {
	if !v.rights.AllowsSomewhere(acl.ListJobs | acl.ReadNode | acl.ReadQueue) {
		return nil, refusal(http.StatusForbidden, "This token may not list jobs, clients or queues.")
	}
	page, f := overviewPage{visit: v}, &fetches{visit: v}
	var tree []*model.CohortStatus
	jobs := surveyJobs(v.everywhere()).With("limit", overviewRows)
	fetch(f, &page.Nodes, surveyNodes(v.api).With("limit", 1))
	fetch(f, &page.Waiting, jobs.With("waiting", true).With("sort", "wait"))
	fetch(f, &page.Troubled, jobs.With("standing", "degraded,failed").With("sort", "age"))
	fetch(f, &tree, v.api.QueueTree())
	if err := f.Wait(); err != nil {
		return nil, err
	}
	// A survey reads a whole table, so this one is made only if it will find something.
	if n := page.Nodes.Standings; n["down"]+n["disconnected"]+n["unhealthy"] > 0 {
		fetch(f, &page.Unwell, surveyNodes(v.api).With("standing", "down,disconnected,unhealthy").With("limit", overviewRows))
	}
	for _, job := range page.Waiting.Rows {
		f.Go(func() error {
			why, err := optional(v.api.InNamespace(job.Namespace).Why(job.ID).Get(v.ctx))
			if why != nil {
				job.Waiting = describe.Wait(why)
			}
			return err
		})
	}
	page.chooseQueues(branches(tree))
	return page, f.Wait()
}

// chooseQueues keeps the queues that hold the most devices, and then those with the most jobs.
func (p *overviewPage) chooseQueues(tree []branch) {
	queues := slices.DeleteFunc(tree, func(b branch) bool { return b.Queue == nil })
	for i := range queues {
		queues[i].Depth, queues[i].Devices = 0, p.Nodes.DeviceHolders.Queues[queues[i].Name]
	}
	jobs := func(b branch) int { return b.Queue.Admitted + b.Queue.Reserved + b.Queue.Evicting + b.Queue.Pending }
	slices.SortFunc(queues, func(a, b branch) int {
		return cmp.Or(cmp.Compare(b.Devices, a.Devices), cmp.Compare(jobs(b), jobs(a)), cmp.Compare(a.Name, b.Name))
	})
	p.Queues, p.QueueCount = queues[:min(len(queues), overviewRows)], len(queues)
	p.Elsewhere = heldOutside(p.Queues, p.Nodes.DeviceHolders)
}
