package gang

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

// roster lists where the members of some seats are. Addresses are on the host
// network of the leader's port, on the nodes that have that network.
func (o *Observed) roster(seats []Seat) *model.Roster {
	roster := &model.Roster{}
	leaders := o.Job.LeaderGroup()
	network := portNetwork(leaders, o.Job.Gang.LeaderPort)
	for _, seat := range seats {
		if seat.Index == 0 {
			roster.Groups = append(roster.Groups, model.RosterGroup{Name: seat.Group, Helper: o.Job.Gang.IsHelper(seat.Group)})
		}
		node := o.Node(seat.Alloc.NodeID)
		address := cmp.Or(addressOn(node, network), addressOn(node, model.DefaultHostNetwork))
		if seat.Index == 0 && leaders != nil && seat.Group == leaders.Name {
			for _, port := range seat.Alloc.AllocatedResources.Shared.Ports {
				if port.Label == o.Job.Gang.LeaderPort && port.Task == "" {
					address, roster.LeaderPort = port.HostIP, port.Value
				}
			}
		}
		group := &roster.Groups[len(roster.Groups)-1]
		group.Addresses = append(group.Addresses, address)
	}
	return roster
}

// portNetwork returns the host network of a group's port.
func portNetwork(group *model.TaskGroup, label string) string {
	for _, network := range model.Value(group).Networks {
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			if port.Label == label {
				return port.HostNetwork
			}
		}
	}
	return ""
}

// addressOn returns a node's first address on a host network. A node that is gone has none.
func addressOn(node *model.Node, hostNetwork string) string {
	if node == nil {
		return ""
	}
	for _, network := range node.NodeResources.NodeNetworks {
		for _, address := range network.Addresses {
			if address.Alias == hostNetwork {
				return address.Address
			}
		}
	}
	return ""
}
