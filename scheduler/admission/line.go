package admission

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/google/btree"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

const btreeDegree = 16

// local is the waiting line of one local queue, which need not exist. It outlives
// changes to the queues.
type local struct {
	route
	key   model.LocalQueueKey
	queue *queue // nil if it leads nowhere

	line *btree.BTreeG[*entry]
	// ready has the first of each shape that is not parked.
	ready  *btree.BTreeG[*entry]
	shapes map[string]*shape
	phases map[model.WorkloadPhase]int
	usage  pastUsage
}

// idle reports whether no workload names the local queue.
func (l *local) idle() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(l.phases)), func(workloads int) bool { return workloads > 0 })
}

// shape is the workloads of a line that ask for the same. Where the first is
// turned down, so would the rest be, since none has a higher priority.
type shape struct {
	key     string
	local   *local
	entries *btree.BTreeG[*entry]

	// ask is made when it is first needed. Without one, cannot says why there is none.
	ask    *quota.Ask
	cannot error
	// parked is set from when the shape is turned down until something changes.
	parked *offer
	// lacks are the shapes of members that found no nodes, on any of the flavors tried.
	lacks []*placement.Shape
}

func (s *shape) first() *entry {
	en, _ := s.entries.Min()
	return en
}

// compareInLine orders waiting workloads by priority, then by age.
func compareInLine(a, b *model.Workload) int {
	if c := cmp.Compare(b.Priority, a.Priority); c != 0 {
		return c
	}
	if c := a.QueuedAt.Compare(b.QueuedAt); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), a.Key().Compare(b.Key()))
}

func compareLocalKeys(a, b model.LocalQueueKey) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func (e *Engine) newLine() *btree.BTreeG[*entry] {
	return btree.NewWithFreeListG(btreeDegree, func(a, b *entry) bool { return compareInLine(a.Workload, b.Workload) < 0 }, e.spare)
}

func (e *Engine) local(key model.LocalQueueKey) *local {
	l := e.locals[key]
	if l == nil {
		l = &local{key: key, line: e.newLine(), ready: e.newLine(), shapes: map[string]*shape{}, phases: map[model.WorkloadPhase]int{}}
		l.usage.PastUsage = model.Value(e.cluster.PastUsage(key))
		e.locals[key] = l
		e.bind(l)
	}
	return l
}

// bind connects a line to the present queues, and forgets what was known of its shapes.
func (e *Engine) bind(l *local) {
	if l.route, l.queue = e.route(l.key, e.cluster.Namespace(l.key.Namespace)), nil; l.node != nil {
		l.queue = e.queue(l.node.Name)
		l.queue.locals = append(l.queue.locals, l)
		e.active[l.queue] = true
	}
	for _, s := range l.shapes {
		s.ask, s.cannot, s.parked, s.lacks = nil, nil, nil, nil
		l.ready.ReplaceOrInsert(s.first())
	}
}

// inLine reports whether a workload waits for quota.
func inLine(w *model.Workload) bool {
	return w.Groups != nil && w.Suspend == "" && model.Value(w.Guest).Phase != model.GuestEvicted &&
		(w.Phase == model.WorkloadQueued && w.RequeueAt.IsZero() || w.Phase == model.WorkloadAdmitted && grows(w.Groups, w.Admission))
}

// samePlace reports whether a change leaves a workload where it is in line, or out of it.
// A new version of the job always passes through having no groups.
func samePlace(a, b *model.Workload) bool {
	if !inLine(a) || !inLine(b) {
		return inLine(a) == inLine(b)
	}
	return a.Phase == model.WorkloadQueued && b.Phase == a.Phase && a.LocalQueue == b.LocalQueue && a.Offered() == b.Offered() &&
		compareInLine(a, b) == 0 && sameGroups(a.Groups, b.Groups)
}

func (e *Engine) shapeKey(w *model.Workload) string {
	if w.Admission != nil {
		return w.JobID // what it asks for depends on what it has
	}
	key := append([]byte{0}, e.cluster.Shape(e.cluster.Spec(w.Key()))...)
	key = strconv.AppendInt(append(key, 0), int64(runTime(e.cluster.Spec(w.Key()), nil)), 10)
	key = strconv.AppendBool(key, w.Offered())
	for _, g := range w.Groups {
		key = strconv.AppendInt(append(key, 0), int64(g.Count), 10)
		key = strconv.AppendInt(append(key, '-'), int64(g.MinCount), 10)
		for _, name := range slices.Sorted(maps.Keys(g.Requests)) {
			key = strconv.AppendInt(append(append(append(key, ' '), name...), '='), g.Requests[name], 10)
		}
	}
	return string(key)
}

func (e *Engine) joinLine(en *entry) {
	if !inLine(en.Workload) || e.cluster.Spec(en.Key()) == nil {
		return
	}
	l, key := en.local, e.shapeKey(en.Workload)
	s := l.shapes[key]
	if s == nil {
		s = &shape{key: key, local: l, entries: e.newLine()}
		l.shapes[key] = s
	}
	before := s.first()
	en.shape = s
	s.entries.ReplaceOrInsert(en)
	l.line.ReplaceOrInsert(en)
	if s.first() == en {
		if before != nil {
			l.ready.Delete(before)
		}
		e.unpark(s)
	}
}

func (e *Engine) leaveLine(en *entry) {
	s, l := en.shape, en.local
	if s == nil {
		return
	}
	if s.bids() {
		e.unpark(s) // the next of its shape may not rank high enough to evict
	}
	en.shape = nil
	s.entries.Delete(en)
	l.line.Delete(en)
	if _, wasReady := l.ready.Delete(en); wasReady && s.entries.Len() > 0 {
		l.ready.ReplaceOrInsert(s.first())
	}
	if s.entries.Len() == 0 {
		delete(l.shapes, s.key)
		delete(e.starved, s)
	}
	if l.queue == nil {
		return
	}
	if s.entries.Len() == 0 {
		delete(l.queue.tree.parked, s)
	}
	if claim := l.queue.tree.claims[l.queue]; claim != nil && claim.entry == en {
		e.woken[l.queue.tree] = true
	}
	e.active[l.queue] = true
}

func (e *Engine) park(s *shape, why *offer) {
	s.parked = why
	s.local.ready.Delete(s.first())
	q := s.local.queue
	q.tree.parked[s], q.tree.reclaims = true, q.tree.reclaims || q.Queue.Preemption.ReclaimWithinCohort.Enabled()
	if s.lacks != nil {
		e.starved[s] = true
	}
}

func (e *Engine) unpark(s *shape) {
	s.parked, s.lacks = nil, nil
	s.local.ready.ReplaceOrInsert(s.first())
	delete(e.starved, s)
	if q := s.local.queue; q != nil {
		delete(q.tree.parked, s)
		e.active[q] = true
	}
}

// strict reports whether a head that cannot be admitted blocks those behind it.
func (q *queue) strict() bool {
	return q.Queue.Strategy != "" && q.Queue.Strategy != model.BestEffortFIFO
}

// first returns the workload of a queue to look at next, or nil.
func (e *Engine) first(q *queue) (best *entry) {
	if !q.strict() {
		return e.firstReady(q)
	}
	for _, l := range q.locals {
		if en, ok := l.line.Min(); ok && l.fault == "" && (best == nil || e.compare(q, en, best) < 0) {
			best = en
		}
	}
	return best
}

// compare orders the workloads that wait in one queue.
func (e *Engine) compare(q *queue, a, b *entry) int {
	if q.Queue.OrderByUsage && a.local != b.local {
		if c := cmp.Compare(e.usageOf(a.local), e.usageOf(b.local)); c != 0 {
			return c
		}
	}
	return compareInLine(a.Workload, b.Workload)
}
