//go:build linux

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

const oneAtATime = `
flavor "any" {}
cohort "lab" {}
topology "dc" { levels = ["host"] }
priority_class "urgent" { value = 9 }
admission_check "budget" { controller = "finance" }
queue "team" {
  cohort     = "lab"
  namespaces = ["*"]
  quota "any" {
    resource "allocations" { nominal = 1 }
  }
}`

func awaitWorkloadPhase(t *testing.T, a *harness.Agent, job string, phase model.WorkloadPhase) {
	t.Helper()
	harness.Await(t, job+" to be "+string(phase), a.API.Workload(job), func(w *model.Workload) bool { return w.Phase == phase })
}

func TestQueueObjectsAreTheSameInEveryNamespace(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true})
	a.CLI("namespace", "apply", "one")
	a.CLI("namespace", "apply", "two")
	file := harness.WriteFile(t, "queues.hcl", oneAtATime)
	harness.Contains(t, a.CLI("queue", "apply", "-namespace=one", file), `cohort "lab" created`)

	saved := harness.WriteFile(t, "saved.json", a.CLI("queue", "inspect"))
	harness.Contains(t, a.CLI("queue", "apply", saved), `queue "team" unchanged`)
	harness.Contains(t, a.Fails(1, "queue", "delete", "-kind=flavor", "any"), `in use by queue "team"`)

	for _, object := range []string{"queue team", "cohort lab", "flavor any", "topology dc", "priority_class urgent", "admission_check budget"} {
		kind, name, _ := strings.Cut(object, " ")
		harness.Contains(t, a.CLI("queue", "list", "-namespace=two", "-kind", kind), name)
		harness.Contains(t, a.CLI("queue", "inspect", "-kind", kind, name), name)
		a.CLI("queue", "delete", "-namespace=two", "-kind", kind, name)
		harness.Contains(t, a.Fails(1, "queue", "inspect", "-namespace=one", "-kind", kind, name), "not found")
	}

	cycle := harness.WriteFile(t, "cycle.hcl", "flavor \"new\" {}\ncohort \"a\" { parent = \"a\" }")
	harness.Contains(t, a.Fails(1, "queue", "apply", cycle), "cycle")
	harness.Contains(t, a.CLI("queue", "list", "-kind=flavor"), "No flavors")
}

func TestTheLogNamesTheQueueObjectThatIsAtFault(t *testing.T) {
	t.Parallel()
	a := harness.Start(t, harness.Config{Server: true, HCL: "log_json = true"})
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", oneAtATime+`
		queue "odd" {
		  quota "absent" {
		    resource "allocations" { nominal = 1 }
		  }
		}
		local_queue "stray" { queue = "nowhere" }
		local_queue "flavorless" { queue = "odd" }
		local_queue "held" {
		  queue       = "team"
		  stop_policy = "hold"
		}`))
	for queue, fault := range map[string]string{
		"missing":    `local queue "missing" does not exist`,
		"held":       `local queue "held" is stopped`,
		"stray":      `queue "nowhere", which local queue "stray" feeds, does not exist`,
		"flavorless": `queue "odd" is inactive: flavor "absent" does not exist`,
	} {
		a.Submit(harness.Job{ID: queue, Job: fmt.Sprintf("queue = %q", queue)})
		harness.Await(t, fault, a.API.Workload(queue), func(w *model.Workload) bool { return strings.Contains(w.Waiting, fault) })
		awaitLogged(t, a, strings.ReplaceAll(fault, `"`, `\"`))
	}
}

func TestQueuedJobsAreSuspendedHeldAndResumed(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", oneAtATime))
	a.Submit(harness.Job{ID: "first", Job: `queue = "team"`})
	a.AwaitAllocs("first", model.ClientRunning, 1)
	a.Submit(harness.Job{ID: "second", Job: `queue = "team"`})
	harness.Await(t, "a line", a.API.QueueStatus("team"), func(q *model.QueueStatus) bool { return q.Pending == 1 })
	harness.Contains(t, a.CLI("queue", "pending"), "second")
	harness.Contains(t, a.CLI("queue", "tree"), "lab", "[####################] 1/1 allocations")

	a.CLI("job", "suspend", "first")
	a.AwaitAllocs("second", model.ClientRunning, 1)
	a.CLI("queue", "drain", "team")
	awaitWorkloadPhase(t, a, "second", model.WorkloadQueued)
	harness.Contains(t, a.CLI("queue", "status", "team"), "inactive:Stopped")

	a.CLI("job", "resume", "-detach", "first")
	awaitWorkloadPhase(t, a, "first", model.WorkloadQueued)
	a.CLI("queue", "resume", "team")
	a.AwaitAllocs("first", model.ClientRunning, 1)
}

func TestATaintKeepsOffWhatDoesNotTolerateIt(t *testing.T) {
	t.Parallel()
	a := harness.Solo(t)
	harness.Contains(t, a.CLI("node", "taint", a.NodeID(), "repair=fan"), "repair", "NoSchedule")
	a.Submit(harness.Job{ID: "plain"})
	a.Submit(harness.Job{ID: "tolerant", Job: "toleration {\nkey = \"repair\"\nvalue = \"fan\"\n}"})
	a.AwaitAllocs("tolerant", model.ClientRunning, 1)
	harness.Contains(t, a.CLI("job", "why", "plain"), "repair")

	harness.Contains(t, a.Fails(1, "node", "taint", a.NodeID(), "a:Never"), "effect must be one of")
	harness.Contains(t, a.CLI("node", "taint", a.NodeID(), "repair-"), "no taints")
	a.AwaitAllocs("plain", model.ClientRunning, 1)
}

func TestTheExampleAdmissionCheck(t *testing.T) {
	t.Parallel()
	const example = "../examples/admission-check"
	a, folder := harness.Solo(t), t.TempDir()
	controller := exec.Command(filepath.Join(t.TempDir(), "controller"))
	harness.Finish(t, exec.Command("go", "build", "-o", controller.Path, example)).Exits(0)
	a.CLI("queue", "apply", "-var", "folder="+folder, harness.Must(filepath.Abs(example+"/queues.hcl"))(t))
	a.CLI("job", "run", "-detach", harness.Must(filepath.Abs(example+"/train.nomad.hcl"))(t))
	harness.Contains(t, a.CLI("queue", "list"), "AdmissionCheckInactive")

	controller.Env = []string{"NOMAD_ADDR=" + a.API.Address()}
	if err := controller.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = controller.Process.Kill(), controller.Wait() })
	harness.Await(t, "a retry", a.API.Workload("train"), func(w *model.Workload) bool { return w.Reason == model.ReasonCheckRetry })
	if err := os.Mkdir(filepath.Join(folder, "images"), 0o700); err != nil {
		t.Fatal(err)
	}
	harness.Await(t, "success", a.API.Job("train"), func(j *model.Job) bool { return j.Result == model.JobSucceeded })
}

func TestARuleForOneQueueReachesNoOther(t *testing.T) {
	t.Parallel()
	a, ctx := harness.Start(t, harness.Config{Server: true, HCL: "acl { enabled = true }"}), t.Context()
	a.UseToken(a.CLI("acl", "bootstrap", "-t", "{{.SecretID}}")[:36])
	a.CLI("queue", "apply", harness.WriteFile(t, "queues.hcl", oneAtATime+"\nqueue \"other\" {}"))
	a.Submit(harness.Job{ID: "secret", Job: `queue = "team"`})
	a.CLI("acl", "policy", "apply", "team", harness.WriteFile(t, "team.hcl", `queue "team" { policy = "write" }`))
	team := a.API.WithToken(a.CLI("acl", "token", "create", "-policy=team", "-t", "{{.SecretID}}")[:36])

	if line := harness.Await(t, "a line", team.PendingWorkloads("team", 0), func(l []model.PendingWorkload) bool { return len(l) == 1 }); line[0].JobID != "" {
		t.Errorf("the line names job %q", line[0].JobID)
	}
	if set, listed := harness.Get(t, team.QueueSet()), harness.Get(t, team.QueueStatuses()); len(set.Queues) != 1 || len(listed) != 1 {
		t.Errorf("%d and %d queues are shown, want 1", len(set.Queues), len(listed))
	}
	own := []*model.Queue{{Name: "team"}}
	for _, set := range []*model.QueueSet{
		{Queues: []*model.Queue{{Name: "other"}}},
		{Queues: own, Flavors: []*model.Flavor{{Name: "any"}}},
		{Queues: own, Config: &model.QueueConfig{}},
		{Queues: own, LocalQueues: []*model.LocalQueue{{Name: "default", Queue: "team"}}},
	} {
		if _, err := team.ApplyQueues(ctx, set); !errors.Is(err, api.ErrPermission) {
			t.Errorf("applying %+v: %v", set, err)
		}
	}
	if _, err := team.StopQueue(ctx, model.KindLocalQueue, "other", model.StopHold); !errors.Is(err, api.ErrPermission) {
		t.Errorf("holding another's local queue: %v", err)
	}
	harness.Must(team.ApplyQueues(ctx, &model.QueueSet{Queues: own}))(t)
}
