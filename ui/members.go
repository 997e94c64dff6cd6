package ui

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/timespan"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
)

const membersPerPage, shownFailures = 1000, 10

// IsArray reports whether the job is batch work whose members each succeed or fail alone.
func (h jobHead) IsArray() bool {
	return h.Job.Type == model.JobBatch && h.Job.Gang == nil && !h.Job.IsParent() &&
		slices.ContainsFunc(h.Job.TaskGroups, func(g *model.TaskGroup) bool { return g.Indexes != "" || model.Value(g.Count) > 1 })
}

type membersPage struct {
	jobHead
	Group *model.TaskGroup
	Grid  table[arrayMember]
	// Failures are the first few of the group's.
	Failures []arrayMember
}

// arrayMember is one square of the grid. It has a Link if it has had an allocation.
type arrayMember struct {
	Index      int
	Standing   dashboard.Standing
	Note, Link string
}

func showMembers(v *visit) (any, error) {
	head, err := loadJob(v, "members")
	if err != nil {
		return nil, err
	}
	if !head.IsArray() {
		return nil, moved(head.Link())
	}
	page := &membersPage{jobHead: head, Grid: newTable[arrayMember](v, "")}
	page.Grid.perPage, page.Grid.Standings = membersPerPage, map[dashboard.Standing]int{}
	if page.Group = head.Job.Group(cmp.Or(v.Param("group"), head.Job.TaskGroups[0].Name)); page.Group == nil {
		return nil, refusal(http.StatusNotFound, "The job has no group %q.", v.Param("group"))
	}
	if model.Value(head.Remote()).Region == "" {
		return page, page.loadGrid(v, nil)
	}
	return page, page.follow(page.loadGrid)
}

func (p *membersPage) loadGrid(v *visit, _ *model.Workload) error {
	jobs, err := v.api.JobProgress(api.ProgressFilter{JobID: p.Job.ID}).Get(v.ctx)
	if err != nil || len(jobs) == 0 {
		return err
	}
	progress, runs := jobs[0], map[int]*model.MemberRun{}
	for i, run := range progress.Runs {
		if run.Group == p.Group.Name {
			runs[run.Index] = &progress.Runs[i]
		}
	}
	// The server wrote both lists, and an empty one is no set.
	stopped, _ := indexset.Parse(progress.LeftOut[p.Group.Name].Stopped)
	succeeded, _ := indexset.Parse(progress.LeftOut[p.Group.Name].Succeeded)
	over, offset := progress.Stop || progress.Result != "", p.Grid.offset()
	wanted := strings.FieldsFunc(p.Param("status"), func(c rune) bool { return c == ',' })

	for index := range indexset.OfGroup(p.Group).From(0) {
		standing := dashboard.Standing(model.RunSucceeded)
		if !succeeded.Has(index) {
			standing = memberStanding(runs[index], over || stopped.Has(index))
		}
		p.Grid.Standings[standing]++
		if standing == dashboard.Standing(model.RunFailed) && len(p.Failures) < shownFailures {
			p.Failures = append(p.Failures, v.newArrayMember(index, standing, runs[index]))
		}
		if len(wanted) > 0 && !slices.Contains(wanted, string(standing)) {
			continue
		}
		p.Grid.Total++
		if p.Grid.Total > offset && len(p.Grid.Rows) < membersPerPage {
			p.Grid.Rows = append(p.Grid.Rows, v.newArrayMember(index, standing, runs[index]))
		}
	}
	return nil
}

// memberStanding sums up a member by its latest run, which may be nil. last says that it gets no other.
func memberStanding(run *model.MemberRun, last bool) dashboard.Standing {
	var outcome model.RunOutcome
	if run != nil {
		outcome = run.Outcome
	}
	switch {
	case outcome == model.RunRunning && run.Stopping:
		return dashboard.StandingStopping
	case outcome == model.RunRunning && run.Start.IsZero():
		return "starting"
	case outcome == model.RunRunning, outcome == model.RunSucceeded:
		return dashboard.Standing(outcome)
	case outcome == model.RunFailed, outcome == model.RunTimedOut:
		return dashboard.Standing(model.RunFailed)
	case last:
		return dashboard.StandingStopped
	}
	return dashboard.StandingWaiting // for its first run, or after an eviction or the loss of its node
}

func (v *visit) newArrayMember(index int, standing dashboard.Standing, run *model.MemberRun) arrayMember {
	member := arrayMember{Index: index, Standing: standing, Note: string(standing)}
	if run == nil {
		return member
	}
	if run.AllocID != "" {
		member.Link = v.links.alloc(run.AllocID, "logs")
	}
	switch {
	case run.Outcome == model.RunTimedOut:
		member.Note = "reached its time limit"
	case run.Outcome == model.RunFailed && run.OutOfMemory:
		member.Note = "ran out of memory"
	case run.Outcome == model.RunFailed && run.Signal != 0:
		member.Note = fmt.Sprint("killed by signal ", run.Signal)
	case run.Outcome == model.RunFailed && run.ExitCode != 0:
		member.Note = fmt.Sprint("exit code ", run.ExitCode)
	case standing == dashboard.StandingWaiting:
		member.Note = fmt.Sprintf("waiting to run again, since it was %s", run.Outcome)
	}
	member.Note += " on " + run.NodeName
	if !run.Start.IsZero() && !run.End.IsZero() {
		member.Note += " after " + timespan.Format(max(run.End.Sub(run.Start), 0))
	}
	return member
}

// Progress draws all the group's members, whichever the grid shows.
func (p *membersPage) Progress() bar {
	b := bar{Total: float64(indexset.OfGroup(p.Group).Len())}
	for _, standing := range []dashboard.Standing{"succeeded", "failed", "stopped", "running", "starting", "stopping"} {
		b.add(tone(standing), fmt.Sprint(p.Grid.Standings[standing], " ", standing), float64(p.Grid.Standings[standing]))
	}
	return b
}

// Failed counts the group's members that have.
func (p *membersPage) Failed() int { return p.Grid.Standings[dashboard.Standing(model.RunFailed)] }
