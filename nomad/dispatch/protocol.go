// Package dispatch sends queued jobs to whichever worker region has room.
//
// The manager's leader has one exchange at a time with each worker's leader: it
// sends orders, and gets reports on what has changed. [Decide] turns the stored
// workloads, those reports and the time into the next orders and changes.
//
// Invariants:
//   - A worker starts and evicts nothing for a job until the manager has committed
//     it as the winner: orders follow from committed state only.
//   - A generation has at most one winner, and only its reports change the job. A
//     copy of any other generation is stopped wherever it is found.
//   - The manager keeps a job's quota, and begins no new generation, until the winner
//     has said that the run has ended or has been out of reach for too long.
//   - A worker keeps a job's result until the manager has stored it.
//   - A member that the manager has heard succeed runs in no later generation.
//   - What is only in memory is what workers have said, and they can be asked again.
package dispatch

import (
	"encoding/json"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// Path is where a worker takes a [Request]. It is on the RPC port, under the prefix
// that only servers may call.
const Path = "/cluster/dispatch"

// Request is a manager's half of an exchange.
type Request struct {
	Manager string
	Orders  []Order
	// Since is the Index of the last reply, or zero to hear of every job.
	Since uint64
}

// Order carries its spec undecoded, so that a job which a worker cannot read is refused alone.
type Order struct {
	state.Order
	SpecJSON json.RawMessage `json:",omitempty"`
}

// Reply is a worker's half of an exchange.
type Reply struct {
	Index uint64
	// Reports are on the jobs that have changed, of Total that the manager has there.
	Reports []Report
	Total   int
	// Bidders are the waiting offers that would be admitted by preemption.
	Bidders []model.JobKey
	// Refusals gives, by their place in Orders, why offers were not taken.
	Refusals map[int]string
}

// Stage is how far a job has come in a worker region.
type Stage string

// The stages.
const (
	// Unseen is an offer that the worker's scheduler has yet to look at.
	Unseen  Stage = "unseen"
	Waiting Stage = "waiting"
	// Ready holds quota and nodes, and needs only to be chosen.
	Ready   Stage = "ready"
	Running Stage = "running"
	// Evicted was chosen, but has lost its place or could not get it after all.
	Evicted  Stage = "evicted"
	Stopping Stage = "stopping"
	Over     Stage = "over"
)

// Report is what a worker says of one job.
type Report struct {
	Job        model.JobKey
	Generation uint64
	Version    uint64
	Stage      Stage
	Message    string                            `json:",omitempty"`
	Status     model.JobStatus                   `json:",omitempty"`
	Groups     map[string]model.TaskGroupSummary `json:",omitempty"`
	// Done has the members that have succeeded.
	Done jobstate.Members `json:",omitempty"`
	// Outcome is set for a job that is over because it succeeded or failed.
	Outcome *model.FinishedJob `json:",omitempty"`
}

func (r Report) offered() bool { return r.Stage == Unseen || r.Stage == Waiting || r.Stage == Ready }
