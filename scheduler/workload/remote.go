package workload

import (
	"fmt"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// This file is the workload's side of dispatch. In the manager's region a workload has
// a Remote run: it holds quota but no nodes. In a worker's it is a remote copy, and has Guest set.

const (
	// redispatchPause keeps a job that a worker hands straight back from spinning.
	redispatchPause = time.Second
	// untilReported stands for no deadline: a remote run ends when the dispatcher says so.
	untilReported = 100 * 365 * 24 * time.Hour
)

// beginRemote gives a new admission its remote run, if its queue dispatches.
func (l Lifecycle) beginRemote(w *model.Workload, queue *model.Queue) {
	earlier := model.Value(w.Remote)
	w.Remote = nil
	if queue.Dispatch != nil && w.Guest == nil {
		w.Remote = &model.RemoteRun{Generation: l.Seen, Events: earlier.Events}
	}
}

// awaitsChoice reports whether a reserved workload waits for the manager to choose a worker.
func awaitsChoice(w *model.Workload) bool {
	return w.Offered() || w.Remote != nil && !w.Remote.Live()
}

// evictRemote is what an eviction means for either side.
func (l Lifecycle) evictRemote(w *model.Workload) {
	if w.Remote.Live() {
		w.Admission.ReleaseAt = l.Now.Add(untilReported)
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
		r.w.RequeueAt = r.now().Add(redispatchPause)
		return model.ReasonRemoteEnded, fmt.Sprintf("Its run in region %q ended without a result", run.Region)
	case run.Region == "" && queue.Dispatch == nil:
		return model.ReasonRemoteEnded, fmt.Sprintf("Queue %q no longer dispatches", queue.Name)
	}
	return "", ""
}
