package simulate

import (
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

var gangEvents = []event{
	{"apply queues with a topology", 2, (*run).applyTopologyQueues},
	{"submit a gang", 16, (*run).submitGang},
	{"mark health", 3, func(r *run) error {
		health := model.ResourceHealth{Resource: pick(r, "gpu", "memory"), State: pick(r, append(model.HealthStates, model.HealthOK, model.HealthOK)...)}
		return refusable(r.Do(state.SetNodeHealth{NodeID: r.nodeID(), Health: health}))
	}},
	{"break a device", 2, func(r *run) error {
		node := r.node(2 * r.rng.IntN(3))
		node.NodeResources.Devices[0].Instances[r.rng.IntN(4)].Healthy = false
		return r.Do(state.RegisterNode{Node: node}).Err
	}},
	{"suspend or resume", 1, func(r *run) error {
		return refusable(r.Do(state.SuspendWorkload{Job: r.jobKey(), Resume: !r.chance(3)}))
	}},
	{"end a live member", 6, func(r *run) error {
		live := slices.DeleteFunc(slices.Collect(state.Allocs.All(r.Store.Read())), func(a *model.Allocation) bool { return !a.Live() })
		if a := pick(r, live...); a != nil {
			r.Exit(a, pick(r, 0, 0, 1, 3))
		}
		return nil
	}},
}

func (r *run) applyTopologyQueues() error {
	set := &model.QueueSet{
		Topologies: []*model.Topology{{Name: "dc", Levels: []string{"rack", model.HostLevel}}},
		Flavors:    []*model.Flavor{{Name: "racked", Topology: "dc"}},
	}
	for i := range 2 {
		set.Queues = append(set.Queues, &model.Queue{
			Name: fmt.Sprint("q", i), Cohort: "org", Namespaces: []string{model.DefaultNamespace}, Slack: r.chance(3),
			Quotas:     []*model.FlavorQuota{{Flavor: "racked", Resources: []*model.ResourceQuota{{Name: "cpu", Nominal: pick[int64](r, 3000, 8000)}}}},
			Strategy:   pick(r, model.BestEffortFIFO, model.StrictFIFO, model.Backfill, model.Backfill),
			Preemption: model.QueuePreemption{WithinQueue: pick(r, "", model.PreemptLowerPriority), ReclaimWithinCohort: pick(r, "", model.PreemptAny)},
		})
	}
	return r.Do(state.ApplyQueues{Set: set}).Err
}

func (r *run) submitGang() error {
	if state.Queues.Get(r.Store.Read(), "q0") == nil {
		return r.applyTopologyQueues()
	}
	job := r.job()
	if job.Type.PerNode() {
		return nil
	}
	period := func() *time.Duration { return new(pick(r, 0, 10*time.Second)) }
	job.Queue, job.Gang = pick(r, "", "q0", "q1"), &model.Gang{
		OnNodeFailure: pick(r, model.GangReset, model.GangReplace), RetryLimit: new(r.rng.IntN(3)), TerminalExitCodes: []int{3},
		FailureGrace: period(), RetryPause: period(), ForceStopAfter: period(), HoldOnFailure: *period(),
	}
	for _, g := range job.TaskGroups {
		g.ReschedulePolicy, g.Update, g.Parallelism, g.MaxClientDisconnect = nil, nil, nil, nil
		g.Tasks[0].Resources.Devices = pick(r, g.Tasks[0].Resources.Devices, []*model.DeviceRequest{{Name: "gpu"}}, nil)
		g.MaxRunDuration = pick(r, nil, new(time.Minute), new(10*time.Minute))
		g.Topology = pick(r, nil, &model.TopologyRequest{Required: "rack"}, &model.TopologyRequest{Preferred: model.HostLevel},
			&model.TopologyRequest{Slices: []*model.TopologySlice{{Level: "rack", Size: 2}}})
	}
	if len(job.TaskGroups) > 1 && r.chance(2) {
		job.Gang.Helpers = []string{"g1"}
	} else if len(job.TaskGroups) > 1 && r.chance(2) {
		job.TaskGroups[0].Count, job.TaskGroups[0].Topology = new(1), nil
		job.TaskGroups[1].Topology = &model.TopologyRequest{Required: "rack", Leader: "g0"}
	}
	if job.Queue != "" && r.chance(6) {
		job.Gang = nil
	}
	jobspec.SetDefaults(job)
	if _, err := jobspec.Validate(job); err != nil {
		return nil // not all that is drawn goes together
	}
	return refusable(r.Do(state.RegisterJob{Job: job}))
}
