package history

import (
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// CollectedJob returns the last version of a batch job that has been garbage collected, or
// nil. It is kept for as long as the job's [model.FinishedJob]. That of a purged job is not.
func (h *History) CollectedJob(key model.JobKey) (version *jobstate.Version, err error) {
	err = h.view(func(t tables, _ state.ReadTx) (err error) {
		if stored := t.specs.Get(jobPrefix(key)); stored != nil {
			version, err = decode[jobstate.Version](stored)
		}
		return err
	})
	return version, err
}

func (h *History) keepSpec(tx state.ReadTx, job *jobstate.Record) {
	if key, version := job.Key(), job.Versions[0]; hasFinished(tx, key) {
		h.pending = append(h.pending, func(t tables) error { return store(t.specs, jobPrefix(key), version) })
	}
}

func (h *History) dropSpec(key model.JobKey) {
	h.pending = append(h.pending, func(t tables) error { return t.specs.Delete(jobPrefix(key)) })
}

func hasFinished(tx state.ReadTx, job model.JobKey) bool {
	for range state.FinishedRuns(tx, job) {
		return true
	}
	return false
}
