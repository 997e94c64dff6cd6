package state

import (
	"fmt"
	"iter"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

// A claim is made by the plan that places its allocation, and then goes through these states:
//
//	reserved -> held   its node asks, and no held or lost claim excludes it
//	reserved -> gone   its allocation ends
//	held     -> gone   its node reports the allocation's end, which it does after unmounting
//	held     -> lost   its allocation is lost
//	lost     -> held   its allocation is taken back, and the volume is still attached
//	lost     -> gone   the controller detaches the volume, the node returns, or an operator says so
//
// The scheduler avoids claims that exclude each other, but may reserve one beside another that is
// about to end. What keeps a second writer out is the step from reserved to held.

// Claims holds claims by their volume, node and allocation.
var Claims = newTable("csi-claims", func(c *model.CSIClaim) string {
	return Key(onNode(c.Namespace, c.VolumeID, c.NodeID), c.AllocID)
})

// onNode is the key of a volume on a node.
func onNode(namespace, volumeID, nodeID string) string { return Key(Key(namespace, volumeID), nodeID) }

// claimsInForce finds held and lost claims without a scan: thousands may share a volume.
var claimsInForce = Claims.multiIndex("in-force", func(c *model.CSIClaim, yield func(string)) {
	if c.State == model.ClaimReserved {
		return
	}
	yield(usersKey(c.Namespace, c.VolumeID, c.Writes))
	if c.State == model.ClaimLost {
		yield(lostClaims)
	}
})

const lostClaims = "lost"

func usersKey(namespace, volumeID string, writers bool) string {
	return Key(fmt.Sprint("writers=", writers), Key(namespace, volumeID))
}

func init() {
	register[HoldClaim]("csi-claim-hold")
	register[ReleaseLostClaims]("csi-claim-release")
}

// ClaimsOfVolume returns the claims on a volume.
func ClaimsOfVolume(r Reader, namespace, id string) iter.Seq[*model.CSIClaim] {
	return Claims.Prefix(r, onNode(namespace, id, ""))
}

func claimsOnNode(r Reader, namespace, volumeID, nodeID string) iter.Seq[*model.CSIClaim] {
	return Claims.Prefix(r, Key(onNode(namespace, volumeID, nodeID), ""))
}

// LostClaims returns the claims of lost allocations.
func LostClaims(r Reader) iter.Seq[*model.CSIClaim] { return claimsInForce.Find(r, lostClaims) }

// ClaimOf returns the claim that stands for one of an allocation's requests, or nil.
func ClaimOf(r Reader, a *model.Allocation, request *model.VolumeRequest) *model.CSIClaim {
	return Claims.Get(r, Key(onNode(a.Namespace, request.SourceFor(a.Index()), a.NodeID), a.ID))
}

// checkVolumes returns which volume of a placement has changed since the scheduler looked.
func checkVolumes(r Reader, spec *model.Job, p *plan.Placement, seen uint64) error {
	for _, request := range spec.Group(p.Group).CSIVolumes() {
		for _, m := range p.Members {
			id := request.SourceFor(m.Index)
			if v := Volumes.Get(r, Key(spec.Namespace, id)); v == nil || v.ModifyIndex > seen {
				return fmt.Errorf("volume %q has changed", id)
			}
		}
	}
	return nil
}

// reserveClaims makes the claims of a new allocation.
func (tx *Txn) reserveClaims(a *model.Allocation) {
	for _, request := range a.Group().CSIVolumes() {
		Claims.put(tx, &model.CSIClaim{
			Namespace: a.Namespace, VolumeID: request.SourceFor(a.Index()), AllocID: a.ID, JobID: a.JobID,
			NodeID: a.NodeID, NodeName: a.NodeName, CSIUse: request.Use(), State: model.ClaimReserved,
		})
	}
}

// followAlloc brings an allocation's claims in line with a new status of it.
func (tx *Txn) followAlloc(a *model.Allocation) {
	for _, request := range a.Group().CSIVolumes() {
		claim := ClaimOf(tx, a, request)
		switch {
		case claim == nil:
		case !a.Ended():
			// It was taken back, or it runs on a grant that a restore has made the servers forget.
			if claim.State == model.ClaimLost || claim.State == model.ClaimReserved && a.ClientStatus == model.ClientRunning {
				tx.setClaimState(claim, model.ClaimHeld)
				tx.attach(claim, request.MountOptions)
			}
		case a.ClientStatus == model.ClientLost && claim.State != model.ClaimReserved:
			tx.setClaimState(claim, model.ClaimLost)
			tx.forceDetachment(claim)
			tx.detachIfUnused(claim)
		default:
			tx.dropClaim(claim)
		}
	}
}

func (tx *Txn) setClaimState(old *model.CSIClaim, to model.CSIClaimState) {
	claim := edit(old)
	claim.State = to
	Claims.replace(tx, old, claim)
}

func (tx *Txn) dropClaim(claim *model.CSIClaim) {
	Claims.delete(tx, claim)
	if claim.State != model.ClaimReserved {
		tx.detachIfUnused(claim)
	}
}

// keepsVolumes reports whether a lost allocation still has every volume that it had.
func keepsVolumes(r Reader, a *model.Allocation) bool {
	for _, request := range a.Group().CSIVolumes() {
		claim := ClaimOf(r, a, request)
		if claim == nil {
			return false
		}
		if attachment := AttachmentOf(r, claim); attachment != nil && attachment.State == model.Detaching {
			return false
		}
	}
	return true
}

// ClaimObstacle says what a claim waits for before its volume is mounted, besides being attached. It is empty if nothing.
func ClaimObstacle(r Reader, claim *model.CSIClaim) string {
	volume := Volumes.Get(r, Key(claim.Namespace, claim.VolumeID))
	if claim.State == model.ClaimHeld { // as a restored snapshot has it, it may long have passed to another
		return forgottenUser(r, claim, volume)
	}
	// Claims in force have one mode, so one writer and one reader stand for them all.
	for _, writers := range []bool{true, false} {
		holder := firstOf(claimsInForce.Find(r, usersKey(claim.Namespace, claim.VolumeID, writers)))
		if holder != nil && holder.Excludes(claim.CSIUse) {
			return fmt.Sprintf("allocation %.8s on node %s still holds it", holder.AllocID, holder.NodeName)
		}
	}
	if obstacle := attachmentObstacle(r, claim); obstacle != "" {
		return obstacle
	}
	if pluginOn(r, claim.NodeID, volume) == nil {
		return fmt.Sprintf("plugin %q is not running on this node", volume.PluginID)
	}
	return forgottenUser(r, claim, volume)
}

// HoldClaim lets a node mount a volume, once it is attached if it must be. It fails with
// [ErrConflict] while the claim has an obstacle.
type HoldClaim struct {
	AllocID string
	// Request is the name of the group's volume block.
	Request string
}

func (c HoldClaim) apply(tx *Txn) error {
	a := Allocs.Get(tx, c.AllocID)
	if a == nil || a.Ended() || a.Group().Volumes[c.Request] == nil {
		return fmt.Errorf("%w: allocation %q has ended, or has no volume %q", ErrInvalid, c.AllocID, c.Request)
	}
	request := a.Group().Volumes[c.Request]
	claim := ClaimOf(tx, a, request)
	if claim == nil {
		return fmt.Errorf("%w: allocation %q has no claim on volume %q", ErrInvalid, c.AllocID, c.Request)
	}
	if obstacle := ClaimObstacle(tx, claim); obstacle != "" {
		return fmt.Errorf("%w: %s", ErrConflict, obstacle)
	}
	if claim.State == model.ClaimHeld {
		return nil
	}
	tx.setClaimState(claim, model.ClaimHeld)
	tx.attach(claim, request.MountOptions)
	return nil
}

// ClaimIsAbandoned reports whether a lost claim's node is back, and no longer runs its allocation.
func ClaimIsAbandoned(r Reader, claim *model.CSIClaim) bool {
	node := Nodes.Get(r, claim.NodeID)
	if claim.State != model.ClaimLost || node == nil || node.Status != model.NodeReady {
		return false
	}
	for _, stray := range node.Strays {
		if stray.AllocID == claim.AllocID {
			return false
		}
	}
	return true
}

// ReleaseLostClaims ends the claims with these keys, if they are abandoned.
type ReleaseLostClaims struct {
	Keys []string
}

func (c ReleaseLostClaims) apply(tx *Txn) error {
	for _, key := range c.Keys {
		if claim := Claims.Get(tx, key); claim != nil && ClaimIsAbandoned(tx, claim) {
			tx.dropClaim(claim)
		}
	}
	return nil
}
