package ui

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

// terminalPolicy is that of the one page with xterm.js, which writes its sizes and colours as inline styles.
var terminalPolicy = strings.Replace(contentSecurityPolicy, "style-src 'self'", "style-src 'self' 'unsafe-inline'", 1)

// terminalPage starts nothing until its button is pressed, since any site can link to it.
type terminalPage struct {
	allocHead
	Task *model.Task
	// Action is run, or with Attach the task's own terminal is joined, in place of a typed command.
	Action *model.Action
	Attach bool
}

func showTerminal(v *visit) (any, error) {
	head, err := loadAlloc(v, "exec")
	if err != nil {
		return nil, err
	}
	if !v.rights.AllowsJob(head.Alloc.Job, acl.AllocExec) {
		return nil, refusal(http.StatusForbidden, "This token may not run commands in the tasks of job %q.", head.Alloc.JobID)
	}
	page, group := terminalPage{allocHead: head, Attach: v.Param("attach") != ""}, head.Alloc.Group()
	mainTask := max(slices.IndexFunc(group.Tasks, func(task *model.Task) bool { return task.Lifecycle == nil }), 0)
	if page.Task = group.Task(cmp.Or(v.Param("task"), group.Tasks[mainTask].Name)); page.Task == nil {
		return nil, refusal(http.StatusNotFound, "The allocation has no task %q.", v.Param("task"))
	}
	if name := v.Param("action"); name != "" {
		if page.Action = page.Task.Action(name); page.Action == nil {
			return nil, refusal(http.StatusNotFound, "The task has no action %q.", name)
		}
	}
	v.Still = true
	v.w.Header().Set("Content-Security-Policy", terminalPolicy)
	return page, nil
}

// Running reports whether there is a process to join.
func (p terminalPage) Running() bool {
	return model.Value(p.Alloc.TaskStates[p.Task.Name]).State == model.TaskRunning
}

// Socket leads to [serveTerminal].
func (p terminalPage) Socket() string {
	return p.Link("terminal", "task", p.Task.Name, "action", p.Param("action"), "attach", p.Param("attach"))
}

// runningAllocs returns the first of a job's allocations that run, perhaps only of one group.
func (v *visit) runningAllocs(jobID, group string, limit int) (dashboard.Survey[*dashboard.AllocRow], error) {
	query := surveyAllocs(v.api).With("job", jobID).With("standing", model.ClientRunning).With("limit", limit)
	if group != "" {
		query = query.With("q", jobID+"."+group+"[") // as an allocation's name starts
	}
	return query.Get(v.ctx)
}

// findTerminal follows Nomad's address, exec/JOB/GROUP/TASK, to an allocation that runs.
func findTerminal(v *visit) (string, error) {
	job := v.jobKey()
	group, task, _ := strings.Cut(v.arg("rest"), "/")
	allocs, err := v.runningAllocs(job.ID, group, dashboard.MaxSurveyRows)
	if err != nil {
		return "", err
	}
	for _, alloc := range allocs.Rows {
		if strings.HasPrefix(alloc.ID, v.Param("allocation")) {
			return v.links.to("allocations/"+segment(alloc.ID)+"/exec", "task", task), nil
		}
	}
	return "", refusal(http.StatusNotFound, "No such allocation of job %q is running.", job.ID)
}

// actionTargets is how many allocations each action is offered for. The others have it on their own pages.
const actionTargets = 12

type actionsPage struct {
	jobHead
	Actions []model.JobAction
	// Targets has allocations that run, by group.
	Targets map[string]dashboard.Survey[*dashboard.AllocRow]
	there   links
}

// HasActions reports whether any of the job's tasks has one.
func (h jobHead) HasActions() bool {
	return slices.ContainsFunc(h.Job.TaskGroups, func(g *model.TaskGroup) bool {
		return slices.ContainsFunc(g.Tasks, func(task *model.Task) bool { return len(task.Actions) > 0 })
	})
}

func showActions(v *visit) (any, error) {
	head, err := loadJob(v, "actions")
	if err != nil {
		return nil, err
	}
	page := &actionsPage{jobHead: head, Targets: map[string]dashboard.Survey[*dashboard.AllocRow]{}}
	if page.Actions, err = v.api.JobActions(head.Job.ID).Get(v.ctx); err != nil {
		return nil, err
	}
	return page, page.follow(page.loadTargets)
}

func (p *actionsPage) loadTargets(v *visit, _ *model.Workload) (err error) {
	p.there = v.links
	for _, action := range p.Actions {
		group := action.TaskGroupName
		if _, loaded := p.Targets[group]; loaded {
			continue
		}
		if p.Targets[group], err = v.runningAllocs(p.Job.ID, group, actionTargets); err != nil {
			return err
		}
	}
	return nil
}

// RunLink leads to the terminal in which an action can be run.
func (p *actionsPage) RunLink(action model.JobAction, allocID string) string {
	return p.there.to("allocations/"+segment(allocID)+"/exec", "task", action.TaskName, "action", action.Name)
}
