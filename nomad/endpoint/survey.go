package endpoint

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/cron"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/dashboard"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// surveyRoutes adds the reads that spare a dashboard from fetching whole tables.
func (s *Server) surveyRoutes() {
	query(s, "GET /v1/survey/jobs", acl.ListJobs, surveyJobs, httpapi.Surveyed(), httpapi.Params("type", "parent", "user", "waiting"))
	query(s, "GET /v1/survey/allocations", acl.ReadJob|acl.OwnJobs, surveyAllocs, httpapi.Surveyed(), httpapi.Params("job", "node"))
	query(s, "GET /v1/survey/workloads", acl.ListJobs, surveyWorkloads, httpapi.Surveyed(), httpapi.Params("queue", "gangs", "evicted"))
	query(s, "GET /v1/survey/evictions", acl.ListJobs, surveyEvictions, httpapi.Surveyed(), httpapi.Params("queue"))
	query(s, "GET /v1/survey/nodes", acl.ReadNode, surveyNodes, httpapi.Surveyed(), httpapi.Params("node", "label..."))
}

// meets reports whether a value passes a condition, which is empty if there is none.
func meets(condition, value string) bool { return condition == "" || condition == value }

func words(texts ...string) string { return strings.Join(texts, " ") }

type surveyedJob struct {
	record   *jobstate.Record
	spec     *model.Job
	standing dashboard.Standing
	waiting  string
	// since is zero unless the job, or a member of it, waits.
	since time.Time
}

// waitingSince returns when a job that waits got in line. That is not when it was submitted: an edit
// leaves it in line, and an eviction puts it back. w may be nil.
func waitingSince(tx state.ReadTx, job *jobstate.Record, w *model.Workload) time.Time {
	switch {
	case w != nil && (w.Phase == model.WorkloadQueued || w.Evictions > 0):
		return w.ChangedAt
	case w != nil:
		return w.WaitingSince()
	case job.Status == model.JobPending:
		return time.Unix(0, job.StatusTime)
	}
	if blocked := state.Evals.Get(tx, job.BlockedEval); blocked != nil {
		return time.Unix(0, blocked.CreateTime)
	}
	return time.Unix(0, max(job.StatusTime, job.Spec().SubmitTime))
}

func surveyedJobOf(tx state.ReadTx, record *jobstate.Record) *surveyedJob {
	var workload *model.Workload
	if record.Whole {
		workload = state.Workload(tx, record.Key())
	}
	job := &surveyedJob{record: record, spec: record.Spec(), standing: dashboard.JobStanding(record.Job(), record.Groups, workload), waiting: model.Value(workload).Waiting}
	runs := job.standing == dashboard.Standing(model.JobRunning) || job.standing == dashboard.StandingDegraded
	if job.standing == dashboard.StandingWaiting || runs && record.Queued() > 0 {
		job.since = waitingSince(tx, record, workload)
	}
	return job
}

func surveyJobs(r *request, tx state.ReadTx) (*dashboard.Survey[*dashboard.JobRow], error) {
	kind, parent, user, onlyWaiting := r.Param("type"), r.Param("parent"), r.Param("user"), r.Flag("waiting")
	var jobs []*surveyedJob
	for record := range state.Jobs.All(tx) {
		if spec := record.Spec(); !meets(kind, string(spec.Type)) || !meets(parent, spec.ParentID) || !meets(user, spec.Owner) {
			continue
		}
		if job := surveyedJobOf(tx, record); !onlyWaiting || !job.since.IsZero() {
			jobs = append(jobs, job)
		}
	}
	r.Index = max(state.Jobs.Index(tx), state.Workloads.Index(tx))
	return httpapi.Survey(r, httpapi.Surveying[*surveyedJob, *dashboard.JobRow]{
		Namespace: func(j *surveyedJob) string { return j.spec.Namespace },
		Standing:  func(j *surveyedJob) dashboard.Standing { return j.standing },
		Text: func(j *surveyedJob) string {
			return words(j.spec.ID, j.spec.Name, j.spec.Namespace, j.spec.Queue, j.spec.Owner)
		},
		Orders: map[string]func(a, b *surveyedJob) int{
			"name": func(a, b *surveyedJob) int {
				return cmp.Or(strings.Compare(a.spec.ID, b.spec.ID), strings.Compare(a.spec.Namespace, b.spec.Namespace))
			},
			"namespace": httpapi.By(func(j *surveyedJob) string { return j.spec.Namespace }),
			"owner":     httpapi.By(func(j *surveyedJob) string { return j.spec.Owner }),
			"standing":  httpapi.By(func(j *surveyedJob) dashboard.Standing { return j.standing }),
			"type":      httpapi.By(func(j *surveyedJob) model.JobType { return j.spec.Type }),
			"queue":     httpapi.By(func(j *surveyedJob) string { return j.spec.Queue }),
			"priority":  httpapi.By(func(j *surveyedJob) int { return j.spec.Priority }),
			"age":       httpapi.By(func(j *surveyedJob) int64 { return -j.spec.SubmitTime }),
			"wait":      func(a, b *surveyedJob) int { return a.since.Compare(b.since) },
		},
		View: func(j *surveyedJob) *dashboard.JobRow {
			row := &dashboard.JobRow{JobListStub: jobStub(tx, j.record, false), Standing: j.standing, Gang: j.spec.Gang != nil, Waiting: j.waiting, WaitingSince: j.since}
			if !j.spec.Stop {
				row.NextLaunch = cron.NextLaunch(j.spec, time.Now())
			}
			return row
		},
	}, slices.Values(jobs))
}

func surveyAllocs(r *request, tx state.ReadTx) (*dashboard.Survey[*dashboard.AllocRow], error) {
	type alloc = *model.Allocation
	allocs := state.Allocs.All(tx)
	switch key, node := (model.JobKey{Namespace: r.Namespace, ID: r.Param("job")}), r.Param("node"); {
	case key.ID != "" && r.AllNamespaces():
		return nil, httpapi.BadRequest("a job is in one namespace; name it in place of %q", model.AllNamespaces)
	case key.ID != "":
		job := state.Job(tx, key)
		allocs = where(state.AllocsOfJob(tx, key), func(a alloc) bool { return job != nil && job.Owns(a) && meets(node, a.NodeID) })
	case node != "":
		allocs = state.AllocsOfNode(tx, node)
	}
	r.Index = state.Allocs.Index(tx)
	return httpapi.Survey(r, httpapi.Surveying[alloc, *dashboard.AllocRow]{
		Namespace: func(a alloc) string { return a.Namespace },
		Job:       allocJob,
		Standing:  dashboard.AllocStanding,
		Text:      func(a alloc) string { return words(a.ID, a.Name, a.NodeName) },
		Orders: map[string]func(a, b alloc) int{
			"name": func(a, b alloc) int {
				if c := cmp.Or(strings.Compare(a.JobID, b.JobID), strings.Compare(a.TaskGroup, b.TaskGroup)); c != 0 {
					return c
				}
				return cmp.Or(a.Index()-b.Index(), cmp.Compare(b.CreateIndex, a.CreateIndex), strings.Compare(a.ID, b.ID))
			},
			"standing": httpapi.By(dashboard.AllocStanding),
			"node":     httpapi.By(func(a alloc) string { return a.NodeName }),
			"version":  httpapi.By(func(a alloc) uint64 { return a.Job.Version }),
			"age":      httpapi.By(func(a alloc) int64 { return -a.CreateTime }),
		},
		View: func(a alloc) *dashboard.AllocRow {
			row := &dashboard.AllocRow{
				ID: a.ID, Namespace: a.Namespace, JobID: a.JobID, TaskGroup: a.TaskGroup, Index: a.Index(), JobVersion: a.Job.Version,
				NodeID: a.NodeID, NodeName: a.NodeName, Standing: dashboard.AllocStanding(a), Canary: a.Canary(), CreateTime: a.CreateTime,
			}
			for _, task := range a.TaskStates {
				row.Restarts += task.Restarts
			}
			return row
		},
	}, allocs)
}

func surveyWorkloads(r *request, tx state.ReadTx) (*dashboard.Survey[*model.Workload], error) {
	type workload = *model.Workload
	queue, gangs, evicted := r.Param("queue"), r.Flag("gangs"), r.Flag("evicted")
	queues := map[model.LocalQueueKey]string{}
	queueOf := func(w workload) string {
		key := w.LocalQueueKey()
		if _, known := queues[key]; !known {
			queues[key] = model.Value(state.LocalQueue(tx, key)).Queue
		}
		return queues[key]
	}
	r.Index = state.Workloads.Index(tx)
	return httpapi.Survey(r, httpapi.Surveying[workload, workload]{
		Namespace: func(w workload) string { return w.Namespace },
		Standing:  func(w workload) dashboard.Standing { return dashboard.Standing(w.Phase) },
		Text:      func(w workload) string { return words(w.JobID, w.Namespace, w.LocalQueue) },
		Orders: map[string]func(a, b workload) int{
			"name": func(a, b workload) int {
				return cmp.Or(strings.Compare(a.JobID, b.JobID), strings.Compare(a.Namespace, b.Namespace))
			},
			"age": func(a, b workload) int { return b.ChangedAt.Compare(a.ChangedAt) },
		},
		View: func(w workload) workload { return hideOtherJobs(r, w) },
	}, where(state.Workloads.All(tx), func(w workload) bool {
		return (!gangs || w.Gang != nil) && (!evicted || w.PreemptedBy != nil) && (queue == "" || queue == queueOf(w))
	}))
}
