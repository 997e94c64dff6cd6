package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// The errors of requests that name the wrong task.
var (
	ErrUnknownTask = errors.New("unknown task")
	ErrNotRunning  = driver.ErrNotRunning
)

var errEnding = fmt.Errorf("the allocation is stopping or has ended: %w", ErrNotRunning)

func (a *Alloc) task(name string) (*task, error) {
	for _, t := range a.tasks {
		if t.name == name {
			return t, nil
		}
	}
	return nil, fmt.Errorf("%w %q: the allocation has %q", ErrUnknownTask, name, a.taskNames())
}

// handle returns the task's current run.
func (t *task) handle() (driver.Handle, error) {
	t.alloc.mu.Lock()
	defer t.alloc.mu.Unlock()
	if !t.attached {
		return driver.Handle{}, fmt.Errorf("%q: %w", t.name, ErrNotRunning)
	}
	return *t.record.Handle, nil
}

// awaitHandle is handle, but waits for a run that is being started, which for an image can take minutes.
func (t *task) awaitHandle(ctx context.Context) (driver.Handle, error) {
	handle, err := t.handle()
	for retry := new(pace.Backoff); err != nil && t.alloc.snapshot().Tasks[t.name].Handle != nil && retry.Wait(ctx); {
		handle, err = t.handle()
	}
	return handle, err
}

// chosen returns the task of that name, or without a name those that run.
func (a *Alloc) chosen(name string) (tasks []*task, _ error) {
	if name != "" {
		t, err := a.task(name)
		if err == nil {
			_, err = t.handle()
		}
		return []*task{t}, err
	}
	for _, t := range a.tasks {
		if _, err := t.handle(); err == nil {
			tasks = append(tasks, t)
		}
	}
	if len(tasks) == 0 {
		return nil, ErrNotRunning
	}
	return tasks, nil
}

// Signal signals a task, or without a name every one that runs.
func (a *Alloc) Signal(ctx context.Context, name, signal string) error {
	tasks, err := a.chosen(name)
	if err != nil {
		return err
	}
	for _, t := range tasks {
		err = errors.Join(err, t.signal(ctx, signal, "User requested it"))
	}
	return err
}

func (t *task) signal(ctx context.Context, signal, reason string) error {
	handle, err := t.handle()
	if err != nil {
		return err
	}
	if err := t.driver.Signal(ctx, handle, signal); err != nil {
		return fmt.Errorf("sending %s to task %q: %w", signal, t.name, err)
	}
	t.tell(model.EventSignaling, fmt.Sprintf("Task being sent signal %s: %s", signal, reason))
	return nil
}

// Restart restarts a task, or without a name every one that runs. It does not count against the policy.
func (a *Alloc) Restart(name string) error {
	tasks, err := a.chosen(name)
	if err != nil {
		return err
	}
	a.change(func() {
		if a.record.Phase != state.Active {
			err = errEnding
			return
		}
		for _, t := range tasks {
			if t.up() {
				t.requestRestart(restartAsked, "User requested task to restart")
			}
		}
	})
	return err
}

// RestartAll goes through the whole lifecycle again, tasks that have finished included.
func (a *Alloc) RestartAll() (err error) {
	const reason = "User requested all tasks to restart"
	err = errEnding
	a.change(func() {
		if a.record.Phase != state.Active {
			return
		}
		err = nil
		for _, t := range a.tasks {
			switch {
			case t.dead():
				t.add(newEvent(model.EventRestartSignaled, reason))
				t.record.State.State = model.TaskPending
				t.countRestart(0)
			case t.active:
				t.requestRestart(restartInOrder, reason)
			}
		}
	})
	return err
}

// Exec runs a command inside a task, and returns its exit code.
func (a *Alloc) Exec(ctx context.Context, name string, command driver.Command) (int, error) {
	t, err := a.task(name)
	if err != nil {
		return 0, err
	}
	handle, err := t.handle()
	if err != nil {
		return 0, err
	}
	return t.driver.Exec(ctx, handle, command)
}

// Resume serves one connection to a resumable command, which may be the one that starts it.
func (a *Alloc) Resume(ctx context.Context, name string, conn driver.Command) error {
	t, err := a.task(name)
	if err != nil {
		return err
	}
	handle, err := t.awaitHandle(ctx) // an agent that has just started may not have found the task yet
	if err != nil {
		return err
	}
	run := func(ctx context.Context, cmd driver.Command) (int, error) { return t.driver.Exec(ctx, handle, cmd) }
	if !t.driver.Capabilities().Resumes {
		return t.sessions.Serve(ctx, conn, run)
	}
	conn.Resumable = true
	_, err = run(ctx, conn)
	return err
}

// Usage reads the counters of the tasks that run. One that ends meanwhile is left out.
func (a *Alloc) Usage(ctx context.Context) (map[string]driver.Usage, error) {
	all := map[string]driver.Usage{}
	for _, t := range a.tasks {
		handle, err := t.handle()
		if err != nil {
			continue
		}
		switch usage, err := t.driver.Stats(ctx, handle); {
		case err == nil:
			all[t.name] = usage
		case !errors.Is(err, driver.ErrNotRunning) && !errors.Is(err, driver.ErrNotFound):
			return nil, fmt.Errorf("measuring task %q: %w", t.name, err)
		}
	}
	return all, nil
}
