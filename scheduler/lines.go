package scheduler

import (
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/heaps"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

// lines holds the jobs that lack nodes, by the shape of what they lack. A freed
// node is tried against each line once, however many jobs stand in it, and only
// the job at the head is looked at again.
type lines struct {
	all   []*line
	byKey map[lineKey]*line
	of    map[model.JobKey][]*line
}

type lineKey struct {
	shape   string
	preempt bool
	// only is set for a job that the same nodes would not help as they help others.
	only model.JobKey
}

type line struct {
	key   lineKey
	shape *placement.Shape
	jobs  *heaps.Keyed[model.JobKey, rank]
	// nodes, if set, are the only ones that would help.
	nodes map[*placement.Node]bool
	own   bool
	// leads are freed nodes that may still have room for the head.
	leads []*placement.Node
}

// shortage is one shape for which a job found too few nodes.
type shortage struct {
	shape   *placement.Shape
	preempt bool
	nodes   map[*placement.Node]bool // of a per-node job
	// own says that any freed node may help, even one that the shape alone would not fit on.
	own bool
}

func newLines() lines {
	return lines{byKey: map[lineKey]*line{}, of: map[model.JobKey][]*line{}}
}

func (l *lines) any() bool { return len(l.of) > 0 }

// openLines readies the head of each line that a freed node could help.
func (s *Scheduler) openLines() {
	freed := s.view.TakeFreed()
	s.queueing.nodesFreed(freed)
	s.lines.all = slices.DeleteFunc(s.lines.all, func(l *line) bool {
		if l.jobs.Len() == 0 {
			delete(s.lines.byKey, l.key)
		}
		return l.jobs.Len() == 0
	})
	for _, l := range s.lines.all {
		if len(l.leads) == 0 {
			l.leads = freed // shared, and never written to
		} else {
			l.leads = slices.Concat(l.leads, freed)
		}
		s.advance(l)
	}
}

// advance readies the head of a line if one of its leads has room for it.
func (s *Scheduler) advance(l *line) {
	_, head, ok := l.jobs.First()
	for ; ok && len(l.leads) > 0; l.leads = l.leads[1:] {
		n := l.leads[0]
		if l.nodes != nil && !l.nodes[n] {
			continue
		}
		if l.own || s.view.MightFit(l.shape, n, placement.EvictBelow(head.priority, l.key.preempt)) {
			s.enqueue(work{rank: head})
			return
		}
	}
	l.leads = nil
}

// park puts a job in the lines of what it lacks, and in no others. Where it no
// longer stands, the next job may have its turn.
func (s *Scheduler) park(at rank, shortages []shortage) {
	left := s.lines.of[at.job]
	for _, l := range left {
		l.jobs.Delete(at.job)
	}
	delete(s.lines.of, at.job)
	for _, short := range shortages {
		key := lineKey{shape: short.shape.Key, preempt: short.preempt}
		if short.own || short.nodes != nil || short.shape.KeepsApart() {
			key.only = at.job
		}
		l := s.lines.byKey[key]
		if l == nil {
			l = &line{key: key, jobs: heaps.New[model.JobKey](rank.compare)}
			s.lines.byKey[key], s.lines.all = l, append(s.lines.all, l)
		}
		l.jobs.Set(at.job, at)
		if slices.Contains(s.lines.of[at.job], l) { // for another group of the same shape
			l.own = l.own || short.own
			maps.Copy(l.nodes, short.nodes)
		} else {
			l.shape, l.nodes, l.own = short.shape, short.nodes, short.own
			s.lines.of[at.job] = append(s.lines.of[at.job], l)
		}
		if head, _, _ := l.jobs.First(); head == at.job {
			l.leads = nil // it has just tried them all
		}
	}
	for _, l := range left {
		s.advance(l)
	}
}

// wakeParked readies every parked job.
func (s *Scheduler) wakeParked() {
	for _, l := range s.lines.all {
		for _, at := range l.jobs.All() {
			s.enqueue(work{rank: at})
		}
	}
}

// position returns a job's place in the longest of its lines, from 1, and that line's length.
func (l *lines) position(job model.JobKey) (position, length int) {
	for _, line := range l.of[job] {
		own, _ := line.jobs.Get(job)
		ahead := 0
		for _, other := range line.jobs.All() {
			if other.compare(own) < 0 {
				ahead++
			}
		}
		if ahead >= position {
			position, length = ahead+1, line.jobs.Len()
		}
	}
	return position, length
}
