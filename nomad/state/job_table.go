package state

import (
	"iter"
	"maps"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
)

// Jobs holds jobs by Key(namespace, ID).
var Jobs = newTable("jobs", func(r *jobstate.Record) string { return jobKey(r.Key()) })

func init() {
	Jobs.restored = func(tx *Txn, job *jobstate.Record) {
		for _, v := range job.Versions {
			tx.groups.share(v.Spec)
		}
	}
}

// jobsByRole finds the few jobs that have a role. Most have none, and cost it nothing.
var jobsByRole = Jobs.multiIndex("role", func(r *jobstate.Record, yield func(string)) {
	spec := r.Spec()
	if spec.Type.PerNode() && !r.Halted() && r.Status != model.JobDead {
		yield(rolePerNode)
	}
	if spec.Periodic != nil && !spec.Stop {
		yield(rolePeriodic)
	}
	if !spec.Stop && spec.ParentID == "" && spec.UsesConnect() {
		yield(roleConnect)
	}
	if r.Unended > 0 && hasGatewayEntry(spec) {
		yield(roleRunsGateway)
	}
	if spec.DispatchIdempotencyToken != "" {
		yield(roleDispatchedAs(model.JobKey{Namespace: spec.Namespace, ID: spec.ParentID}, spec.DispatchIdempotencyToken))
	}
	if !spec.Stop {
		for _, dependency := range spec.After {
			yield(roleAfter(model.JobKey{Namespace: spec.Namespace, ID: dependency.JobID}))
		}
	}
	if r.Deferred && !spec.Hold {
		yield(roleTimed)
	}
	if spec.Singleton && r.Result == "" {
		yield(roleSingleton(spec))
	}
	for _, role := range serviceRoles(r) {
		yield(role)
	}
	for _, dependency := range r.Awaiting {
		yield(roleAwaits(model.JobKey{Namespace: spec.Namespace, ID: dependency.JobID}))
	}
})

const (
	rolePerNode  = "per-node"
	rolePeriodic = "periodic"
)

// roleAfter is that of the jobs which name this one in an after block, and roleAwaits
// that of those which still wait for it.
func roleAfter(job model.JobKey) string { return Key("after", jobKey(job)) }

func roleAwaits(job model.JobKey) string { return Key("awaits", jobKey(job)) }

func roleDispatchedAs(parent model.JobKey, token string) string {
	return Key(Key("dispatched", jobKey(parent)), token)
}

func jobKey(k model.JobKey) string { return Key(k.Namespace, k.ID) }

// Job returns a job's record, or nil.
func Job(r Reader, key model.JobKey) *jobstate.Record {
	if tx, ok := r.(*Txn); ok && tx.edits[key] != nil {
		return tx.edits[key]
	}
	return Jobs.Get(r, jobKey(key))
}

// PeriodicJobs returns the periodic jobs that are not stopped.
func PeriodicJobs(r Reader) iter.Seq[*jobstate.Record] { return jobsByRole.Find(r, rolePeriodic) }

// editJob returns a job's record for changing, or nil. One command may touch a
// job thousands of times, so the record is stored once, when the command ends.
// Groups may be changed in place; its other maps and slices are still shared.
func (tx *Txn) editJob(key model.JobKey) *jobstate.Record {
	if job := tx.edits[key]; job != nil {
		return job
	}
	stored := Jobs.Get(tx, jobKey(key))
	if stored == nil {
		return nil
	}
	job := edit(stored)
	job.Groups = maps.Collect(maps.All(stored.Groups))
	tx.stageJob(key, job)
	return job
}

func (tx *Txn) stageJob(key model.JobKey, job *jobstate.Record) {
	if tx.edits == nil {
		tx.edits = map[model.JobKey]*jobstate.Record{}
	}
	job.ModifyIndex = tx.Index()
	tx.edits[key], tx.edited = job, append(tx.edited, key)
}

// flushJobs stores the edited records. Settling one may edit others.
func (tx *Txn) flushJobs() {
	for i := 0; i < len(tx.edited); i++ {
		key := tx.edited[i]
		if job := tx.edits[key]; job != nil {
			tx.settleJob(job)
			delete(tx.edits, key)
			Jobs.put(tx, job)
		}
	}
	tx.edited = tx.edited[:0]
}

// deleteJob removes a job's record. Its allocations stay until they are collected.
func (tx *Txn) deleteJob(key model.JobKey) {
	if job := Job(tx, key); job != nil {
		tx.countChild(job, job.Status, "")
		tx.dropWorkload(key)
		delete(tx.edits, key)
		Jobs.delete(tx, Jobs.Get(tx, jobKey(key)))
	}
}
