package reconcile

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Tracker follows the large batch jobs, so that starting a member costs the same in a
// sweep of a million as in one of a thousand. A sweep keeps the allocation of every
// member that has finished, and without this each turn would read them all.
//
// It is only a cache of the state. Its zero value is ready for use.
type Tracker struct {
	jobs map[model.JobKey]*Progress
}

// minTracked is the number of members from which a job is followed. Below it, reading
// all of its allocations is as quick.
const minTracked = 32

// Open returns those of a job's allocations that can still call for a decision, in order of
// ID, and the progress that stands for the others. For a job that is not followed, or is
// nil, that is all of them and nil. The tracker must have observed the state that stored reads.
func (t *Tracker) Open(job *jobstate.Record, stored iter.Seq[*model.Allocation]) ([]*model.Allocation, *Progress) {
	if job == nil || !worthTracking(job) {
		return slices.Collect(stored), nil
	}
	p := t.jobs[job.Key()]
	if p == nil || !p.isFor(job) {
		allocs := slices.Collect(stored)
		delete(t.jobs, job.Key())
		if len(allocs) == 0 {
			return nil, nil // a backlog of jobs that have yet to start takes no memory here
		}
		p = newProgress(job, allocs)
		if t.jobs == nil {
			t.jobs = map[model.JobKey]*Progress{}
		}
		t.jobs[job.Key()] = p
	}
	byID := func(a, b *model.Allocation) int { return strings.Compare(a.ID, b.ID) }
	return slices.SortedFunc(maps.Values(p.open), byID), p
}

func worthTracking(job *jobstate.Record) bool {
	spec := job.Spec()
	if spec.Type != model.JobBatch || spec.Gang != nil || job.Halted() || job.Result != "" {
		return false
	}
	count := 0
	for _, group := range spec.TaskGroups {
		count += *group.Count
	}
	return count >= minTracked
}

// Observe follows one change of a stored row of any table.
func (t *Tracker) Observe(before, after any) {
	if len(t.jobs) == 0 {
		return
	}
	if old, ok := before.(*model.Allocation); ok && t.jobs[old.JobKey()] != nil {
		t.jobs[old.JobKey()].remove(old)
	}
	if a, ok := after.(*model.Allocation); ok && t.jobs[a.JobKey()] != nil {
		t.jobs[a.JobKey()].add(a)
	}
	if old, ok := before.(*jobstate.Record); ok && t.jobs[old.Key()] != nil {
		job, _ := after.(*jobstate.Record)
		if job == nil || job.Result != "" || !t.jobs[old.Key()].isFor(job) {
			delete(t.jobs, old.Key())
		}
	}
}

// Progress is how far one version of a batch job has got. A nil one knows of nothing.
type Progress struct {
	job    *jobstate.Record
	groups map[string]*members
	// open has the allocations that reconciliation must see every time, by ID. history has
	// the others, which it reads only when it looks at their member for another reason.
	open    map[string]*model.Allocation
	history map[member][]*model.Allocation
}

func newProgress(job *jobstate.Record, allocs []*model.Allocation) *Progress {
	p := &Progress{
		job: job, groups: map[string]*members{},
		open: map[string]*model.Allocation{}, history: map[member][]*model.Allocation{},
	}
	for _, group := range job.Spec().TaskGroups {
		m := allMembers(job, group)
		m.unfinished = slices.Clone(m.unfinished)
		p.groups[group.Name] = &m
	}
	for _, a := range allocs {
		p.add(a)
	}
	return p
}

// isFor reports whether all that the progress has read of a job is still the same.
func (p *Progress) isFor(job *jobstate.Record) bool {
	was := p.job
	return was.Spec() == job.Spec() && was.Whole == job.Whole && was.StoppedIndex == job.StoppedIndex &&
		was.DoneElsewhere.Equal(job.DoneElsewhere)
}

// isHistory reports whether an allocation calls for no decision by itself.
func (p *Progress) isHistory(a *model.Allocation) bool {
	job := p.job
	switch {
	case !a.Ended():
		return false
	case a.NextAllocation != "", !job.Owns(a), p.groups[a.TaskGroup] == nil:
		return true
	case !p.groups[a.TaskGroup].wanted.Has(a.Index()):
		return !needsRetiring(job, a)
	case job.InRun(a):
		return isFinal(job, a)
	case a.ClientStatus == model.ClientLost:
		return false // stop_after_client_disconnect may hold its member back
	default:
		// While a new version waits for quota, the work of the admitted one still counts.
		return a.SpecIndex < job.RunIndex || !job.Whole
	}
}

func (p *Progress) add(a *model.Allocation) {
	if !p.isHistory(a) {
		p.open[a.ID] = a
	} else if p.job.Owns(a) {
		m := memberOf(a)
		p.history[m] = append(p.history[m], a)
		p.review(m)
	}
}

func (p *Progress) remove(a *model.Allocation) {
	if p.open[a.ID] != nil {
		delete(p.open, a.ID)
		return
	}
	m := memberOf(a)
	p.history[m] = slices.DeleteFunc(p.history[m], func(other *model.Allocation) bool { return other.ID == a.ID })
	if len(p.history[m]) == 0 {
		delete(p.history, m)
	}
	p.review(m)
}

// review notes whether a member has finished, after its history has changed.
func (p *Progress) review(m member) {
	group := p.groups[m.group]
	if group == nil || !group.wanted.Has(m.index) {
		return
	}
	finished := slices.ContainsFunc(p.history[m], func(a *model.Allocation) bool { return isFinal(p.job, a) })
	switch listed := group.unfinished.Has(m.index); {
	case finished && listed:
		group.unfinished.Remove(m.index)
		group.unfinishedCount--
	case !finished && !listed:
		group.unfinished.Add(m.index)
		group.unfinishedCount++
	}
}

func (p *Progress) historyOf(group string, index int) []*model.Allocation {
	if p == nil {
		return nil
	}
	return p.history[member{group, index}]
}

// membersOf returns the members of a group, which may be of the version that a queue
// has admitted and not of the current one.
func (p *Progress) membersOf(job *jobstate.Record, group *model.TaskGroup) members {
	if p == nil || p.groups[group.Name] == nil {
		return allMembers(job, group)
	}
	known, current := p.groups[group.Name], p.job.Spec().Group(group.Name)
	if *group.Count == *current.Count && group.Indexes == current.Indexes {
		return *known
	}
	m := allMembers(job, group)
	m.unfinished = m.wanted.Minus(known.wanted.Minus(known.unfinished))
	m.unfinishedCount = m.unfinished.Len()
	return m
}
