package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// preemptionPatience is how long a region that would have to evict waits for the
// others to answer, since one of them may have room to spare.
const preemptionPatience = 3 * time.Second

// Decision is what a manager does next.
type Decision struct {
	// Orders has, by region, what it is to be told. A region that a job is offered
	// to or runs in has an entry even if that is nothing.
	Orders  map[string][]state.Order
	Changes []state.RemoteChange
}

// Decide is the manager's step. It may be repeated on the same inputs without harm.
func Decide(tx state.ReadTx, views map[string]*View, now time.Time) Decision {
	d := Decision{Orders: map[string][]state.Order{}}
	kept := map[visit]bool{}
	workloads := slices.SortedStableFunc(state.Dispatching(tx), func(a, b *model.Workload) int {
		// Workers are offered jobs in the order in which they got their quota here.
		return cmp.Or(cmp.Compare(a.Remote.Generation, b.Remote.Generation), cmp.Compare(b.Priority, a.Priority), a.QueuedAt.Compare(b.QueuedAt))
	})
	for _, w := range workloads {
		s := step{
			Decision: &d, tx: tx, views: views, kept: kept, now: now.UTC(),
			w: w, job: state.Job(tx, w.Key()), policy: state.DispatchPolicy(tx, w), run: *w.Remote,
		}
		if w.Remote.Live() {
			s.follow()
		} else if w.Phase == model.WorkloadReserved && w.Cleared() && !w.Remote.Ended && s.wanted() {
			s.offer()
		}
		s.record()
	}
	// Losers, stale generations and orphans are all copies that no workload has kept.
	for region, view := range views {
		var orders []state.Order
		for key, report := range view.reports {
			order := state.Order{Kind: state.OrderStop, Job: key, Generation: report.Generation}
			if report.Stage == Over {
				order.Kind = state.OrderForget
			}
			if !kept[visit{region, key}] && report.Stage != Stopping {
				orders = append(orders, order)
			}
		}
		if orders != nil {
			slices.SortFunc(orders, func(a, b state.Order) int { return a.Job.Compare(b.Job) })
			d.Orders[region] = append(orders, d.Orders[region]...)
		}
	}
	return d
}

// visit is a job's copy in one region.
type visit struct {
	region string
	job    model.JobKey
}

// step decides for one workload.
type step struct {
	*Decision
	tx    state.ReadTx
	views map[string]*View
	kept  map[visit]bool
	now   time.Time

	w      *model.Workload
	job    *jobstate.Record // nil if it has been purged
	policy model.QueueDispatch

	// run and change are what is to be stored. noted says that run has a new event.
	run    model.RemoteRun
	change state.RemoteChange
	noted  bool
}

func (s *step) note(format string, args ...any) {
	const maxEvents = 20
	event := model.RemoteEvent{Time: s.now, Generation: s.run.Generation, Region: s.run.Region, Message: fmt.Sprintf(format, args...)}
	s.run.Events = append(slices.Clip(s.run.Events[max(0, len(s.run.Events)+1-maxEvents):]), event)
	s.noted = true
}

func (s *step) record() {
	if s.noted || !maps.Equal(s.run.Answers, s.w.Remote.Answers) {
		s.change.Run = new(s.run)
	}
	if s.change.Run != nil || s.change.Status != "" {
		s.change.Job, s.change.Seen = s.w.Key(), s.w.ModifyIndex
		s.Changes = append(s.Changes, s.change)
	}
}

// current reports whether the job is still the one that was given the quota.
func (s *step) current() bool { return s.job != nil && s.w.Admission.SpecIndex >= s.job.RunIndex }

// wanted reports whether the job should be running.
func (s *step) wanted() bool {
	return s.current() && !s.job.Halted() && s.w.Phase != model.WorkloadEvicting && s.w.Suspend == ""
}

// look returns what a region has said, and its report on this generation if it has one.
func (s *step) look(region string) (view *View, report Report, has bool) {
	if _, listed := s.Orders[region]; !listed {
		s.Orders[region] = nil
	}
	view = cmp.Or(s.views[region], new(View))
	report, has = view.reports[s.w.Key()]
	return view, report, has && report.Generation == s.run.Generation
}

func (s *step) order(region string, kind state.OrderKind) {
	s.Orders[region] = append(s.Orders[region], state.Order{Kind: kind, Job: s.w.Key(), Generation: s.run.Generation})
}

// send offers a region the job as far as its admission covers it. If the region has
// lately refused that, it returns why.
func (s *step) send(region string) (refused string) {
	version := s.w.Admission.SpecIndex
	if r := s.views[region].refusals[s.w.Key()]; r.generation == s.run.Generation && r.version == version {
		return r.reason
	}
	covered := workload.Covered(s.job, nil, s.w.Admission)
	if covered == nil {
		return "" // the scheduler is about to evict it
	}
	// These are the manager's to see to.
	spec := *covered
	spec.Queue, spec.After, spec.MaxExecutionTime, spec.OnRegionLost, spec.DispatchIdempotencyToken = s.w.LocalQueue, nil, 0, "", ""
	spec.TaskGroups = slices.Clone(spec.TaskGroups)
	for i, g := range spec.TaskGroups {
		if g.Parallelism != nil && *g.Parallelism == 0 { // it has nothing left to run, but a job may not say so
			spec.TaskGroups[i] = new(*g)
			spec.TaskGroups[i].Parallelism = new(1)
		}
		if stopped := s.job.Stopped[g.Name]; g.Indexes != "" || len(stopped) > 0 {
			spec.TaskGroups[i] = withMembers(spec.TaskGroups[i], indexset.OfGroup(g).Minus(stopped))
		}
	}
	s.Orders[region] = append(s.Orders[region], state.Order{
		Kind: state.OrderOffer, Job: s.w.Key(), Generation: s.run.Generation, Version: version, Spec: &spec, Done: state.DoneMembers(s.tx, s.job),
	})
	return ""
}

// nominated returns the regions that the job is offered to now, and since when it has been on offer.
func (s *step) nominated() (regions []string, since time.Time) {
	regions, since = s.policy.Regions, s.w.Admission.ReservedAt
	for _, check := range s.w.Checks {
		if check.ChangedAt.After(since) {
			since = check.ChangedAt
		}
	}
	switch s.policy.Mode {
	case model.DispatchIncremental:
		rounds := min(1+max(0, s.now.Sub(since))/cmp.Or(s.policy.StepInterval, model.DefaultStepInterval), time.Duration(len(regions)))
		regions = regions[:min(len(regions), int(rounds)*cmp.Or(s.policy.StepSize, model.DefaultStepSize))]
	case model.DispatchExternal:
		regions = slices.DeleteFunc(slices.Clone(s.run.Nominated), func(region string) bool { return !slices.Contains(regions, region) })
	default:
	}
	return regions, since
}

// offer has the job wait in the line of each nominated region, and chooses the first that can take it.
func (s *step) offer() {
	regions, since := s.nominated()
	answers, ready, preempting, undecided := map[string]string{}, "", "", false
	for _, region := range regions {
		view, report, has := s.look(region)
		answer := ""
		s.kept[visit{region, s.w.Key()}] = has && report.offered()
		switch {
		case view.failure != "":
			answer = "it is out of reach"
		case view.reports == nil, report.Stage != "" && (!has || !report.offered()): // unheard of, or an old copy must go first
		case report.Version != s.w.Admission.SpecIndex:
			if refused := s.send(region); refused != "" {
				answer = "it refuses the job: " + refused
			}
		case report.Stage == Ready:
			ready = cmp.Or(ready, region)
		case report.Stage == Waiting && slices.Contains(view.bidders, s.w.Key()):
			preempting, answer = cmp.Or(preempting, region), "it would have to preempt"
		case report.Stage == Waiting:
			answer = cmp.Or(report.Message, "the job waits in its line")
		}
		undecided = undecided || answer == ""
		if answer = cmp.Or(answer, s.run.Answers[region]); answer != "" {
			answers[region] = answer
		}
	}
	if ready == "" && (!undecided || s.now.Sub(since) >= preemptionPatience) {
		ready = preempting
	}
	s.run.Answers = answers
	if ready != "" {
		s.run.Region, s.run.Answers, s.change.Status = ready, nil, model.JobPending
		s.note("Chosen to run the job")
	}
}

// follow steers the winner, and mirrors what it says.
func (s *step) follow() {
	region := s.run.Region
	view, report, has := s.look(region)
	s.kept[visit{region, s.w.Key()}] = has
	switch {
	case view.failure != "":
		s.await(view.failure)
		return
	case view.reports == nil:
		return
	case !s.run.UnreachableSince.IsZero():
		s.run.UnreachableSince = time.Time{}
		s.note("In reach again")
	}
	if !has {
		s.end("The region no longer has the job")
		return
	}
	s.mirror(report)
	outdated := s.wanted() && report.Version != s.w.Admission.SpecIndex && report.Stage != Stopping && report.Stage != Evicted &&
		(report.Stage != Over || report.Outcome != nil)
	if !outdated {
		s.run.Answers = nil
	} else if refused := s.send(region); refused != "" {
		s.run.Answers, outdated = map[string]string{region: "it refuses the job's new version: " + refused}, false
	}
	switch {
	case report.Stage == Stopping:
	case report.Stage == Over:
		// A new version is for the worker to judge: it knows which members need not run again.
		if !outdated && (!s.wanted() || s.w.Groups != nil) {
			s.finish(report)
		}
	case report.Stage == Evicted || !s.wanted():
		s.order(region, state.OrderStop)
	case report.offered():
		s.order(region, state.OrderStart)
	}
}

func (s *step) mirror(report Report) {
	if (report.Stage == Running || report.Stage == Evicted) && report.Message != "" && report.Message != s.run.Message {
		s.run.Message = report.Message
		s.note("%s", report.Message)
	}
	if !s.current() || report.Status == "" {
		return
	}
	status := report.Status
	if status == model.JobDead {
		status = model.JobRunning // only the end of the run ends the job
	}
	differs := status != s.job.RemoteStatus
	for name, counts := range report.Groups {
		if mirrored, listed := s.job.Groups[name]; listed && mirrored != counts {
			differs = true
		}
	}
	if known := s.job.DoneElsewhere; len(report.Done) > 0 && !known.Union(s.job.StillCounted(report.Done, report.Version)).Equal(known) {
		s.change.Done, s.change.DoneIn, differs = report.Done, report.Version, true
	}
	if differs {
		s.change.Status, s.change.Groups = status, report.Groups
	}
}

// finish ends the run. Its result is the job's if it ran the version that is asked for.
func (s *step) finish(report Report) {
	if report.Outcome == nil || !s.current() || report.Version != s.job.Spec().JobModifyIndex {
		s.end("Its members have stopped")
		return
	}
	s.change.Outcome = report.Outcome
	s.end("The job has " + string(report.Outcome.Result))
}

// await gives a winner that is out of reach its time.
func (s *step) await(failure string) {
	timeout := cmp.Or(s.policy.WorkerLostTimeout, model.DefaultWorkerLostTimeout)
	switch {
	case s.run.UnreachableSince.IsZero():
		s.run.UnreachableSince = s.now
		s.note("Out of reach: %s", failure)
	case s.job != nil && !s.job.Spec().Stop && s.job.Spec().OnRegionLost == model.RegionLossWait:
	case s.now.Sub(s.run.UnreachableSince) >= timeout:
		s.end(fmt.Sprintf("Given up on after %s out of reach", timeout))
	}
}

func (s *step) end(message string) {
	s.run.Ended, s.run.Answers = true, nil
	s.note("%s", message)
}

// withMembers returns a copy of a batch group that has these members and no others.
func withMembers(group *model.TaskGroup, members indexset.Set) *model.TaskGroup {
	cut := *group
	cut.Indexes, cut.Count, cut.Scaling = members.String(), new(members.Len()), nil
	if cut.MinCount != nil && *cut.MinCount > *cut.Count {
		cut.MinCount = nil
	}
	return &cut
}
