package endpoint

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// surveyEvictions lists the preemptions that workloads remember. One is shown to whoever may list
// either of its jobs, without the name of the other if they may not list that.
func surveyEvictions(r *request, tx state.ReadTx) (*dashboard.Survey[*dashboard.EvictionRow], error) {
	type eviction = *dashboard.EvictionRow
	queue := r.Param("queue")
	listed := func(job model.JobKey) bool {
		return (r.AllNamespaces() || job.Namespace == r.Namespace) && r.Permits(job.Namespace)
	}
	evictions := func(yield func(eviction) bool) {
		for w := range state.Workloads.All(tx) {
			for _, p := range w.Preemptions {
				if !meets(queue, p.Queue) && !meets(queue, p.ByQueue) || !listed(w.Key()) && !listed(p.By) {
					continue
				}
				row := &dashboard.EvictionRow{Preemption: p}
				if r.Permits(w.Namespace) {
					row.Job, row.Phase = w.Key(), w.Phase
				}
				if !r.Permits(p.By.Namespace) {
					row.By = model.JobKey{}
				}
				if !yield(row) {
					return
				}
			}
		}
	}
	r.Index = state.Workloads.Index(tx)
	return httpapi.Survey(r, httpapi.Surveying[eviction, eviction]{
		Standing: func(e eviction) dashboard.Standing { return dashboard.Standing(e.Reason) },
		Text:     func(e eviction) string { return words(e.Job.ID, e.By.ID, e.Queue, e.ByQueue) },
		Orders: map[string]func(a, b eviction) int{
			"name": func(a, b eviction) int { return a.Job.Compare(b.Job) },
			"age":  func(a, b eviction) int { return b.Time.Compare(a.Time) },
		},
		View: func(e eviction) eviction { return e },
	}, evictions)
}
