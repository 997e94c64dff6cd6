package admission

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// pastUsage is a local queue's usage, averaged with exponential decay. Between
// changes it follows a formula, so nothing needs to sample it.
type pastUsage struct {
	plan.PastUsage
	// present is what its admitted workloads hold, by resource.
	present map[string]int64
}

// countUsage adds an admission to what its local queue is using, or takes it off.
func (e *Engine) countUsage(l *localQueue, admission *model.Admission, sign int) {
	if l.usage.present == nil {
		l.usage.present = map[string]int64{}
	}
	addLimited(l.usage.present, admission.Groups, sign)
}

// addLimited adds up the resources of an admission that its queue limits.
func addLimited(sum map[string]int64, groups []model.AdmittedGroup, sign int) {
	for _, g := range groups {
		for resource := range g.Flavors {
			sum[resource] += int64(sign*g.Count) * quota.Charge(g.Requests, resource)
		}
	}
}

// Penalty is what one admission has added to the past usage of its local queue. It is
// stored with the plan, so [Engine.Rollback] leaves it, and [Engine.Refund] undoes it.
type Penalty struct {
	workload *model.Workload
	amount   float64
	at       time.Time
}

// penalize charges what a workload has gained as if it had run for one interval, so that
// the very next choice of head sees it.
func (e *Engine) penalize(w *model.Workload, held []model.AdmittedGroup) Penalty {
	l := e.local(w.LocalQueueKey())
	if !l.node.Queue.OrderByUsage {
		return Penalty{}
	}
	gained := map[string]int64{}
	addLimited(gained, w.Admission.Groups, +1)
	addLimited(gained, held, -1)
	amount := e.faded(cmp.Or(e.set.Config.Usage.Interval, model.DefaultUsageInterval)) * max(0, e.price(gained))
	e.updateConsumed(l, amount)
	e.unsaved[l] = true
	return Penalty{workload: w, amount: amount, at: e.now}
}

// Refund takes back what is left of a penalty, unless its admission has been stored after all.
func (e *Engine) Refund(p Penalty) {
	if p.amount == 0 {
		return
	}
	if holder := e.Holder(p.workload.Key()); holder != nil && holder.Admission.Seen == p.workload.Admission.Seen {
		return
	}
	left := p.amount * (1 - e.faded(max(0, e.now.Sub(p.at))))
	e.updateConsumed(e.local(p.workload.LocalQueueKey()), -left)
}

// updateConsumed brings a local queue's consumption up to now, before what it holds changes.
func (e *Engine) updateConsumed(l *localQueue, penalty float64) {
	if l.node == nil || !l.node.Queue.OrderByUsage || e.now.IsZero() || !e.now.After(l.usage.At) && penalty == 0 {
		return
	}
	l.usage.PastUsage = plan.PastUsage{Queue: l.key, Consumed: max(0, e.consumed(l)+penalty), At: e.now}
	e.unsaved[l] = true
}

func (e *Engine) consumed(l *localQueue) float64 {
	if l.usage.At.IsZero() {
		return e.price(l.usage.present)
	}
	faded := e.faded(max(0, e.now.Sub(l.usage.At)))
	return (1-faded)*l.usage.Consumed + faded*e.price(l.usage.present)
}

// faded returns how much of the past is forgotten over a time.
func (e *Engine) faded(over time.Duration) float64 {
	return 1 - math.Exp2(-float64(over)/float64(cmp.Or(e.set.Config.Usage.HalfLife, model.DefaultUsageHalfLife)))
}

// priceUnits keeps memory, which is counted in MB, from swamping all else.
var priceUnits = map[string]float64{model.ResourceCPU: 1000, model.ResourceMemory: 1024, model.ResourceDisk: 1024}

func (e *Engine) price(amounts map[string]int64) (sum float64) {
	for _, resource := range slices.Sorted(maps.Keys(amounts)) {
		weight, set := e.set.Config.Usage.Weights[resource]
		if !set {
			weight = 1
		}
		sum += weight * float64(amounts[resource]) / cmp.Or(priceUnits[resource], 1)
	}
	return sum
}

// Usage returns the figure by which order_by_usage orders local queues, lowest first.
func (e *Engine) Usage(key model.LocalQueueKey) float64 { return e.usageOf(e.local(key)) }

// usageOf returns the figure by which local queues are ordered, lowest first.
func (e *Engine) usageOf(l *localQueue) float64 {
	switch weight := model.Value(l.spec).Weight; {
	case weight == nil:
		return e.consumed(l)
	case *weight == 0:
		return math.MaxFloat64
	default:
		return e.consumed(l) / *weight
	}
}

// ObserveUsage follows a change of stored past usage. It is for an engine that admits nothing itself.
func (e *Engine) ObserveUsage(stored *plan.PastUsage) {
	e.local(stored.Queue).usage.PastUsage = *stored
}

// UnsavedUsage returns the past usage that has changed since it was last asked for.
func (e *Engine) UnsavedUsage() (changed []*plan.PastUsage) {
	for l := range e.unsaved {
		changed = append(changed, new(l.usage.PastUsage))
	}
	clear(e.unsaved)
	slices.SortFunc(changed, func(a, b *plan.PastUsage) int { return compareLocalKeys(a.Queue, b.Queue) })
	return changed
}

// SaveAgain is for what [Engine.UnsavedUsage] returned, if that may not have been stored.
func (e *Engine) SaveAgain(lost []*plan.PastUsage) {
	for _, used := range lost {
		l := e.local(used.Queue)
		if l.usage.At.Before(used.At) { // the account was dropped meanwhile, and read anew from the state
			l.usage.PastUsage = *used
		}
		e.unsaved[l] = true
	}
}
