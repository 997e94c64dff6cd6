package admission

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// forecast is the reservation of a backfill queue's blocked head: when it will
// start if nothing runs past its time limit, and what it will then take. It is
// worked out from the state, so a new leader arrives at the same.
type forecast struct {
	head model.JobKey
	// start is zero if the head needs the room of work that has no time limit.
	start time.Time
	// ended are the holders that will be gone by then.
	ended   []preempt.Victim
	usage   quota.Usage
	members []*model.Allocation
}

// unbounded is the run time of a job that has no limit.
const unbounded = time.Duration(math.MaxInt64)

// runTime returns the longest that one run of a job holds its room. A batch
// job that is granted fewer members than it asked for takes more turns.
func runTime(spec *model.Job, granted []model.AdmittedGroup) time.Duration {
	var run, stop time.Duration
	for _, g := range spec.TaskGroups {
		if stop = max(stop, g.StopTime()); *g.Count == 0 || spec.Gang != nil && spec.Gang.IsHelper(g.Name) {
			continue
		}
		width := cmp.Or(model.Value(g.Parallelism), *g.Count)
		for _, has := range granted {
			if has.Name == g.Name && has.Limit > 0 && spec.Gang == nil {
				width = min(width, has.Limit)
			}
		}
		turns := time.Duration(1 + (*g.Count-1)/width)
		if g.MaxRunDuration == nil || *g.MaxRunDuration+stop > unbounded/2/turns {
			run = unbounded
		} else {
			run = max(run, turns*(*g.MaxRunDuration+stop)-stop)
		}
	}
	if spec.MaxExecutionTime > 0 {
		run = min(run, spec.MaxExecutionTime)
	}
	if run == unbounded {
		return unbounded
	}
	return run + stop
}

// endOf returns when a holder will have given up its room, or zero if it has no limit.
func (e *Engine) endOf(h *quota.Holder) time.Time {
	spec := e.cluster.Spec(h.Key())
	if spec == nil {
		return e.now
	}
	run := runTime(spec, h.Admission.Groups)
	if run == unbounded {
		return time.Time{}
	}
	start := cmp.Or(h.Admission.AdmittedAt, e.now)
	if h.Gang != nil && h.Gang.StartedAt.After(start) {
		start = h.Gang.StartedAt
	}
	return start.Add(run)
}

// foresee finds the fewest holders, in the order in which they end, whose end lets a head in.
func (e *Engine) foresee(en *entry) *forecast {
	var holders []preempt.Victim
	ends := map[*quota.Holder]time.Time{}
	for _, q := range e.queues {
		for _, h := range q.Holders {
			if ends[h] = e.endOf(h); !ends[h].IsZero() && h.Key() != en.Key() {
				holders = append(holders, preempt.Victim{Holder: h})
			}
		}
	}
	slices.SortFunc(holders, func(a, b preempt.Victim) int {
		return cmp.Or(ends[a.Holder].Compare(ends[b.Holder]), a.Key().Compare(b.Key()))
	})
	f, h := &forecast{head: en.Key()}, e.meekHead(en)
	fitsWithout := func(n int) bool {
		h.ended = holders[:n]
		preempt.Without(h.ended, func() { h.offer = e.bestOffer(h, true) })
		return h.viable
	}
	// The answer is usually small, and a try costs time for each holder taken away.
	low, high := 0, 0
	for ; !fitsWithout(high); low, high = high+1, min(2*high+1, len(holders)) {
		if high == len(holders) {
			return f
		}
	}
	n := low + sort.Search(high-low, func(i int) bool { return fitsWithout(low + i) })
	if f.start = e.now; n > 0 && ends[holders[n-1].Holder].After(e.now) {
		f.start = ends[holders[n-1].Holder]
	}
	all := sort.Search(len(holders), func(i int) bool { return ends[holders[i].Holder].After(f.start) })
	if !fitsWithout(all) { // placing in turn is not always helped by more room
		fitsWithout(n)
	}
	if p := e.propose(h, h.offer); h.viable && e.cluster.Try(p) == nil {
		f.ended, f.usage, f.members = h.ended, h.Usage, p.Members
		return f
	}
	return &forecast{head: en.Key()}
}

// meekHead is a head that evicts nobody.
func (e *Engine) meekHead(en *entry) *head {
	h := e.newHead(en)
	h.preemptor.Spares = func(*quota.Holder) bool { return true }
	return h
}

// backfill gives a turn to those behind each blocked head. It reports whether there was any.
func (e *Engine) backfill() bool {
	blocked := slices.SortedFunc(maps.Keys(e.blocked), func(a, b *queue) int { return cmp.Compare(a.Name, b.Name) })
	clear(e.blocked)
	for _, q := range blocked {
		first := e.first(q)
		if first == nil || first.shape.parked == nil {
			continue // it is active again, and comes back if it is still blocked
		}
		was, f := model.Value(q.forecast), e.foresee(first)
		if q.forecast = f; was.head != f.head || !was.start.Equal(f.start) && f.start.After(e.now) {
			for s := range q.tree.parked {
				if s.local.queue == q && s.parked.behind {
					e.unpark(s)
				}
			}
		}
		r := round{Engine: e, changed: map[*tree]bool{}}
		r.fillBehind(q)
		r.finish()
	}
	return len(blocked) > 0
}

// fillBehind admits, in order, the workloads of a queue that cannot delay its head.
func (r *round) fillBehind(q *queue) {
	for other, h := range q.tree.claims {
		if other != q {
			r.claims = append(r.claims, h.Usage.Claim(h.Level))
		}
	}
	for _, claim := range r.claims {
		claim.Add(quota.Committed)
	}
	for en := r.firstReady(q); en != nil; en = r.firstReady(q) {
		if r.cluster.Full() {
			r.blocked[q] = true
			return
		}
		h := r.meekHead(en)
		if h.offer = r.offerBehind(h, q.forecast); h.viable && r.cluster.Outranked(h.Workload) {
			r.cluster.GiveWay(h.Workload)
			continue // to look at what they have left
		}
		if h.viable && r.commit(h) {
			continue
		}
		if h.behind = true; !h.releasing {
			r.park(h.shape, h.offer)
		}
	}
}

// offerBehind returns a viable offer only for a workload that ends before the
// head starts, or that takes nothing which the head will need.
func (r *round) offerBehind(h *head, f *forecast) *offer {
	if f.start.IsZero() {
		return &offer{delays: true}
	}
	// Nobody knows how long an admission check takes.
	spec, gap := r.cluster.Spec(h.Key()), f.start.Sub(r.now)
	if len(h.queue.Queue.Checks) == 0 && runTime(spec, nil) <= gap {
		if o := r.bestOffer(h, true); !o.viable || runTime(spec, granted(h.Groups, &o.Assignment, h.Admission)) <= gap {
			return o
		}
	}
	o := r.bestOffer(h, false)
	if !o.viable {
		return o
	}
	h.avoids = f.members
	if o = r.bestOffer(h, true); o.viable {
		preempt.Without(f.ended, func() {
			f.usage.Add(quota.Committed)
			o.viable = o.Usage.Fits(quota.Committed)
			f.usage.Sub(quota.Committed)
		})
	}
	o.delays = !o.viable
	return o
}

// overstays reports whether a job that started while its backfill queue's head
// waited has a new version that would run past the start which the head was promised.
func (r *review) overstays() bool {
	w, spec := r.w, r.Job.Spec()
	q, was := r.queue(w.Admission.Queue), admittedVersion(r.Job, r.Allocs, w.Admission)
	if q.forecast == nil || was == nil || runTime(spec, w.Admission.Groups) <= runTime(was, w.Admission.Groups) {
		return false
	}
	head := r.entries[q.forecast.head]
	at := slices.IndexFunc(q.forecast.ended, func(v preempt.Victim) bool { return v.Key() == w.Key() })
	if head == nil || at < 0 || head.QueuedAt.After(w.Admission.ReservedAt) || compareInLine(w, head.Workload) < 0 {
		return false
	}
	end := r.endOf(q.forecast.ended[at].Holder)
	return end.IsZero() || end.After(q.forecast.start)
}

// firstReady returns the first workload of a queue that has not been turned down, or nil.
func (e *Engine) firstReady(q *queue) (best *entry) {
	for _, l := range q.locals {
		if en, ok := l.ready.Min(); ok && l.fault == "" && (best == nil || e.compare(q, en, best) < 0) {
			best = en
		}
	}
	return best
}

// ExpectedStart returns when a job will start at the latest, if it is the
// blocked head of a backfill queue and that can be told. Otherwise it is zero.
func (e *Engine) ExpectedStart(job model.JobKey) time.Time {
	en := e.entries[job]
	if en == nil || en.shape == nil || en.local.queue == nil || model.Value(en.local.queue.forecast).head != job {
		return time.Time{}
	}
	return en.local.queue.forecast.start
}

// notBackfilled says why a workload does not pass the head of its backfill queue.
func (e *Engine) notBackfilled(en *entry) string {
	switch f, o := en.local.queue.forecast, en.shape.parked; {
	case f.start.IsZero():
		return fmt.Sprintf("%s is first, and nothing passes it while it needs room that no max_run_duration will free", nameFor(en.Workload, f.head))
	case o != nil && o.delays:
		return fmt.Sprintf("by its max_run_duration it could delay %s, which is first", nameFor(en.Workload, f.head))
	default:
		return e.turnedDown(en.shape)
	}
}
