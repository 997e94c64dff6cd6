package gang

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// world carries out the decisions of [Step] for one gang, in a cluster that
// always has a spare node. It logs what happens, and checks the invariants.
type world struct {
	Observed
	nodes map[string]*model.Node
	wake  time.Time
	log   []string
	err   error
}

func testGang() *model.Gang {
	return &model.Gang{
		OnNodeFailure: model.GangReset, RetryLimit: new(3),
		WarmupGrace: new(5 * time.Minute), FailureGrace: new(time.Minute), RetryPause: new(90 * time.Second),
		ForceStopAfter: new(10 * time.Minute), SuccessTTL: new(time.Hour),
	}
}

// newWorld makes a gang of workers "w" and, if the spec has helpers, one "h".
func newWorld(spec *model.Gang, workers int) *world {
	job := &model.Job{ID: "j", Type: model.JobBatch, Gang: spec}
	admission := &model.Admission{}
	for _, group := range []model.AdmittedGroup{{Name: "w", Count: workers}, {Name: "h", Count: len(spec.Helpers)}} {
		job.TaskGroups = append(job.TaskGroups, &model.TaskGroup{Name: group.Name, Tasks: []*model.Task{{Name: "main"}}})
		admission.Groups = append(admission.Groups, group)
	}
	w := &world{nodes: map[string]*model.Node{}}
	w.Observed = Observed{
		Job: job, Now: epoch, Workload: &model.Workload{Phase: model.WorkloadQueued, Admission: admission},
		Node: func(id string) *model.Node { return w.nodes[id] },
		Ended: func(id string) bool {
			return !slices.ContainsFunc(w.Allocs, func(a *model.Allocation) bool { return a.ID == id && !a.Ended() })
		},
	}
	return w
}

// settle steps until a step decides nothing.
func (w *world) settle() {
	for range 10 {
		d := Step(&w.Observed)
		w.wake = d.Wake
		if d.Status == nil && len(d.Stop)+len(d.Kill)+len(d.Release)+len(d.Fill) == 0 {
			return
		}
		w.apply(d)
	}
	w.err = errors.New("the gang does not come to rest")
}

func (w *world) apply(d Decision) {
	if d.Status != nil {
		w.applyStatus(d.Status)
	}
	w.each("stop", d.Stop, func(a *model.Allocation) {
		a.DesiredStatus = model.DesiredStop
		if a.Hold != nil {
			a.ClientStatus, a.Interrupted = model.ClientComplete, true
		}
	})
	w.each("kill", d.Kill, func(a *model.Allocation) { a.DesiredTransition.Kill = true })
	var placed []*model.Allocation
	for _, slot := range d.Fill {
		if slot.Vacant {
			placed = append(placed, w.place(slot, d.Run))
		}
	}
	w.each("reserve", placed, func(a *model.Allocation) { w.Allocs = append(w.Allocs, a); a.CreateIndex = uint64(len(w.Allocs)) })
	w.each("release", d.Release, func(a *model.Allocation) { a.Hold = nil })

	running := map[string]*model.Allocation{}
	for _, a := range w.Allocs {
		if a.Hold == nil && !a.Ended() {
			if running[a.Name] != nil || a.Member.Run != w.Workload.Gang.Run {
				w.err = fmt.Errorf("%s of run %d overlaps another", a.Name, a.Member.Run)
			}
			running[a.Name] = a
		}
	}
}

func (w *world) applyStatus(next *model.GangStatus) {
	last := model.Value(w.Workload.Gang)
	phase, fresh := model.GangWaiting, 0
	if n := len(last.Events); n > 0 {
		phase = last.Phase
		for i, event := range next.Events {
			if event == last.Events[n-1] && (n == jobstate.MaxGangEvents || i == n-1) {
				fresh = i + 1
			}
		}
	}
	for _, event := range next.Events[fresh:] {
		if !phase.CanBecome(event.Phase) {
			w.err = fmt.Errorf("went from %s to %s", phase, event.Phase)
		}
		phase = event.Phase
		w.log = append(w.log, fmt.Sprintf("%s %s, run %d: %s", w.Now.Sub(epoch), phase, event.Run, event.Message))
	}
	if phase != next.Phase || next.Retries > *w.Job.Gang.RetryLimit {
		w.err = fmt.Errorf("phase %s with %d retries, after an event in phase %s", next.Phase, next.Retries, phase)
	}
	w.Workload.Gang = next
}

func (w *world) each(verb string, allocs []*model.Allocation, do func(*model.Allocation)) {
	var names []string
	for _, a := range allocs {
		do(a)
		names = append(names, strings.TrimPrefix(a.Name, "j.")+"@"+a.NodeID)
	}
	if len(names) > 0 {
		w.log = append(w.log, "  "+verb+" "+strings.Join(names, " "))
	}
}

func (w *world) place(slot Slot, run int) *model.Allocation {
	node := fmt.Sprint("n", len(w.nodes)+1)
	hold := &model.Hold{}
	if slot.Move {
		w.nodes[node] = &model.Node{ID: node, Name: node, Status: model.NodeReady, NodeResources: model.NodeResources{
			NodeNetworks: []*model.NodeNetwork{{Addresses: []model.NodeAddress{{Alias: model.DefaultHostNetwork, Address: node}}}},
		}}
	} else {
		node, hold.Allocs = slot.Alloc.NodeID, []string{slot.Alloc.ID}
	}
	return &model.Allocation{
		ID: fmt.Sprint(slot, len(w.Allocs)), Name: model.AllocName("j", slot.Group, slot.Index), TaskGroup: slot.Group,
		Job: w.Job, NodeID: node, NodeName: node, Hold: hold, Member: &model.GangMember{Run: run},
		DesiredStatus: model.DesiredRun, ClientStatus: model.ClientPending, AllocatedResources: &model.AllocatedResources{},
	}
}

// report changes the allocations that nodes know of and that have not ended.
func (w *world) report(change func(*model.Allocation)) {
	for _, a := range w.Allocs {
		if a.Hold == nil && !a.Ended() {
			change(a)
		}
	}
}

func start(a *model.Allocation) { a.ClientStatus = model.ClientRunning }

func finishStopping(a *model.Allocation) {
	if a.Stopping() {
		a.ClientStatus, a.Interrupted = model.ClientComplete, true
	}
}

func exit(a *model.Allocation, code int) {
	a.ClientStatus = model.ClientComplete
	if code != 0 {
		a.ClientStatus = model.ClientFailed
	}
	a.TaskStates = map[string]*model.TaskState{"main": {Failed: code != 0, Events: []*model.TaskEvent{{Type: model.EventTerminated, ExitCode: code}}}}
}

func (w *world) down(node string) {
	w.nodes[node].Status = model.NodeDown
	for _, a := range w.Allocs {
		if a.NodeID == node && !a.Ended() {
			a.ClientStatus, a.DesiredStatus = model.ClientLost, model.DesiredStop
		}
	}
}

// wait lets time pass, stepping only when the gang asked to be woken.
func (w *world) wait(d time.Duration) {
	end := w.Now.Add(d)
	for w.err == nil && !w.wake.IsZero() && !w.wake.After(end) {
		if w.wake.Before(w.Now) {
			w.err = errors.New("asked to be woken in the past")
		}
		w.Now = w.wake
		w.settle()
	}
	w.Now = end
}
