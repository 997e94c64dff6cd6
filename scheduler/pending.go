package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/queue"
	"github.com/caravan-scheduler/nomad/scheduler/workload"
)

// This file is how a workload waits for admission. It tells package queue which
// workloads are alike, and what a failed attempt has read.

// setPending brings a job's entry in the queue in line with its workload, which may be nil.
func (s *Scheduler) setPending(key model.JobKey, w *model.Workload) {
	switch entry := s.queue.Pending(key); {
	case !workload.IsPending(w):
		s.queue.RemovePending(key)
	case entry != nil && (entry.Workload == w || keepsPlace(entry.Workload, w)):
		entry.Workload = w
	default:
		s.queue.RemovePending(key)
		if job := s.state.Job(key); job != nil {
			s.queue.AddPending(w, s.classOf(w, job.Spec()))
		}
	}
	s.followKeeper(key)
}

// keepsPlace reports whether a change leaves a pending workload in its place and its class.
// A new version of the job never does, since it always passes through having no groups.
func keepsPlace(a, b *model.Workload) bool {
	return a.Admission == nil && b.Admission == nil && a.LocalQueue == b.LocalQueue && a.Owner == b.Owner && a.Offered() == b.Offered() &&
		queue.RankOf(a) == queue.RankOf(b) && workload.SameGroups(a.Groups, b.Groups)
}

// classOf returns a key that is equal for workloads which admission and placement would treat alike.
func (s *Scheduler) classOf(w *model.Workload, spec *model.Job) string {
	if w.Admission != nil || workload.HasArrays(w) && w.Turns+w.Evictions > 0 {
		return w.JobID // what it can have depends on what it has, or on which members can start
	}
	key := append(make([]byte, 1, 512), spec.Type...)
	key = strconv.AppendBool(key, spec.Gang != nil)
	key = strconv.AppendBool(key, w.Offered())
	key = strconv.AppendInt(key, int64(admission.RunTime(spec)), 10)
	key = append(append(key, 0), s.engine.LimitClass(w)...)
	if w.LocalQueue == "" {
		key = strconv.AppendInt(key, int64(spec.Priority), 10) // by which it evicts
	}
	key = append(append(key, 0), placement.VictimsNamespace(spec)...)
	for _, g := range spec.TaskGroups {
		key = append(append(key, 0), g.Name...)
		key = append(key, s.view.Shape(spec, g, placement.Extra{}).Key...)
		if t := g.Topology; t != nil {
			key = fmt.Appendf(key, "%q %q %t %q", t.Required, t.Preferred, t.Unconstrained, t.Leader)
			for _, slice := range t.Slices {
				key = fmt.Append(key, *slice)
			}
		}
		if g.Parallelism != nil {
			key = fmt.Append(key, *g.Parallelism, model.Value(g.MaxRunDuration))
		}
	}
	for _, g := range w.Groups {
		key = strconv.AppendInt(append(key, 0), int64(g.Count), 10)
		key = strconv.AppendInt(append(key, '-'), int64(g.MinCount), 10)
		for _, name := range slices.Sorted(maps.Keys(g.Requests)) {
			key = append(append(key, ' '), name...)
			key = strconv.AppendInt(append(key, '='), g.Requests[name], 10)
		}
	}
	return string(key)
}

// classMemo is what is kept about a class of pending workloads from one attempt to the next.
type classMemo struct {
	admission.Memo
	// last is the nomination that blocked the class. If it lacked nodes, short says for what,
	// and nodesClause has the words for that once they have been asked for.
	last        *admission.Nomination
	short       shortShapes
	nodesClause string
	// soughtNodesAt is when nodes to keep for it were last looked for.
	soughtNodesAt time.Time
}

func memoOf(entry *queue.Entry) *classMemo {
	if entry.Class.Memo == nil {
		entry.Class.Memo = &classMemo{}
	}
	return entry.Class.Memo.(*classMemo)
}

// idleRetryPause delays a retry that is due at once although the cycle has changed nothing.
// It would fail in the same way, and the leader would do nothing else.
const idleRetryPause = time.Second

// block keeps the class of a workload that was turned down from being attempted, until
// something that the attempt read has changed.
func (c *Cycle) block(n *admission.Nomination) {
	s := c.s
	failure := queue.Failure{RetryAt: n.RetryAt, HeadOnly: n.HeadOnly(), StepsAside: stepsAside(n)}
	if !n.RetryAt.IsZero() && !n.RetryAt.After(c.now) && len(c.Plan.Parts) == 0 {
		failure.RetryAt = c.now.Add(idleRetryPause)
	}
	sources := n.Sources()
	failure.Readings = make([]queue.Reading, 0, len(sources))
	for _, source := range sources {
		failure.Readings = append(failure.Readings, queue.Read(source, nil))
	}
	lacked := c.lackedShapes(n)
	if len(lacked) > 0 {
		failure.Readings = append(failure.Readings, queue.Read(s.view.Freed(), pendingHint{s, lacked, n.MayEvict()}))
	}
	if slices.ContainsFunc(lacked, (*placement.Shape).ReadsTables) {
		failure.Readings = append(failure.Readings, queue.Read(s.view.Tables(), nil))
	}
	entry := s.queue.Pending(n.Workload.Key())
	memo := memoOf(entry)
	memo.last, memo.short, memo.nodesClause = n, c.shortOf[n.Unschedulable], ""
	s.queue.Block(entry.Class, failure)
	if n.Obstacle == admission.NoNodes {
		c.lackNodes = append(c.lackNodes, entry.Job)
	}
}

// lackedShapes returns the kinds of member that found no nodes, in any of a nomination's candidates.
func (c *Cycle) lackedShapes(n *admission.Nomination) (lacked []*placement.Shape) {
	for _, miss := range n.Misses {
		for _, shape := range c.shortOf[miss].all {
			if !slices.Contains(lacked, shape) {
				lacked = append(lacked, shape)
			}
		}
	}
	return lacked
}

// pendingHint says which freed nodes could help a workload that lacks nodes.
type pendingHint struct {
	s        *Scheduler
	shapes   []*placement.Shape
	mayEvict bool
}

// Helps implements [queue.Hint].
func (h pendingHint) Helps(since uint64, priority int) (uint64, bool) {
	// Room that is too small for a member may do together with that of victims, or be worth keeping.
	anyRoom := h.mayEvict || h.s.keepers.hasUnqueuedBelow(priority)
	return h.s.view.Freed().Find(since, func(n *placement.Node) bool {
		return slices.ContainsFunc(h.shapes, func(shape *placement.Shape) bool {
			return anyRoom && shape.Feasible(n) || h.s.view.MightFit(shape, n, placement.NoReach)
		})
	})
}

// Bidders returns the jobs that other regions have offered, and that would be admitted
// by preemption if this one were chosen. An advisor knows of none.
func (s *Scheduler) Bidders() []model.JobKey {
	var jobs []model.JobKey
	for _, class := range s.queue.Blocked() {
		if head := class.Head(); head.Workload != nil && memoOf(head).last.Obstacle == admission.Bidding {
			jobs = append(jobs, head.Job)
		}
	}
	slices.SortFunc(jobs, model.JobKey.Compare)
	return jobs
}
