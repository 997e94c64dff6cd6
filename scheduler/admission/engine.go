// Package admission decides which workloads hold quota. It keeps the lines of
// waiting workloads, takes quota, victims and nodes as one decision ([Engine.Admit]),
// and steps each workload through its life ([Engine.Review]).
//
// Invariants:
//   - A workload is given quota only together with nodes for its members.
//   - Nothing is evicted unless that lets a named workload start, and what is
//     freed is that workload's from the moment of eviction.
//   - Only a workload that is queued, active and out of backoff is in line, or
//     one that is admitted and asks for more.
//   - The cost of a cycle does not depend on how many workloads wait. Those of one
//     shape are turned down together, and looked at again only after a change
//     that could help them.
//   - Nothing is kept here that cannot be derived from the state.
package admission

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Cluster is what admission needs of the scheduler that it runs in.
type Cluster interface {
	// Spec returns the current version of a job.
	Spec(model.JobKey) *model.Job
	// Namespace returns a namespace, or nil.
	Namespace(name string) *model.Namespace
	// PastUsage returns what is stored of a local queue's usage, or nil.
	PastUsage(model.LocalQueueKey) *plan.PastUsage
	// Shape is equal for jobs whose members the same nodes would suit.
	Shape(*model.Job) string
	// Grace returns the longest that a job's members may take to stop.
	Grace(model.JobKey) time.Duration
	// Try looks for nodes and changes nothing. It returns nil if it finds them all.
	Try(*Proposal) *Refusal
	// Start is Try, but on success it puts the proposal into the plan. It calls
	// [Proposal.Hold] if the members cannot start at once.
	Start(*Proposal) *Refusal
	// Outranked reports whether jobs that need no admission, and rank before a
	// workload, have yet to be offered nodes. GiveWay offers them nodes.
	Outranked(*model.Workload) bool
	GiveWay(*model.Workload)
	// Full reports whether the plan has no room for more.
	Full() bool
}

// Engine is the admission state of one leader.
type Engine struct {
	*Rules
	cluster Cluster
	now     time.Time
	seen    uint64

	entries map[model.JobKey]*entry
	queues  map[string]*queue
	locals  map[model.LocalQueueKey]*local
	trees   map[*quota.Node]*tree

	// active are the queues that may have a head to look at, and woken the trees
	// whose parked shapes are to be looked at again.
	active map[*queue]bool
	woken  map[*tree]bool
	// blocked are the backfill queues in which those behind the head are to have a turn.
	blocked map[*queue]bool
	// starved are the shapes that are parked for want of nodes.
	starved map[*shape]bool
	// timed are the trees that have more to offer at a known time, as when a minimum run time ends.
	timed map[*tree]time.Time
	// leaving are the workloads that are being evicted, and awaiting those that wait for some.
	leaving, awaiting map[model.JobKey]*entry
	// due are the jobs that need a review although nothing woke them in the state.
	due map[model.JobKey]bool
	// unsaved are the local queues whose past usage has changed since the last plan.
	unsaved map[*local]bool

	// impaired are the nodes that may have capacity out of service. slackStale says
	// that slack queues have yet to allow for them.
	impaired   map[string]*model.Node
	slackStale bool

	spare *btree.FreeListG[*entry]
}

// entry is a workload that has not finished.
type entry struct {
	*model.Workload
	local  *local
	holder *quota.Holder // while it holds quota
	shape  *shape        // while it is in line
	// pinned says that a change to the workload is in a plan, and has not been observed.
	pinned bool
	// placedAt is the index seen by the last cycle that placed members of the job.
	placedAt uint64
}

// queue is a queue of the present ledger.
type queue struct {
	*quota.Node
	tree   *tree
	locals []*local
	// forecast is set while the head of a backfill queue is blocked.
	forecast *forecast
}

// tree is a root of the present ledger.
type tree struct {
	parked map[*shape]bool
	// reclaims says that some of those may evict from other queues.
	reclaims bool
	// claims are the heads of strict queues that keep others from borrowing.
	claims map[*queue]*head
	// fought holds the pairs of which one evicted the other since the last outside
	// event. They leave each other alone, so every chain of evictions ends.
	fought map[[2]model.JobKey]bool
}

// New returns an engine that knows of no workload.
func New(cluster Cluster, set *model.QueueSet) *Engine {
	e := &Engine{
		cluster: cluster, entries: map[model.JobKey]*entry{}, locals: map[model.LocalQueueKey]*local{},
		leaving: map[model.JobKey]*entry{}, awaiting: map[model.JobKey]*entry{},
		impaired: map[string]*model.Node{},
		due:      map[model.JobKey]bool{}, unsaved: map[*local]bool{}, spare: btree.NewFreeListG[*entry](btree.DefaultFreeListSize),
	}
	e.Configure(set)
	return e
}

// Configure replaces the queues. It costs time for what runs and for each shape,
// but not for each workload that waits.
func (e *Engine) Configure(set *model.QueueSet) {
	old := e.queues
	e.Rules, e.queues, e.trees = NewRules(set), map[string]*queue{}, map[*quota.Node]*tree{}
	e.blocked, e.slackStale = map[*queue]bool{}, true
	e.active, e.woken, e.starved, e.timed = map[*queue]bool{}, map[*tree]bool{}, map[*shape]bool{}, map[*tree]time.Time{}
	for _, key := range slices.SortedFunc(maps.Keys(e.locals), compareLocalKeys) {
		if l := e.locals[key]; l.idle() && !e.unsaved[l] {
			delete(e.locals, key)
		} else {
			e.bind(l)
		}
	}
	for _, q := range old {
		for _, h := range q.Holders {
			e.hold(e.entries[h.Key()])
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(e.leaving), model.JobKey.Compare) {
		e.hold(e.leaving[key])
	}
}

// queue returns the queue of that name, or nil.
func (e *Engine) queue(name string) *queue {
	node := e.ledger.Queue(name)
	if node != nil && e.queues[name] == nil {
		if e.trees[node.Root] == nil {
			e.trees[node.Root] = &tree{parked: map[*shape]bool{}, claims: map[*queue]*head{}, fought: map[[2]model.JobKey]bool{}}
		}
		e.queues[name] = &queue{Node: node, tree: e.trees[node.Root]}
	}
	return e.queues[name]
}

// Advance tells the engine the time, and the index of the state that it has seen.
func (e *Engine) Advance(now time.Time, seen uint64) {
	e.now, e.seen = now, seen
	e.takeUpSlack()
}

// Workload returns a job's workload as the engine knows it, or nil if it has finished.
func (e *Engine) Workload(job model.JobKey) *model.Workload {
	return model.Value(e.entries[job]).Workload
}

// Observe takes note of a job's workload as it now is. Nil means that it has none.
func (e *Engine) Observe(job model.JobKey, w *model.Workload) {
	if w != nil && w.ChangedAt.After(e.now) {
		e.now = w.ChangedAt
	}
	if w != nil && w.Phase == model.WorkloadFinished {
		w = nil
	}
	en := e.entries[job]
	if en != nil && en.pinned {
		en.pinned = false
		e.joinLine(en)
	}
	if w == model.Value(en).Workload {
		return
	}
	if en == nil {
		en = &entry{}
		e.entries[job] = en
	}
	was, held, keepsPlace := en.Workload, en.holder, en.Workload != nil && w != nil && samePlace(en.Workload, w)
	if was != nil {
		if !keepsPlace {
			e.leaveLine(en)
		}
		e.release(en)
		e.count(en, -1)
	}
	if was == nil || w == nil || w.Groups == nil || w.Priority != was.Priority || w.Suspend != was.Suspend {
		e.forgetFights(cmp.Or(w, was))
	}
	if en.Workload = w; w == nil {
		delete(e.entries, job)
	} else {
		en.local = e.local(w.LocalQueueKey())
		e.count(en, +1)
		if e.hold(en); !keepsPlace {
			e.joinLine(en)
		}
	}
	if e.leaving[job] != nil && (was == nil || was.Phase != model.WorkloadEvicting) {
		e.due[job] = true // members that were only held have ended already
	}
	if held != nil && frees(held, en.holder) {
		if e.woken[e.trees[held.Queue.Root]] = true; w != nil && preemptionCauses[w.Reason] == "" {
			e.forgetFights(was)
		}
	}
}

// Decided tells the engine what a cycle makes of a workload without giving it
// quota, and reports whether the engine has taken that in. Quota that is given up
// stays counted until the change is observed, since the plan's part may fail and
// the job then turn out to need it after all.
func (e *Engine) Decided(job model.JobKey, w *model.Workload) (taken bool) {
	en := e.entries[job]
	if en == nil || en.Admission == nil || w.Admission != nil && (w.Phase == model.WorkloadEvicting) == (en.Phase == model.WorkloadEvicting) &&
		reflect.DeepEqual(w.Admission.Groups, en.Admission.Groups) {
		e.Observe(job, w)
		return true
	}
	e.leaveLine(en)
	en.pinned = true
	return false
}

// frees reports whether a change to a holder could let another workload in.
func frees(before, after *quota.Holder) bool {
	return after == nil || after.Priority < before.Priority ||
		after.Phase == model.WorkloadEvicting && before.Phase != model.WorkloadEvicting ||
		slices.ContainsFunc(before.Usage, func(a quota.Amount) bool { return after.Usage.Of(a.Pair) < a.Value })
}

func (e *Engine) hold(en *entry) {
	if en.holder = nil; en.Admission == nil {
		return
	}
	if q := e.queue(en.Admission.Queue); q != nil {
		en.holder = q.Hold(en.Workload)
	}
	if en.Phase == model.WorkloadEvicting {
		e.leaving[en.Key()] = en
	}
	if len(en.Admission.Awaits) > 0 {
		e.awaiting[en.Key()] = en
	}
}

func (e *Engine) release(en *entry) {
	if en.holder != nil {
		en.holder.Release()
	}
	en.holder = nil
	delete(e.leaving, en.Key())
	delete(e.awaiting, en.Key())
}

// forgetFights is for a workload that arrives, ends or changes, other than by preemption.
func (e *Engine) forgetFights(w *model.Workload) {
	if q := e.local(w.LocalQueueKey()).queue; q != nil && len(q.tree.fought) > 0 {
		clear(q.tree.fought)
		e.woken[q.tree] = true
	}
}
