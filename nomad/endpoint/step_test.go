package endpoint

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// outcomes lists a job's steps as "0 running".
func (c caller) outcomes(job string) (all []string) {
	c.t.Helper()
	for _, run := range reply[model.JobProgress](c, "GET /v1/job/"+job+"/progress", nil).Runs {
		for _, step := range run.Steps {
			all = append(all, fmt.Sprint(step.Number, " ", step.Outcome))
		}
	}
	return all
}

func onMember(id string) model.StepRequest {
	return model.StepRequest{Name: "solve", AllocIDs: []string{id}, Processes: 1}
}

func TestStepsAreNumberedAndKeepTheirFirstEnd(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("train", `type = "batch"`, "")
		c.run("other", `type = "batch"`, "")
		n.startAll()
		id := c.allocs("train", live)[0].ID
		url := "PUT /v1/allocation/" + id
		for want := range 4 {
			equal(t, "number", reply[model.Step](c, url+"/steps", onMember(id)).Number, want)
		}
		c.expect(url+"/steps", onMember(c.allocs("other", live)[0].ID), http.StatusBadRequest, "not a running member")
		c.expect(url+"/steps", model.StepRequest{AllocIDs: []string{id, id}, Processes: 2}, http.StatusBadRequest, "each once")
		c.expect(url+"/step/9/end", model.StepEnd{Outcome: model.RunFailed}, http.StatusNotFound, "step")
		c.expect(url+"/step/0/end", model.StepEnd{Outcome: model.RunRunning}, http.StatusBadRequest, "Outcome")

		c.ok(url+"/step/0/end", model.StepEnd{Outcome: model.RunStopped})
		c.ok(url+"/step/0/end", model.StepEnd{Outcome: model.RunSucceeded})
		equal(t, "what its runner is told", reply[model.Step](c, url+"/step/0/attend", nil).Outcome, model.RunStopped)

		// The runners of two steps go away, and one of them comes back.
		gone, leave := context.WithCancel(t.Context())
		for _, step := range []string{"1", "2"} {
			go c.Mux.ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(gone, http.MethodPut, "/v1/allocation/"+id+"/step/"+step+"/attend", nil))
		}
		c.pass(0)
		leave()
		c.pass(0)
		c.ok(url+"/step/2/attend", nil)
		equal(t, "steps", c.outcomes("train"), []string{"0 stopped", "1 lost", "2 running", "3 running"})

		n.finish("train")
		equal(t, "steps of a job that has ended", c.outcomes("train"), []string{"0 stopped", "1 lost", "2 stopped", "3 stopped"})
		c.expect(url+"/steps", onMember(id), http.StatusBadRequest, "not running")
	})
}

func TestStepsThatClaimDoNotOverlap(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("train", `type = "batch"`, "")
		n.startAll()
		id := c.allocs("train", live)[0].ID
		claim := func(status, cpus int, devices ...int) {
			t.Helper()
			request := onMember(id)
			request.MemberCPUs, request.Claims = 4, map[string]model.StepClaim{id: {CPUs: cpus, Devices: devices}}
			c.expect("PUT /v1/allocation/"+id+"/steps", request, status, "")
		}
		claim(http.StatusOK, 2, 0)
		claim(http.StatusConflict, 3)
		claim(http.StatusConflict, 1, 0)
		claim(http.StatusBadRequest, 5)
		claim(http.StatusOK, 2, 1)
		c.ok("PUT /v1/allocation/"+id+"/steps", onMember(id))
		c.ok("PUT /v1/allocation/"+id+"/step/0/end", model.StepEnd{Outcome: model.RunSucceeded})
		claim(http.StatusOK, 2, 0)
	})
}

func TestOnlyTheLatestStepsAreKept(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("train", `type = "batch"`, "")
		n.startAll()
		id := c.allocs("train", live)[0].ID
		for number := range model.KeptSteps + 10 {
			c.send("PUT /v1/allocation/"+id+"/steps", onMember(id))
			if number > 0 {
				c.send(fmt.Sprintf("PUT /v1/allocation/%s/step/%d/end", id, number), model.StepEnd{Outcome: model.RunSucceeded})
			}
		}
		equal(t, "the oldest", c.outcomes("train")[:2], []string{"0 running", "9 succeeded"})
	})
}

func TestATaskRunsStepsOnlyInItsOwnJobAndOnlyIfAllowed(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		n := root.join("n1")
		request := parse(t, "train", `type = "batch"`, "")
		request.Job.TaskGroups[0].Tasks[0].Identity.Steps = true
		root.ok("PUT /v1/jobs", request)
		root.run("other", `type = "batch"`, "")
		n.startAll()
		own, other := root.allocs("train", live)[0].ID, root.allocs("other", live)[0].ID
		asTask := func(id string) caller {
			return root.as(ask(n, nodeproto.SignIdentity, nodeproto.TaskQuery{AllocID: id, Task: "main"}).Token)
		}
		task := asTask(own)
		task.ok("PUT /v1/allocation/"+own+"/steps", onMember(own))
		equal(t, "steps", task.outcomes("train"), []string{"0 running"})
		task.expect("PUT /v1/allocation/"+other+"/steps", onMember(other), http.StatusForbidden, "")
		for _, line := range []string{
			"GET /v1/job/other/progress", "GET /v1/client/allocation/" + other + "/exec", "GET /v1/job/train", "DELETE /v1/job/train",
			"PUT /v1/allocation/" + own + "/stop", "GET /v1/jobs/progress",
		} {
			task.expect(line, nil, http.StatusForbidden, "")
		}
		asTask(other).expect("PUT /v1/allocation/"+other+"/steps", onMember(other), http.StatusForbidden, "")
	})
}

func TestATasksIdentityEntersNoTaskOfAnotherAccount(t *testing.T) {
	appointed := func(accounts ...string) *model.Job {
		job := &model.Job{Namespace: model.DefaultNamespace, ID: "train", RunsAs: model.RunsAsAppointed}
		for _, account := range accounts {
			job.TaskGroups = append(job.TaskGroups, &model.TaskGroup{Tasks: []*model.Task{{User: account}}})
		}
		return job
	}
	own := appointed("bob", "bob")
	rights := &acl.ACL{StepsIn: acl.RefOf(own, own.TaskGroups[0].Tasks[0])}
	var enters []bool
	for _, job := range []*model.Job{own, appointed("bob", "root"), appointed("root"), appointed()} {
		enters = append(enters, rights.AllowsJob(job, acl.AllocExec))
	}
	equal(t, "whether bob's task enters its own version, and others", enters, []bool{true, false, false, false})
}
