package endpoint

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

func TestSteeringADeployment(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		version := func(meta string) string {
			c.run("web", "", fmt.Sprintf("meta { v = %q }\nupdate {\ncanary = 1\nauto_revert = true\n}", meta))
			return reply[model.Deployment](c, "GET /v1/job/web/deployment", nil).ID
		}
		status := func(id string) model.DeploymentStatus {
			return reply[model.Deployment](c, "GET /v1/deployment/"+id, nil).Status
		}
		equal(t, "deployment of an unknown job", c.ok("GET /v1/job/web/deployment", nil), "null")
		version("a")
		n.startAll()

		id := version("b")
		c.expect("PUT /v1/deployment/promote/"+id, `{"All": true}`, 400, "health")
		canary := reply[[]model.AllocListStub](c, "GET /v1/deployment/allocations/"+id, nil)[0].ID
		c.ok("PUT /v1/deployment/allocation-health/"+id, model.DeploymentHealthRequest{HealthyAllocationIDs: []string{canary}})
		c.ok("PUT /v1/deployment/pause/"+id, `{"Pause": true}`)
		equal(t, "paused", status(id), model.DeploymentPaused)
		c.ok("PUT /v1/deployment/pause/"+id, `{"Pause": false}`)
		c.ok("PUT /v1/deployment/promote/"+id, `{"Groups": ["app"]}`)
		equal(t, "promoted", status(id), model.DeploymentSuccessful)

		id = version("c")
		equal(t, "reverted to", reply[model.DeploymentResponse](c, "PUT /v1/deployment/fail/"+id, nil).RevertedJobVersion, new(uint64(1)))
	})
}

func TestOnlyEvaluationsThatAreOverCanBeDeleted(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.run("waits", batch, "")
		blocked := reply[[]model.Evaluation](c, "GET /v1/evaluations?job=waits&status=blocked", nil)[0].ID
		c.expect("DELETE /v1/evaluations", model.EvalDeleteRequest{EvalIDs: []string{blocked}}, 400, "still blocked")
		c.expect("DELETE /v1/evaluations", `{}`, 400, "either")
		c.expect("DELETE /v1/evaluations", model.EvalDeleteRequest{Filter: `JobID == waits`}, 200, `"Count":1`)
		c.expect("GET /v1/evaluations/count", nil, 200, `"Count":1`)
		c.join("n1")
		equal(t, "members once there is a node", len(c.allocs("waits", live)), 1)
	})
}

func TestNamespacesAndPoolsGoOnlyWhenEmpty(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.expect("PUT /v1/namespace", `{"Name": "a b"}`, 400, "letters, digits")
		c.expect("PUT /v1/namespace/lab", `{"Quota": "q"}`, 400, "give it a queue")
		c.ok("PUT /v1/namespace/lab", nil)
		c.ok("PUT /v1/node/pools", `{"Name": "drain"}`) // a name that is also the end of a node's route
		c.run("train", "namespace = \"lab\"\nnode_pool = \"drain\"", "")
		c.ok("PUT /v1/var/key?namespace=lab", items("x"))
		c.expect("GET /v1/node/pool/drain/jobs?namespace=*", nil, 200, `"ID":"train"`)
		c.expect("DELETE /v1/node/pool/drain", nil, 400, "still has job")
		c.expect("DELETE /v1/job/train%01?namespace=lab", nil, 400, "control character")
		c.ok("DELETE /v1/job/train?namespace=lab", nil)
		c.ok("DELETE /v1/node/pool/drain", nil)
		c.expect("DELETE /v1/namespace/lab", nil, 400, "still has the variable key")
		c.expect("DELETE /v1/var/key?namespace=lab", nil, 204, "")
		c.ok("DELETE /v1/namespace/lab", nil)
	})
}

func TestWhyDoesNotNameJobsThatTheCallerMayNotSee(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.join("n1")
		root.ok("PUT /v1/namespace/lab", nil)
		const disk = "ephemeral_disk { size = 60000 }"
		root.run("secret-project", `namespace = "lab"`, disk)
		owner := root.granted(`namespace "default" { policy = "write" }`)
		owner.run("mine", "", disk)
		root.expect("GET /v1/job/mine/why", nil, 200, "secret-project")
		if text := owner.expect("GET /v1/job/mine/why", nil, 200, "(hidden)"); strings.Contains(text, "secret-project") {
			t.Errorf("the explanation names it: %s", text)
		}
	})
}

func TestAnOwnerReadsTheEventsOfResetFailureAndSuspension(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		n := root.join("n1")
		owner := root.granted(`namespace "default" { policy = "write" }`)
		owner.run("train", batch+"\ngang { retry_limit = 1 }", "count = 2")
		crash := func() {
			n.startAll()
			n.report(model.ClientFailed, func(a *model.Allocation) bool { return a.Index() == 0 })
			for range 2 {
				root.pass(2 * time.Minute)
				n.stopAll()
			}
		}
		crash()
		owner.ok("PUT /v1/job/train/suspend", nil)
		n.stopAll()
		owner.ok("PUT /v1/job/train/resume", nil)
		crash()

		var phases []model.GangPhase
		for _, event := range reply[model.Workload](owner, "GET /v1/job/train/workload", nil).Gang.Events {
			phases = append(phases, event.Phase)
		}
		for _, want := range []model.GangPhase{model.GangResetting, model.GangStopping, model.GangFailed} {
			if !slices.Contains(phases, want) {
				t.Errorf("the events are %v, with no %q", phases, want)
			}
		}
	})
}
