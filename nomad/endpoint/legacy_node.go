package endpoint

import (
	"maps"
	"net"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// This file derives, for each reply, the fields that Nomad's replies about nodes have and that are not stored.

type nodeView struct {
	*model.Node
	ReservedResources   *reservedView
	Resources, Reserved flatResources

	CgroupParent, ComputedClass                    model.Blank[string]
	LastAllocUpdateIndex, LastMissedHeartbeatIndex model.Blank[int]
	Links                                          model.Blank[any]
}

func showNode(node *model.Node) *nodeView {
	all, kept := node.NodeResources, node.ReservedResources
	shown := *jobspec.Redact(node)
	shown.StatusDescription = node.Obstacle()
	shown.CSIControllerPlugins, shown.CSINodePlugins = neverNull(node.CSIControllerPlugins), neverNull(node.CSINodePlugins)
	return &nodeView{
		Node:              &shown,
		ReservedResources: showReserved(node),
		Resources:         flatResources{CPU: all.CPU.Shares, MemoryMB: all.Memory.MemoryMB, DiskMB: all.Disk.DiskMB, Networks: all.Networks},
		Reserved:          flatResources{CPU: kept.CPU.Shares, MemoryMB: kept.Memory.MemoryMB, DiskMB: kept.Disk.DiskMB},
	}
}

// neverNull returns a copy of m that is an object in JSON even if it is empty.
func neverNull[V any](m map[string]V) map[string]V {
	clone := make(map[string]V, len(m))
	maps.Copy(clone, m)
	return clone
}

type nodeStubView struct {
	*model.NodeListStub
	ReservedResources *reservedView `json:",omitempty"`
}

// reservedView gives the cores that a node keeps for itself their name in Nomad too.
type reservedView struct {
	*model.NodeReservedResources
	CPU struct {
		model.NodeCPU
		ReservedCores []uint16 `json:"ReservedCpuCores"`
	} `json:"Cpu"`
}

func showReserved(node *model.Node) *reservedView {
	view := &reservedView{NodeReservedResources: &node.ReservedResources}
	view.CPU.NodeCPU = node.ReservedResources.CPU
	view.CPU.ReservedCores = node.ReservedResources.CPU.ReservableCores
	return view
}

// nodeUpdateView answers "evaluate" and "purge", to which Nomad adds what it tells a node at a heartbeat.
type nodeUpdateView struct {
	*model.NodeResponse
	LeaderRPCAddr string
	Servers       []serverView
	NumNodes      int
	// SchedulingEligibility is empty for a node that is gone.
	SchedulingEligibility model.Eligibility
	KnownLeader           bool

	// These requests renew no lease, and the leader itself answers them.
	HeartbeatTTL, LastContact model.Blank[time.Duration]
	Features                  model.Blank[int]
	NextToken                 model.Blank[string]
}

type serverView struct {
	Datacenter, RPCAdvertiseAddr     string
	RPCMajorVersion, RPCMinorVersion model.Blank[int]
}

func (s *Server) showNodeUpdate(nodeID string, reply *model.NodeResponse) *nodeUpdateView {
	tx, leader := s.Store.Read(), s.Cluster.LeaderAddr()
	view := &nodeUpdateView{NodeResponse: reply, LeaderRPCAddr: leader, KnownLeader: leader != ""}
	for node := range state.Nodes.All(tx) {
		view.NumNodes++
		if node.ID == nodeID {
			view.SchedulingEligibility = node.SchedulingEligibility
		}
	}
	for _, member := range s.Cluster.Members().Members {
		if tags := member.Tags; member.Status == "alive" && tags["region"] == s.Region {
			view.Servers = append(view.Servers, serverView{Datacenter: tags["dc"], RPCAdvertiseAddr: net.JoinHostPort(tags["rpc_addr"], tags["port"])})
		}
	}
	return view
}
