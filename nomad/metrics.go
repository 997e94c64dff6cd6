package nomad

import (
	"context"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/metrics"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/nomad/telemetry"
	"github.com/caravan-scheduler/nomad/scheduler"
)

// plannerWait keeps a scrape from waiting for a new leader to build its scheduler.
const plannerWait = time.Second

// Collect adds this server to a scrape and, if it leads, the region.
func (s *Server) Collect(ctx context.Context, scrape *metrics.Scrape) {
	tx, leads := s.store.Read(), s.Cluster.IsLeader()
	metrics.Flag(scrape, "nomad.raft.is_leader", "Whether this server leads.", leads, nil)
	metrics.Flag(scrape, "nomad.raft.has_leader", "Whether this server knows a leader.", s.Cluster.KnownLeader(), nil)
	metrics.Gauge(scrape, "nomad.raft.applied_index", "The latest Raft entry in this server's state.", tx.Index(), nil)
	metrics.Gauge(scrape, "nomad.raft.last_contact_seconds", "Time since this server heard from the leader.", s.Cluster.LastContact().Seconds(), nil)
	if !leads {
		return
	}
	health := s.Cluster.Health()
	metrics.Flag(scrape, "nomad.nomad.autopilot.healthy", "Whether all servers are healthy.", health.Healthy, nil)
	metrics.Gauge(scrape, "nomad.nomad.autopilot.failure_tolerance", "How many more servers may fail without an outage.", health.FailureTolerance, nil)
	metrics.Gauge(scrape, "nomad.scheduler.found_by_sweep", "Jobs that only the periodic sweep started under this leader. Each is a missed wake-up.", s.duties.FoundBySweep(), nil)
	s.activity.Collect(scrape)
	telemetry.Jobs(scrape, tx)
	telemetry.Nodes(scrape, tx)

	ctx, cancel := context.WithTimeout(ctx, plannerWait)
	defer cancel()
	planner, err := s.duties.Planner(ctx)
	if err != nil {
		return // the next scrape will have the queues
	}
	// The figures are read from the ledger of the scheduler that decides. A second one, as for
	// "job why", would be kept in memory for as long as anything scrapes.
	var queues []*model.QueueStatus
	planner.Consult(func(sched *scheduler.Scheduler, st state.Scheduling) {
		answers := sched.Queues(st, time.Now())
		for q := range state.Queues.All(st.ReadTx) {
			queues = append(queues, answers.Status(q.Name))
		}
	})
	telemetry.Queues(scrape, tx, queues, time.Now())
}
