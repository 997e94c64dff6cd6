package endpoint

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

func TestAServiceScaledToNothingIsKeptUntilItIsStopped(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.join("n1")
		c.ok("PUT /v1/namespace/team", nil)
		c.run("idle", `namespace = "team"`, "count = 0")
		c.pass(48 * time.Hour)
		c.ok("PUT /v1/system/gc", nil)
		c.expect("DELETE /v1/namespace/team", nil, http.StatusBadRequest, "stop it first")
		c.ok("PUT /v1/job/idle/scale?namespace=team", `{"Count": 1, "Target": {"Group": "app"}}`)
		equal(t, "members", len(c.allocs("idle", live)), 1)
	})
}

func TestAFailedSystemMemberIsCollectedWithItsNode(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("agent", `type = "system"`, "")
		n.report(model.ClientFailed, (*model.Allocation).Live)
		c.ok("PUT /v1/node/n1/purge", nil)
		c.ok("PUT /v1/system/gc", nil)
		equal(t, "allocations", c.ok("GET /v1/allocations", nil), "[]")
	})
}

func TestNodeChangesNameTheirEvaluations(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.join("n1")
		c.run("web", "", "count = 2")
		for _, change := range []string{"evaluate", "purge"} {
			ids := reply[model.NodeResponse](c, "PUT /v1/node/n1/"+change, nil).EvalIDs
			equal(t, "evaluations of "+change, len(ids), 1)
			equal(t, "its job", reply[model.Evaluation](c, "GET /v1/evaluation/"+ids[0], nil).JobID, "web")
		}
	})
}

func TestRelatedEvaluations(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		path := "GET /v1/evaluation/" + reply[model.JobResponse](c, "PUT /v1/jobs", parse(t, "web", "", "")).EvalID
		equal(t, "related without asking", len(reply[evalView](c, path, nil).RelatedEvals), 0)
		e := reply[evalView](c, path+"?related=true", nil)
		equal(t, "related", []any{len(e.RelatedEvals), e.RelatedEvals[0].ID}, []any{1, e.BlockedEval})
	})
}

func TestAJobShowsTheIDsOfItsScalingPolicies(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.run("web", "", "scaling { max = 3 }")
		job := reply[*model.Job](c, "GET /v1/job/web", nil)
		equal(t, "ID", job.TaskGroups[0].Scaling.ID, reply[[]model.ScalingPolicy](c, "GET /v1/scaling/policies", nil)[0].ID)
		c.ok("PUT /v1/jobs", model.JobRegisterRequest{Job: job})
		equal(t, "version after submitting what was read", reply[model.Job](c, "GET /v1/job/web", nil).Version, 0)
	})
}

func TestAPlanWarnsOfDependencies(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		next := parse(t, "next", batch+"\nafter \"first\" {}", "")
		c.expect("PUT /v1/job/next/plan", next, http.StatusOK, "would wait for job")
		c.run("first", batch, "")
		c.ok("DELETE /v1/job/first", nil)
		c.expect("PUT /v1/job/next/plan", next, http.StatusOK, "would fail at once")
	})
}

func TestAKillTimeoutThatANodeWouldCutGetsAWarning(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		warning := func(job string, timeout time.Duration) string {
			request := parse(t, "j", job, "")
			request.Job.TaskGroups[0].Tasks[0].KillTimeout = &timeout
			return reply[model.JobValidateResponse](c, "PUT /v1/validate/job", model.JobValidateRequest{Job: request.Job}).Warnings
		}
		expect := func(got, want string) {
			t.Helper()
			if !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("got the warning %q, want %q", got, want)
			}
		}
		expect(warning("", time.Minute), "is 1m0s, but nodes that may run it cut that to 30s")
		expect(warning(batch, 5*time.Minute), "")
		expect(warning(batch, time.Hour), "cut that to 5m0s")

		n, patient := c.join("n1"), describeNode("n1")
		patient.MaxKillTimeout = 2 * time.Hour
		ask(n, nodeproto.Register, nodeproto.Registration{Node: *patient})
		expect(warning(batch, time.Hour), "")
		expect(warning(batch+"\ndatacenters = [\"elsewhere\"]", time.Hour), "cut that to 5m0s")
	})
}

func TestAPoststopSidecarIsRefused(t *testing.T) {
	bubble(t, func(t *testing.T) {
		start(t).expect("PUT /v1/jobs", parse(t, "j", "", `task "after" {
			driver = "raw_exec"
			lifecycle {
				hook    = "poststop"
				sidecar = true
			}
			config { command = "true" }
		}`), http.StatusBadRequest, "a poststop task cannot be a sidecar")
	})
}

func TestAScheduleThatIsOverGetsAWarning(t *testing.T) {
	bubble(t, func(t *testing.T) {
		start(t).expect("PUT /v1/jobs", parse(t, "past", batch+`
			periodic { cron = "0 0 1 1 * 1999" }`, ""), http.StatusOK, "no time in the future")
	})
}

func TestAJobThatNoNodeCouldRunGetsAWarning(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		expect := func(change func(*model.Task), want string) {
			t.Helper()
			job := parse(t, "j", "", "").Job
			change(job.TaskGroups[0].Tasks[0])
			got := reply[model.JobValidateResponse](c, "PUT /v1/validate/job", model.JobValidateRequest{Job: job}).Warnings
			if !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("got the warning %q, want %q", got, want)
			}
		}
		large := func(task *model.Task) { task.Resources = &model.Resources{MemoryMB: new(9000)} }
		expect(large, "") // there are no nodes to judge by
		c.join("n1")
		expect(func(*model.Task) {}, "")
		expect(large, "the largest node has 8000 MB of memory, and a member needs 9000 MB of memory")
		expect(func(task *model.Task) { task.Driver = "exec" }, `no node has a working "exec" driver`)

		roomy := describeNode("n2")
		roomy.NodeResources.Memory.MemoryMB = 9000
		ask(c.agent("n2", "first"), nodeproto.Register, nodeproto.Registration{Node: *roomy})
		expect(large, "")
	})
}

func TestASuspendedJobIsListedAsSuspended(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.run("train", batch+"\nqueue = \"team\"", "")
		for action, want := range map[string]bool{"suspend": true, "resume": false} {
			c.ok("PUT /v1/job/train/"+action, nil)
			if got := reply[[]*model.JobListStub](c, "GET /v1/jobs", nil)[0].Suspended; got != want {
				t.Errorf("after %s the job is listed as suspended: %t", action, got)
			}
		}
	})
}
