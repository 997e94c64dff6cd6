package admission

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// This file is admission's side of dispatch. In the manager's region a workload has
// a Remote run: it holds quota but no nodes. In a worker's it is a Guest.

const (
	// redispatchPause keeps a job that a worker hands straight back from spinning.
	redispatchPause = time.Second
	// untilReported stands for no deadline: a remote run ends when the dispatcher says so.
	untilReported = 100 * 365 * 24 * time.Hour
)

// beginRemote gives a new admission its remote run, if its queue dispatches.
func (e *Engine) beginRemote(w *model.Workload, queue *model.Queue) {
	earlier := model.Value(w.Remote)
	if w.Remote = nil; queue.Dispatch != nil && w.Guest == nil {
		w.Remote = &model.RemoteRun{Generation: e.seen, Events: earlier.Events}
	}
}

// awaitsChoice reports whether a reservation waits for the manager to choose a worker.
func awaitsChoice(w *model.Workload) bool {
	return w.Offered() || w.Remote != nil && !w.Remote.Live()
}

// evictRemote is what an eviction means for either side.
func (e *Engine) evictRemote(w *model.Workload) {
	if w.Remote.Live() {
		w.Admission.ReleaseAt = e.now.Add(untilReported)
	}
	if w.Guest != nil && w.Guest.Phase == model.GuestChosen {
		w.Guest = new(*w.Guest)
		w.Guest.Phase = model.GuestEvicted
	}
}

// causeToRedispatch returns why a workload's remote run can go no further, if it cannot.
func (r *review) causeToRedispatch(queue *model.Queue) (model.WorkloadReason, string) {
	switch run := r.w.Remote; {
	case run == nil:
	case run.Ended:
		r.w.RequeueAt = r.now.Add(redispatchPause)
		return model.ReasonRemoteEnded, fmt.Sprintf("Its run in region %q ended without a result", run.Region)
	case run.Region == "" && queue.Dispatch == nil:
		return model.ReasonRemoteEnded, fmt.Sprintf("Queue %q no longer dispatches", queue.Name)
	}
	return "", ""
}

// bids reports whether a shape is parked only because its first workload would have
// to evict before its manager has chosen this region.
func (s *shape) bids() bool {
	return s.parked != nil && s.parked.viable && len(s.parked.victims) > 0 && s.entries.Len() > 0 && s.first().Offered()
}

// Bidders returns the offered workloads that would be admitted by preemption if they were chosen.
func (e *Engine) Bidders() (jobs []model.JobKey) {
	for _, t := range e.trees {
		for s := range t.parked {
			if s.bids() {
				jobs = append(jobs, s.first().Key())
			}
		}
	}
	slices.SortFunc(jobs, model.JobKey.Compare)
	return jobs
}

// remoteWait says what a workload waits for in another region, or nothing.
func (e *Engine) remoteWait(en *entry) string {
	cleared, run := en.Phase == model.WorkloadReserved && en.Cleared(), en.Remote
	switch {
	case en.Offered() && (cleared || en.shape != nil && en.shape.bids()):
		return fmt.Sprintf("region %q has offered it here, and has yet to choose a region", en.Guest.Manager)
	case !en.Dispatching():
		return ""
	case run.Live() && en.Phase == model.WorkloadEvicting:
		return fmt.Sprintf("region %q has yet to say that its members have stopped", run.Region)
	case !cleared:
		return ""
	case run.Live():
		return fmt.Sprintf("region %q has been chosen, and is being told", run.Region)
	}
	policy := model.Value(model.Value(model.Value(e.ledger.Queue(en.Admission.Queue)).Queue).Dispatch)
	if policy.Mode == model.DispatchExternal && len(run.Nominated) == 0 {
		return "its quota is reserved, and no controller has nominated a region"
	}
	return "its quota is reserved, and no region has taken it yet (of " + strings.Join(policy.Regions, ", ") + ")"
}

// RemoteReasons returns, as sentences, what keeps worker regions from running a workload.
func RemoteReasons(w *model.Workload) (reasons []string) {
	if w == nil || !w.Dispatching() {
		return nil
	}
	run := w.Remote
	if run.Live() && !run.UnreachableSince.IsZero() {
		reasons = append(reasons, fmt.Sprintf("Region %q has been out of reach since %s, and may still be running it.",
			run.Region, run.UnreachableSince.Format(time.RFC3339)))
	}
	for _, region := range slices.Sorted(maps.Keys(run.Answers)) {
		reasons = append(reasons, fmt.Sprintf("Region %q: %s.", region, run.Answers[region]))
	}
	return reasons
}
