package admission

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/scheduler/quota"
)

// Status returns the state of a queue, or nil if there is no such queue.
func (e *Engine) Status(name string) *model.QueueStatus {
	q := e.queue(name)
	if q == nil || name == quota.NoQueue {
		return nil
	}
	status := &model.QueueStatus{
		Name: name, Cohort: q.Queue.Cohort, Strategy: cmp.Or(q.Queue.Strategy, model.BestEffortFIFO),
		Active: q.Inactive == "", Reason: q.Inactive, Message: q.InactiveMessage,
	}
	status.Share, status.Resources = q.Status()
	for _, l := range slices.SortedFunc(slices.Values(q.locals), func(a, b *local) int { return compareLocalKeys(a.key, b.key) }) {
		local := model.LocalQueueStatus{
			Namespace: l.key.Namespace, Name: l.key.Name, StopPolicy: l.spec.StopPolicy, Pending: l.phases[model.WorkloadQueued],
			Holding: l.phases[model.WorkloadReserved] + l.phases[model.WorkloadAdmitted] + l.phases[model.WorkloadEvicting],
		}
		if q.Queue.OrderByUsage {
			local.Usage = e.usageOf(l)
		}
		status.LocalQueues = append(status.LocalQueues, local)
		status.Pending += local.Pending
		status.Reserved += l.phases[model.WorkloadReserved]
		status.Admitted += l.phases[model.WorkloadAdmitted]
		status.Evicting += l.phases[model.WorkloadEvicting]
	}
	return status
}

// Tree returns every root cohort with all below it, and then, under a cohort
// without a name, the queues that have none.
func (e *Engine) Tree() []*model.CohortStatus {
	top := e.below(e.ledger.Roots)
	if len(top.Queues) == 0 {
		return top.Cohorts
	}
	return append(top.Cohorts, &model.CohortStatus{Queues: top.Queues})
}

func (e *Engine) below(nodes []*quota.Node) *model.CohortStatus {
	status := &model.CohortStatus{}
	for _, n := range nodes {
		if n.Queue == nil {
			cohort := e.below(n.Children)
			cohort.Name = n.Name
			cohort.Share, cohort.Resources = n.Status()
			status.Cohorts = append(status.Cohorts, cohort)
		} else if n.Name != quota.NoQueue {
			status.Queues = append(status.Queues, e.Status(n.Name))
		}
	}
	return status
}

// Pending returns the first workloads in a queue's line, up to limit.
func (e *Engine) Pending(name string, limit int) []model.PendingWorkload {
	q := e.queue(name)
	if q == nil {
		return nil
	}
	var line []*entry
	for _, l := range q.locals {
		end := len(line) + limit
		l.line.Ascend(func(en *entry) bool {
			line = append(line, en)
			return len(line) < end
		})
	}
	slices.SortFunc(line, func(a, b *entry) int { return e.compare(q, a, b) })
	pending, ahead := make([]model.PendingWorkload, min(limit, len(line))), map[*local]int{}
	for i := range pending {
		en, total := line[i], map[string]int64{}
		for _, g := range en.Groups {
			for resource, amount := range g.Requests {
				total[resource] += int64(g.Count) * amount
			}
		}
		ahead[en.local]++
		pending[i] = model.PendingWorkload{
			Position: i + 1, LocalPosition: ahead[en.local], Namespace: en.Namespace, JobID: en.JobID, LocalQueue: en.LocalQueue,
			Priority: en.Priority, QueuedAt: en.QueuedAt, Requests: total, Reason: e.Waiting(en.Key()),
			ExpectedStart: e.ExpectedStart(en.Key()),
		}
	}
	return pending
}

// Check verifies the engine's invariants, and the ledger's.
func (e *Engine) Check() error {
	inLines := 0
	for _, l := range e.locals {
		inLines += l.line.Len()
		for _, s := range l.shapes {
			if l.ready.Has(s.first()) == (s.parked != nil) {
				return fmt.Errorf("the shape of %s is both parked and ready, or neither", s.first().Key())
			}
		}
	}
	for job, en := range e.entries {
		if en.shape != nil {
			inLines--
		}
		if en.shape != nil && !inLine(en.Workload) || (en.holder != nil) != (en.Admission != nil) {
			return fmt.Errorf("%s is %s, yet in line: %t, and holding quota: %t", job, en.Phase, en.shape != nil, en.holder != nil)
		}
	}
	if inLines != 0 {
		return fmt.Errorf("the lines have %d workloads too many", inLines)
	}
	return e.ledger.Check()
}
