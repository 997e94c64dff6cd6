package endpoint

import (
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// explainNodes adds to the scheduler's answer what lies between servers and nodes.
func explainNodes(tx state.ReadTx, job *jobstate.Record, why *model.Why) {
	var undelivered int
	var example *model.Node
	for a := range state.AllocsOfJob(tx, job.Key()) {
		owed := a.Stopping() || a.Live() && a.Hold == nil && a.ClientStatus == model.ClientPending
		if node := state.Nodes.Get(tx, a.NodeID); owed && node != nil && node.AwaitsUpgrade() {
			undelivered++
			example = node
		}
	}
	if undelivered > 0 {
		addWait(why, fmt.Sprintf("%d of its allocations will start or stop only when their clients are upgraded, such as that of node %s.", undelivered, example.Name))
	}
	if note := awaitedVolume(tx, job); note != "" {
		addWait(why, note)
	}
	if job.Spec().Gang != nil && len(job.Strays) > 0 {
		why.Details = append(why.Details, fmt.Sprintf("%d members of an earlier run are still being stopped, on nodes that were out of touch.", len(job.Strays)))
	}
	if !why.Waiting || job.Queued() == 0 {
		return
	}
	held := map[string]int{}
	for node := range state.Nodes.All(tx) {
		if obstacle := node.Obstacle(); obstacle != "" {
			held[obstacle]++
		}
	}
	for _, obstacle := range slices.Sorted(maps.Keys(held)) {
		why.Details = append(why.Details, fmt.Sprintf("On %d of the nodes: %s.", held[obstacle], obstacle))
	}
}

// addWait makes a note the reason that a job waits, unless it has one.
func addWait(why *model.Why, note string) {
	if why.Waiting {
		why.Details = append(why.Details, note)
	} else {
		why.Waiting, why.Reason = true, note
	}
}

// awaitedVolume describes one of a job's allocations that has its node, and may not yet mount a volume there.
func awaitedVolume(tx state.ReadTx, job *jobstate.Record) string {
	for a := range state.AllocsOfJob(tx, job.Key()) {
		if !a.Live() || a.Hold != nil || a.ClientStatus != model.ClientPending {
			continue
		}
		for _, request := range a.Group().CSIVolumes() {
			claim := state.ClaimOf(tx, a, request)
			if claim == nil {
				continue
			}
			if reason, _ := awaited(tx, claim); reason != "" { // after an error the allocation fails, and says why
				return fmt.Sprintf("Allocation %.8s on node %s waits for volume %q: %s.", a.ID, a.NodeName, claim.VolumeID, reason)
			}
		}
	}
	return ""
}
