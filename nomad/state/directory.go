package state

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"sync"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// directory finds jobs by number and by owner. An index of go-memdb would be written again at
// every change of a job. Neither of these ever changes, so the directory costs one append.
//
// It is derived from the tables, and belongs to no one version of them. It has every job of the
// latest, and may have some that have gone, so readers look each one up.
type directory struct {
	mu sync.RWMutex
	// entries are in order of number. Those of jobs that are older than numbers come first.
	entries []*directoryEntry
	// deleted counts the rows that have gone since entries was last pruned.
	deleted int
}

// directoryEntry stays for as long as a job or the record of its end does.
type directoryEntry struct {
	number        uint64
	memberNumbers int
	key           model.JobKey
	// Both are empty for a job that had been collected when the directory was built.
	owner, account string
}

func entryOf(spec *model.Job) *directoryEntry {
	return &directoryEntry{spec.Number, spec.MemberNumbers, spec.Key(), spec.Owner, spec.OwnerAccount}
}

// follow takes in a batch before any reader can see it.
func (d *directory) follow(b *Batch) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if b.Restored {
		d.rebuild(b.Tx)
		return
	}
	for _, change := range b.Changes {
		if job, isJob := change.After.(*jobstate.Record); isJob && change.Before == nil {
			d.entries = slices.Insert(d.entries, d.firstAbove(job.Spec().Number), entryOf(job.Spec()))
		}
		switch change.Before.(type) {
		case *jobstate.Record, *model.FinishedJob:
			if change.After == nil {
				d.deleted++
			}
		}
	}
	// Pruning looks up every entry, so it waits until that costs at most two lookups for each deletion.
	if d.deleted > len(d.entries)/2 {
		d.entries = slices.DeleteFunc(d.entries, func(e *directoryEntry) bool { return e.job(b.Tx) == nil && e.finished(b.Tx) == nil })
		d.deleted = 0
	}
}

func (d *directory) rebuild(tx ReadTx) {
	d.entries, d.deleted = nil, 0
	for job := range Jobs.All(tx) {
		d.entries = append(d.entries, entryOf(job.Spec()))
	}
	for run := range FinishedJobs.All(tx) {
		e := &directoryEntry{number: run.Number, memberNumbers: run.MemberNumbers, key: model.JobKey{Namespace: run.Namespace, ID: run.ID}}
		if e.number > 0 && e.job(tx) == nil {
			d.entries = append(d.entries, e)
		}
	}
	slices.SortFunc(d.entries, func(a, b *directoryEntry) int { return cmp.Compare(a.number, b.number) })
}

func (d *directory) firstAbove(number uint64) int {
	if last := len(d.entries) - 1; last < 0 || d.entries[last].number <= number {
		return last + 1
	}
	return sort.Search(len(d.entries), func(i int) bool { return d.entries[i].number > number })
}

// job returns the entry's job, and not a later one with its ID.
func (e *directoryEntry) job(tx ReadTx) *jobstate.Record {
	if job := Job(tx, e.key); job != nil && job.Spec().Number == e.number {
		return job
	}
	return nil
}

// finished returns the record of the job's last run, or nil.
func (e *directoryEntry) finished(tx ReadTx) (last *model.FinishedJob) {
	for run := range FinishedRuns(tx, e.key) {
		if run.Number == e.number {
			last = run
		}
	}
	return last
}

// JobsNumbered returns the jobs that have one of the numbers, themselves or for a member. Of those
// that have been collected it returns the record of their last run.
func (s *Store) JobsNumbered(tx ReadTx, numbers []uint64) (jobs []*jobstate.Record, collected []*model.FinishedJob) {
	tx.watch.add(Jobs.name, "", "")
	found := map[*directoryEntry]bool{}
	d := &s.directory
	d.mu.RLock()
	for _, number := range numbers {
		if at := d.firstAbove(number) - 1; at >= 0 && number <= d.entries[at].number+uint64(d.entries[at].memberNumbers) {
			found[d.entries[at]] = true
		}
	}
	d.mu.RUnlock()
	for e := range found {
		if job := e.job(tx); job != nil {
			jobs = append(jobs, job)
		} else if run := e.finished(tx); run != nil && Job(tx, e.key) == nil {
			collected = append(collected, run)
		}
	}
	return jobs, collected
}

// JobsOfUser returns the jobs whose owner has this name or account.
func (s *Store) JobsOfUser(tx ReadTx, user string) iter.Seq[*jobstate.Record] {
	tx.watch.add(Jobs.name, "", "")
	found := map[model.JobKey]bool{}
	d := &s.directory
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, e := range d.entries {
		if e.owner == user || e.account == user {
			found[e.key] = true
		}
	}
	return func(yield func(*jobstate.Record) bool) {
		for key := range found {
			job := Job(tx, key)
			if job != nil && (job.Spec().Owner == user || job.Spec().OwnerAccount == user) && !yield(job) {
				return
			}
		}
	}
}
