package state

import (
	"slices"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/inventory"
	"github.com/caravan-scheduler/nomad/scheduler/plan"
)

func TestAPartIsRejectedOnlyIfWhatItRestsOnHasChanged(t *testing.T) {
	job := sampleJob("new")
	job.Gang = &model.Gang{}
	report := func(status model.ClientStatus) Command {
		return UpdateAllocs{NodeID: "n", Updates: []*inventory.AllocUpdate{{ID: "old", ClientStatus: status}}}
	}
	for name, c := range map[string]struct {
		meanwhile Command
		reason    string
	}{
		"another job":    {RegisterJob{Job: sampleJob("other")}, ""},
		"another node":   {RegisterNode{Node: &model.Node{ID: "m", Name: "m"}}, ""},
		"a report":       {report(model.ClientRunning), ""},
		"a success":      {report(model.ClientComplete), "allocation old has finished"},
		"the job":        {StopJob{Job: job.Key()}, "the job has changed"},
		"the node":       {SetNodeEligibility{NodeID: "n", Eligibility: model.Ineligible}, "node n has changed"},
		"the allocation": {MigrateAllocs{IDs: []string{"old"}}, "allocation old has changed"},
		"the workload":   {SuspendWorkload{Job: job.Key()}, "the workload of default/new has changed"},
		"the queues":     {ApplyQueues{Set: &model.QueueSet{Flavors: []*model.Flavor{{Name: "gpu"}}}}, "the queues have changed"},
	} {
		t.Run(name, func(t *testing.T) {
			s := withNodeAndJobs(t, "old")
			execute(t, s, ApplyPlan{Plan: placing(s, "old")})
			execute(t, s, RegisterJob{Job: edit(job)})

			p, admitted := placing(s, "new"), edit(Workload(s.Read(), job.Key()))
			admitted.Admission = &model.Admission{}
			jobPlan := p.Parts[0]
			jobPlan.Workloads, jobPlan.Stops = []*model.Workload{admitted}, []plan.Stop{{ID: "old"}}
			jobPlan.Placements[0].Members[0].Previous = "old"
			execute(t, s, c.meanwhile)

			var want []plan.Rejection
			if c.reason != "" {
				want = []plan.Rejection{{Reason: c.reason}}
			}
			if got := execute(t, s, ApplyPlan{Plan: p}).Rejected; !slices.Equal(got, want) {
				t.Errorf("rejected %v, want %v", got, want)
			}
			if placed := Allocs.Get(s.Read(), "new") != nil; placed != (want == nil) {
				t.Errorf("placed: %t", placed)
			}
		})
	}
}
