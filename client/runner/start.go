package runner

import (
	"context"
	"errors"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/client/vault"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// startError is why a task did not start.
type startError struct {
	error
	kind model.TaskEventType
	// permanent errors are not worth another attempt on this node.
	permanent bool
}

// newStartError gives err its kind of event, unless a hook has already given it one.
func newStartError(kind model.TaskEventType, err error) *startError {
	if own, named := errors.AsType[*startError](err); named {
		return own
	}
	return &startError{error: err, kind: kind, permanent: errors.Is(err, driver.ErrInvalid) || errors.Is(err, allocdir.ErrForbidden)}
}

// runSetup is one run of a task, as the hooks put it together.
type runSetup struct {
	// record is the allocation, and spec the task, as they were when the setup began.
	record *state.Alloc
	spec   *model.Task
	// task is what the driver will be given. Its Config and Env are filled in after the last hook.
	task *driver.Task
	// defaults are variables that the job may override, and env those that it may not.
	defaults, env map[string]string
	// secret is the job's secret environment. The agent stores it nowhere.
	secret map[string]string
	// owner is whom the files that the agent puts in place for the task belong to.
	owner allocdir.Owner
	// vault is the task's Vault token, if it has one.
	vault *vault.Token
	// consulToken is empty for a task that uses the agent's.
	consulToken string
}

func (t *task) newRunSetup() *runSetup {
	a, record, node := t.alloc, t.alloc.snapshot(), t.alloc.host.Node()
	alloc := record.Alloc
	spec := alloc.Group().Task(t.name)
	held := model.Value(alloc.AllocatedResources.Tasks[t.name])
	task := &driver.Task{
		ID: uuid.NewString(), AllocID: a.ID, Namespace: alloc.Namespace, JobID: alloc.JobID, JobName: alloc.Job.Name,
		Group: alloc.TaskGroup, Name: t.name, NodeID: node.ID, NodeName: node.Name, User: spec.User,
		KillSignal: spec.KillSignal, KillTimeout: min(model.Value(spec.KillTimeout), node.KillTimeoutLimit(alloc.Job.Type)),
		AllocDir: a.Dir.Path(allocdir.Shared), Dir: a.Dir.Path(t.name),
		Resources: driver.Resources{
			CPUShares: held.CPU.Shares, NodeCPUShares: node.NodeResources.CPU.Shares, Cores: held.CPU.ReservedCores,
			MemoryMB: held.Memory.MemoryMB, MemoryMaxMB: held.Memory.MemoryMaxMB,
		},
		Ports: alloc.AllocatedResources.Shared.Ports, Network: record.Network,
	}
	if logs := model.Value(spec.LogConfig); !logs.Disabled {
		task.Logs = driver.Logs{
			Dir: a.Dir.Path(allocdir.Logs), MaxFiles: model.Value(logs.MaxFiles), MaxFileBytes: int64(model.Value(logs.MaxFileSizeMB)) << 20,
		}
	}
	return &runSetup{record: record, spec: spec, task: task, owner: allocdir.Agent, defaults: map[string]string{}, env: map[string]string{}}
}

// start sets a run up and starts it. It gives up when the task is no longer wanted.
func (t *task) start(ctx, wanted context.Context, hooks taskHooks) (handle driver.Handle, _ *startError) {
	a, run := t.alloc, t.newRunSetup()
	if run.record.Tasks[t.name].State.Restarts == 0 {
		t.tell(model.EventSetup, "Building Task Directory")
	}
	if err := hooks.setUp(ctx, wanted, run); err != nil {
		return handle, newStartError(model.EventSetupFailure, err)
	}
	env := t.runEnv(run)
	if env.Err != nil {
		return handle, &startError{error: env.Err, kind: model.EventFailedValidation, permanent: true}
	}
	run.task.Config, run.task.Env = env.ExpandConfig(run.spec.Config), env.Vars
	if len(run.secret) > 0 { // the config gets none of it, since a driver's errors quote that in events
		run.task.Env = t.envWithSecret(run, run.secret).Vars
	}

	a.change(func() { t.record.Handle = &driver.Handle{ID: run.task.ID} })
	if err := a.host.Store.Flush(wanted); err != nil {
		return handle, newStartError(model.EventSetupFailure, err)
	}
	handle, err := t.driver.Start(wanted, run.task, func(message string) { t.tell(model.EventDriver, message) })
	if err != nil {
		if wanted.Err() == nil {
			a.host.Logger.Error("a task failed to start", "alloc", a.ID, "task", t.name, "error", err)
		}
		return handle, newStartError(model.EventDriverFailure, err)
	}
	a.change(func() { t.started(handle) })
	if len(handle.State) > 0 {
		t.save(ctx)
	}
	return handle, nil
}

// runEnv is the environment that the task will see, as far as the hooks have come, without the secret one.
func (t *task) runEnv(run *runSetup) *taskenv.Env { return t.envWithSecret(run, nil) }

func (t *task) envWithSecret(run *runSetup, secret map[string]string) *taskenv.Env {
	in := t.envInput(run.record, t.driver.Capabilities().Isolation)
	in.Secret, in.Defaults, in.Extra = secret, run.defaults, run.env
	return taskenv.New(in)
}

// env builds the task's environment without what hooks add. With IsolationNone its paths are the host's.
func (t *task) env(record *state.Alloc, isolation driver.Isolation) *taskenv.Env {
	return taskenv.New(t.envInput(record, isolation))
}

func (t *task) envInput(record *state.Alloc, isolation driver.Isolation) taskenv.Input {
	inherited := t.inherited.Load()
	switch {
	case inherited != nil:
	case record.Alloc.Job.Confined(): // its account could not be looked up, which must not show it the agent's variables
		inherited = new(map[string]string)
	default:
		inherited = &t.alloc.host.Env
	}
	return taskenv.Input{
		Node: t.alloc.host.Node(), Alloc: record.Alloc, Task: record.Alloc.Group().Task(t.name),
		Dir: t.alloc.Dir, Isolation: isolation, Address: model.Value(record.NetworkStatus).Address,
		Host: *inherited,
	}
}

func (a *Alloc) groupEnv(alloc *model.Allocation) *taskenv.Env {
	return taskenv.New(taskenv.Input{Node: a.host.Node(), Alloc: alloc})
}
