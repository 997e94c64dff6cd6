package simulate

import (
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/indexset"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// arrayEvents have arrays contend with each other, with whole jobs and with small unqueued ones.
var arrayEvents = []event{
	{"submit a batch job", 18, (*run).submitBatch},
	{"stop a member", 1, func(r *run) error {
		indexes, _ := indexset.Parse(fmt.Sprint(r.rng.IntN(4)))
		return inUse(r.Do(state.StopMembers{Job: r.jobKey(), Indexes: indexes}))
	}},
	{"settle", 8, (*run).settle},
}

// finishMember is for runs without simulated machines, whose processes end by themselves.
var finishMember = event{"finish a live member", 16, func(r *run) error {
	live := slices.DeleteFunc(slices.Collect(state.Allocs.All(r.Store.Read())), func(a *model.Allocation) bool { return !a.Live() || a.Hold != nil })
	if a := pick(r, live...); a != nil {
		r.Exit(a, pick(r, 0, 0, 0, 0, 1))
	}
	return nil
}}

func (r *run) submitBatch() error {
	if state.QueueConfig(r.Store.Read()).ModifyIndex == 0 {
		return r.applyQueues()
	}
	job := &model.Job{ID: r.jobKey().ID, Type: model.JobBatch, Priority: pick(r, 20, 50, 50, 80)}
	for i := range pick(r, 1, 1, 1, 2) {
		g := r.group(fmt.Sprint("g", i), model.JobBatch)
		g.Parallelism = nil
		g.MaxRunDuration = pick(r, nil, new(time.Minute), new(10*time.Minute))
		if !r.chance(3) {
			g.Count = new(2 + r.rng.IntN(10))
			g.Parallelism = new(1 + r.rng.IntN(*g.Count))
		}
		job.TaskGroups = append(job.TaskGroups, g)
	}
	if number := int(job.ID[1] - '0'); number < 2*queueCount {
		job.Queue = fmt.Sprint("q", number%queueCount)
		if g := job.TaskGroups[0]; g.Parallelism != nil && r.chance(4) {
			g.MinCount = new(1 + r.rng.IntN(*g.Parallelism))
		}
	} else {
		job.Priority = 10
	}
	jobspec.SetDefaults(job)
	if _, err := jobspec.Validate(job); err != nil {
		return err
	}
	return refusable(r.Do(state.RegisterJob{Job: job}))
}
