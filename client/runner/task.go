package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/resume"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// maxEvents bounds a task's history, which every status report carries.
const maxEvents = 10

// restartKind says why a running task is to be restarted. Later kinds override earlier ones.
type restartKind int

const (
	noRestart restartKind = iota
	// restartUnhealthy counts against the restart policy.
	restartUnhealthy
	restartAsked
	// restartInOrder waits for the task's turn in the lifecycle again.
	restartInOrder
)

// task is one task of an allocation.
type task struct {
	alloc  *Alloc
	name   string
	driver driver.Driver // nil if the node lacks it
	// sessions has the resumable commands, if the driver does not hold them.
	sessions resume.Keeper

	// These are guarded by the allocation's lock.
	record   *state.Task
	active   bool // its goroutine runs
	attached bool // its driver is known to hold a run that has started
	stopping bool
	restart  restartKind
	// drainedAt is when the group's shutdown_delay ends for a restart of this task. Until the
	// task has started again it is not zero, and the group's services are off the list.
	drainedAt time.Time
	// interrupt wakes the goroutine to act on stopping or restart.
	interrupt context.CancelFunc

	// warnedAt is when the task was warned of the time limit that it now has, or zero.
	warnedAt time.Time

	// revised tells of a new spec of the allocation.
	revised chan struct{}
	// viewers takes those who attach to the task's terminal.
	viewers chan *viewer

	// inherited replaces the agent's environment for a task that runs as a user of its own.
	inherited atomic.Pointer[map[string]string]
}

// The methods from here to run hold the allocation's lock.

func (t *task) spec() *model.Task { return t.alloc.record.Alloc.Group().Task(t.name) }
func (t *task) dead() bool        { return t.record.State.State == model.TaskDead }

// lifecycle is the hook of the task's lifecycle block, or "" for a main task.
func (t *task) lifecycle() string { return model.Value(t.spec().Lifecycle).Hook }

// sidecar is false for a poststop task, which has nothing left to run beside. Stored jobs may ask for both.
func (t *task) sidecar() bool {
	return model.Value(t.spec().Lifecycle).Sidecar && t.lifecycle() != model.HookPoststop
}

// essential tasks are the allocation's work, which sidecars and poststop tasks only serve.
func (t *task) essential() bool { return !t.sidecar() && t.lifecycle() != model.HookPoststop }

// up reports whether the task runs and is meant to go on running.
func (t *task) up() bool { return t.attached && !t.stopping && t.restart == noRestart }

func newEvent(kind model.TaskEventType, message string) *model.TaskEvent {
	return &model.TaskEvent{Type: kind, Time: time.Now().UnixNano(), DisplayMessage: message}
}

// add makes a new list, since reports that are being sent share the old one.
func (t *task) add(event *model.TaskEvent) {
	events := t.record.State.Events
	t.record.State.Events = append(slices.Clone(events[max(0, len(events)-maxEvents+1):]), event)
}

// fail stops the task for good, as a failure.
func (t *task) fail(event *model.TaskEvent) {
	event.FailsTask, t.record.State.Failed = true, true
	t.add(event)
	t.stop(nil)
}

func (t *task) stop(cause *model.TaskEvent) {
	if t.stopping || t.dead() {
		return
	}
	t.stopping = true
	if cause != nil {
		t.add(cause)
	}
	t.wake()
}

// requestRestart leaves a poststop task alone: restarts would keep its allocation from ending.
func (t *task) requestRestart(kind restartKind, reason string) {
	if t.lifecycle() == model.HookPoststop {
		t.add(newEvent(model.EventNotRestarting, "A poststop task is not restarted: "+reason))
		return
	}
	t.restart = max(t.restart, kind)
	t.add(newEvent(model.EventRestartSignaled, reason))
	t.withdrawGroupServices()
	t.wake()
}

func (t *task) wake() {
	if t.interrupt != nil {
		t.interrupt()
	}
	t.announce()
}

// run starts the task again and again until it is dead, or must wait for its turn.
func (t *task) run(ctx context.Context) {
	hooks := t.hooks()
	var delay time.Duration
	for again := true; again; {
		result := t.attempt(ctx, hooks, delay)
		if ctx.Err() != nil {
			break
		}
		t.alloc.change(func() { delay, again = t.settle(result) })
		if err := t.destroy(ctx); err != nil && ctx.Err() == nil {
			t.alloc.host.Logger.Warn("cleaning up after a task", "alloc", t.alloc.ID, "task", t.name, "error", err)
		}
	}
	hooks.tearDown()
	t.alloc.mu.Lock()
	defer t.alloc.mu.Unlock()
	t.active = false
	t.alloc.advance()
}

// outcome is how one attempt went: an exit, a failure to start, or neither if it was called off.
type outcome struct {
	exit    *driver.Exit
	failure *startError
}

// attempt takes the task through one run: its own, or the one from before the agent restarted.
func (t *task) attempt(ctx context.Context, hooks taskHooks, delay time.Duration) outcome {
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	t.alloc.mu.Lock()
	t.interrupt = cancel
	record := *t.record
	if record.Handle != nil && !record.SignalledAt.IsZero() {
		t.restart = max(t.restart, restartAsked) // the agent restarted in the middle of stopping it
	}
	if record.Handle != nil && t.outOfOrder() {
		t.restart = restartInOrder
	}
	if t.stopping || t.restart != noRestart {
		cancel()
	}
	t.alloc.mu.Unlock()

	if record.Handle != nil {
		return t.reattach(ctx, wanted, hooks, &record)
	}
	select {
	case <-t.alloc.confirmed:
	case <-wanted.Done():
	}
	if !pace.Sleep(wanted, delay) {
		return outcome{}
	}
	handle, failure := t.start(ctx, wanted, hooks)
	switch {
	case failure == nil:
		return t.supervise(ctx, wanted, handle)
	case wanted.Err() != nil:
		return outcome{}
	}
	return outcome{failure: failure}
}

func (t *task) reattach(ctx, wanted context.Context, hooks taskHooks, record *state.Task) outcome {
	err := fmt.Errorf("its driver is no longer on this node: %w", driver.ErrNotFound)
	// A driver that is down says nothing about the task, which must not come to run twice.
	for retry := new(pace.Backoff); t.driver != nil; {
		if err = t.driver.Recover(ctx, *record.Handle); err == nil || errors.Is(err, driver.ErrNotFound) {
			break
		}
		if !retry.Failing() && ctx.Err() == nil {
			t.complain(model.EventRestoreFailed, err)
		}
		if !retry.Wait(ctx) {
			break
		}
	}
	switch {
	case err == nil:
		t.alloc.change(func() { t.started(*record.Handle) })
		if wanted.Err() == nil {
			if err := hooks.restore(ctx, wanted, t.newRunSetup()); err != nil && wanted.Err() == nil {
				t.complain(model.EventRestoreFailed, err)
			}
		}
		return t.supervise(ctx, wanted, *record.Handle)
	case record.State.State == model.TaskRunning:
		return outcome{exit: &driver.Exit{Code: -1, Lost: true, At: time.Now()}}
	}
	return outcome{} // the agent ended before the task began
}

// started holds the allocation's lock.
func (t *task) started(handle driver.Handle) {
	t.record.Handle, t.attached = &handle, true
	if s := &t.record.State; s.State != model.TaskRunning {
		previous := s.StartedAt
		s.State, s.StartedAt, s.FinishedAt = model.TaskRunning, time.Now(), time.Time{}
		if s.Restarts > 0 {
			s.FirstStartedAt = cmp.Or(s.FirstStartedAt, previous, s.StartedAt)
		}
		t.add(newEvent(model.EventStarted, "Task started by client"))
	}
	t.announce()
	t.restoreGroupServices()
}

// complain records a driver's error as an event, and in the log.
func (t *task) complain(kind model.TaskEventType, err error) {
	t.alloc.host.Logger.Error("driver error", "alloc", t.alloc.ID, "task", t.name, "error", err)
	t.tell(kind, err.Error())
}

func (t *task) tell(kind model.TaskEventType, message string) {
	t.alloc.change(func() { t.add(newEvent(kind, message)) })
}

// save waits for the disk. A full one must not keep a task from being stopped or cleaned up.
func (t *task) save(ctx context.Context) {
	if err := t.alloc.host.Store.Flush(ctx); err != nil && ctx.Err() == nil {
		t.alloc.host.Logger.Error("a task's state is not on disk", "alloc", t.alloc.ID, "task", t.name, "error", err)
	}
}

// destroy has the driver forget the run that ended, once its end is on disk.
func (t *task) destroy(ctx context.Context) error {
	t.alloc.mu.Lock()
	spent := t.record.Spent
	t.alloc.mu.Unlock()
	if spent == nil || t.driver == nil {
		return nil
	}
	t.save(ctx)
	if err := t.driver.Destroy(ctx, *spent); err != nil {
		return err
	}
	t.alloc.mu.Lock()
	defer t.alloc.mu.Unlock()
	t.record.Spent = nil
	return nil
}
