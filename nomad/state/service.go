package state

import (
	"iter"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Services holds the instances of native services by ID. One stays here for a
// while after its allocation has ended, so readers use [Listed].
var Services = newTable("services", func(s *model.ServiceRegistration) string { return s.ID })

var servicesByName = Services.index("name", func(s *model.ServiceRegistration) string { return Key(s.Namespace, s.ServiceName) })

func init() { register[UpdateServices]("service-update") }

// ServicesNamed returns the instances of one service.
func ServicesNamed(r Reader, namespace, name string) iter.Seq[*model.ServiceRegistration] {
	return servicesByName.Find(r, Key(namespace, name))
}

// Listed returns the instances whose allocations are alive and in touch, and an
// index that moves whenever that set does.
func Listed(r Reader, instances iter.Seq[*model.ServiceRegistration]) (listed []*model.ServiceRegistration, index uint64) {
	index = Services.Index(r)
	for s := range instances {
		a := Allocs.Get(r, s.AllocID)
		if a == nil {
			index = max(index, Allocs.Index(r))
			continue
		}
		index = max(index, a.ModifyIndex)
		if !a.Ended() && a.ClientStatus != model.ClientUnknown {
			listed = append(listed, s)
		}
	}
	return withoutSquatters(r, listed), index
}

// UpdateServices deregisters instances, and then registers others. A node can
// touch only those of its own allocations; the rest are passed over.
type UpdateServices struct {
	// NodeID is empty for an operator or the leader, who only deregister.
	NodeID     string                       `cbor:",omitempty"`
	Register   []*model.ServiceRegistration `cbor:",omitempty"`
	Deregister []string                     `cbor:",omitempty"`
}

func (c UpdateServices) apply(tx *Txn) error {
	for _, id := range c.Deregister {
		if s := Services.Get(tx, id); s != nil && (c.NodeID == "" || s.NodeID == c.NodeID) {
			Services.delete(tx, s)
		}
	}
	for _, claimed := range c.Register {
		a, old, node := Allocs.Get(tx, claimed.AllocID), Services.Get(tx, claimed.ID), Nodes.Get(tx, c.NodeID)
		if a == nil || node == nil || a.NodeID != node.ID || a.Ended() || old != nil && old.AllocID != a.ID {
			continue
		}
		s := edit(claimed)
		s.Namespace, s.JobID, s.NodeID, s.Datacenter = a.Namespace, a.JobID, node.ID, node.Datacenter
		s.CreateIndex, s.ModifyIndex = tx.Index(), tx.Index()
		if old != nil {
			s.CreateIndex = old.CreateIndex
		}
		Services.replace(tx, old, s)
	}
	return nil
}
