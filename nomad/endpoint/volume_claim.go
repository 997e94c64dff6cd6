package endpoint

import (
	"context"
	"errors"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// claimWait is how long a node's claim waits for news. It is short because a leader that is
// deposed meanwhile could wait in vain.
const claimWait = 15 * time.Second

func (s *Server) claimRoutes() {
	// A deposed leader would grant a volume that a newer one has given to another node.
	forNodes(s, nodeproto.ClaimVolume, httpapi.VerifiedLeader, s.claimVolume)
	forNodes(s, nodeproto.AbandonMounts, httpapi.Leader, s.abandonMounts)
}

func (s *Server) claimVolume(r *request, node *model.Node, in *nodeproto.VolumeQuery) (*nodeproto.VolumeGrant, error) {
	ctx, cancel := context.WithTimeout(r.Context(), claimWait)
	defer cancel()
	for {
		tx := s.Store.Watch()
		claim, err := ownClaim(tx, node, in)
		if err != nil {
			return nil, err
		}
		waiting, err := awaited(tx, claim)
		switch {
		case err != nil:
			return nil, err
		case state.NeedsFence(tx, claim):
			if _, err := s.commit(r, state.FenceVolume{Claim: state.Claims.KeyOf(claim)}); err != nil {
				return nil, err
			}
		case waiting == "" && claim.State == model.ClaimReserved:
			if _, err := s.commit(r, state.HoldClaim{AllocID: in.AllocID, Request: in.Request}); err != nil && !errors.Is(err, state.ErrConflict) {
				return nil, err
			}
		case waiting == "":
			volume, err := s.Keys.OpenVolume(r.Context(), tx, state.Volumes.Get(tx, state.Key(claim.Namespace, claim.VolumeID)))
			return &nodeproto.VolumeGrant{Volume: volume, PublishContext: model.Value(state.AttachmentOf(tx, claim)).PublishContext}, err
		case waiting != in.Waiting || tx.Wait(ctx) != nil:
			return &nodeproto.VolumeGrant{Waiting: waiting}, nil
		}
	}
}

func ownClaim(tx state.ReadTx, node *model.Node, in *nodeproto.VolumeQuery) (*model.CSIClaim, error) {
	a, err := ownAlloc(tx, node, in.AllocID)
	if err != nil {
		return nil, err
	}
	if request := a.Group().Volumes[in.Request]; request != nil && !a.Ended() && a.Hold == nil {
		if claim := state.ClaimOf(tx, a, request); claim != nil {
			return claim, nil
		}
	}
	return nil, httpapi.BadRequest("the allocation has no claim on it")
}

// awaited says what must happen before a claim's volume is mounted, besides the claim being held.
func awaited(tx state.ReadTx, claim *model.CSIClaim) (string, error) {
	if obstacle := state.ClaimObstacle(tx, claim); obstacle != "" || claim.State == model.ClaimReserved {
		return obstacle, nil
	}
	switch attachment := state.AttachmentOf(tx, claim); {
	case attachment == nil || attachment.State == model.Attached:
		return "", nil
	case attachment.State == model.AttachFailed:
		return "", httpapi.BadRequest("it cannot be attached to this node: %s", attachment.Error)
	case attachment.Error != "":
		return "it could not yet be attached to this node: " + attachment.Error, nil
	default:
		return "it is being attached to this node", nil
	}
}

func (s *Server) abandonMounts(r *request, node *model.Node, in *nodeproto.VolumeQuery) (nothing, error) {
	if _, err := ownAlloc(s.Store.Read(), node, in.AllocID); err != nil {
		return nil, err
	}
	return s.write(r, state.AbandonMounts{AllocID: in.AllocID})
}
