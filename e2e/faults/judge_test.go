//go:build linux && system

package faults

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// judge holds what the tasks wrote against what the servers decided, and what they say at the end.
type judge struct {
	*history
	t         *testing.T
	processes []*process
	byJob     map[string][]*process
	rows      map[string]*model.AllocListStub
}

func (r *trial) judgeJobs() {
	r.history.observe(r.site)
	j := &judge{history: r.history, t: r.t, byJob: map[string][]*process{}, rows: map[string]*model.AllocListStub{}}
	for _, a := range harness.Get(r.t, r.API.Allocs()) {
		j.rows[a.ID] = a
	}
	j.processes = readLedger(r.t, r.Out("ledger"))
	for _, p := range j.processes {
		p.sent = j.sent(p)
		j.byJob[p.job] = append(j.byJob[p.job], p)
	}

	j.noDeviceIsHeldTwice()
	j.quotaIsKept()
	j.resultsAreTrue()
	j.nothingRunsAgainWithoutCause()
	for _, id := range r.jobs.acknowledged {
		j.jobIsDone(harness.Get(r.t, r.API.Job(id)))
	}
	j.summarize(len(r.jobs.acknowledged))
}

func (j *judge) noDeviceIsHeldTwice() {
	holders := map[string]*process{}
	for _, p := range j.processes {
		if holder := holders[p.gpu]; holder != nil && holder.overlaps(p) {
			j.t.Errorf("a GPU was held twice:\n%v\n%v", holder, p)
		}
		holders[p.gpu] = p
	}
}

// quotaIsKept leaves out tasks that the servers had lost or forgotten, whose quota they give out again.
func (j *judge) quotaIsKept() {
	var running []*process
	for _, p := range j.processes {
		if life := (period{p.sent, p.to}); p.sent.IsZero() || j.absent(p.node, life) || j.restored(life) {
			continue
		}
		running = slices.DeleteFunc(running, func(other *process) bool { return !other.aliveAt(p.firstLine) })
		running = append(running, p)
		if len(running) > quota {
			j.t.Errorf("%d tasks ran under a quota of %d: %v", len(running), quota, running)
		}
	}
}

// succeeded reports whether a task's node is sure to know that it succeeded. A task that
// ends just as it is told to stop counts as interrupted, though it may never see the signal.
func (j *judge) succeeded(p *process) bool {
	row := j.rows[p.alloc]
	switch {
	case !p.finished():
		return false
	case row == nil:
		return !j.restored(moment(p.to))
	case succeeded(row), j.cutOff(p.node, p.to):
		return true
	}
	return row.DesiredStatus == model.DesiredRun && !j.lostWithEngine(p, row)
}

// lostWithEngine reports whether a container's engine stopped before it had reported the
// container's end. That cannot be told from the engine having stopped the container.
func (j *judge) lostWithEngine(p *process, row *model.AllocListStub) bool {
	if !strings.Contains(describe(row), "interrupted by a restart of the Docker engine") {
		return false
	}
	return strings.Contains(j.runningInEngine, p.alloc) || slices.ContainsFunc(j.blows, func(b blow) bool {
		return b.stopsEngine && p.meets(period{b.from, b.recovered})
	})
}

func succeeded(a *model.AllocListStub) bool {
	return a.ClientStatus == model.ClientComplete && !a.Interrupted
}

func (j *judge) resultsAreTrue() {
	ended := map[string]bool{}
	for _, p := range j.processes {
		ended[p.alloc] = p.ended
		if p.starts > 1 {
			j.t.Errorf("%v started %d times", p, p.starts)
		}
		if row := j.rows[p.alloc]; row != nil && j.succeeded(p) && !succeeded(row) {
			j.t.Errorf("%v succeeded, and is shown as %s: %s", p, row.ClientStatus, describe(row))
		}
	}
	for _, a := range j.rows {
		life := period{time.Unix(0, a.CreateTime), time.Unix(0, a.ModifyTime)}
		switch {
		case succeeded(a) && !ended[a.ID]:
			j.t.Errorf("%s (%.8s) is shown as a success, and never reached its end", a.Name, a.ID)
		case failed(a) && !j.harmed(a.NodeName, life):
			j.t.Errorf("%s (%.8s on %s, %v) failed without cause: %s", a.Name, a.ID, a.NodeName, life, describe(a))
		}
	}
}

func failed(a *model.AllocListStub) bool {
	return a.ClientStatus == model.ClientFailed && !a.Interrupted
}

func describe(a *model.AllocListStub) string {
	text := a.ClientDescription + "; desired " + string(a.DesiredStatus) + " " + a.DesiredDescription
	for _, event := range model.Value(a.TaskStates["main"]).Events {
		text += "\n" + time.Unix(0, event.Time).Format(time.TimeOnly+".00 ") + event.DisplayMessage
	}
	return text
}

// successors calls visit with each two tasks of which one takes the other's place: the
// same member of a plain job, or any members of two runs of a gang.
func (j *judge) successors(visit func(earlier, later *process)) {
	for _, ofJob := range j.byJob {
		for i, p := range ofJob {
			for _, q := range ofJob[i+1:] {
				switch {
				case p.index != q.index && (p.run == 0 || p.run == q.run && p.sent.Equal(q.sent)):
				case !q.sent.IsZero() && q.sent.Before(p.sent): // its node was slow to start it
					visit(q, p)
				default:
					visit(p, q)
				}
			}
		}
	}
}

func (j *judge) nothingRunsAgainWithoutCause() {
	j.successors(func(earlier, later *process) {
		decided := later.sent
		if decided.IsZero() {
			decided = later.from
		}
		unreachable := j.absent(earlier.node, moment(decided))
		// Outside a gang, work that a restore has made unknown is stopped while its successor starts.
		forgotten := earlier.run == 0 && j.restored(period{earlier.sent, decided})
		switch {
		case earlier.overlaps(later) && !unreachable && !forgotten:
			j.t.Errorf("two runs overlapped on nodes that the servers could reach:\n%v\n%v", earlier, later)
		case j.knownAsDone(earlier, decided):
			j.t.Errorf("finished work ran again, as decided at %v:\n%v\n%v", moment(decided), earlier, later)
		case !j.disturbed(period{earlier.sent, decided}):
			j.t.Errorf("work ran again though no node was given up, and no task harmed:\n%v\n%v", earlier, later)
		}
	})
}

// knownAsDone reports whether the servers could know by a time that a task's work, or that of its gang, was done.
func (j *judge) knownAsDone(p *process, by time.Time) bool {
	done, needed := 0, 1
	if p.run > 0 {
		needed = members
	}
	for _, other := range j.byJob[p.job] {
		together := other == p || p.run > 0 && other.run == p.run && other.sent.Equal(p.sent)
		if together && j.succeeded(other) && other.to.Before(by) && !j.absent(other.node, moment(by)) {
			done++
		}
	}
	return done == needed
}

func (j *judge) disturbed(during period) bool {
	for node := range j.presence {
		if j.absent(node, during) || j.harmed(node, during) {
			return true
		}
	}
	return j.restored(during)
}

// jobIsDone accepts a failure only of a plain job with a task that was harmed.
func (j *judge) jobIsDone(job *model.Job) {
	for index := range members {
		done := slices.ContainsFunc(j.byJob[job.ID], func(p *process) bool { return p.index == index && p.ended })
		if !done && job.Result == model.JobSucceeded {
			j.t.Errorf("%s has succeeded, and its member %d never reached its end", job.ID, index)
		}
	}
	excused := false
	for _, a := range j.rows {
		excused = excused || a.JobID == job.ID && job.Gang == nil && failed(a)
	}
	if job.Result != model.JobSucceeded && !excused {
		j.t.Errorf("%s has %s: %s", job.ID, job.Result, job.StatusDescription)
	}
}

// summarize shows that the trial has reached the cases that it is for.
func (j *judge) summarize(jobs int) {
	var absences, stopped, lateResults, failures, reruns, overlaps int
	for node := range j.presence {
		absences += len(j.absences(node))
	}
	for _, p := range j.processes {
		if p.stopped {
			stopped++
		}
		if row := j.rows[p.alloc]; row != nil && succeeded(row) && j.absent(p.node, period{p.sent, time.Unix(0, row.ModifyTime)}) {
			lateResults++
		}
	}
	for _, a := range j.rows {
		if failed(a) {
			failures++
		}
	}
	j.successors(func(earlier, later *process) {
		if earlier.index == later.index {
			reruns++
		}
		if earlier.run > 0 && earlier.overlaps(later) {
			overlaps++
		}
	})
	j.t.Logf("%d faults, %d absences of nodes, %d restores; %d jobs and %d tasks", len(j.blows), absences, len(j.restores), jobs, len(j.processes))
	j.t.Logf("tasks: %d stopped, %d failed when harmed, %d succeeded across their node's absence", stopped, failures, lateResults)
	j.t.Logf("pairs: %d of a member and its rerun, %d of a gang's members that overlapped while one was out of reach", reruns, overlaps)
	if jobs < len(j.blows) {
		j.t.Error("that is too little load to prove anything")
	}
}
