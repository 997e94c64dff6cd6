package leader

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Retention says how long what has ended is kept.
type Retention struct {
	// Interval is the time between collections.
	Interval time.Duration `hcl:"job_gc_interval,optional" json:"JobGCInterval"`
	Jobs     time.Duration `hcl:"job_gc_threshold,optional" json:"JobGCThreshold"`
	// Evals covers allocations too. BatchEvals replaces it for batch jobs.
	Evals       time.Duration `hcl:"eval_gc_threshold,optional" json:"EvalGCThreshold"`
	BatchEvals  time.Duration `hcl:"batch_eval_gc_threshold,optional" json:"BatchEvalGCThreshold"`
	Deployments time.Duration `hcl:"deployment_gc_threshold,optional" json:"DeploymentGCThreshold"`
	Nodes       time.Duration `hcl:"node_gc_threshold,optional" json:"NodeGCThreshold"`
	// ExpiredTokens can still be read for this long.
	ExpiredTokens time.Duration `hcl:"acl_token_gc_threshold,optional" json:"ACLTokenGCThreshold"`
	// FinishedJobs and MaxFinishedJobs bound the records that outlive jobs, which "after" reads.
	FinishedJobs    time.Duration `hcl:"finished_job_gc_threshold,optional" json:"FinishedJobGCThreshold"`
	MaxFinishedJobs int           `hcl:"max_finished_jobs,optional"`
}

func (r Retention) withDefaults() Retention {
	return Retention{
		Interval:        cmp.Or(r.Interval, 5*time.Minute),
		Jobs:            cmp.Or(r.Jobs, 4*time.Hour),
		Evals:           cmp.Or(r.Evals, time.Hour),
		BatchEvals:      cmp.Or(r.BatchEvals, 24*time.Hour),
		Deployments:     cmp.Or(r.Deployments, time.Hour),
		Nodes:           cmp.Or(r.Nodes, 24*time.Hour),
		ExpiredTokens:   cmp.Or(r.ExpiredTokens, time.Hour),
		FinishedJobs:    cmp.Or(r.FinishedJobs, 30*24*time.Hour),
		MaxFinishedJobs: cmp.Or(r.MaxFinishedJobs, 100_000),
	}
}

// CollectNow deletes all garbage however young it is, except the records of finished jobs.
func (l *Leader) CollectNow(ctx context.Context) error {
	forced := Retention{FinishedJobs: l.Retention.FinishedJobs, MaxFinishedJobs: l.Retention.MaxFinishedJobs}
	// Rows carry the clocks of earlier leaders, which may have been ahead.
	due, _ := forced.Step(l.Store.Read(), time.Now().Add(time.Minute))
	return l.commitAll(ctx, due)
}

// jobsPerCommand is small because each job takes its allocations with it.
const jobsPerCommand = 64

// Step is the [Step] that deletes garbage. It chooses by age only: the commands
// pass over whatever is still needed.
func (r Retention) Step(tx state.ReadTx, now time.Time) (due []state.Command, next time.Time) {
	older := func(unixNano int64, keep time.Duration) bool { return now.UnixNano()-unixNano >= int64(keep) }
	keepEvals := func(t model.JobType) time.Duration {
		if t.RunsOnce() {
			return r.BatchEvals
		}
		return r.Evals
	}
	collect := func(keys []string, command func([]string) state.Command) {
		for chunk := range slices.Chunk(keys, rowsPerCommand) {
			due = append(due, command(chunk))
		}
	}

	var jobs []model.JobKey
	for job := range state.Jobs.All(tx) {
		if job.Over() && job.Result != "" && job.TagCount() == 0 && older(job.StatusTime, r.ofJob(job, r.Jobs)) {
			jobs = append(jobs, job.Key())
		}
	}
	for chunk := range slices.Chunk(jobs, jobsPerCommand) {
		due = append(due, state.Collect{Jobs: chunk})
	}
	collect(keysWhere(tx, state.Allocs, func(a *model.Allocation) bool {
		return a.Ended() && older(a.ModifyTime, r.ofAlloc(tx, a, keepEvals(a.Job.Type))) && state.AllocIsGarbage(tx, a) && !mayYetSucceed(tx, a)
	}), func(ids []string) state.Command { return state.Collect{Allocs: ids} })
	collect(keysWhere(tx, state.Evals, func(e *model.Evaluation) bool {
		return !e.Open() && older(e.ModifyTime, keepEvals(e.Type))
	}), func(ids []string) state.Command { return state.Collect{Evals: ids} })
	collect(keysWhere(tx, state.Deployments, func(d *model.Deployment) bool {
		return older(d.ModifyTime, r.Deployments) && state.DeploymentIsGarbage(tx, d)
	}), func(ids []string) state.Command { return state.Collect{Deployments: ids} })
	collect(keysWhere(tx, state.Nodes, func(n *model.Node) bool {
		return n.Status == model.NodeDown && older(n.StatusUpdatedAt*int64(time.Second), r.Nodes) && !state.IsUnaccounted(tx, n.ID)
	}), func(ids []string) state.Command { return state.PurgeNodes{NodeIDs: ids, OnlyDown: true} })
	collect(keysWhere(tx, state.Services, func(s *model.ServiceRegistration) bool {
		a := state.Allocs.Get(tx, s.AllocID)
		return a == nil || a.Ended()
	}), func(ids []string) state.Command { return state.UpdateServices{Deregister: ids} })
	collect(keysWhere(tx, state.Tokens, func(t *model.ACLToken) bool {
		return t.Expired(now.Add(-r.ExpiredTokens))
	}), func(ids []string) state.Command { return state.DeleteACLs{Tokens: ids, OnlyExpired: true} })
	collect(r.surplusFinished(state.FinishedJobs.All(tx), now), func(keys []string) state.Command { return state.Collect{Finished: keys} })
	return due, now.Add(r.Interval)
}

// mayYetSucceed reports whether a batch member was lost with a node that can still return
// with its result. A node is believed only about the rows that it has.
func mayYetSucceed(tx state.ReadTx, a *model.Allocation) bool {
	if a.ClientStatus != model.ClientLost || !a.Job.Type.RunsOnce() {
		return false
	}
	node, job := state.Nodes.Get(tx, a.NodeID), state.Job(tx, a.JobKey())
	return node != nil && state.OwesInventory(tx, node) && job != nil && !job.Halted() && job.InRun(a)
}

// ofJob returns how long a job is kept. A gang that succeeded says so itself,
// unless collection is forced.
func (r Retention) ofJob(job *jobstate.Record, otherwise time.Duration) time.Duration {
	if r.Jobs == 0 || job == nil || job.Result != model.JobSucceeded || job.Spec().Gang == nil {
		return otherwise
	}
	return *job.Spec().Gang.SuccessTTL
}

// ofAlloc keeps a gang's members for as long as their job.
func (r Retention) ofAlloc(tx state.ReadTx, a *model.Allocation, otherwise time.Duration) time.Duration {
	if a.Member == nil {
		return otherwise
	}
	return r.ofJob(state.Job(tx, a.JobKey()), otherwise)
}

func keysWhere[T any](tx state.ReadTx, table *state.Table[T], isGarbage func(*T) bool) (keys []string) {
	for row := range table.All(tx) {
		if isGarbage(row) {
			keys = append(keys, table.KeyOf(row))
		}
	}
	return keys
}

func (r Retention) surplusFinished(all iter.Seq[*model.FinishedJob], now time.Time) (keys []string) {
	newestFirst := slices.SortedFunc(all, func(a, b *model.FinishedJob) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	for i, f := range newestFirst {
		if i >= r.MaxFinishedJobs || now.Sub(f.FinishedAt) >= r.FinishedJobs {
			keys = append(keys, state.FinishedJobs.KeyOf(f))
		}
	}
	return keys
}
