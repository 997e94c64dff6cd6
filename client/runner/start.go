package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/google/uuid"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/internal/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// startError is why a task did not start.
type startError struct {
	error
	kind model.TaskEventType
	// permanent errors are not worth another attempt on this node.
	permanent bool
}

// newStartError returns nil for a nil err.
func newStartError(kind model.TaskEventType, err error) *startError {
	if err == nil {
		return nil
	}
	return &startError{err, kind, errors.Is(err, driver.ErrInvalid) || errors.Is(err, allocdir.ErrForbidden)}
}

// start prepares a run and starts it. It gives up when the task is no longer wanted.
func (t *task) start(ctx, wanted context.Context) (handle driver.Handle, _ *startError) {
	a := t.alloc
	run, failure := t.prepare(ctx, wanted)
	if failure != nil {
		return handle, failure
	}
	a.change(func() { t.record.Handle = &driver.Handle{ID: run.ID} })
	if err := a.host.Store.Flush(wanted); err != nil {
		return handle, newStartError(model.EventSetupFailure, err)
	}
	handle, err := t.driver.Start(wanted, run, func(message string) { t.tell(model.EventDriver, message) })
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

// prepare puts the task's files in place, and describes the run to its driver.
func (t *task) prepare(ctx, wanted context.Context) (*driver.Task, *startError) {
	a := t.alloc
	record := a.snapshot()
	spec := record.Alloc.Group().Task(t.name)
	if err := t.validate(record.Alloc.Group(), spec); err != nil {
		return nil, &startError{err, model.EventFailedValidation, true}
	}
	if record.Tasks[t.name].State.Restarts == 0 {
		t.tell(model.EventSetup, "Building Task Directory")
	}
	if !record.Tasks[t.name].Downloaded {
		if failure := t.download(wanted, record, spec); failure != nil {
			return nil, failure
		}
	}
	if err := a.writeHosts(); err != nil {
		return nil, newStartError(model.EventSetupFailure, err)
	}
	if err := t.fetchIdentity(wanted, spec); err != nil {
		return nil, newStartError(model.EventSetupFailure, err)
	}
	if err := t.awaitVault(ctx, wanted, spec); err != nil {
		return nil, newStartError(model.EventSetupFailure, err)
	}
	extra, err := t.renderTemplates(ctx, wanted, spec)
	if err != nil {
		return nil, &startError{err, model.EventTemplate, true}
	}
	run, err := t.describe(wanted, record, spec, extra)
	return run, newStartError(model.EventSetupFailure, err)
}

func (t *task) validate(group *model.TaskGroup, spec *model.Task) error {
	host := t.alloc.host
	switch {
	case t.driver == nil:
		return fmt.Errorf("this node has no driver %q", spec.Driver)
	case slices.Contains(host.DeniedUsers[spec.Driver], spec.User):
		return fmt.Errorf("running as user %q is disallowed by the client's user.denylist", spec.User)
	case len(spec.VolumeMounts) > 0 && !t.driver.Capabilities().Mounts:
		return fmt.Errorf("the driver %q cannot mount volumes", spec.Driver)
	}
	for _, service := range slices.Concat(group.Services, spec.Services) {
		if host.Services[service.Provider] == nil {
			return fmt.Errorf("service %q: this node has no service provider %q", service.Name, service.Provider)
		}
	}
	return nil
}

func (t *task) download(ctx context.Context, record *state.Alloc, spec *model.Task) *startError {
	a := t.alloc
	if spec.DispatchPayload != nil && spec.DispatchPayload.File != "" && record.Alloc.Job.Dispatched {
		name, err := a.Dir.Resolve(t.name, filepath.Join(allocdir.Local, spec.DispatchPayload.File))
		if err == nil {
			err = a.Dir.WriteFile(name, record.Alloc.Job.Payload, 0o755, allocdir.Agent)
		}
		if err != nil {
			return newStartError(model.EventSetupFailure, fmt.Errorf("writing the dispatch payload: %w", err))
		}
	}
	if len(spec.Artifacts) > 0 {
		t.tell(model.EventDownloading, "Client is downloading artifacts")
		env := t.env(record, driver.IsolationNone, nil)
		for _, artifact := range spec.Artifacts {
			if err := a.host.Artifacts.Fetch(ctx, a.Dir, t.name, artifact, env); err != nil {
				return newStartError(model.EventDownloadFailed, err)
			}
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	t.record.Downloaded = true
	return nil
}

// fetchIdentity gets the task's own API token, if the job asks for it.
func (t *task) fetchIdentity(ctx context.Context, spec *model.Task) error {
	identity := model.Value(spec.Identity)
	if !identity.Env && !identity.File {
		return nil
	}
	for retry := new(pace.Backoff); t.token == ""; {
		reply, err := nodeproto.SignIdentity.Call(ctx, t.alloc.host.Servers, &nodeproto.TaskQuery{AllocID: t.alloc.ID, Task: t.name})
		if err == nil {
			t.token = reply.Token
			break
		}
		if nodeproto.Refused(err) || !retry.Wait(ctx) {
			return fmt.Errorf("getting the task's identity: %w", err)
		}
	}
	if !identity.File {
		return nil
	}
	return t.alloc.Dir.WriteFile(filepath.Join(t.name, allocdir.Secrets, "nomad_token"), []byte(t.token), 0o644, allocdir.Agent)
}

// env builds the task's environment. With IsolationNone its paths are the host's.
func (t *task) env(record *state.Alloc, isolation driver.Isolation, extra map[string]string) *taskenv.Env {
	return taskenv.New(taskenv.Input{
		Node: t.alloc.host.Node(), Alloc: record.Alloc, Task: record.Alloc.Group().Task(t.name),
		Dir: t.alloc.Dir, Isolation: isolation, Address: model.Value(record.NetworkStatus).Address,
		Host: t.alloc.host.Env, Extra: extra,
	})
}

func (a *Alloc) groupEnv(alloc *model.Allocation) *taskenv.Env {
	return taskenv.New(taskenv.Input{Node: a.host.Node(), Alloc: alloc})
}

func (t *task) describe(ctx context.Context, record *state.Alloc, spec *model.Task, extra map[string]string) (*driver.Task, error) {
	a, alloc, node := t.alloc, record.Alloc, t.alloc.host.Node()
	held := model.Value(alloc.AllocatedResources.Tasks[t.name])
	isolation := t.driver.Capabilities().Isolation

	devices, err := a.host.Devices.Reserve(ctx, held.Devices)
	if err != nil {
		return nil, err
	}
	maps.Copy(extra, devices.Env)
	maps.Copy(extra, vaultEnv(spec, t.vault))
	if model.Value(spec.Identity).Env {
		extra["NOMAD_TOKEN"] = t.token
	}
	env := t.env(record, isolation, extra)

	run := &driver.Task{
		ID: uuid.NewString(), AllocID: a.ID, Namespace: alloc.Namespace, JobID: alloc.JobID, JobName: alloc.Job.Name,
		Group: alloc.TaskGroup, Name: t.name, NodeID: node.ID, NodeName: node.Name,
		Config: env.ExpandConfig(spec.Config), User: spec.User, Env: env.Vars,
		AllocDir: a.Dir.Path(allocdir.Shared), Dir: a.Dir.Path(t.name),
		Resources: driver.Resources{
			CPUShares: held.CPU.Shares, NodeCPUShares: node.NodeResources.CPU.Shares, Cores: held.CPU.ReservedCores,
			MemoryMB: held.Memory.MemoryMB, MemoryMaxMB: held.Memory.MemoryMaxMB,
		},
		Ports: alloc.AllocatedResources.Shared.Ports, Network: record.Network,
	}
	if logs := model.Value(spec.LogConfig); !logs.Disabled {
		run.Logs = driver.Logs{
			Dir: a.Dir.Path(allocdir.Logs), MaxFiles: model.Value(logs.MaxFiles), MaxFileBytes: int64(model.Value(logs.MaxFileSizeMB)) << 20,
		}
	}
	if networks := alloc.Group().Networks; len(networks) > 0 && networks[0].DNS != nil {
		dns := networks[0].DNS
		run.DNS = &model.DNSConfig{Servers: env.ExpandAll(dns.Servers), Searches: env.ExpandAll(dns.Searches), Options: env.ExpandAll(dns.Options)}
	}
	if run.Mounts, err = volumeMounts(node, alloc, spec, env); err != nil {
		return nil, err
	}
	if isolation != driver.IsolationNone {
		run.Mounts, run.Devices = append(run.Mounts, devices.Mounts...), devices.Devices
	}
	return run, nil
}

func volumeMounts(node *model.Node, alloc *model.Allocation, spec *model.Task, env *taskenv.Env) (mounts []driver.Mount, _ error) {
	for _, mount := range spec.VolumeMounts {
		request := model.Value(alloc.Group().Volumes[env.Expand(mount.Volume)])
		source := request.Source
		if request.PerAlloc {
			source += fmt.Sprintf("[%d]", alloc.Index())
		}
		volume := node.HostVolumes[source]
		if volume == nil {
			return nil, fmt.Errorf("%w: volume %q: this node has no host volume %q", driver.ErrInvalid, mount.Volume, source)
		}
		destination := env.Expand(mount.Destination)
		if !filepath.IsLocal(filepath.Join(".", destination)) {
			return nil, fmt.Errorf("%w: volume %q would be mounted outside the task, at %q", allocdir.ErrForbidden, mount.Volume, destination)
		}
		mounts = append(mounts, driver.Mount{
			HostPath: volume.Path, TaskPath: filepath.Join("/", destination),
			ReadOnly: volume.ReadOnly || request.ReadOnly || mount.ReadOnly, Propagation: mount.PropagationMode,
		})
	}
	return mounts, nil
}
