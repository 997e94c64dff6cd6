package csi

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/wire/csiproto"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	// maxCalls keeps a rack's worth of volumes from reaching a provider's API at once.
	maxCalls = 32
	// A provider that refuses is asked less and less often. One that is away costs nothing to try.
	minRetry, maxRetry, maxRetryWhileAway = 100 * time.Millisecond, time.Minute, 2 * time.Second
	// scanPause lets changes gather.
	scanPause = 20 * time.Millisecond
)

// attacher is one leader's work on attachments.
type attacher struct {
	*Plugins
	log   hclog.Logger
	term  uint64
	calls *semaphore.Weighted

	mu sync.Mutex
	// working holds the keys of the attachments that have a goroutine. None has two, so a
	// volume is not detached from a node while a call to attach it there is under way.
	working map[string]bool
}

// Attach has controllers attach and detach volumes as the state asks, until ctx ends. It runs on the leader.
func (p *Plugins) Attach(ctx context.Context, log hclog.Logger) {
	// A leader has committed an entry of its own, so its index is above that of any before it.
	a := &attacher{Plugins: p, log: log, term: p.Store.Read().Index(), calls: semaphore.NewWeighted(maxCalls), working: map[string]bool{}}
	var workers sync.WaitGroup
	defer workers.Wait()
	for pace.Sleep(ctx, scanPause) {
		tx := p.Store.Watch()
		for attachment := range state.AttachmentsDue(tx) {
			if key := state.Attachments.KeyOf(attachment); a.begin(key) {
				workers.Go(func() { a.settle(ctx, key) })
			}
		}
		_ = tx.Wait(ctx) // the loop looks at ctx
	}
}

// begin reports whether the attachment needs a goroutine, which the caller then starts.
func (a *attacher) begin(key string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	idle := !a.working[key]
	a.working[key] = true
	return idle
}

// next returns the attachment if it is due, and otherwise ends the work on it. It reads under the
// lock, so a change that it misses is seen by a later [attacher.begin].
func (a *attacher) next(key string) (state.ReadTx, *model.CSIAttachment) {
	a.mu.Lock()
	defer a.mu.Unlock()
	tx := a.Store.Watch()
	attachment := state.Attachments.Get(tx, key)
	if attachment == nil || !attachment.Due() {
		delete(a.working, key)
		return tx, nil
	}
	return tx, attachment
}

// settle repeats calls until an attachment asks for none.
func (a *attacher) settle(ctx context.Context, key string) {
	for pause := minRetry; ctx.Err() == nil; {
		tx, attachment := a.next(key)
		if attachment == nil {
			return
		}
		result := a.try(ctx, attachment)
		if ctx.Err() != nil {
			return
		}
		// A failure is recorded when it begins and when it changes in kind. Its text may differ each time.
		if result.Error == "" || result.Final || attachment.Error == "" || result.Refused != attachment.Refused {
			if result.Error != "" {
				a.log.Warn("a controller's call failed", "volume", attachment.VolumeID, "node", attachment.NodeID, "error", result.Error)
			}
			if _, err := a.Commit(ctx, result); err == nil {
				pause = minRetry
				continue
			}
		}
		pause = min(2*pause, maxRetry)
		if !result.Refused {
			pause = min(pause, maxRetryWhileAway)
		}
		limited, cancel := context.WithTimeout(ctx, pause)
		_ = tx.Wait(limited) // a change to the attachment ends the pause
		cancel()
	}
}

// try makes the call that an attachment asks for.
func (a *attacher) try(ctx context.Context, attachment *model.CSIAttachment) state.RecordAttachment {
	result := state.RecordAttachment{Key: state.Attachments.KeyOf(attachment), StateIndex: attachment.StateIndex}
	err := a.calls.Acquire(ctx, 1)
	if err == nil {
		result.PublishContext, err = a.call(ctx, attachment)
		a.calls.Release(1)
	}
	if err == nil {
		return result
	}
	_, fromCall := errors.AsType[*csiproto.Error](err)
	result.Error, result.Refused = err.Error(), fromCall && !csiproto.Unanswered(err)
	result.Final = attachment.State == model.Attaching && (csiproto.Final(err) || csiproto.NotFound(err))
	return result
}

func (a *attacher) call(ctx context.Context, attachment *model.CSIAttachment) (publishContext map[string]string, _ error) {
	tx := a.Store.Read()
	stored := state.Volumes.Get(tx, state.Key(attachment.Namespace, attachment.VolumeID))
	if stored == nil {
		return nil, errors.New("the volume has been deregistered")
	}
	controller, err := a.Controller(tx, stored.PluginID)
	if err != nil {
		return nil, err
	}
	controller.term = a.term
	volume, err := a.Keys.OpenVolume(ctx, tx, stored)
	if err != nil {
		return nil, err
	}
	if attachment.State == model.Detaching {
		return nil, controller.detach(ctx, volume, attachment)
	}
	return controller.attach(ctx, volume, attachment)
}

func (c *Controller) attach(ctx context.Context, volume *model.CSIVolume, attachment *model.CSIAttachment) (map[string]string, error) {
	reply, err := c.about(volume.ExternalID).ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{
		VolumeId: volume.ExternalID, NodeId: attachment.ExternalNodeID,
		VolumeCapability: csiproto.Capability(attachment.CSICapability, attachment.MountOptions.Over(volume.MountOptions)),
		// In any other mode, a writer may come to share the attachment with the reader that it was made for.
		Readonly: c.SupportsReadOnlyAttach && attachment.ReaderOnly(),
		Secrets:  volume.Secrets, VolumeContext: volume.Context,
	})
	return reply.GetPublishContext(), csiproto.Failure("ControllerPublishVolume", err, volume)
}

func (c *Controller) detach(ctx context.Context, volume *model.CSIVolume, attachment *model.CSIAttachment) error {
	reason := csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_SUCCEEDED
	if attachment.Forced {
		reason = csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT
	}
	_, err := c.about(volume.ExternalID).ControllerUnpublishVolume(ctx, &csi.ControllerUnpublishVolumeRequest{
		VolumeId: volume.ExternalID, NodeId: attachment.ExternalNodeID, Secrets: volume.Secrets, Reason: reason,
	})
	err = csiproto.Failure("ControllerUnpublishVolume", err, volume)
	if csiproto.NotFound(err) && !attachment.Used {
		return nil // it was never attached, for the same reason
	}
	return err
}
