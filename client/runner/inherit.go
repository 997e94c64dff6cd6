package runner

import (
	"context"
	"errors"
	"io"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// inheritData gives a sticky or migrating disk its data, once. Without the data the allocation still starts.
func (a *Alloc) inheritData(ctx, wanted context.Context) error {
	record := a.snapshot()
	if record.Alloc.PreviousAllocation == "" || record.Inherited || record.Phase != state.Active {
		return nil
	}
	if err := a.inherit(wanted, record.Alloc); err != nil && wanted.Err() == nil {
		a.host.Logger.Warn("starting without the previous allocation's data", "alloc", a.ID, "error", err)
		a.tellAll(model.EventSetup, "Starting without the previous allocation's data: "+err.Error())
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	a.change(func() { a.record.Inherited = true })
	return nil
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
func (a *Alloc) Export(w io.Writer) error {
	return a.Dir.As(runas.Of(a.Spec())).Export(w, a.taskNames())
}
