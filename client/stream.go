package client

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// watchAllocs follows the servers' word until ctx ends. The allocations run under work.
func (c *Client) watchAllocs(ctx, work context.Context) {
	if !c.awaitRegistration(ctx) {
		return
	}
	var retry pace.Backoff
	var warned bool
	for {
		opened, err := c.followStream(ctx, work)
		if opened {
			retry.Reset()
			warned = false
		}
		switch {
		case errors.Is(err, nodeproto.ErrUnknownNode):
			pace.Wake(c.nodeChanged) // the heartbeat registers again
		case nodeproto.StatusOf(err) == http.StatusNotFound && !warned:
			c.logger.Warn("the servers are of an older release; this node keeps its tasks, and takes no work until they are upgraded")
			warned = true
		default:
			c.logger.Debug("the stream of allocations has ended", "error", err)
		}
		if !retry.Wait(ctx) {
			return
		}
	}
}

// followStream opens one stream, and does as it says until it ends or another inventory is due.
func (c *Client) followStream(ctx, work context.Context) (opened bool, err error) {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	patience := time.AfterFunc(2*callTimeout, cancel)
	defer patience.Stop()
	asked := time.Now()
	var doubted bool
	stream, err := c.host.Servers.OpenStream(ctx, func(withHistory bool) (*nodeproto.Inventory, error) {
		doubted = withHistory
		return c.inventory(withHistory)
	})
	if err != nil {
		return false, err
	}
	defer stream.Close()
	message, err := stream.Next()
	if err != nil {
		return false, err
	}
	patience.Stop()

	watching.Go(func() {
		c.awaitInventoryDue(ctx, stream.Strays)
		cancel()
	})
	if doubted {
		c.reportEverything()
	}
	if doubted && c.streamIndex != 0 { // a restored snapshot may have a driver as unhealthy, or lack a device
		c.registrationDue.Store(true)
		pace.Wake(c.nodeChanged)
	}
	for err == nil {
		if c.mayBeGivenUp(asked) {
			return true, errOutOfTouch
		}
		c.apply(work, message)
		message, err = stream.Next()
	}
	return true, err
}

var errOutOfTouch = errors.New("the node has been out of touch, so the stream's news may be old")

// mayBeGivenUp reports whether the servers may have given the node up since it last gave its
// inventory. An agent that was frozen finds messages waiting, and must not start
// what has been placed elsewhere since.
func (c *Client) mayBeGivenUp(inventoryAt time.Time) bool {
	current := c.lease.Load()
	return (!current.valid() || current.OwesInventory) && time.Since(inventoryAt) > current.TTL
}

// inventory lists the node's allocations. No stream is open meanwhile, so none is on its way.
func (c *Client) inventory(withHistory bool) (*nodeproto.Inventory, error) {
	select {
	case <-c.inventoryDue: // this one answers it
	default:
	}
	has := &nodeproto.Inventory{Seen: max(c.streamIndex, c.lease.Load().Index)}
	listed := map[string]bool{}
	for _, e := range c.entries() {
		has.Allocs = append(has.Allocs, c.describeAlloc(e.Spec(), e.Status()))
		listed[e.ID] = true
	}
	if !withHistory {
		return has, nil
	}
	results, err := c.host.Store.Results()
	for _, result := range results {
		if !listed[result.Status.ID] {
			has.Allocs = append(has.Allocs, result)
		}
	}
	return has, err
}

// describeAlloc adds the volumes, whose claims a restore may have made the servers forget.
func (c *Client) describeAlloc(a *model.Allocation, status *inventory.AllocUpdate) *inventory.Alloc {
	described := inventory.Of(a, status)
	for _, request := range a.Group().CSIVolumes() {
		described.Volumes = append(described.Volumes, request.SourceFor(a.Index()))
		if c.host.CSI.Granted(a.ID, request.Name) {
			described.Mounts = append(described.Mounts, request.Name)
		}
	}
	return described
}

// awaitInventoryDue returns when the servers ask for an inventory, or the strays that they wait for have all ended.
func (c *Client) awaitInventoryDue(ctx context.Context, strays []string) {
	for _, id := range strays {
		e := c.entry(id)
		if e == nil {
			continue
		}
		select {
		case <-e.Ended():
		case <-c.inventoryDue:
			return
		case <-ctx.Done():
			return
		}
	}
	if len(strays) > 0 {
		return
	}
	select {
	case <-c.inventoryDue:
	case <-ctx.Done():
	}
}

// reportEverything makes up for reports that the servers dropped or have forgotten.
func (c *Client) reportEverything() {
	for _, e := range c.entries() {
		if !e.reported.Load() {
			c.report(e.Alloc, true)
		}
	}
	c.services.Resend()
}

func (c *Client) apply(work context.Context, message *nodeproto.Assignments) {
	c.streamIndex = message.Index
	// Stops go first, so that what starts finds them under way.
	if message.Full {
		c.stopUnknown(message.Allocs)
	}
	for _, alloc := range message.Allocs {
		c.receive(work, alloc)
	}
	for _, id := range message.Collected {
		if e := c.entry(id); e != nil {
			e.forgotten.Store(true)
			e.Stop(reasonUnknown)
			pace.Wake(c.crowded)
		}
	}
}

const reasonUnknown = "The servers no longer know the allocation"

// stopUnknown stops what is not in a full set. The servers may have been restored from a
// snapshot, so the tasks get their time to stop, and their files stay as any others do.
func (c *Client) stopUnknown(all []*model.Allocation) {
	known := make(map[string]bool, len(all))
	for _, alloc := range all {
		known[alloc.ID] = true
	}
	for _, e := range c.entries() {
		if !known[e.ID] && !e.ended() {
			c.logger.Warn("stopping an allocation that the servers do not know; its files stay", "alloc", e.ID, "job", e.Spec().JobID)
			e.Stop(reasonUnknown)
		}
	}
}
