//go:build linux

package e2e

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// A story is some work that comes and goes. All that it makes is named after it,
// so that whatever is remembered by name adds up.
type story struct {
	*churn
	t    *testing.T
	api  *api.Client
	name string
}

var churnStories = map[string]func(story){
	"batch":    story.batchJobs,
	"service":  story.aServiceIsWatchedAndScaled,
	"system":   story.jobsForEveryNode,
	"children": story.children,
	"update":   story.theStandingServiceIsUpdated,
	"queues":   story.quotaIsLentAndReclaimed,
	"gang":     story.aGangRecovers,
}

const healthyIfRunning = "update {\n min_healthy_time = \"1ms\"\n health_check = \"task_states\"\n}"

// standingJobs last the whole run, so that whatever gathers around one job adds up.
var standingJobs = []harness.Job{
	{ID: "standing", Group: healthyIfRunning},
	{ID: "template", Type: model.JobBatch, Job: "parameterized {}", Script: "true", Task: `dispatch_payload { file = "in" }`},
	{ID: "yearly", Type: model.JobBatch, Job: `periodic { cron = "0 0 29 2 *" }`, Script: "true"},
}

func (c *churn) submitStandingJobs(t *testing.T) {
	s := story{c, t, c.API, "standing"}
	s.applyQueues(`topology "racks" { levels = ["rack", "host"] }
flavor "racked" { topology = "racks" }
queue "standing" {
  quota "racked" {
    resource "cpu" { nominal = 100 }
  }
}`)
	for _, job := range standingJobs {
		s.run(job)
	}
}

func (s story) run(j harness.Job) {
	s.t.Helper()
	text := s.JobText(j)
	job := harness.Must(s.api.ParseJob(s.t.Context(), model.JobParseRequest{JobHCL: text}))(s.t)
	harness.Must(s.api.RegisterJob(s.t.Context(), model.JobRegisterRequest{Job: job, Submission: &model.JobSubmission{Source: text}}))(s.t)
	s.jobs.Add(1)
}

func (s story) stop(id string, purge bool) {
	s.t.Helper()
	harness.Must(s.api.StopJob(s.t.Context(), id, api.StopOptions{Purge: purge}))(s.t)
}

func (s story) applyQueues(text string) {
	s.t.Helper()
	set := harness.Must(jobspec.ParseQueues(jobspec.Source{Text: []byte(text)}))(s.t)
	harness.Must(s.api.ApplyQueues(s.t.Context(), set))(s.t)
}

// awaitResult reads the record of a finished job, since the job itself is soon collected.
func (s story) awaitResult(id string, want model.JobResult) {
	s.t.Helper()
	records := harness.Await(s.t, id+" to finish", s.api.FinishedJobs().Prefix(id), func(all []*model.FinishedJob) bool { return len(all) > 0 })
	if got := records[0]; got.Result != want {
		s.t.Fatalf("%s has %s, want %s: %s", id, got.Result, want, got.Reason)
	}
}

func (s story) awaitRunning(id string, count int) []*model.AllocListStub {
	s.t.Helper()
	running := func(allocs []*model.AllocListStub) []*model.AllocListStub {
		return slices.DeleteFunc(slices.Clone(allocs), func(a *model.AllocListStub) bool { return a.ClientStatus != model.ClientRunning })
	}
	return running(harness.Await(s.t, fmt.Sprint(count, " running members of ", id), s.api.JobAllocs(id),
		func(allocs []*model.AllocListStub) bool { return len(running(allocs)) == count }))
}

func (s story) batchJobs() {
	first, second, stuck := s.name+"-first", s.name+"-second", s.name+"-stuck"
	s.run(harness.Job{ID: stuck, Type: model.JobBatch, Group: fmt.Sprintf("constraint {\n attribute = \"${meta.rack}\"\n value = %q\n}", s.name)})
	s.run(harness.Job{ID: second, Type: model.JobBatch, Job: fmt.Sprintf("after %q {}", first), Group: noReschedule, Script: "exit 1"})
	s.run(harness.Job{ID: first, Type: model.JobBatch, Count: 3, Group: "parallelism = 2", Script: "echo done"})
	s.awaitResult(first, model.JobSucceeded)
	s.awaitResult(second, model.JobFailed)
	s.stop(stuck, false)
}

func (s story) aServiceIsWatchedAndScaled() {
	ctx, leave := context.WithCancel(s.t.Context())
	defer leave()
	variable := &model.Variable{Path: "nomad/jobs/" + s.name, Items: map[string]string{"word": "hello"}}
	harness.Must(s.api.PutVariable(ctx, variable, nil))(s.t)
	s.run(harness.Job{
		ID: s.name, Script: "cat local/word; exec sleep 600",
		Group: healthyIfRunning + fmt.Sprintf(`
network {
  port "p" {}
}
service {
  name     = %q
  provider = "nomad"
  port     = "p"
  check {
    type     = "tcp"
    interval = "1s"
    timeout  = "1s"
  }
}`, s.name),
		Task: fmt.Sprintf("template {\n destination = \"local/word\"\n data = \"{{ (nomadVar `%s`).word }}\"\n}", variable.Path),
	})
	member := s.awaitRunning(s.name, 1)[0].ID

	// Each of these readers leaves in the middle.
	logs := harness.Must(s.api.Logs(ctx, member, "main", api.Stdout, api.Window{Follow: true}))(s.t)
	defer logs.Close()
	harness.Must(io.ReadFull(logs, make([]byte, len("hello"))))(s.t)
	for _, err := range s.api.Events(ctx, api.Subscription{Topics: []string{"Node", "Allocation"}}) {
		harness.Must(0, err)(s.t)
		break
	}
	brief, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_, _ = s.Clients[0].API.Job(s.name).After(1<<60, time.Hour).Get(brief)

	if code := harness.Must(s.api.Exec(ctx, api.Exec{AllocID: member, Task: "main", Command: []string{"/bin/true"}}))(s.t); code != 0 {
		s.t.Fatalf("exec in %s exited with %d", s.name, code)
	}
	harness.Get(s.t, s.api.AllocStats(member))
	harness.Get(s.t, s.api.Metrics())
	harness.Must(s.api.ScaleJob(ctx, s.name, model.ScalingRequest{Count: new(2), Target: map[string]string{model.TargetGroup: "app"}}))(s.t)
	s.awaitRunning(s.name, 2)
	s.stop(s.name, false)
	harness.Must(0, s.api.DeleteVariable(ctx, variable.Path, nil))(s.t)
}

func (s story) jobsForEveryNode() {
	daemon, once := s.name+"-daemon", s.name+"-once"
	s.run(harness.Job{ID: daemon, Type: model.JobSystem})
	s.run(harness.Job{ID: once, Type: model.JobSysBatch, Script: "sleep 0.5"})
	s.awaitRunning(daemon, 1)
	s.awaitResult(once, model.JobSucceeded)
	s.stop(daemon, true)
}

func (s story) children() {
	launch := harness.Must(s.api.ForcePeriodic(s.t.Context(), "yearly"))(s.t)
	launched := harness.Get(s.t, s.api.Eval(launch.EvalID)).JobID
	child := harness.Must(s.api.DispatchJob(s.t.Context(), "template", model.JobDispatchRequest{Payload: []byte(strings.Repeat(s.name, 100))}, s.name))(s.t)
	s.jobs.Add(2)
	s.awaitResult(launched, model.JobSucceeded)
	s.awaitResult(child.DispatchedJobID, model.JobSucceeded)
	time.Sleep(time.Second) // a periodic child is named after its second
}

func (s story) theStandingServiceIsUpdated() {
	job := standingJobs[0]
	job.Script = "exec sleep 86400 # " + s.name
	s.run(job)
	version := harness.Get(s.t, s.api.Job(job.ID)).Version
	harness.Await(s.t, "the update", s.api.LatestDeployment(job.ID), func(d *model.Deployment) bool {
		return d != nil && d.JobVersion == version && d.Status == model.DeploymentSuccessful
	})
}

func (s story) quotaIsLentAndReclaimed() {
	owner, borrower := s.name+"-owner", s.name+"-borrower"
	text := fmt.Sprintf("flavor %q {}\n", s.name)
	for _, queue := range []string{owner, borrower} {
		text += fmt.Sprintf(`queue %q {
  cohort = %q
  quota %[2]q {
    resource "allocations" { nominal = 1 }
  }
  preemption { reclaim_within_cohort = "any" }
}
`, queue, s.name)
	}
	s.applyQueues(text)
	s.run(harness.Job{ID: borrower, Count: 2, Job: fmt.Sprintf("queue = %q", borrower)})
	s.awaitRunning(borrower, 2)
	s.run(harness.Job{ID: owner, Type: model.JobBatch, Job: fmt.Sprintf("queue = %q", owner), Script: "true"})
	s.awaitResult(owner, model.JobSucceeded)
	s.awaitRunning(borrower, 2)
	s.stop(borrower, false)
	for _, queue := range []string{owner, borrower} {
		harness.Must(s.api.DeleteQueueObject(s.t.Context(), model.KindQueue, queue))(s.t)
	}
	harness.Eventually(s.t, "the flavor's last queue to go", func() error {
		_, err := s.api.DeleteQueueObject(s.t.Context(), model.KindFlavor, s.name)
		return err
	})
}

func (s story) aGangRecovers() {
	s.run(harness.Job{
		ID: s.name, Type: model.JobBatch, Count: 2, Group: `topology { required = "rack" }`,
		Job:    "queue = \"standing\"\ngang {\n failure_grace = \"0s\"\n retry_pause = \"0s\"\n success_ttl = \"2s\"\n}",
		Script: "test $NOMAD_GANG_RUN.$NOMAD_RANK != 1.0",
	})
	s.awaitResult(s.name, model.JobSucceeded)
}
