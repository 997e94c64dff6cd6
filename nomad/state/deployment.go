package state

import (
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// Deployments holds deployments by ID.
var Deployments = newTable("deployments", func(d *model.Deployment) string { return d.ID })

var deploymentsByJob = Deployments.index("job", func(d *model.Deployment) string { return Key(d.Namespace, d.JobID) })

// DeploymentsOfJob returns a job's deployments.
func DeploymentsOfJob(r Reader, job model.JobKey) iter.Seq[*model.Deployment] {
	return deploymentsByJob.Find(r, jobKey(job))
}

// LatestDeployment returns a job's newest deployment, or nil.
func LatestDeployment(r Reader, job *jobstate.Record) *model.Deployment {
	if job == nil || job.DeploymentID == "" {
		return nil
	}
	return Deployments.Get(r, job.DeploymentID)
}

func init() {
	register[PromoteDeployment]("deployment-promote")
	register[PauseDeployment]("deployment-pause")
	register[FailDeployment]("deployment-fail")
	register[SetAllocHealth]("deployment-health")
}

// storeDeployment is the one place where deployments are written. It takes d over.
func (tx *Txn) storeDeployment(d *model.Deployment) {
	old := Deployments.Get(tx, d.ID)
	if old == nil {
		d.CreateIndex, d.CreateTime = tx.Index(), tx.now.UnixNano()
		tx.editJob(d.JobKey()).DeploymentID = d.ID
	}
	d.ModifyIndex, d.ModifyTime = tx.Index(), tx.now.UnixNano()
	Deployments.replace(tx, old, d)

	for _, name := range slices.Sorted(maps.Keys(d.TaskGroups)) {
		if group := d.TaskGroups[name]; group.Promoted && old != nil && !old.TaskGroups[name].Promoted {
			tx.promoteCanaries(group.PlacedCanaries)
		}
	}
	if d.Status == model.DeploymentSuccessful {
		_ = SetJobStability{Job: d.JobKey(), Version: d.JobVersion, Stable: true}.apply(tx) // only the current version deploys
	}
}

func (tx *Txn) promoteCanaries(ids []string) {
	for _, id := range ids {
		if a := Allocs.Get(tx, id); a != nil && a.Canary() {
			tx.updateAlloc(a, tellNode, func(a *model.Allocation) {
				a.DeploymentStatus = edit(a.DeploymentStatus)
				a.DeploymentStatus.Canary = false
			})
		}
	}
}

// cancelDeployment ends the deployment that a new version overtakes.
func (tx *Txn) cancelDeployment(job *jobstate.Record, next *model.Job) {
	if d := LatestDeployment(tx, job); d != nil && d.Active() {
		d = edit(d)
		d.Status, d.StatusDescription = model.DeploymentCancelled, "Cancelled due to newer version of job"
		if next.Stop {
			d.StatusDescription = "Cancelled because job is stopped"
		}
		tx.storeDeployment(d)
	}
}

// steerDeployment applies an operator's change to an active deployment.
func (tx *Txn) steerDeployment(id string, change func(*model.Deployment) error) error {
	stored := Deployments.Get(tx, id)
	if stored == nil {
		return fmt.Errorf("deployment %q %w", id, ErrNotFound)
	}
	if !stored.Active() {
		return fmt.Errorf("%w: the deployment is over: it is %s", ErrInvalid, stored.Status)
	}
	d := jobstate.Editable(stored)
	if err := change(d); err != nil {
		return err
	}
	tx.storeDeployment(d)
	e := tx.newEval(d.JobKey(), model.TriggerDeployment)
	e.DeploymentID, tx.result.EvalID = d.ID, e.ID
	tx.submitEval(e)
	return nil
}

// PromoteDeployment promotes the healthy canaries of some groups, or without Groups of all.
type PromoteDeployment struct {
	ID     string
	Groups []string `cbor:",omitempty"`
}

func (c PromoteDeployment) apply(tx *Txn) error {
	return tx.steerDeployment(c.ID, func(d *model.Deployment) error {
		if err := jobstate.Promote(d, c.Groups, slices.Collect(AllocsOfJob(tx, d.JobKey())), tx.now); err != nil {
			return fmt.Errorf("%w: %w", ErrInvalid, err)
		}
		return nil
	})
}

// PauseDeployment pauses or resumes a deployment.
type PauseDeployment struct {
	ID    string
	Pause bool
}

func (c PauseDeployment) apply(tx *Txn) error {
	return tx.steerDeployment(c.ID, func(d *model.Deployment) error {
		jobstate.Pause(d, c.Pause, tx.now)
		return nil
	})
}

// FailDeployment fails a deployment. If that reverts the job, the result's Value
// is the version reverted to.
type FailDeployment struct {
	ID string
}

func (c FailDeployment) apply(tx *Txn) error {
	var revert RevertJob
	var target *uint64
	err := tx.steerDeployment(c.ID, func(d *model.Deployment) error {
		revert.Job, target = d.JobKey(), jobstate.Fail(d, Job(tx, d.JobKey()), "Deployment marked as failed", jobspec.Equal)
		return nil
	})
	if target != nil {
		revert.Version = *target
		if revert.apply(tx) == nil {
			tx.result.Value = fmt.Sprint(*target)
		}
	}
	return err
}

// SetAllocHealth is an operator's verdict on allocations of a deployment.
type SetAllocHealth struct {
	DeploymentID       string
	Healthy, Unhealthy []string
}

func (c SetAllocHealth) apply(tx *Txn) error {
	return tx.steerDeployment(c.DeploymentID, func(*model.Deployment) error {
		ids := slices.Concat(c.Healthy, c.Unhealthy)
		for _, id := range ids {
			if a := Allocs.Get(tx, id); a == nil || a.DeploymentID != c.DeploymentID {
				return fmt.Errorf("%w: allocation %q is not part of the deployment", ErrInvalid, id)
			}
		}
		for i, id := range ids {
			tx.updateAlloc(Allocs.Get(tx, id), tellNode, func(a *model.Allocation) {
				a.DeploymentStatus = &model.AllocDeploymentStatus{
					Healthy: new(i < len(c.Healthy)), Timestamp: tx.now, Canary: a.Canary(), ModifyIndex: tx.Index(),
				}
			})
		}
		return nil
	})
}
