package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

type versionsPage struct {
	jobHead
	Versions []jobVersion
}

type jobVersion struct {
	*model.Job
	Diff *model.JobDiff // nil for the oldest
}

func showVersions(v *visit) (any, error) {
	head, err := loadJob(v, "versions")
	if err != nil {
		return nil, err
	}
	history, err := v.api.JobVersions(head.Job.ID, true).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	page, diffs := versionsPage{jobHead: head}, append(history.Diffs, nil)
	for i, job := range history.Versions {
		page.Versions = append(page.Versions, jobVersion{job, diffs[i]})
	}
	return page, nil
}

// event is one line of a timeline. Time is in Unix nanoseconds.
type event struct {
	Time                 int64
	Kind, Message        string
	Subject, SubjectLink string
	Bad                  bool
}

// timeline orders events newest first, and keeps the order of those that happened at once.
func timeline(events []event) []event {
	slices.Reverse(events)
	slices.SortStableFunc(events, func(a, b event) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), strings.Compare(a.Subject, b.Subject))
	})
	return events[:min(len(events), maxEvents)]
}

// A job's timeline draws on this many of its latest allocations, evaluations and deployments.
const maxEvents, eventSources = 200, 25

func taskEvents(states map[string]*model.TaskState, prefix, link string) (events []event) {
	for task, state := range states {
		for _, e := range state.Events {
			events = append(events, event{e.Time, string(e.Type), e.DisplayMessage, prefix + task, link, e.FailsTask || e.ExitCode != 0})
		}
	}
	return events
}

type eventsPage struct {
	jobHead
	Events []event
}

func showEvents(v *visit) (any, error) {
	head, err := loadJob(v, "events")
	if err != nil {
		return nil, err
	}
	var (
		page, f = eventsPage{jobHead: head}, &fetches{visit: v}
		evals   []*model.Evaluation
		scale   *model.JobScaleStatus
		events  []event
	)
	fetch(f, &evals, v.api.JobEvals(head.Job.ID).With("reverse", true).Page(eventSources, ""))
	fetch(f, &scale, v.api.JobScale(head.Job.ID))
	if err := cmp.Or(page.follow(page.loadRun), f.Wait()); err != nil {
		return nil, err
	}
	for _, e := range evals {
		if e.Status == model.EvalComplete && e.StatusDescription == "" {
			continue // what it did has events of its own
		}
		message := strings.TrimSuffix(fmt.Sprintf("After %s: %s", e.TriggeredBy, e.StatusDescription), ": ")
		events = append(events, event{Time: e.CreateTime, Kind: "Evaluation " + string(e.Status), Message: message, Bad: e.Status == model.EvalFailed})
	}
	events = append(events, event{head.Job.SubmitTime, "Submitted", "", fmt.Sprint("version ", head.Job.Version), head.Link("versions"), false})
	for name, group := range model.Value(scale).TaskGroups {
		for _, e := range group.Events {
			if e.Count != nil {
				e.Message = strings.TrimSpace(fmt.Sprintf("From %d to %d. %s", e.PreviousCount, *e.Count, e.Message))
			}
			events = append(events, event{Time: e.Time, Kind: "Scaling", Message: e.Message, Subject: name, Bad: e.Error})
		}
	}
	if w := head.Workload; w != nil {
		events = append(events, event{Time: w.ChangedAt.UnixNano(), Kind: "Workload " + string(w.Phase), Message: cmp.Or(w.Message, string(w.Reason))})
		for _, p := range w.Preemptions {
			e := event{Time: p.Time.UnixNano(), Kind: "Evicted", Message: fmt.Sprintf("To make room for a job in queue %q", p.ByQueue)}
			if p.By.ID != "" {
				e.Subject, e.SubjectLink = p.By.ID, v.links.job(p.By.Namespace, p.By.ID)
			}
			events = append(events, e)
		}
	}
	for _, e := range model.Value(head.Remote()).Events {
		events = append(events, event{Time: e.Time.UnixNano(), Kind: "Dispatch", Message: e.Message, Subject: e.Region})
	}
	page.Events = timeline(append(events, page.Events...))
	return page, nil
}

// loadRun adds the events of deployments, the gang and tasks, from the region that has them.
func (p *eventsPage) loadRun(v *visit, w *model.Workload) error {
	var (
		job, f      = p.Job, &fetches{visit: v}
		allocs      []*model.AllocListStub
		deployments []*model.Deployment
	)
	fetch(f, &allocs, v.api.JobAllocs(job.ID).With("reverse", true).Page(eventSources, ""))
	fetch(f, &deployments, v.api.JobDeployments(job.ID).With("reverse", true).Page(eventSources, ""))
	if err := f.Wait(); err != nil {
		return err
	}
	for _, d := range deployments {
		p.Events = append(p.Events, event{d.ModifyTime, "Deployment " + string(d.Status), d.StatusDescription,
			fmt.Sprint("version ", d.JobVersion), v.links.job(job.Namespace, job.ID, "versions"), d.Status == model.DeploymentFailed})
	}
	if p.Remote() == nil { // or they are among those of its dispatch
		for _, e := range model.Value(model.Value(w).Gang).Events {
			p.Events = append(p.Events, event{Time: e.Time.UnixNano(), Kind: "Gang " + string(e.Phase), Message: e.Message, Bad: tone(e.Phase) == "bad"})
		}
	}
	for _, a := range allocs {
		p.Events = append(p.Events, taskEvents(a.TaskStates, strings.TrimPrefix(a.Name, a.JobID+".")+" ", v.links.alloc(a.ID))...)
	}
	return nil
}
