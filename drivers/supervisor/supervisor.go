//go:build linux

package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// supervisor is the table of tasks, and the [driver.Controller] over it.
type supervisor struct {
	dir  string
	boot string
	log  hclog.Logger

	// uses counts connected agents and running tasks.
	uses atomic.Int64

	mu    sync.Mutex
	tasks map[string]*task
	// fenced is true once a task has reserved cores.
	fenced bool
}

// open takes over the tasks that an earlier supervisor of the folder left.
func open(dir string, log hclog.Logger) (*supervisor, error) {
	boot, err := bootID()
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"tasks", "statuses", "cursors", "fifos", "containers", "empty"} {
		if err := os.MkdirAll(filepath.Join(dir, name), 0o700); err != nil {
			return nil, err
		}
	}
	entries, err := os.ReadDir(filepath.Join(dir, "tasks"))
	if err != nil {
		return nil, err
	}
	s := &supervisor{dir: dir, boot: boot, log: log, tasks: map[string]*task{}}
	s.use(+1) // until the agent that launched us connects
	for _, entry := range entries {
		t, _ := s.add(entry.Name())
		t.adopt()
	}
	return s, nil
}

// use changes the count of reasons to stay, and exits when none is left.
func (s *supervisor) use(delta int) {
	if s.uses.Add(int64(delta)) == 0 {
		os.Exit(0)
	}
}

// add returns the task of this ID, and whether it is new. A new one must be made ready.
func (s *supervisor) add(id string) (t *task, added bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t = s.tasks[id]; t != nil {
		return t, false
	}
	t = &task{supervisor: s, id: id, ready: make(chan struct{}), ended: make(chan struct{})}
	s.tasks[id] = t
	return t, true
}

func (s *supervisor) remove(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.tasks, id)
}

// launch is harmless to repeat, as an agent does that lost its connection.
func (s *supervisor) launch(spec *Spec) error {
	if err := checkID(spec.ID); err != nil {
		return err
	}
	t, added := s.add(spec.ID)
	if added {
		t.launch(spec)
	}
	<-t.ready
	return t.failure
}

func (s *supervisor) find(h driver.Handle) (*task, error) {
	s.mu.Lock()
	t := s.tasks[h.ID]
	s.mu.Unlock()
	if t != nil {
		<-t.ready
		if t.failure == nil {
			return t, nil
		}
	}
	return nil, fmt.Errorf("%w: %s", driver.ErrNotFound, h.ID)
}

func (s *supervisor) findRunning(h driver.Handle) (*task, error) {
	t, err := s.find(h)
	if err == nil && !t.running() {
		return nil, driver.ErrNotRunning
	}
	return t, err
}

func (s *supervisor) Recover(_ context.Context, h driver.Handle) error {
	_, err := s.find(h)
	return err
}

func (s *supervisor) Wait(ctx context.Context, h driver.Handle) (driver.Exit, error) {
	t, err := s.find(h)
	if err != nil {
		return driver.Exit{}, err
	}
	t.waiters.Add(1)
	defer t.waiters.Add(-1)
	select {
	case <-t.ended:
		return t.exit, nil
	case <-ctx.Done():
		return driver.Exit{}, ctx.Err()
	}
}

func (s *supervisor) Stop(ctx context.Context, h driver.Handle, signal string, timeout time.Duration) error {
	t, err := s.find(h)
	if err != nil {
		return err
	}
	number, err := ParseSignal(cmp.Or(signal, "SIGINT"))
	if err != nil {
		// The task must stop all the same.
		s.log.Warn("stopping with SIGINT instead", "task", h.ID, "error", err)
		number = syscall.SIGINT
	}
	if t.running() {
		_ = t.main.signal(number) // fails only if it has just ended
		defer time.AfterFunc(timeout, t.kill).Stop()
	}
	_, err = s.Wait(ctx, h)
	return err
}

func (s *supervisor) Signal(_ context.Context, h driver.Handle, signal string) error {
	t, err := s.findRunning(h)
	if err != nil {
		return err
	}
	number, err := ParseSignal(signal)
	if err != nil {
		return err
	}
	return t.main.signal(number)
}

func (s *supervisor) Stats(_ context.Context, h driver.Handle) (driver.Usage, error) {
	t, err := s.findRunning(h)
	if err != nil {
		return driver.Usage{}, err
	}
	usage, err := t.sandbox.usage()
	if !t.running() { // it ended under the reading, which is then void
		return driver.Usage{}, driver.ErrNotRunning
	}
	usage.At = time.Now()
	return usage, err
}

func (s *supervisor) Exec(ctx context.Context, h driver.Handle, cmd driver.Command) (int, error) {
	t, err := s.findRunning(h)
	if err != nil {
		return 0, err
	}
	if cmd.Resumable {
		return 0, t.sessions.Serve(ctx, cmd, t.exec)
	}
	return t.exec(ctx, cmd)
}

func (t *task) exec(ctx context.Context, cmd driver.Command) (int, error) {
	if t.envLost != nil {
		return 0, fmt.Errorf("the task's environment is lost, so restart the task to run commands in it: %w", t.envLost)
	}
	if cmd.Lasting {
		return t.attachTerminal(ctx, cmd)
	}
	return runCommand(ctx, t.sandbox, cmd)
}

func (s *supervisor) Destroy(ctx context.Context, h driver.Handle) error {
	t, err := s.find(h)
	if err != nil {
		return nil
	}
	t.kill()
	if _, err := s.Wait(ctx, h); err != nil && !errors.Is(err, driver.ErrNotFound) {
		return err
	}
	s.remove(h.ID)
	return t.removeFiles()
}
