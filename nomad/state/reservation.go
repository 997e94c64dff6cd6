package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// NodeReservations holds those that have yet to end, by name.
var NodeReservations = newTable("node-reservations", func(r *model.NodeReservation) string { return r.Name })

func init() {
	register[ReserveNodes]("nodes-reserve")
	register[DeleteNodeReservation]("node-reservation-delete")
}

// Every job that is placed is checked against each of them.
const maxNodeReservations = 256

// ReserveNodes makes a reservation from a request that has been validated. The result's Value is its name.
type ReserveNodes struct {
	Request model.NodeReservationRequest
}

func (c ReserveNodes) apply(tx *Txn) error {
	asked, others := c.Request, slices.Collect(NodeReservations.All(tx))
	r := &model.NodeReservation{
		Name: cmp.Or(asked.Name, "res-"+tx.newID()[:8]), Description: asked.Description, Users: asked.Users,
		IgnoreSystemJobs: asked.IgnoreSystemJobs, Start: cmp.Or(asked.Start, tx.now).UTC(), CreateIndex: tx.Index(),
	}
	r.End = r.Start.Add(asked.Duration)
	switch {
	case NodeReservations.Get(tx, r.Name) != nil:
		return fmt.Errorf("%w: there is a reservation %q already; delete it, or choose another name", ErrConflict, r.Name)
	case len(others) >= maxNodeReservations:
		return fmt.Errorf("%w: there are %d reservations, which is the limit", ErrInvalid, maxNodeReservations)
	case !r.End.After(tx.now):
		return fmt.Errorf("%w: the reservation would have ended at %s", ErrInvalid, r.End.Format(time.RFC3339))
	}
	// Maintenance cannot wait for anyone, so it may overlap. Nodes that are promised to users may not.
	rivals := slices.DeleteFunc(others, func(other *model.NodeReservation) bool {
		return asked.Maintenance || !other.Start.Before(r.End) || !r.Start.Before(other.End)
	})
	choose := chooseNodes
	if len(asked.Nodes) > 0 {
		choose = namedNodes
	}
	nodes, err := choose(tx, asked, rivals)
	if err != nil {
		return err
	}

	slices.SortFunc(nodes, func(a, b *model.Node) int { return cmp.Compare(a.ID, b.ID) })
	for _, node := range slices.Compact(nodes) {
		r.NodeIDs, r.NodeNames = append(r.NodeIDs, node.ID), append(r.NodeNames, node.Name)
	}
	NodeReservations.put(tx, r)
	tx.tellNodes(r, fmt.Sprintf("Node reserved as %q from %s until %s", r.Name, r.Start.Format(time.RFC3339), r.End.Format(time.RFC3339)))
	tx.result.Value = r.Name
	return nil
}

// tellNodes gives a reservation's nodes an event. That also fails the plans on their way
// that did not know of the change, and has system jobs looked at.
func (tx *Txn) tellNodes(r *model.NodeReservation, event string) {
	for _, id := range r.NodeIDs {
		if node := Nodes.Get(tx, id); node != nil {
			tx.storeNode(node, edit(node), "Scheduler", event)
		}
	}
}

func reservationOf(node *model.Node, among []*model.NodeReservation) *model.NodeReservation {
	for _, r := range among {
		if r.Has(node.ID) {
			return r
		}
	}
	return nil
}

func namedNodes(r Reader, asked model.NodeReservationRequest, rivals []*model.NodeReservation) (nodes []*model.Node, _ error) {
	// A machine that was set up again is there twice under its name, and all of those are meant.
	known := map[string][]*model.Node{}
	for node := range Nodes.All(r) {
		known[node.Name] = append(known[node.Name], node)
		known[node.ID] = append(known[node.ID], node)
	}
	for _, name := range asked.Nodes {
		if known[name] == nil {
			return nil, fmt.Errorf("%w: no node has the name or ID %q", ErrInvalid, name)
		}
		nodes = append(nodes, known[name]...)
	}
	for _, node := range nodes {
		if rival := reservationOf(node, rivals); rival != nil {
			return nil, fmt.Errorf("%w: node %s is reserved as %q from %s until %s", ErrConflict,
				node.Name, rival.Name, rival.Start.Format(time.RFC3339), rival.End.Format(time.RFC3339))
		}
	}
	return nodes, nil
}

// chooseNodes picks by labels. For a count it takes those in service that have least to evict.
func chooseNodes(r Reader, asked model.NodeReservationRequest, rivals []*model.NodeReservation) ([]*model.Node, error) {
	var matching []*model.Node
	for node := range Nodes.All(r) {
		if hasLabels(node, asked.Labels) {
			matching = append(matching, node)
		}
	}
	usable := slices.DeleteFunc(slices.Clone(matching), func(node *model.Node) bool {
		return reservationOf(node, rivals) != nil || asked.Count > 0 && (!node.Schedulable() || node.Unhealthy())
	})
	count := cmp.Or(asked.Count, len(matching))
	switch {
	case len(matching) == 0:
		return nil, fmt.Errorf("%w: no node has the labels %v", ErrInvalid, asked.Labels)
	case len(usable) < count:
		return nil, fmt.Errorf("%w: %d nodes are needed; %d match, and %d of those are in service and not reserved at that time",
			ErrConflict, count, len(matching), len(usable))
	}
	running := map[*model.Node]int{}
	for _, node := range usable {
		for a := range AllocsOfNode(r, node.ID) {
			if a.Live() {
				running[node]++
			}
		}
	}
	slices.SortStableFunc(usable, func(a, b *model.Node) int { return cmp.Or(running[a]-running[b], cmp.Compare(a.Name, b.Name)) })
	return usable[:count], nil
}

func hasLabels(node *model.Node, labels map[string]string) bool {
	for key, want := range labels {
		if value, has := node.Label(key); !has || value != want {
			return false
		}
	}
	return true
}

// DeleteNodeReservation gives a reservation's nodes back to everybody.
type DeleteNodeReservation struct {
	Name string
	// OnlyEnded passes over one that has not, such as a new one of the same name.
	OnlyEnded bool `cbor:",omitempty"`
}

func (c DeleteNodeReservation) apply(tx *Txn) error {
	r := NodeReservations.Get(tx, c.Name)
	switch {
	case c.OnlyEnded && (r == nil || r.End.After(tx.now)):
		return nil
	case r == nil:
		return fmt.Errorf("reservation %q %w", c.Name, ErrNotFound)
	}
	NodeReservations.delete(tx, r)
	tx.tellNodes(r, fmt.Sprintf("Node no longer reserved as %q", r.Name))
	return nil
}
