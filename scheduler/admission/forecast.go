package admission

import (
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/preempt"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Forecast is what a backfill queue promises its blocked head: when it will
// start if nothing runs past its time limit, and what it will then take. It is
// worked out from the state, so a new leader arrives at the same.
type Forecast struct {
	Head *model.Workload
	// Start is zero if the head needs the room of work that has no time limit.
	Start time.Time
	// Never says that the head would not fit even if nothing else ran. It then holds up nobody.
	Never bool
	// Moments are the times at which reservations of nodes start and end. The head may fit
	// then although no job ends.
	Moments []time.Time

	nomination *Nomination
	empty      emptyCluster
	// ended are the holders that will be gone by Start.
	ended   []preempt.Victim
	usage   quota.Usage
	members []*model.Allocation
	// promise moves when the queue's head or its start changes.
	promise *Counter
	// holdings and room are the versions that it was worked out from.
	holdings Counter
	room     uint64
	// supposed is the most endings that one try has supposed. Until throttledUntil the forecast is
	// worked out again only for a job that may pass the head: see [Forecast.Throttled].
	supposed       int
	throttledUntil time.Time
}

// Every change in the cluster outdates a forecast, and working it out takes some microseconds
// for each holder that must end first. So one that has supposed many is throttled for a time in
// proportion, which keeps forecasts to a few percent of the leader's time in a cluster of any size.
const (
	minSupposedToThrottle = 128
	throttlePerSupposed   = 200 * time.Microsecond
	maxThrottle           = 30 * time.Second
)

// emptyCluster names the nodes and the lending limits that there were at some time.
type emptyCluster struct {
	known          bool
	nodes, lending uint64
}

// NewForecast prepares the forecast for a head, which [Forecast.Candidates] works out.
// supply is a version that changes when the nodes, or the system jobs on them, do.
// room is one that also changes with every other allocation.
func (e *Engine) NewForecast(head *model.Workload, memo *Memo, supply, room uint64) *Forecast {
	n := e.withoutPreemption(head, memo)
	n.narrow = true
	return &Forecast{
		Head: head, nomination: n, holdings: e.Holdings, room: room, promise: &Counter{},
		empty: emptyCluster{true, supply, e.Lending.version},
	}
}

// Candidates is like [Nomination.Candidates]. Each supposes that some jobs have ended.
func (f *Forecast) Candidates() iter.Seq[*Candidate] {
	return func(yield func(*Candidate) bool) {
		n := f.nomination
		nodes := n.asker(yield)
		if f.foresee(nodes) || n.memo.fitsEmpty == f.empty {
			return
		}
		n.supposing = Supposition{Empty: true, At: n.engine.now.Add(unbounded)}
		preempt.Without(f.otherHolders(), func() { f.Never = !n.search(nodes).Viable() })
		if !f.Never {
			n.memo.fitsEmpty = f.empty // this try costs time for every allocation, so it is not repeated
		}
	}
}

// otherHolders returns all but the head itself, in no particular order.
func (f *Forecast) otherHolders() (all []preempt.Victim) {
	for job, h := range f.nomination.engine.holders {
		if h.keepsRoom() && job != f.Head.Key() {
			all = append(all, preempt.Victim{Holder: h.Holder})
		}
	}
	return all
}

// foresee finds the fewest holders, in the order in which they end, whose end lets
// the head in. It reports whether there are any.
func (f *Forecast) foresee(nodes askNodes) bool {
	n := f.nomination
	// The answer is usually small, and a try costs time for each holder taken away. So the
	// count is doubled until the head fits, and only then bisected.
	var endings []ending
	tooFew := -1
	for !f.fitsAfter(endings, nodes) {
		tooFew = len(endings)
		endings = f.firstEndings(2*tooFew + 1)
		if len(endings) == tooFew {
			return false
		}
	}
	low := tooFew + 1
	fewest := low + sort.Search(len(endings)-low, func(i int) bool { return f.fitsAfter(endings[:low+i], nodes) })
	start := n.engine.now
	if fewest > 0 && endings[fewest-1].at.After(start) {
		start = endings[fewest-1].at
	}
	// Placing members in turn is not always helped by more room, so the first of these can fail.
	for _, ended := range [][]ending{f.endingsThrough(start, fewest), endings[:fewest]} {
		if f.fitsAfter(ended, nodes) {
			f.Start, f.ended, f.usage, f.members = start, holdersOf(ended), n.Usage, n.Members
			return true
		}
	}
	return false
}

// fitsAfter reports whether the head would fit once these endings, which are in order, have passed.
// It leaves what the head would then take in the forecast's nomination.
func (f *Forecast) fitsAfter(endings []ending, nodes askNodes) bool {
	n, ended := f.nomination, holdersOf(endings)
	f.supposed = max(f.supposed, len(endings))
	n.supposing = Supposition{}
	if last := len(endings) - 1; last >= 0 && endings[last].at.After(n.engine.now) {
		n.supposing.At = endings[last].at
	}
	for _, h := range ended {
		n.supposing.Ended = append(n.supposing.Ended, h.Key())
	}
	preempt.Without(ended, func() { n.choice = n.search(nodes) })
	return n.Viable()
}

func holdersOf(endings []ending) (holders []preempt.Victim) {
	for _, end := range endings {
		if end.holder != nil {
			holders = append(holders, preempt.Victim{Holder: end.holder})
		}
	}
	return holders
}

// Sources returns the versions, beside that of the nodes, on which Never rests.
func (f *Forecast) Sources() []Source {
	sources := []Source{&f.nomination.engine.Lending}
	for _, limit := range f.nomination.limitsMet {
		sources = append(sources, limit)
	}
	return sources
}

// Promise records a forecast as its queue's current one. If it differs from the last one, the
// workloads that were turned down behind the head are woken.
func (e *Engine) Promise(f *Forecast) {
	name := f.nomination.Queue.Name
	if old := e.forecasts[name]; old != nil {
		f.promise = old.promise
		if !f.promisesSame(old) {
			f.promise.move()
		}
	}
	e.forecasts[name] = f
	if f.supposed >= minSupposedToThrottle {
		f.throttledUntil = e.now.Add(min(maxThrottle, time.Duration(f.supposed*len(e.forecasts))*throttlePerSupposed))
	}
}

// Throttled reports whether a forecast, which may be nil, is for this head and was too costly to be
// worked out again yet. It may be outdated, so it must not be used to let a job pass the head.
func (f *Forecast) Throttled(head *model.Workload) bool {
	return f != nil && f.Head == head && f.nomination.engine.now.Before(f.throttledUntil)
}

func (f *Forecast) promisesSame(old *Forecast) bool {
	// The start of a head that is overdue is always now, which is no news.
	sameStart := f.Start.Equal(old.Start) || !old.Start.IsZero() && f.Start.Equal(f.nomination.engine.now)
	return f.Head.Key() == old.Head.Key() && sameStart && slices.Equal(f.usage, old.usage) &&
		slices.EqualFunc(f.ended, old.ended, func(a, b preempt.Victim) bool { return a.Key() == b.Key() }) &&
		slices.EqualFunc(f.members, old.members, func(a, b *model.Allocation) bool { return a.NodeID == b.NodeID })
}

// Promised returns a queue's current forecast, or nil.
func (e *Engine) Promised(queue string) *Forecast { return e.forecasts[queue] }

// StaleForecasts names, in order, the queues whose heads may now start at another time, but
// for those whose forecasts are throttled. next is when the first of those no longer is, or zero.
func (e *Engine) StaleForecasts(room uint64) (queues []string, next time.Time) {
	for name, f := range e.forecasts {
		switch {
		case f.holdings == e.Holdings && f.room == room:
		case f.Throttled(f.Head):
			next = earliest(next, f.throttledUntil)
		default:
			queues = append(queues, name)
		}
	}
	slices.Sort(queues)
	return queues, next
}

// DropForecast says that a queue has no blocked head any more.
func (e *Engine) DropForecast(queue string) {
	if f := e.forecasts[queue]; f != nil {
		f.promise.move()
		delete(e.forecasts, queue)
	}
}
