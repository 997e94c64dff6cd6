package simulate

import (
	"cmp"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Forecast is what a change of queues would do.
type Forecast struct {
	Effects []Effect
	// WaitingBefore and WaitingAfter count the queued workloads.
	WaitingBefore, WaitingAfter int
}

// Effect is what would happen to one job.
type Effect struct {
	Namespace, JobID, Queue string
	// Would is "start", "reserve" (and wait for a check), "grow", "shrink", "be evicted" or "be evicted and restart".
	Would string
	// Before and After count its allocations.
	Before, After int
	Reason        string
}

// WhatIf applies a valid set of queues to a store, which it takes over. It does so
// at the time of the store's last change, once the work that was due then is done.
// Tasks stop and start at once, and none finishes.
func WhatIf(store *state.Store, set *model.QueueSet) (*Forecast, error) {
	c := NewFrom(store, lastChange(store.Read()), 0)
	if config := *state.SchedulerConfig(store.Read()); config.PauseEvalBroker {
		config.PauseEvalBroker = false
		c.Do(state.SetSchedulerConfig{Config: &config})
	}
	if _, err := c.Settle(); err != nil {
		return nil, err
	}
	start := store.Subscribe()
	if err := c.Do(state.ApplyQueues{Set: set}).Err; err != nil {
		return nil, err
	} else if _, err := c.Settle(); err != nil {
		return nil, err
	}
	before, after, evictions := start.Tx, store.Read(), evictionsSince(start)
	forecast := &Forecast{Effects: []Effect{}, WaitingBefore: countQueued(before), WaitingAfter: countQueued(after)}
	for job := range state.Jobs.All(after) {
		key := job.Key()
		was, now := model.Value(state.Workload(before, key)), model.Value(state.Workload(after, key))
		e := Effect{
			Namespace: key.Namespace, JobID: key.ID, Queue: now.LocalQueue,
			Before: model.Value(state.Job(before, key)).Live, After: job.Live, Reason: cmp.Or(evictions[key], now.Message),
		}
		switch _, evicted := evictions[key]; {
		case evicted && now.Phase == model.WorkloadAdmitted:
			e.Would = "be evicted and restart"
		case evicted || e.Before > 0 && e.After == 0:
			e.Would = "be evicted"
		case now.Phase == model.WorkloadReserved && was.Phase != now.Phase:
			e.Would = "reserve"
		case now.Phase == model.WorkloadAdmitted && was.Phase != now.Phase, e.Before == 0 && e.After > 0:
			e.Would = "start"
		case e.After > e.Before:
			e.Would = "grow"
		case e.After < e.Before:
			e.Would = "shrink"
		default:
			continue
		}
		forecast.Effects = append(forecast.Effects, e)
	}
	return forecast, nil
}

// lastChange stands in for the time of a snapshot, which does not record one.
func lastChange(tx state.ReadTx) time.Time {
	var last int64
	for a := range state.Allocs.All(tx) {
		last = max(last, a.ModifyTime)
	}
	for e := range state.Evals.All(tx) {
		last = max(last, e.ModifyTime)
	}
	for job := range state.Jobs.All(tx) {
		last = max(last, job.StatusTime, job.Spec().SubmitTime)
	}
	for w := range state.Workloads.All(tx) {
		last = max(last, w.ChangedAt.UnixNano())
	}
	return time.Unix(0, last+1)
}

// evictionsSince says why each workload that was evicted was.
func evictionsSince(at *state.Batch) map[model.JobKey]string {
	why := map[model.JobKey]string{}
	for at = at.Next(); at != nil; at = at.Next() {
		for _, change := range at.Changes {
			before, _ := change.Before.(*model.Workload)
			if after, _ := change.After.(*model.Workload); before != nil && after != nil && after.Evictions > before.Evictions {
				why[after.Key()] = after.Message
			}
		}
	}
	return why
}

func countQueued(tx state.ReadTx) (n int) {
	for w := range state.Workloads.All(tx) {
		if w.Phase == model.WorkloadQueued {
			n++
		}
	}
	return n
}
