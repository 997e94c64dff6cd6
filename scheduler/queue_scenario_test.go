package scheduler_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
	"github.com/caravan-scheduler/nomad/scheduler/admission"
	"github.com/caravan-scheduler/nomad/scheduler/explain"
	"github.com/caravan-scheduler/nomad/scheduler/placement"
)

func init() {
	maps.Copy(commands, map[string]func(*story) string{
		"queues": (*story).queues,
		// enqueue is submit for a batch job in the local queue "q", unless type or queue say otherwise.
		"enqueue": (*story).enqueue,
		"suspend": func(s *story) string { return s.do(state.SuspendWorkload{Job: s.key(), Resume: s.HasArg("resume")}) },
		"stop-queue": func(s *story) string {
			return s.do(state.StopQueue{Namespace: s.text("local", ""), Name: s.text("queue", "q"), Policy: model.StopPolicy(s.text("policy", ""))})
		},
		"delete": func(s *story) string {
			return s.do(state.DeleteQueueObject{Kind: model.QueueKind(s.text("kind", "")), Namespace: model.DefaultNamespace, Name: s.text("name", "")})
		},
		"activate": func(s *story) string { return s.do(state.ActivateCheck{Name: "check", Active: true}) },
		"answer": func(s *story) string {
			answer := model.WorkloadCheck{Name: "check", State: model.Verdict(s.text("as", "")), RequeueAfter: s.duration("after")}
			return s.do(state.AnswerCheck{Job: s.key(), Answer: answer})
		},
		"launch": func(s *story) string {
			return s.do(state.LaunchJob{Parent: s.key(), ParentIndex: s.record().Spec().JobModifyIndex, ChildID: s.text("child", ""), Dispatch: true})
		},
		// lose-plan makes a plan that is never stored or, with "stored", whose answer is lost.
		"lose-plan": func(s *story) string {
			cycle, _ := s.Planner.Cycle(s.Now)
			if s.HasArg("stored") {
				s.Do(state.ApplyPlan{Plan: cycle.Plan})
			}
			s.Planner.HandleResult(cycle, state.Result{}, raft.ErrLeadershipLost)
			return ""
		},
		// race suspends a job between the making of a plan and its commit.
		"race": func(s *story) string {
			cycle, _ := s.Planner.Cycle(s.Now)
			s.Do(state.SuspendWorkload{Job: s.key()})
			return fmt.Sprintln(s.Commit(cycle).Rejected)
		},
		// wait moves the clock while, with "frozen", the nodes stand still.
		"wait":     func(s *story) string { s.Now = s.Now.Add(s.duration("by")); return "" },
		"workload": (*story).workload,
		"usage":    (*story).usage,
		"foresee":  (*story).foresee,
	})
}

// blocks lets a story write a block on one line.
var blocks = strings.NewReplacer(";", "\n", "{ ", "{\n", " }", "\n}")

func (s *story) queues() string {
	set, err := jobspec.ParseQueues(jobspec.Source{Path: "queues.hcl", Text: []byte(blocks.Replace(s.Input))})
	if err == nil {
		jobspec.SetQueueDefaults(set, model.DefaultNamespace)
		_, err = jobspec.ValidateQueues(set)
	}
	if err != nil {
		s.Fatalf(s.t, "%v", err)
	}
	return s.do(state.ApplyQueues{Set: set})
}

func (s *story) queuedJob() *model.Job {
	job := s.job()
	job.Type, job.Queue = model.JobType(s.text("type", "batch")), s.text("queue", "q")
	jobspec.SetDefaults(job)
	return job
}

func (s *story) enqueue() (said string) {
	job, tx := s.queuedJob(), s.Store.Read()
	if warning := explain.QuotaWarning(admission.NewRules(state.QueueSet(tx), placement.RulesOut), job, job.Queue, state.Namespaces.Get(tx, job.Namespace)); warning != "" {
		said = "warning: " + warning + "\n"
	}
	return said + refusal(s.Submit(job))
}

func (s *story) workload() string {
	w := state.Workload(s.Store.Read(), s.key())
	if w == nil {
		return "no workload\n"
	}
	said := fmt.Sprintf("%s in %q at priority %d (%s), %d evictions, %d requeues\n", w.Phase, w.LocalQueue, w.Priority, w.Reason, w.Evictions, w.Requeues)
	for _, g := range model.Value(w.Admission).Groups {
		said += fmt.Sprintf("holds %d x %d MHz on %v\n", g.Count, g.Requests[model.ResourceCPU], g.Flavors)
	}
	for _, check := range w.Checks {
		said += fmt.Sprintf("check %s, %d retries\n", check.State, check.Retries)
	}
	if text := cmp.Or(w.Waiting, w.Message); text != "" {
		said += text + "\n"
	}
	return said
}

// usage tells what a queue holds, and who waits in it.
func (s *story) usage() (said string) {
	name := s.text("queue", "q")
	if err := s.CheckQuota(); err != nil {
		s.Fatalf(s.t, "%v", err)
	}
	s.Consult(func(sched *scheduler.Scheduler, st state.Scheduling) {
		engine := sched.Queues(st, s.Now)
		status := engine.Status(name)
		if status == nil {
			said = "no such queue\n"
			return
		}
		if !status.Active {
			said += fmt.Sprintf("inactive (%s): %s\n", status.Reason, status.Message)
		}
		for _, r := range status.Resources {
			said += fmt.Sprintf("%s %s: %d of %d, %d being released\n", r.Flavor, r.Resource, r.Used, r.Nominal, r.Releasing)
		}
		for _, l := range slices.DeleteFunc(status.LocalQueues, func(l model.LocalQueueStatus) bool { return l.Usage == 0 }) {
			said += fmt.Sprintf("%s has used %.2f\n", l.Name, l.Usage)
		}
		for _, w := range engine.Pending(name, 10) {
			said += fmt.Sprintf("%d. %s\n", w.Position, w.JobID)
		}
	})
	return said
}

// foresee is plan for a queued job.
func (s *story) foresee() (said string) {
	job := s.queuedJob()
	s.Consult(func(sched *scheduler.Scheduler, st state.Scheduling) {
		fork := state.Fork(st.ReadTx)
		fork.Execute(state.Entry{Time: s.Now, Command: state.RegisterJob{Job: job}})
		preview := sched.Preview(state.Scheduling{ReadTx: fork.Read()}, job.Key(), s.Now)
		said = fmt.Sprintf("places %d, evicts %d, waits: %q\n", model.Value(preview.Changes["g"]).Place, len(preview.Evicted), preview.Waiting)
	})
	return said
}
