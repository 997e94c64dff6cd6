package endpoint

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/history"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) progressRoutes() {
	query(s, "GET /v1/jobs/progress", acl.ListJobs, s.listProgress, httpapi.Params("numbers", "job", "user", "name", "unfinished", "since", "steps"))
	query(s, "GET /v1/job/{job}/progress", acl.ReadJob|acl.AllocExec, readProgress, httpapi.Params("alloc"))
	query(s, "GET /v1/nodes/occupancy", acl.ReadNode, listOccupancy)
}

// progressFilter is what a request for progress asks for.
type progressFilter struct {
	numbers           []uint64 // sorted
	jobID, user, name string
	unfinished        bool
	since             time.Time
}

func progressFilterOf(r *request) (f progressFilter, err error) {
	f = progressFilter{jobID: r.Param("job"), user: r.Param("user"), name: r.Param("name"), unfinished: r.Flag("unfinished")}
	for word := range strings.FieldsFuncSeq(r.Param("numbers"), func(c rune) bool { return c == ',' }) {
		number, err := strconv.ParseUint(word, 10, 64)
		if err != nil || number == 0 {
			return f, httpapi.BadRequest("numbers: %.40q is not a job's number", word)
		}
		f.numbers = append(f.numbers, number)
	}
	slices.Sort(f.numbers)
	if f.jobID != "" && r.AllNamespaces() {
		return f, httpapi.BadRequest("a job is in one namespace; name it in place of %q", model.AllNamespaces)
	}
	f.since, err = r.Time("since")
	return f, err
}

func (f *progressFilter) picksNumber(number uint64, memberNumbers int) bool {
	at, _ := slices.BinarySearch(f.numbers, number)
	return len(f.numbers) == 0 || at < len(f.numbers) && f.numbers[at] <= number+uint64(memberNumbers)
}

func (f *progressFilter) picks(job *jobstate.Record) bool {
	spec := job.Spec()
	leftOut := job.Result != "" && (f.unfinished || time.Unix(0, job.StatusTime).Before(f.since))
	return !leftOut && f.picksNumber(spec.Number, spec.MemberNumbers) &&
		(meets(f.user, spec.Owner) || f.user == spec.OwnerAccount) && meets(f.name, spec.Name)
}

func (s *Server) listProgress(r *request, tx state.ReadTx) (*page, error) {
	f, err := progressFilterOf(r)
	if err != nil {
		return nil, err
	}
	r.Index = state.Jobs.Index(tx)
	candidates, finished := s.candidatesFor(r, tx, &f)
	jobs := slices.Collect(where(candidates, f.picks))
	if f.jobID != "" && len(jobs) > 0 {
		r.Index = jobs[0].ModifyIndex
	}
	// Most listings want few of the jobs, so a job's members are looked at only as it is sent.
	collected := map[*jobstate.Record][]model.MemberRun{}
	if !f.unfinished && f.jobID == "" {
		if collected, err = s.collectedJobs(r, tx, &f, finished); err != nil {
			return nil, err
		}
	}
	listSteps := r.Flag("steps")
	return httpapi.List(r, httpapi.Listing[*jobstate.Record]{
		Key: func(job *jobstate.Record) httpapi.Key {
			return httpapi.Key{Order: job.Spec().Number, Namespace: job.Spec().Namespace, ID: job.Spec().ID}
		},
		View: func(job *jobstate.Record) any {
			p := progressOf(tx, job)
			if runs, gone := collected[job]; gone {
				p.Runs = runs
			} else {
				p.Runs = latestRuns(tx, job, listSteps)
			}
			if !r.ACL.AllowsJob(job.Spec(), acl.ReadJob) {
				hideDetails(p)
			}
			return p
		},
	}, slices.Values(slices.AppendSeq(jobs, maps.Keys(collected))))
}

// candidatesFor returns as few jobs, and records of finished ones, as are sure to include those that a filter picks.
func (s *Server) candidatesFor(r *request, tx state.ReadTx, f *progressFilter) (iter.Seq[*jobstate.Record], iter.Seq[*model.FinishedJob]) {
	switch {
	case f.jobID != "":
		job := state.Job(tx, model.JobKey{Namespace: r.Namespace, ID: f.jobID})
		return where(slices.Values([]*jobstate.Record{job}), func(job *jobstate.Record) bool { return job != nil }), nil
	case len(f.numbers) > 0:
		jobs, finished := s.Store.JobsNumbered(tx, f.numbers)
		return slices.Values(jobs), slices.Values(finished)
	case f.user != "":
		return s.Store.JobsOfUser(tx, f.user), state.FinishedJobs.Prefix(tx, keyPrefix(r))
	default:
		return state.Jobs.Prefix(tx, keyPrefix(r)), state.FinishedJobs.Prefix(tx, keyPrefix(r))
	}
}

// readProgress is also open to whoever may run commands in the job, since they must find its members.
func readProgress(r *request, tx state.ReadTx) (*model.JobProgress, error) {
	job, err := lookUpJob(r, tx)
	if err != nil {
		return nil, err
	}
	key, p := job.Spec().Key(), progressOf(tx, job)
	if id := r.Param("alloc"); id != "" { // so that a member of a large array can follow its own steps
		if a := state.Allocs.Get(tx, id); a != nil && job.Owns(a) && a.JobKey() == key {
			p.Runs, r.Index = []model.MemberRun{withSteps(runOf(a), a)}, max(r.Index, a.ModifyIndex)
		}
		return p, nil
	}
	for a := range state.AllocsOfJob(tx, key) {
		r.Index = max(r.Index, a.ModifyIndex)
	}
	p.Runs = latestRuns(tx, job, true)
	return p, nil
}

// hideDetails leaves what a caller may see who can list a job and not read it.
func hideDetails(p *model.JobProgress) {
	p.Meta = nil
	for i := range p.Runs {
		p.Runs[i].AllocID, p.Runs[i].Steps = "", nil
	}
}

// collectedJobs rebuilds, from the history, the jobs that the filter picks and the state no longer has.
func (s *Server) collectedJobs(r *request, tx state.ReadTx, f *progressFilter, finished iter.Seq[*model.FinishedJob]) (map[*jobstate.Record][]model.MemberRun, error) {
	last := map[model.JobKey]*model.FinishedJob{}
	for run := range finished {
		key := model.JobKey{Namespace: run.Namespace, ID: run.ID}
		if run.Number > 0 && f.picksNumber(run.Number, run.MemberNumbers) && !run.FinishedAt.Before(f.since) && state.Job(tx, key) == nil {
			last[key] = run
		}
	}
	jobs := map[*jobstate.Record][]model.MemberRun{}
	for key, run := range last {
		version, err := s.History.CollectedJob(key)
		if err != nil {
			return nil, err
		} else if version == nil { // it was purged
			continue
		}
		job := &jobstate.Record{Versions: []jobstate.Version{*version}, Result: run.Result, StatusTime: run.FinishedAt.UnixNano()}
		if !f.picks(job) {
			continue
		}
		if jobs[job], err = s.recordedRuns(r, job.Spec(), run.SubmittedAt); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

type memberKey struct {
	group string
	index int
}

// recordedRuns returns the last run of each member, among those since a time.
func (s *Server) recordedRuns(r *request, spec *model.Job, since time.Time) ([]model.MemberRun, error) {
	q := history.Query{Now: time.Now(), Since: since, Namespace: spec.Namespace, JobID: spec.ID}
	runs := map[memberKey]model.MemberRun{}
	for token, more := "", true; more; {
		found, err := s.History.Records(r.Context(), q, maxUsageRecords, token)
		if err != nil {
			return nil, err
		}
		for _, u := range found.Records {
			if key := (memberKey{u.Group, u.Index}); u.Start.After(runs[key].Start) {
				runs[key] = model.MemberRun{
					AllocID: u.AllocID, Group: u.Group, Index: u.Index, NodeName: u.NodeName, Start: u.Start, End: u.End,
					Outcome: u.Outcome, Cores: u.Cores, ExitCode: model.Value(u.ExitCode), Signal: u.Signal,
				}
			}
		}
		token, more = found.Next, found.Next != ""
	}
	return inOrder(spec, runs), nil
}

func inOrder(spec *model.Job, runs map[memberKey]model.MemberRun) []model.MemberRun {
	place := func(group string) int { return slices.Index(spec.TaskGroups, spec.Group(group)) }
	return slices.SortedFunc(maps.Values(runs), func(a, b model.MemberRun) int {
		return cmp.Or(cmp.Compare(place(a.Group), place(b.Group)), cmp.Compare(a.Index, b.Index))
	})
}

// progressOf leaves out the runs.
func progressOf(tx state.ReadTx, job *jobstate.Record) *model.JobProgress {
	spec := job.Spec()
	group := spec.TaskGroups[0]
	p := &model.JobProgress{
		Namespace: spec.Namespace, ID: spec.ID, Name: spec.Name, Number: spec.Number, MemberNumbers: spec.MemberNumbers,
		Owner: spec.Owner, OwnerAccount: spec.OwnerAccount, Meta: spec.Meta, Type: spec.Type, Singleton: spec.Singleton, Exclusive: spec.Exclusive,
		Queue: state.QueueOf(tx, spec.Namespace, state.LocalQueueOf(tx, spec)), PriorityClass: spec.PriorityClass, Priority: spec.Priority,
		SubmittedAt: time.Unix(0, job.Versions[len(job.Versions)-1].Spec.SubmitTime).UTC(),
		Result:      job.Result, Stop: spec.Stop, Held: spec.Hold,
		Indexes: group.Indexes, Stopped: job.Stopped[group.Name].String(),
		Parallelism: model.Value(group.Parallelism), TimeLimit: model.Value(group.MaxRunDuration), Devices: map[string]int{},
	}
	if w := state.Workload(tx, spec.Key()); w != nil {
		p.Priority, p.Held = w.Priority, p.Held || w.Suspend != ""
	}
	if job.Result != "" {
		p.FinishedAt = time.Unix(0, job.StatusTime).UTC()
	}
	if job.Deferred {
		p.StartAt = spec.StartTime()
	}
	for _, d := range job.Awaiting {
		if p.Awaiting == nil {
			p.Awaiting = map[model.Condition][]uint64{}
		}
		other := model.Value(specOf(tx, model.JobKey{Namespace: spec.Namespace, ID: d.JobID}))
		p.Awaiting[d.Condition] = append(p.Awaiting[d.Condition], other.Number)
	}
	for _, g := range spec.TaskGroups {
		p.Members += *g.Count
		left := model.MembersLeftOut{Stopped: job.Stopped[g.Name].String(), Succeeded: job.DoneElsewhere.Indexes(g.Name).String()}
		if left == (model.MembersLeftOut{}) {
			continue
		}
		if p.LeftOut == nil {
			p.LeftOut = map[string]model.MembersLeftOut{}
		}
		p.LeftOut[g.Name] = left
	}
	for _, task := range group.Tasks {
		p.MemoryMB += model.Value(task.Resources.MemoryMB)
		for _, device := range task.Resources.Devices {
			p.Devices[device.Name] += *device.Count
		}
	}
	return p
}

func latestRuns(tx state.ReadTx, job *jobstate.Record, listSteps bool) []model.MemberRun {
	latest := map[memberKey]*model.Allocation{}
	for a := range state.AllocsOfJob(tx, job.Key()) {
		key := memberKey{a.TaskGroup, a.Index()}
		if job.InRun(a) && a.Hold == nil && (latest[key] == nil || a.CreateIndex > latest[key].CreateIndex) {
			latest[key] = a
		}
	}
	runs := make(map[memberKey]model.MemberRun, len(latest))
	for key, a := range latest {
		run := runOf(a)
		if listSteps {
			run = withSteps(run, a)
		}
		runs[key] = run
	}
	return inOrder(job.Spec(), runs)
}

func withSteps(run model.MemberRun, a *model.Allocation) model.MemberRun {
	for _, step := range a.Steps {
		run.Steps = append(run.Steps, a.Settled(step))
	}
	return run
}

func runOf(a *model.Allocation) model.MemberRun {
	run := model.MemberRun{
		AllocID: a.ID, Group: a.TaskGroup, Index: a.Index(), NodeName: a.NodeName, Outcome: a.Outcome(), Stopping: a.Stopping(),
		Cores: a.AllocatedResources.Cores(model.Value(a.Account).CoreMHz), Predecessors: a.Predecessors,
	}
	span := a.RunSpan()
	if span.Start != 0 {
		run.Start = time.Unix(0, span.Start).UTC()
	}
	if a.Ended() {
		run.End = time.Unix(0, cmp.Or(span.End, a.ModifyTime)).UTC()
	}
	for _, name := range slices.Sorted(maps.Keys(a.TaskStates)) {
		task := model.Value(a.TaskStates[name])
		if exit := task.LastExit(); exit != nil && (task.Failed || len(a.TaskStates) == 1) {
			run.ExitCode, run.Signal, run.OutOfMemory = exit.ExitCode, exit.Signal, exit.Details["oom_killed"] == "true"
			break
		}
	}
	return run
}
