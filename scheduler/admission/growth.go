package admission

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// FreeGrowth returns what an admitted workload would hold if it were given all that
// it asks for, provided that its queue limits none of the difference. Otherwise it is nil.
func (e *Engine) FreeGrowth(spec *model.Job, w *model.Workload) []model.AdmittedGroup {
	queue := e.ledger.Queue(w.Admission.Queue)
	ask, err := e.ask(queue, spec, w.Groups, w.Admission)
	if err != nil {
		return nil
	}
	counts := make([]int, len(w.Groups))
	for i, g := range w.Groups {
		counts[i] = model.Value(w.Admission.Group(g.Name)).Count
	}
	more := ask.Assign(&quota.Search{Counts: counts, Oracle: func(quota.Amount) quota.Grade { return quota.Grade{} }})
	if more.Outcome != quota.Fit || len(more.Usage) > 0 {
		return nil
	}
	groups := granted(w, &more)
	for _, limit := range e.limits {
		if !limit.Binds(queue.Queue) {
			continue
		}
		if clause, _ := limit.Excess(w, groups); clause != "" {
			return nil
		}
	}
	return groups
}
