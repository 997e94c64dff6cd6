// Package telemetry measures a region, on its leader only, so that a sum over all
// agents counts everything once.
//
// Labels are bounded. Their values are fixed words or what operators name (queues,
// flavors, pools), and never IDs. Users name jobs, so those have a limit: see maxGroups.
package telemetry

import (
	"context"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/metrics"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Activity counts what happens while this server leads.
type Activity struct {
	deciding, committing, waits   metrics.Histogram
	allocs, evictions, gangResets metrics.Counter
}

// NewActivity returns counts of zero.
func NewActivity() *Activity {
	return &Activity{
		deciding:   metrics.NewHistogram("nomad.scheduler.cycle_seconds", "Time that a scheduling cycle took to make its plan.", 1e-4, 10),
		committing: metrics.NewHistogram("nomad.scheduler.commit_seconds", "Time that a plan took to be replicated and applied.", 1e-4, 10),
		waits:      metrics.NewHistogram("nomad.queue.wait_seconds", "Time that a workload stood in line before it was given quota.", 0.25, 12, "queue"),
		allocs:     metrics.NewCounter("nomad.scheduler.allocations_total", "Allocations that were placed or evicted, or that ended.", "outcome"),
		evictions:  metrics.NewCounter("nomad.queue.evictions_total", "Workloads that had their quota taken.", "queue", "reason"),
		gangResets: metrics.NewCounter("nomad.gang.resets_total", "Times that a gang was stopped to be started again."),
	}
}

// Cycled records a scheduling cycle that had a plan.
func (a *Activity) Cycled(deciding, committing time.Duration) {
	a.deciding.WithLabelValues().Observe(deciding.Seconds())
	a.committing.WithLabelValues().Observe(committing.Seconds())
}

// Collect adds the counts to a scrape.
func (a *Activity) Collect(s *metrics.Scrape) {
	s.Add(a.deciding, a.committing, a.waits, a.allocs, a.evictions, a.gangResets)
}

// Follow counts the changes after a point in the feed, until ctx ends.
func (a *Activity) Follow(ctx context.Context, at *state.Batch) {
	// Series start at zero, or a rate would miss their first event.
	a.gangResets.WithLabelValues()
	for q := range state.Queues.All(at.Tx) {
		a.addQueue(q.Name)
	}
	placed, evicted := a.allocs.WithLabelValues("placed"), a.allocs.WithLabelValues("evicted")
	for _, status := range []model.ClientStatus{model.ClientComplete, model.ClientFailed, model.ClientLost} {
		a.allocs.WithLabelValues(string(status))
	}
	for {
		select {
		case <-at.Followed():
			at = at.Next()
		case <-ctx.Done():
			return
		}
		for _, change := range at.Changes {
			switch after := change.After.(type) {
			case *model.Allocation:
				before, _ := change.Before.(*model.Allocation)
				if before == nil {
					placed.Inc()
					continue
				}
				if after.DesiredStatus == model.DesiredEvict && before.DesiredStatus != model.DesiredEvict {
					evicted.Inc()
				}
				if after.Ended() && !before.Ended() {
					a.allocs.WithLabelValues(string(after.ClientStatus)).Inc()
				}
			case *model.Workload:
				if before, existed := change.Before.(*model.Workload); existed {
					a.countWorkload(before, after)
				}
			case *model.Queue:
				a.addQueue(after.Name)
			case nil:
				if q, deleted := change.Before.(*model.Queue); deleted {
					a.waits.DeleteLabelValues(q.Name)
					a.evictions.DeletePartialMatch(metrics.Labels{"queue": q.Name})
				}
			}
		}
	}
}

func (a *Activity) addQueue(name string) {
	a.waits.WithLabelValues(name)
	for _, reason := range []model.WorkloadReason{
		model.ReasonPreemptedInQueue, model.ReasonReclaimed, model.ReasonReclaimedForBorrower, model.ReasonFairSharing,
	} {
		a.evictions.WithLabelValues(name, string(reason))
	}
}

func (a *Activity) countWorkload(before, after *model.Workload) {
	if got := after.Admission; before.Phase == model.WorkloadQueued && got != nil && got.Queue != "" {
		a.waits.WithLabelValues(got.Queue).Observe(max(0, got.ReservedAt.Sub(before.ChangedAt).Seconds()))
	}
	if had := before.Admission; after.Evictions > before.Evictions && had != nil && had.Queue != "" {
		a.evictions.WithLabelValues(had.Queue, string(after.Reason)).Inc()
	}
	if model.Value(after.Gang).Phase == model.GangResetting && model.Value(before.Gang).Phase != model.GangResetting {
		a.gangResets.WithLabelValues().Inc()
	}
}
