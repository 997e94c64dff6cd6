package state

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// This file has the limits of a queue that apply at submission. The others are admission's.

// queueFor returns the queue that a job would wait in, or nil.
func queueFor(r Reader, spec *model.Job) *model.Queue {
	name := LocalQueueOf(r, spec)
	if name == "" {
		return nil
	}
	local := LocalQueue(r, model.LocalQueueKey{Namespace: spec.Namespace, Name: name})
	if local == nil {
		return nil
	}
	return Queues.Get(r, local.Queue)
}

// WithRunTimes returns a job in which the groups without a max_run_duration have their queue's.
// A service gets none: it is meant to run until it is stopped, and nothing replaces a member that reaches its limit.
func WithRunTimes(r Reader, spec *model.Job) *model.Job {
	queue := queueFor(r, spec)
	if queue == nil || spec.Type == model.JobService || queue.DefaultRunTime == 0 && queue.MaxRunTime == 0 {
		return spec
	}
	spec = edit(spec)
	spec.TaskGroups = slices.Clone(spec.TaskGroups)
	for i, g := range spec.TaskGroups {
		if g.MaxRunDuration == nil && !runsOnWithoutLimit(r, spec, g.Name, queue) {
			spec.TaskGroups[i] = edit(g)
			spec.TaskGroups[i].MaxRunDuration = new(cmp.Or(queue.DefaultRunTime, queue.MaxRunTime))
		}
	}
	return spec
}

// runsOnWithoutLimit reports whether a group was admitted before its queue had run times, and keeps its
// members in this version. A limit counts from a member's start, so a default of 4 hours would end a member
// on its third day at once, when all that its user changed was the job's priority.
func runsOnWithoutLimit(r Reader, spec *model.Job, group string, queue *model.Queue) bool {
	old, w := Job(r, spec.Key()), Workload(r, spec.Key())
	if old == nil || w == nil || model.Value(w.Admission).Queue != queue.Name {
		return false
	}
	if queueFor(r, old.Spec()) != queue {
		return false // it lacks a limit because it had left, and its admission has yet to be taken back
	}
	was := old.Spec().Group(group)
	return was != nil && was.MaxRunDuration == nil && !jobspec.NeedsRestart(old.Spec(), spec, group)
}

// checkQueueLimits refuses a job that asks for too long, or that is one too many.
func checkQueueLimits(r Reader, spec *model.Job) error {
	queue := queueFor(r, spec)
	if queue == nil || spec.Stop {
		return nil
	}
	for _, g := range spec.TaskGroups {
		if queue.MaxRunTime > 0 && spec.Type == model.JobService && g.MaxRunDuration == nil {
			return fmt.Errorf("%w: group %q of a service would run without end, and the max_run_time of queue %q is %s; "+
				"use another queue, or give the group a max_run_duration, at which it is stopped for good",
				ErrInvalid, g.Name, queue.Name, queue.MaxRunTime)
		}
		if asked := model.Value(g.MaxRunDuration); queue.MaxRunTime > 0 && asked > queue.MaxRunTime {
			return fmt.Errorf("%w: group %q has a max_run_duration of %s, and the max_run_time of queue %q is %s",
				ErrInvalid, g.Name, asked, queue.Name, queue.MaxRunTime)
		}
	}
	return checkWaitingJobs(r, spec, queue)
}

// checkWaitingJobs lets a new version of a job keep the place that the job has.
func checkWaitingJobs(r Reader, spec *model.Job, queue *model.Queue) error {
	most := model.Value(model.Value(queue).UserLimits).MaxWaitingJobs
	if most == 0 || spec.IsParent() {
		return nil
	}
	if w := Workload(r, spec.Key()); w != nil && w.Phase != model.WorkloadFinished && w.LocalQueue == LocalQueueOf(r, spec) {
		return nil
	}
	waiting := 0
	for range workloadsByRole.Find(r, roleWaits(queue.Name, spec.Owner)) {
		waiting++
		if waiting == most {
			return fmt.Errorf("%w: %s has %d jobs waiting in queue %q, which is its max_waiting_jobs; submit again when some have started, or make many jobs one with count",
				ErrInvalid, model.DescribeUser(spec.Owner), most, queue.Name)
		}
	}
	return nil
}

// countsAgainst returns the name of the job's queue if that limits waiting jobs. Only those are indexed for counting.
func countsAgainst(r Reader, spec *model.Job) string {
	if queue := queueFor(r, spec); queue != nil && model.Value(queue.UserLimits).MaxWaitingJobs > 0 {
		return queue.Name
	}
	return ""
}

func roleWaits(queue, user string) string { return Key(Key("waits", queue), user) }
