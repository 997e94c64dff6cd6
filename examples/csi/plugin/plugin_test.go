//go:build linux && system

package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/caravan-scheduler/nomad/internal/machine/mounts"
)

func newPlugin(t *testing.T) (p *plugin, scratch string) {
	scratch = t.TempDir()
	t.Cleanup(func() {
		if err := mounts.Detach(scratch); err != nil {
			t.Error(err)
		}
	})
	return &plugin{root: t.TempDir(), node: "n1", zone: "a", attaches: true}, scratch
}

func TestSanity(t *testing.T) {
	p, scratch := newPlugin(t)
	config := sanity.NewTestConfig()
	config.Address = "unix://" + filepath.Join(scratch, "csi.sock")
	config.TargetPath, config.StagingPath = filepath.Join(scratch, "target"), filepath.Join(scratch, "staging")

	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- p.serve(ctx, config.Address) }()
	sanity.Test(t, config)
	stop()
	if err := <-served; err != nil {
		t.Error(err)
	}
}

func TestCallsInTheWrongOrderFailAndAreNoted(t *testing.T) {
	p, scratch := newPlugin(t)
	other := &plugin{root: p.root, node: "n2", zone: "a", attaches: true}
	ctx, id := t.Context(), "vol-"+hash("v")
	writer := &csi.VolumeCapability{
		AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER},
		AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{}},
	}
	staging := filepath.Join(scratch, "staging")
	if err := os.Mkdir(staging, 0o755); err != nil {
		t.Fatal(err)
	}
	errorOf := func(_ any, err error) error { return err }
	attach := func(node string) error {
		return errorOf(p.ControllerPublishVolume(ctx, &csi.ControllerPublishVolumeRequest{VolumeId: id, NodeId: node, VolumeCapability: writer}))
	}
	detach := func(reason csi.ControllerUnpublishVolumeRequest_Reason) error {
		return errorOf(p.ControllerUnpublishVolume(ctx, &csi.ControllerUnpublishVolumeRequest{VolumeId: id, NodeId: "n1", Reason: reason}))
	}
	stage := func() error {
		return errorOf(p.NodeStageVolume(ctx, &csi.NodeStageVolumeRequest{
			VolumeId: id, StagingTargetPath: staging, VolumeCapability: writer, PublishContext: map[string]string{attachedTo: "n1"},
		}))
	}
	publish := func(target string) error {
		return errorOf(p.NodePublishVolume(ctx, &csi.NodePublishVolumeRequest{
			VolumeId: id, StagingTargetPath: staging, TargetPath: filepath.Join(scratch, target), VolumeCapability: writer,
		}))
	}
	violations := 0
	allowed := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	refused := func(err error) {
		t.Helper()
		violations++
		if status.Code(err) != codes.FailedPrecondition {
			t.Fatalf("got %v, want a failed precondition", err)
		}
	}

	allowed(errorOf(p.NodeGetInfo(ctx, nil)))
	allowed(errorOf(other.NodeGetInfo(ctx, nil)))
	create := &csi.CreateVolumeRequest{Name: "v", VolumeCapabilities: []*csi.VolumeCapability{writer}, CapacityRange: &csi.CapacityRange{}}
	refused(errorOf(p.CreateVolume(ctx, create)))
	create.CapacityRange = nil
	allowed(errorOf(p.CreateVolume(ctx, create)))
	refused(stage())
	allowed(attach("n1"))
	refused(attach("n2"))
	refused(publish("first"))
	allowed(stage())
	allowed(publish("first"))
	refused(publish("second"))
	refused(errorOf(p.NodeUnstageVolume(ctx, &csi.NodeUnstageVolumeRequest{VolumeId: id, StagingTargetPath: staging})))
	refused(detach(csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_SUCCEEDED))
	refused(errorOf(p.DeleteVolume(ctx, &csi.DeleteVolumeRequest{VolumeId: id})))

	allowed(os.WriteFile(filepath.Join(scratch, "first", "before"), nil, 0o644))
	allowed(detach(csi.ControllerUnpublishVolumeRequest_NODE_CLEANUP_TIMEOUT))
	if os.WriteFile(filepath.Join(scratch, "first", "after"), nil, 0o644) == nil {
		t.Error("a node that was cut off can still write")
	}
	allowed(errorOf(os.Stat(filepath.Join(p.root, id+".1", "before"))))

	noted, err := os.ReadFile(filepath.Join(p.root, "violations"))
	if got := strings.Count(string(noted), "\n"); err != nil || got != violations {
		t.Errorf("%d violations were noted (%v), want %d:\n%s", got, err, violations, noted)
	}
}
