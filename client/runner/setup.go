package runner

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/network"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/internal/nodeproto"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// setUp makes what the tasks share. After a restart it makes only what is missing.
func (a *Alloc) setUp(ctx context.Context) error {
	// A stop cuts the waiting short, but not the rest, which poststop tasks need too.
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	a.mu.Lock()
	a.cancelSetup = cancel
	record := *a.record
	a.mu.Unlock()

	if err := a.Dir.Build(a.taskNames()); err != nil {
		return fmt.Errorf("building the allocation's folder: %w", err)
	}
	for _, spec := range record.Alloc.Group().Tasks {
		if getsSecrets(spec) {
			if err := a.Dir.MountSecrets(spec.Name); err != nil {
				return err
			}
		}
	}
	if record.Alloc.PreviousAllocation != "" && !record.Inherited && record.Phase == state.Active {
		if err := a.inherit(waiting, record.Alloc); err != nil && waiting.Err() == nil {
			a.host.Logger.Warn("starting without the previous allocation's data", "alloc", a.ID, "error", err)
			a.tellAll(model.EventSetup, "Starting without the previous allocation's data: "+err.Error())
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		a.change(func() { a.record.Inherited = true })
	}
	return a.setUpNetwork(ctx, &record)
}

// getsSecrets reports whether the agent may write secrets for the task. Only then is
// its secrets folder worth a mount, each of which slows the start of every container.
func getsSecrets(spec *model.Task) bool {
	return len(spec.Templates) > 0 || spec.Vault != nil || spec.Identity != nil && spec.Identity.File
}

func (a *Alloc) taskNames() (names []string) {
	for _, t := range a.tasks {
		names = append(names, t.name)
	}
	return names
}

func (a *Alloc) tellAll(kind model.TaskEventType, message string) {
	a.change(func() {
		for _, t := range a.tasks {
			t.add(newEvent(kind, message))
		}
	})
}

// inherit waits for the allocation that this one replaces, and takes over its data.
func (a *Alloc) inherit(ctx context.Context, alloc *model.Allocation) error {
	disk := model.Value(alloc.Group().EphemeralDisk)
	if previous := a.host.Local(alloc.PreviousAllocation); previous != nil && (disk.Sticky || disk.Migrate) {
		select {
		case <-previous.ended:
			return a.Dir.Inherit(previous.Dir, a.taskNames())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if !disk.Migrate {
		return nil
	}

	a.tellAll(model.EventSetup, "Waiting for the previous allocation's data")
	for retry := new(pace.Backoff); ; {
		previous, err := nodeproto.AwaitPrevious.Call(ctx, a.host.Servers, &nodeproto.PreviousRequest{AllocID: a.ID})
		if err == nil && !previous.Reachable {
			return errors.New("its node cannot be reached")
		}
		if err == nil && previous.Ended {
			break
		}
		if !retry.Wait(ctx) {
			return ctx.Err()
		}
	}
	data, err := a.host.Servers.PreviousData(ctx, a.ID)
	if err != nil {
		return err
	}
	defer data.Close()
	return a.Dir.Import(data, a.taskNames())
}

// Export writes the data that a migrating disk takes to another node.
func (a *Alloc) Export(w io.Writer) error { return a.Dir.Export(w, a.taskNames()) }

func (a *Alloc) networkRequest(alloc *model.Allocation) (request network.Request, isolated bool) {
	networks := alloc.Group().Networks
	if len(networks) == 0 || networks[0].Mode == "" || networks[0].Mode == network.ModeHost {
		return request, false
	}
	request = network.Request{
		AllocID: a.ID, Mode: networks[0].Mode, Ports: alloc.AllocatedResources.Shared.Ports,
		Hostname: a.groupEnv(alloc).Expand(networks[0].Hostname),
	}
	for _, t := range a.tasks {
		if owner, owns := t.driver.(driver.NetworkOwner); owns {
			request.Owner = owner
		}
	}
	return request, true
}

func (a *Alloc) setUpNetwork(ctx context.Context, record *state.Alloc) error {
	request, isolated := a.networkRequest(record.Alloc)
	if !isolated || record.Network != nil && network.Exists(record.Network) {
		return nil
	}
	// The record comes first, so that a restarted agent removes what this leaves behind.
	a.host.Store.Put(a.ID, a.snapshot)
	if err := a.host.Store.Flush(ctx); err != nil {
		return err
	}
	namespace, status, err := a.host.Networks.Create(ctx, request)
	if err != nil {
		return fmt.Errorf("setting up the %s network: %w", request.Mode, err)
	}
	a.change(func() { a.record.Network, a.record.NetworkStatus = namespace, status })
	return nil
}

// tearDown frees what the tasks shared. The folder stays, for its logs.
func (a *Alloc) tearDown(ctx context.Context) {
	record := a.snapshot()
	var err error
	for _, t := range a.tasks {
		err = errors.Join(err, t.destroy(ctx))
		if getsSecrets(record.Alloc.Group().Task(t.name)) {
			err = errors.Join(err, a.Dir.UnmountSecrets(t.name))
		}
	}
	if request, isolated := a.networkRequest(record.Alloc); isolated {
		err = errors.Join(err, a.host.Networks.Destroy(ctx, request, record.Network))
	}
	if err != nil && ctx.Err() == nil {
		a.host.Logger.Warn("cleaning up after an allocation", "alloc", a.ID, "error", err)
	}
}
