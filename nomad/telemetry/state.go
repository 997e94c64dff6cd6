package telemetry

import (
	"cmp"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/metrics"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	// maxGroups is how many task groups have series of their own, seven each.
	maxGroups = 1000
	// others stands for the rest, and dead jobs give way first.
	others = "(others)"
)

type group struct{ namespace, job, name string }

// groups adds up job summaries. Launched and dispatched jobs count as their parent.
type groups map[group]*model.TaskGroupSummary

func (g groups) add(job *jobstate.Record) {
	spec := job.Spec()
	for _, declared := range spec.TaskGroups {
		key := group{spec.Namespace, cmp.Or(spec.ParentID, spec.ID), declared.Name}
		if g[key] == nil && len(g) >= maxGroups {
			key = group{spec.Namespace, others, others}
		}
		if g[key] == nil {
			g[key] = new(model.TaskGroupSummary)
		}
		sum, n := g[key], job.Groups[declared.Name]
		sum.Queued, sum.Starting, sum.Running = sum.Queued+n.Queued, sum.Starting+n.Starting, sum.Running+n.Running
		sum.Complete, sum.Failed, sum.Lost, sum.Unknown = sum.Complete+n.Complete, sum.Failed+n.Failed, sum.Lost+n.Lost, sum.Unknown+n.Unknown
	}
}

// Jobs adds the jobs and their evaluations to a scrape. It reads no allocation.
func Jobs(s *metrics.Scrape, tx state.ReadTx) {
	var ready, blocked, delayed int
	summaries, statuses := groups{}, map[model.JobStatus]int{model.JobPending: 0, model.JobRunning: 0, model.JobDead: 0}
	var dead []*jobstate.Record
	for job := range state.Jobs.All(tx) {
		statuses[job.Status]++
		if job.Status == model.JobDead {
			dead = append(dead, job)
		} else {
			summaries.add(job)
		}
		ready, blocked, delayed = ready+job.PendingEvals, blocked+min(len(job.BlockedEval), 1), delayed+min(len(job.DelayedEval), 1)
	}
	for _, job := range dead {
		summaries.add(job)
	}
	metrics.Gauge(s, "nomad.nomad.broker.total_ready", "Evaluations that are ready for the scheduler.", ready, nil)
	metrics.Gauge(s, "nomad.nomad.broker.total_waiting", "Evaluations that wait for a time.", delayed, nil)
	metrics.Gauge(s, "nomad.nomad.blocked_evals.total_blocked", "Evaluations that wait for room or quota.", blocked, nil)
	for status, n := range statuses {
		metrics.Gauge(s, "nomad.nomad.job_status."+string(status), "Jobs that have this status.", n, nil)
	}
	summaries.collect(s)
}

func (g groups) collect(s *metrics.Scrape) {
	for key, sum := range g {
		labels := metrics.Labels{"namespace": key.namespace, "job": key.job, "task_group": key.name}
		for status, n := range map[string]int{
			"queued": sum.Queued, "starting": sum.Starting, "running": sum.Running,
			"complete": sum.Complete, "failed": sum.Failed, "lost": sum.Lost, "unknown": sum.Unknown,
		} {
			metrics.Gauge(s, "nomad.nomad.job_summary."+status, "Members of a task group that have this status.", n, labels)
		}
	}
}

// Nodes adds the number of nodes in each pool and condition to a scrape.
func Nodes(s *metrics.Scrape, tx state.ReadTx) {
	pools := map[string]map[string]int{}
	for node := range state.Nodes.All(tx) {
		if pools[node.NodePool] == nil {
			pools[node.NodePool] = map[string]int{"ready": 0, "draining": 0, "ineligible": 0, "initializing": 0, "disconnected": 0, "down": 0}
		}
		switch counts := pools[node.NodePool]; {
		case node.Status != model.NodeReady || node.Schedulable():
			counts[string(node.Status)]++
		case node.Drain:
			counts["draining"]++
		default:
			counts["ineligible"]++
		}
	}
	for pool, counts := range pools {
		for status, n := range counts {
			metrics.Gauge(s, "nomad.nomad.nodes", "Nodes, by what keeps them from taking work.", n, metrics.Labels{"node_pool": pool, "status": status})
		}
	}
}

// Queues adds queues, as the scheduler describes them, to a scrape.
func Queues(s *metrics.Scrape, tx state.ReadTx, queues []*model.QueueStatus, now time.Time) {
	longest := map[model.LocalQueueKey]time.Duration{}
	for w := range state.Workloads.All(tx) {
		if w.Phase == model.WorkloadQueued {
			longest[w.LocalQueueKey()] = max(longest[w.LocalQueueKey()], now.Sub(w.ChangedAt))
		}
	}
	waits := map[string]time.Duration{}
	for key, wait := range longest {
		queue := model.Value(state.LocalQueue(tx, key)).Queue
		waits[queue] = max(waits[queue], wait)
	}
	for _, q := range queues {
		labels := metrics.Labels{"queue": q.Name, "cohort": q.Cohort}
		metrics.Flag(s, "nomad.queue.active", "Whether the queue admits work.", q.Active, labels)
		metrics.Gauge(s, "nomad.queue.share", "What the queue borrows, in thousandths of its cohort's, divided by its weight.", q.Share.Weighted, labels)
		metrics.Gauge(s, "nomad.queue.longest_wait_seconds", "How long the longest-waiting workload has been in line.", waits[q.Name].Seconds(), labels)
		for phase, n := range map[model.WorkloadPhase]int{
			model.WorkloadQueued: q.Pending, model.WorkloadReserved: q.Reserved, model.WorkloadAdmitted: q.Admitted, model.WorkloadEvicting: q.Evicting,
		} {
			metrics.Gauge(s, "nomad.queue.workloads", "Workloads, by phase.", n, metrics.Labels{"queue": q.Name, "cohort": q.Cohort, "phase": string(phase)})
		}
		for _, r := range q.Resources {
			labels := metrics.Labels{"queue": q.Name, "cohort": q.Cohort, "flavor": r.Flavor, "resource": r.Resource}
			metrics.Gauge(s, "nomad.queue.nominal", "The queue's own quota, in MHz, MB or devices.", r.Nominal, labels)
			metrics.Gauge(s, "nomad.queue.usage", "Quota that its workloads hold.", r.Used, labels)
			metrics.Gauge(s, "nomad.queue.borrowed", "Quota that it holds beyond its own.", r.Borrowed, labels)
		}
	}
}
