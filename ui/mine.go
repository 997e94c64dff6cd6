package ui

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

const (
	// Each unfinished job on the page costs a request, so pages are short.
	myJobsPerPage, myFinishedPerPage = 20, 10
	// myExplainedJobs is how many get the scheduler's whole explanation, which takes tens of milliseconds
	// on a large cluster. The others have their position, and the reason that their workload has stored.
	myExplainedJobs = 3
)

// Researcher reports whether the visitor's first page is their own jobs, and not the overview.
func (v *visit) Researcher() bool {
	return v.User() != "" && !v.rights.Management && v.rights.AllowsSomewhere(acl.ListJobs) && v.rights.AllowsSomewhere(acl.SubmitJob|acl.OwnJobs)
}

// firstPage is the overview, unless the visitor has more use for another page.
func firstPage(v *visit) (any, error) {
	switch {
	case v.Researcher():
		return nil, moved(v.links.to("mine"))
	case v.rights.AllowsSomewhere(acl.ListJobs | acl.ReadNode | acl.ReadQueue):
	case v.rights.AllowsSomewhere(acl.ListVariables):
		return nil, moved(v.links.to("variables"))
	case v.rights.AllowsSomewhere(acl.CSIListVolume | acl.CSIReadVolume):
		return nil, moved(v.links.to("volumes"))
	}
	return overview(v)
}

type myJobsPage struct {
	table[*dashboard.JobRow]
	Jobs     []*myJob
	Finished listing[*model.FinishedJob]
}

// myJob has the columns of "nomad job status -mine". Those that do not apply are empty.
type myJob struct {
	*dashboard.JobRow
	Place, Start, Reason string
	TimeRun, TimeLeft    string
	position             int
}

func listMyJobs(v *visit) (any, error) {
	if v.User() == "" {
		return nil, refusal(http.StatusForbidden, "You are not known as a user, so no job is yours. Sign in through an identity provider, or with a token that names a user.")
	}
	page, f := &myJobsPage{table: newTable[*dashboard.JobRow](v, "age")}, &fetches{visit: v}
	f.Go(func() (err error) {
		page.Finished, err = optional(loadListing(v, myFinishedPerPage, v.everywhere().FinishedJobs().With("user", v.User()).With("reverse", true)))
		return err
	})
	f.Go(page.loadUnfinished)
	return page, f.Wait()
}

func (p *myJobsPage) loadUnfinished() (err error) {
	p.perPage = myJobsPerPage
	query := narrow(p.table, surveyJobs(p.everywhere()).With("user", p.User()))
	survey := func(standings []string) error {
		p.Survey, err = query.With("standing", cmp.Or(p.Param("status"), strings.Join(standings, ","))).Get(p.ctx)
		maps.DeleteFunc(p.Standings, hasEnded)
		return err
	}
	// A survey counts every standing, so the first tells whether the usual two have left any job out.
	standings := []string{string(dashboard.StandingWaiting), string(model.JobRunning)}
	if err := survey(standings); err != nil {
		return err
	}
	asked := len(standings)
	for standing := range p.Standings {
		if !slices.Contains(standings, string(standing)) {
			standings = append(standings, string(standing))
		}
	}
	if len(standings) > asked && p.Param("status") == "" {
		if err := survey(standings); err != nil {
			return err
		}
	}
	var waiting []*myJob
	f := &fetches{visit: p.visit}
	for _, row := range p.Rows {
		job := &myJob{JobRow: row}
		p.Jobs = append(p.Jobs, job)
		if row.Status == model.JobPending || row.Standing == dashboard.StandingWaiting {
			waiting = append(waiting, job)
			f.Go(func() error { return job.loadPosition(p.visit) })
		}
		if row.Status == model.JobRunning {
			f.Go(func() error { return job.loadTimes(p.visit) })
		}
	}
	if err := f.Wait(); err != nil {
		return err
	}
	slices.SortStableFunc(waiting, func(a, b *myJob) int { return b.needForExplanation() - a.needForExplanation() })
	for _, job := range waiting[:min(len(waiting), myExplainedJobs)] {
		f.Go(func() error { return job.loadExplanation(p.visit) })
	}
	return f.Wait()
}

func hasEnded(standing dashboard.Standing, _ int) bool {
	return slices.Contains([]model.JobResult{model.JobSucceeded, model.JobFailed, model.JobStopped}, model.JobResult(standing))
}

func (j *myJob) loadPosition(v *visit) error {
	why, err := optional(v.api.InNamespace(j.Namespace).Why(j.ID).With("only_position", true).Get(v.ctx))
	if why == nil {
		return err
	}
	j.Reason, j.Start, j.position = sentence(j.Waiting), "unknown", why.Position
	if why.Position > 0 {
		j.Place = fmt.Sprintf("%d of %d", why.Position, why.InLine)
	}
	if j.headsQueue() {
		j.Start = "on its page"
	}
	return nil
}

// headsQueue reports whether the job is first in a queue. No other has an expected start.
func (j *myJob) headsQueue() bool { return j.position == 1 && (j.Queue != "" || j.Waiting != "") }

// needForExplanation ranks jobs by what an explanation would add to their rows.
func (j *myJob) needForExplanation() int {
	switch {
	case j.headsQueue():
		return 2
	case j.Reason == "":
		return 1
	}
	return 0
}

func (j *myJob) loadExplanation(v *visit) error {
	why, err := optional(v.api.InNamespace(j.Namespace).Why(j.ID).Get(v.ctx))
	if why == nil {
		return err
	}
	j.Reason, j.Start = why.Reason, "unknown"
	if !why.Start().IsZero() {
		j.Start = within(why.Start())
	}
	return nil
}

func (j *myJob) loadTimes(v *visit) error {
	since, endsBy, err := v.runTimes(j.Namespace, j.ID)
	if !since.IsZero() {
		j.TimeRun, j.TimeLeft = timespan.Format(max(time.Since(since), 0)), "no limit"
	}
	if !endsBy.IsZero() {
		j.TimeLeft = timespan.Format(max(time.Until(endsBy), 0))
	}
	return err
}

// runTimes returns since when a job has run, and when it reaches its time limit. Either may be zero.
func (v *visit) runTimes(namespace, id string) (since, endsBy time.Time, err error) {
	// Of the IDs that start with this one, it is itself the first.
	jobs, err := optional(v.api.InNamespace(namespace).Jobs().Prefix(id).With("times", true).Page(1, "").Get(v.ctx))
	if len(jobs) == 0 || jobs[0].ID != id {
		return since, endsBy, err
	}
	return jobs[0].RunningSince, jobs[0].EndsBy, nil
}

// Ran is for how long a finished job did.
func (*myJobsPage) Ran(job *model.FinishedJob) string { return timeRun(job) }

func timeRun(job *model.FinishedJob) string {
	switch {
	case job.RunTime > 0:
		return timespan.Format(job.RunTime)
	case job.StartedAt.IsZero():
		return "never started"
	}
	return timespan.Format(job.FinishedAt.Sub(job.StartedAt))
}
