package admission

import (
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Probe says what would become of a reviewed workload if it joined its line now,
// and changes nothing: either how it would be admitted, or what it would wait for.
// It returns neither for a workload that would not be in line.
func (e *Engine) Probe(w *model.Workload) (p *Proposal, waiting string) {
	if !inLine(w) {
		return nil, ""
	}
	l := e.local(w.LocalQueueKey())
	if l.fault != "" {
		return nil, l.fault
	}
	en := &entry{Workload: w, local: l, shape: &shape{local: l}}
	if first := e.first(l.queue); l.queue.strict() && first != nil && first.Key() != w.Key() && e.compare(l.queue, first, en) < 0 {
		return nil, behind(en, first)
	}
	h := e.newHead(en)
	if en.shape.parked = e.bestOffer(h, true); en.shape.parked.viable {
		return e.propose(h, en.shape.parked), ""
	}
	return nil, e.turnedDown(en.shape)
}

func behind(en, first *entry) string {
	return fmt.Sprintf("queue %q admits in order, and %s is first", first.local.queue.Name, nameFor(en.Workload, first.Key()))
}

// nameFor names another job to the readers of a workload, who may not see into other namespaces.
func nameFor(w *model.Workload, other model.JobKey) string {
	if other.Namespace != w.Namespace {
		return "a job of another namespace"
	}
	return fmt.Sprintf("job %q", other.ID)
}
