package ui

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
	"github.com/caravan-scheduler/nomad/jobspec"
)

type runPage struct {
	*visit
	model.JobSubmission
	// Namespace takes a job that names none. It is one of Namespaces.
	Namespace  string
	Namespaces []string
	// Owner is the other user whose job the editor was opened on, if it runs as them.
	Owner   string
	Problem string
	Job     *model.Job
	Plan    *model.JobPlanResponse
	// HasRun says that the planned job is batch work which has succeeded as it is.
	HasRun bool
}

// offerNamespaces lists those that the visitor may submit to, and chooses one unless the page has.
func (p *runPage) offerNamespaces() error {
	namespaces, err := optional(p.api.Namespaces().Get(p.ctx))
	if err != nil {
		return err
	}
	for _, n := range namespaces {
		if p.rights.Allows(n.Name, acl.SubmitJob|acl.OwnJobs) {
			p.Namespaces = append(p.Namespaces, n.Name)
		}
	}
	switch {
	case len(p.Namespaces) == 0:
		return refusal(http.StatusForbidden, "This token may not submit jobs to any namespace.")
	case p.Namespace != "":
	case slices.Contains(p.Namespaces, model.DefaultNamespace):
		p.Namespace = model.DefaultNamespace
	default:
		p.Namespace = p.Namespaces[0]
	}
	return nil
}

// editJob shows the editor: empty, or with the job that the URL names.
func editJob(v *visit) (any, error) {
	v.Still = true
	key := model.JobKey{Namespace: v.Param("namespace")}
	if v.arg("job") != "" {
		key = v.jobKey()
	}
	page := &runPage{visit: v, Namespace: key.Namespace}
	if err := page.offerNamespaces(); err != nil || key.ID == "" {
		return page, err
	}
	job, err := v.api.Job(key.ID).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	if job.Confined() && !v.rights.Owns(job) {
		page.Owner = job.Owner
	}
	job.Stop = false // for a job that is shown as JSON, which would otherwise be stored and not run
	page.JobSubmission, err = sourceOf(v, job)
	return page, err
}

// submitJob plans the pasted job or, given the index of a plan, runs it.
func submitJob(v *visit) error {
	v.Still = true
	page := &runPage{visit: v, Namespace: v.field("namespace"), Owner: v.field("owner"), JobSubmission: model.JobSubmission{
		Source: v.field("source"), Variables: v.field("variables"), Format: v.field("format"), Withheld: v.r.PostForm["withheld"],
	}}
	err := page.parse()
	if err == nil && v.field("index") == "" {
		err = page.plan()
	} else if err == nil {
		if err = page.run(); err == nil {
			v.redirect(v.links.job(page.Job.Namespace, page.Job.ID))
			return nil
		}
	}
	status := http.StatusOK
	if err != nil { // whatever went wrong, the text is not lost
		status, page.Problem = statusOf(err), err.Error()
	}
	return v.render(status, "run", page)
}

func (p *runPage) parse() (err error) {
	if p.sessionLost() {
		return errSessionEnded
	}
	if err := cmp.Or(p.offerNamespaces(), p.checkWithheld()); err != nil {
		return err
	}
	if hclfile.IsJSON([]byte(p.Source)) {
		p.Format = string(jobspec.JSON)
	} else if p.Format != string(jobspec.HCL1) {
		p.Format = string(jobspec.HCL2)
	}
	request := model.JobParseRequest{JobHCL: p.Source, Variables: strings.TrimSpace(p.Variables), HCLv1: p.Format == string(jobspec.HCL1)}
	if p.Job, err = p.api.InNamespace(p.Namespace).ParseJob(p.ctx, request); err != nil {
		return err
	}
	p.Job.ID, p.Job.Namespace = cmp.Or(p.Job.ID, p.Job.Name), cmp.Or(p.Job.Namespace, p.Namespace)
	p.api = p.api.InNamespace(p.Job.Namespace)
	if p.links.region == "" && p.Job.Region != model.DefaultRegion {
		return p.enter(p.Job.Region)
	}
	return nil
}

// checkWithheld keeps a sensitive variable from falling back on its default unnoticed.
func (p *runPage) checkWithheld() error {
	if len(p.Withheld) == 0 {
		return nil
	}
	given, err := jobspec.GivenValues(&p.JobSubmission)
	if err != nil {
		return refusal(http.StatusBadRequest, "%v", err)
	}
	for _, name := range hclfile.SensitiveVariables([]byte(p.Source)) {
		if _, has := given[name]; !has && slices.Contains(p.Withheld, name) {
			return refusal(http.StatusBadRequest, "The job runs with a value for the sensitive variable %q, which is not kept. Give it again under Variables.", name)
		}
	}
	return nil
}

func (p *runPage) plan() error {
	plan, err := p.api.PlanJob(p.ctx, p.Job, true)
	if err != nil {
		return err
	}
	p.Plan = &plan
	if plan.Diff.Type == model.DiffNone {
		p.HasRun, err = p.hasSucceeded()
	}
	return err
}

// hasSucceeded reports whether the stored job is batch work that the same text would not start again.
func (p *runPage) hasSucceeded() (bool, error) {
	stored, err := optional(p.api.Job(p.Job.ID).Get(p.ctx))
	return stored != nil && stored.Type.RunsOnce() && stored.Result == model.JobSucceeded && !stored.Stop, err
}

// run fails if someone else has changed the job since it was planned.
func (p *runPage) run() error {
	index, err := p.number("index")
	if err != nil {
		return err
	}
	// If the job is another user's, the plan has said so, and the visitor has gone on.
	stored, err := optional(p.api.Job(p.Job.ID).Get(p.ctx))
	if err != nil {
		return err
	}
	// A text that came from a user's job stays theirs, whichever job it names and whatever has become of that.
	p.Job.Owner = cmp.Or(p.Owner, model.Value(stored).Owner)
	source := &model.JobSubmission{Source: p.Source, Variables: p.Variables, Format: p.Format}
	request := model.JobRegisterRequest{Job: p.Job, Submission: source, EnforceIndex: true, JobModifyIndex: uint64(index)}
	_, err = p.api.RegisterJob(p.ctx, request)
	if errors.Is(err, api.ErrConflict) {
		return p.explainConflict(request, err)
	}
	if err == nil && p.field("again") != "" {
		_, err = p.api.RerunJob(p.ctx, model.JobRerunRequest{JobID: p.Job.ID})
	}
	return err
}

// explainConflict returns nil if the job is already as the request asks, as when Run was sent twice.
func (p *runPage) explainConflict(request model.JobRegisterRequest, conflict error) error {
	plan, err := p.api.PlanJob(p.ctx, request.Job, true)
	switch {
	case err != nil || plan.JobModifyIndex == request.JobModifyIndex:
		return conflict
	case plan.Diff.Type == model.DiffNone:
		return nil
	}
	return refusal(http.StatusConflict, "Someone changed this job after you planned it, so nothing was run. Plan again to see what your text would change now.")
}
