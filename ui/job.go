package ui

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/cron"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

type jobsPage struct {
	table[*dashboard.JobRow]
	Namespaces []*model.Namespace
}

func listJobs(v *visit) (_ any, err error) {
	if !v.rights.AllowsSomewhere(acl.ListJobs) {
		return nil, refusal(http.StatusForbidden, "This token may not list jobs.")
	}
	page, order := jobsPage{}, "age"
	if v.Param("waiting") != "" {
		order = "wait"
	}
	jobs := surveyJobs(v.api.InNamespace(cmp.Or(v.Param("namespace"), model.AllNamespaces)))
	jobs = jobs.With("type", v.Param("type")).With("user", v.Param("user")).With("waiting", v.Param("waiting") != "")
	if page.table, err = loadTable(v, order, jobs); err != nil {
		return nil, err
	}
	page.Namespaces, err = optional(v.api.Namespaces().Get(v.ctx))
	return page, err
}

// jobKey reads "id@namespace", or an ID beside ?namespace, and turns the visit to that namespace.
func (v *visit) jobKey() model.JobKey {
	key := model.JobKey{ID: v.arg("job"), Namespace: v.Param("namespace")}
	if key.Namespace == "" || key.Namespace == model.AllNamespaces || strings.HasSuffix(key.ID, "@"+key.Namespace) {
		key = parseJobKey(key.ID)
	}
	v.api = v.api.InNamespace(key.Namespace)
	return key
}

func parseJobKey(text string) model.JobKey {
	if at := strings.LastIndexByte(text, '@'); at > 0 {
		return model.JobKey{ID: text[:at], Namespace: text[at+1:]}
	}
	return model.JobKey{ID: text, Namespace: model.DefaultNamespace}
}

// jobHead is what all the pages of a job share.
type jobHead struct {
	*visit
	Tab      string
	Job      *model.Job
	Summary  *model.JobSummary
	Workload *model.Workload // or nil
	Standing dashboard.Standing
	// Unheard says why the page lacks what another region knows of the job.
	Unheard string
}

func loadJob(v *visit, tab string) (h jobHead, err error) {
	key := v.jobKey()
	h, f := jobHead{visit: v, Tab: tab}, &fetches{visit: v}
	fetch(f, &h.Summary, v.api.JobSummary(key.ID))
	fetch(f, &h.Workload, v.api.Workload(key.ID))
	h.Job, err = v.api.Job(key.ID).Get(v.ctx)
	if err = cmp.Or(err, f.Wait()); err != nil {
		return h, err
	}
	h.Summary = cmp.Or(h.Summary, &model.JobSummary{})
	h.Standing = dashboard.JobStanding(h.Job, h.Summary.Summary, h.Workload)
	return h, nil
}

// Link leads to one of the job's pages or actions.
func (h jobHead) Link(rest ...string) string { return h.links.job(h.Job.Namespace, h.Job.ID, rest...) }

type jobPage struct {
	jobHead
	Why        *model.Why
	LocalQueue *model.LocalQueue
	Deployment *model.Deployment
	// NotPromotable says why canaries that await promotion cannot have it.
	Promotable    bool
	NotPromotable string
	Failures      []failedTask
	Gang          *model.GangStatus
	MapLink       string
	Dependencies  []dependency
	Allocs        table[*dashboard.AllocRow]
	Children      table[*dashboard.JobRow]
	// Members are a gang's, and Clients a system job's.
	Members, Clients []tile
}

type dependency struct {
	*model.Dependency
	Job *model.Job // or nil
}

// Standing is that of the awaited job, as far as its status tells.
func (d dependency) Standing() string {
	if d.Job == nil {
		return "not found"
	}
	return cmp.Or(string(d.Job.Result), string(d.Job.Status))
}

func showJob(v *visit) (any, error) {
	head, err := loadJob(v, "")
	if err != nil {
		return nil, err
	}
	job, page, f := head.Job, jobPage{jobHead: head}, &fetches{visit: v}
	if job.IsParent() {
		page.Children, err = optional(loadTable(v, "age", surveyJobs(v.api).With("parent", job.ID)))
		return page, err
	}
	if job.Status != model.JobDead {
		fetch(f, &page.Why, v.api.Why(job.ID))
	}
	if name := model.Value(head.Workload).LocalQueue; name != "" {
		fetch(f, &page.LocalQueue, v.api.LocalQueue(name))
	}
	page.Dependencies = make([]dependency, len(job.After))
	for i, after := range job.After {
		page.Dependencies[i].Dependency = after
		fetch(f, &page.Dependencies[i].Job, v.api.Job(after.JobID))
	}
	err = page.follow(page.loadRun)
	err = cmp.Or(err, f.Wait())
	return page, err
}

// loadRun fills in the allocations, the deployment and the gang, from the region that has them.
func (p *jobPage) loadRun(v *visit, w *model.Workload) (err error) {
	var (
		job, f = p.Job, &fetches{visit: v}
		allocs = surveyAllocs(v.api).With("job", job.ID)
		all    dashboard.Survey[*dashboard.AllocRow]
		nodes  dashboard.NodeSurvey
	)
	fetch(f, &p.Deployment, v.api.LatestDeployment(job.ID))
	if job.Type.PerNode() {
		fetch(f, &all, allocs.With("sort", "age").With("limit", dashboard.MaxSurveyRows))
		fetch(f, &nodes, surveyNodes(v.api).With("limit", dashboard.MaxSurveyRows))
	} else if job.Gang != nil {
		fetch(f, &all, allocs.With("limit", dashboard.MaxSurveyRows))
	}
	p.Allocs, err = loadTable(v, "age", allocs)
	if err = cmp.Or(err, f.Wait()); err != nil {
		return err
	}
	if p.Standing == dashboard.Standing(model.JobFailed) || p.Standing == dashboard.StandingDegraded {
		p.Failures, err = v.loadFailures(job)
	}
	if err = cmp.Or(err, p.judgeCanaries(v)); err != nil {
		return err
	}
	if p.Gang = model.Value(w).Gang; job.Type.PerNode() {
		p.Clients = v.clientTiles(all.Rows, nodes.Rows)
	} else if p.Gang != nil {
		p.Members, p.MapLink = v.memberTiles(all.Rows, p.Gang.Roster), v.links.to("topology", "gang", job.ID+"@"+job.Namespace)
	}
	return nil
}

// Rollout draws a group's progress in the deployment.
func (jobPage) Rollout(s model.DeploymentState) bar {
	b := bar{Total: float64(max(s.DesiredTotal, s.PlacedAllocs))}
	b.add("good", "healthy", float64(s.HealthyAllocs))
	b.add("bad", "unhealthy", float64(s.UnhealthyAllocs))
	b.add("wait", "placed", float64(s.PlacedAllocs-s.HealthyAllocs-s.UnhealthyAllocs))
	return b
}

// judgeCanaries asks the server's own rule whether the deployment could be promoted now.
func (p *jobPage) judgeCanaries(v *visit) error {
	var ids []string
	for _, group := range model.Value(p.Deployment).TaskGroups {
		if group.AwaitsPromotion() && p.Deployment.Active() {
			ids = append(ids, group.PlacedCanaries...)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	canaries, f := make([]*model.Allocation, len(ids)), &fetches{visit: v}
	for i, id := range ids {
		fetch(f, &canaries[i], v.api.Alloc(id))
	}
	if err := f.Wait(); err != nil {
		return err
	}
	canaries = slices.DeleteFunc(canaries, func(a *model.Allocation) bool { return a == nil })
	obstacle := jobstate.Promote(jobstate.Editable(p.Deployment), nil, canaries, time.Now())
	p.Promotable = obstacle == nil
	if obstacle != nil {
		p.NotPromotable = obstacle.Error()
	}
	return nil
}

// NextLaunch is zero unless a schedule will launch the job.
func (h jobHead) NextLaunch() time.Time {
	if h.Job.Stop {
		return time.Time{}
	}
	return cron.NextLaunch(h.Job, time.Now())
}

// LiveLaunches counts the jobs that this one has launched, and that have not ended.
func (h jobHead) LiveLaunches() int { return h.Summary.Children.Pending + h.Summary.Children.Running }

// HasFinished reports whether the job is batch work that can be run again.
func (h jobHead) HasFinished() bool {
	return h.Job.Result != "" && h.Job.Type.RunsOnce() && !h.Job.IsParent() && h.Job.Origin == ""
}

// PartlySucceeded reports whether running only the members that did not succeed is an option.
func (h jobHead) PartlySucceeded() bool {
	complete := 0
	for _, group := range h.Summary.Summary {
		complete += group.Complete
	}
	return complete > 0 && h.Job.Result != model.JobSucceeded && h.Job.Type == model.JobBatch && h.Job.Gang == nil
}
