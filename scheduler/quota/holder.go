package quota

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Holder is a workload that holds quota.
type Holder struct {
	*model.Workload
	Queue *Node
	Usage Usage
}

// Hold counts what a workload's admission holds of this queue.
func (n *Node) Hold(w *model.Workload) *Holder {
	h := &Holder{Workload: w, Queue: n}
	cells := len(n.cells)
	for _, g := range w.Admission.Groups {
		for _, resource := range slices.Sorted(maps.Keys(g.Flavors)) {
			if amount := total(g.Count, Charge(g.Requests, resource)); amount > 0 {
				h.Usage = h.Usage.Plus(n.cell(g.Flavors[resource], resource), amount)
			}
		}
	}
	if len(n.cells) > cells {
		n.Root.price() // it holds something that the queue no longer lists
	}
	h.Usage.Add(Occupied)
	if w.Phase == model.WorkloadEvicting {
		n.Root.Leaving = append(n.Root.Leaving, h)
		return h
	}
	h.Usage.Add(Committed)
	n.Holders = slices.Insert(n.Holders, h.place(), h)
	return h
}

// Release undoes [Node.Hold].
func (h *Holder) Release() {
	n := h.Queue
	h.Usage.Sub(Occupied)
	if h.Phase == model.WorkloadEvicting {
		at := slices.Index(n.Root.Leaving, h)
		n.Root.Leaving = slices.Delete(n.Root.Leaving, at, at+1)
		return
	}
	h.Usage.Sub(Committed)
	at := h.place()
	n.Holders = slices.Delete(n.Holders, at, at+1)
}

func (h *Holder) place() int {
	at, _ := slices.BinarySearchFunc(h.Queue.Holders, h, func(a, b *Holder) int { return b.Compare(a) })
	return at
}

// Compare orders holders as they are evicted: lowest priority first, then the
// latest to have been given quota, then the latest to have been submitted.
func (h *Holder) Compare(other *Holder) int {
	if c := cmp.Compare(h.Priority, other.Priority); c != 0 {
		return c
	}
	if c := other.Admission.ReservedAt.Compare(h.Admission.ReservedAt); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(other.CreateIndex, h.CreateIndex), h.Key().Compare(other.Key()))
}

// ProtectedUntil returns when the queue's promise of a minimum run time ends.
// A workload that has not started has no such promise.
func (h *Holder) ProtectedUntil() time.Time {
	if h.Queue.Queue.MinRunTime == 0 || h.Admission.AdmittedAt.IsZero() {
		return time.Time{}
	}
	return h.Admission.AdmittedAt.Add(h.Queue.Queue.MinRunTime)
}
