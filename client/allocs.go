package client

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/runner"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// maxReports keeps a request small after an outage, when thousands may be waiting.
const maxReports = 256

// entry is an allocation that the node has.
type entry struct {
	*runner.Alloc
	// reported is set once the servers have its last status, and forgotten once they have collected it.
	reported, forgotten atomic.Bool
	// lastUsage is the latest reading that somebody asked for, or nil.
	lastUsage atomic.Pointer[usageReading]
}

func (e *entry) ended() bool {
	select {
	case <-e.Ended():
		return true
	default:
		return false
	}
}

func (c *Client) entry(id string) *entry {
	c.allocsMu.Lock()
	defer c.allocsMu.Unlock()
	return c.allocs[id]
}

func (c *Client) entries() []*entry {
	c.allocsMu.Lock()
	defer c.allocsMu.Unlock()
	return slices.Collect(maps.Values(c.allocs))
}

func (c *Client) alloc(id string) *runner.Alloc {
	if e := c.entry(id); e != nil {
		return e.Alloc
	}
	return nil
}

// HasAlloc reports whether the allocation is on this node.
func (c *Client) HasAlloc(id string) bool { return c.entry(id) != nil }

func (c *Client) awaitRegistration(ctx context.Context) bool {
	select {
	case <-c.registered:
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *Client) receive(work context.Context, alloc *model.Allocation) {
	if e := c.entry(alloc.ID); e != nil {
		e.Update(alloc)
		if !alloc.Ended() && e.ended() { // the servers dropped its last report, or have forgotten it
			c.report(e.Alloc, true)
		}
		return
	}
	if alloc.Ended() {
		return
	}
	if alloc.Job == nil || alloc.Group() == nil || alloc.AllocatedResources == nil {
		c.logger.Error("the servers sent an allocation without its group or resources", "alloc", alloc.ID)
		return
	}
	e := &entry{Alloc: runner.New(c.host, alloc)}
	if !alloc.Live() {
		e.Kill("The allocation was stopped before it started")
	}
	c.allocsMu.Lock()
	c.allocs[alloc.ID] = e
	crowded := len(c.allocs) > c.cfg.GCMaxAllocs
	c.allocsMu.Unlock()
	c.runners.Go(func() { e.Run(work) })
	if crowded {
		pace.Wake(c.crowded)
	}
}

func (c *Client) report(a *runner.Alloc, urgent bool) {
	c.reports.Put(a.ID, a)
	if urgent {
		c.reports.Hurry()
	}
}

func (c *Client) sendReports(ctx context.Context, allocs map[string]*runner.Alloc) error {
	if !c.awaitRegistration(ctx) {
		return ctx.Err()
	}
	for chunk := range slices.Chunk(slices.Collect(maps.Values(allocs)), maxReports) {
		var request nodeproto.AllocUpdates
		for _, a := range chunk {
			request.Updates = append(request.Updates, a.Status())
		}
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		_, err := nodeproto.UpdateAllocs.Call(limited, c.host.Servers, &request)
		cancel()
		if err != nil {
			c.logger.Debug("reporting allocations", "error", err)
			return err
		}
		for _, update := range request.Updates {
			if e := c.entry(update.ID); e != nil && update.ClientStatus.Ended() {
				e.reported.Store(true)
			}
		}
	}
	return nil
}

// killAll ends every allocation, and waits a while for them.
func (c *Client) killAll() {
	all := c.entries()
	for _, e := range all {
		e.Kill("The development agent is shutting down")
	}
	deadline := time.After(callTimeout)
	for _, e := range all {
		select {
		case <-e.Ended():
		case <-deadline:
			return
		}
	}
}
