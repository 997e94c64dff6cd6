//go:build linux

package client

import (
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

func TestANodeWhoseLeaseHasLapsedGivesItsInventoryBeforeItStartsAnything(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.await(r.run(model.JobBatch, r.task("main", "true", "")), model.ClientComplete)
	var before int
	r.edit(func() { before = r.inventories })

	// So it is when a frozen agent wakes: its stream is open, and its last heartbeat long ago.
	r.lease.Store(&lease{Lease: nodeproto.Lease{TTL: time.Nanosecond}})
	id := r.run(model.JobBatch, r.task("main", "true", ""))
	r.until("another inventory", func() bool { return r.inventories > before })
	if r.HasAlloc(id) {
		t.Error("the node acted on news that may be old")
	}
	pace.Wake(r.nodeChanged)
	r.await(id, model.ClientComplete)
}
