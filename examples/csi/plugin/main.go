//go:build linux

// Command plugin is a small CSI plugin whose volumes are folders or loop devices. Its instances
// share one folder, such as an NFS export, in which they keep the volumes and a record of them.
//
// It is strict, so that it can judge an orchestrator: a call that the specification does not
// allow at that point fails, and is added to the file "violations" in the shared folder.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// zoneKey is the one segment of the plugin's topology.
const zoneKey = "zone"

type plugin struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedControllerServer
	csi.UnimplementedNodeServer

	root, node, zone string
	maxVolumes       int64
	attaches         bool
}

func main() {
	p := new(plugin)
	flag.StringVar(&p.root, "root", "/storage", "the folder that all instances share")
	flag.StringVar(&p.node, "node", "", "this node's name")
	flag.StringVar(&p.zone, "zone", "default", "this node's zone")
	flag.Int64Var(&p.maxVolumes, "max-volumes", 0, "how many volumes this node can have at once, or 0 for any number")
	flag.BoolVar(&p.attaches, "attach", true, "have the controller attach volumes to nodes, and cut lost nodes off")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if err := p.serve(ctx, os.Getenv("CSI_ENDPOINT")); err != nil {
		log.Fatal(err)
	}
}

func (p *plugin) serve(ctx context.Context, endpoint string) error {
	socket, isUnix := strings.CutPrefix(endpoint, "unix://")
	if !isUnix {
		return errors.New("CSI_ENDPOINT must be of the form unix:///path/csi.sock")
	}
	syscall.Umask(0) // tasks of any user write to the volumes
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, p)
	csi.RegisterControllerServer(server, p)
	csi.RegisterNodeServer(server, p)
	defer context.AfterFunc(ctx, server.GracefulStop)()
	return server.Serve(listener)
}

func (*plugin) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: "folders.csi.example", VendorVersion: "1.0.0"}, nil
}

func (*plugin) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	service := func(kind csi.PluginCapability_Service_Type) *csi.PluginCapability {
		return &csi.PluginCapability{Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: kind}}}
	}
	online := &csi.PluginCapability_VolumeExpansion{Type: csi.PluginCapability_VolumeExpansion_ONLINE}
	return &csi.GetPluginCapabilitiesResponse{Capabilities: []*csi.PluginCapability{
		service(csi.PluginCapability_Service_CONTROLLER_SERVICE),
		service(csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS),
		{Type: &csi.PluginCapability_VolumeExpansion_{VolumeExpansion: online}},
	}}, nil
}

// Probe says that the plugin is ready while it can reach the shared folder.
func (p *plugin) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	_, err := os.Stat(p.root)
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(err == nil)}, nil
}
