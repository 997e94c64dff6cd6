package endpoint

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const batch = `type = "batch"`

func TestBadJobsAreRefusedByName(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.ok("PUT /v1/namespace/safe", `{"Capabilities": {"DisabledTaskDrivers": ["raw_exec"]}}`)
		for want, body := range map[string]any{
			"has no job":              `{}`,
			"TaskGroups holds a null": `{"Job": {"ID": "a", "TaskGroups": [null]}}`,
			"Hibernate":               `{"Job": {"ID": "a", "TaskGroups": [{"Hibernate": {"Replace": true}}]}}`,
			"count":                   parse(t, "a", "", "count = 2000000000"),
			"which does not exist":    parse(t, "a", `namespace = "absent"`, ""),
			`"safe" does not allow`:   parse(t, "a", `namespace = "safe"`, ""),
			"evaluation's priority":   model.JobRegisterRequest{Job: parse(t, "a", "", "").Job, EvalPriority: 101},
		} {
			c.expect("PUT /v1/jobs", body, 400, want)
		}
		c.expect("PUT /v1/job/b", parse(t, "a", "", ""), 400, `the URL names job "b"`)
		c.expect("PUT /v1/jobs/parse", model.JobParseRequest{JobHCL: "a = " + strings.Repeat("(", 200_000)}, 400, "")
		c.expect("PUT /v1/jobs/parse", model.JobParseRequest{JobHCL: `job "a" { name = file("job_test.go") }`}, 400, "file")

		meshed := parse(t, "a", "", "service {\nconnect {\nsidecar_service {\nproxy {\ntransparent_proxy {}\n}\n}\n}\n}")
		c.expect("PUT /v1/jobs", meshed, 400, "transparent_proxy")
		c.expect("PUT /v1/validate/job", meshed, 200, "transparent_proxy is not supported")
		c.expect("GET /v1/jobs?namespace=*", nil, 200, "[]")

		c.ok("PUT /v1/operator/scheduler/configuration", model.SchedulerConfig{RejectJobRegistration: true})
		c.expect("PUT /v1/jobs", parse(t, "a", "", ""), 403, "reject_job_registration")
		c.expect("PUT /v1/operator/scheduler/configuration?cas=1", `{}`, 200, `"Updated":false`)
	})
}

func TestServerOwnedFieldsAreNotTakenFromTheSubmitter(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		in := parse(t, "a", "", "")
		in.Job.ParentID, in.Job.Submitter, in.Job.Version, in.Job.ConsulToken = "victim", "someone", 7, "hunter2"
		c.ok("PUT /v1/jobs", in)
		job := reply[model.Job](c, "GET /v1/job/a", nil)
		equal(t, "fields", []any{job.ParentID, job.Submitter, job.Version}, []any{"", "", uint64(0)})
		if strings.Contains(c.Cluster.(*soleServer).log.String(), "hunter2") {
			t.Error("the Consul token reached the log")
		}
	})
}

func TestPlanVersionsAndRevert(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.join("n1")
		first := parse(t, "web", "", "count = 2")
		first.Submission = &model.JobSubmission{Source: "the file"}
		index := reply[model.JobResponse](c, "PUT /v1/jobs", first).JobModifyIndex
		equal(t, "index of an unchanged job", reply[model.JobResponse](c, "PUT /v1/jobs", first).JobModifyIndex, index)

		second := parse(t, "web", "", "count = 3")
		plan := reply[model.JobPlanResponse](c, "PUT /v1/job/web/plan", model.JobPlanRequest{Job: second.Job, Diff: true})
		equal(t, "planned index", plan.JobModifyIndex, index)
		equal(t, "planned creations", plan.Diff.TaskGroups[0].Updates["create"], 1)
		equal(t, "allocations after the plan", len(c.allocs("web", live)), 2)

		second.EnforceIndex, second.JobModifyIndex = true, index+1
		c.expect("PUT /v1/jobs", second, 409, "Enforcing job modify index")
		second.JobModifyIndex = index
		c.ok("PUT /v1/jobs", second)
		c.ok("PUT /v1/job/web/revert", model.JobRevertRequest{JobVersion: 0})
		versions := reply[model.JobVersionsResponse](c, "GET /v1/job/web/versions?diffs=true", nil)
		count := versions.Diffs[0].TaskGroups[0].Fields[0]
		equal(t, "latest change", []any{len(versions.Versions), count.Old, count.New}, []any{3, "3", "2"})
		c.expect("GET /v1/job/web/submission", nil, 200, "the file")
		c.expect("GET /v1/job/web/submission?version=1", nil, 404, "job source not found")
	})
}

func TestScalingKeepsToThePolicy(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("web", "", "count = 1\nscaling {\nmin = 1\nmax = 3\n}")
		to := func(count int) model.ScalingRequest {
			return model.ScalingRequest{Count: &count, Target: map[string]string{"Group": "app"}, Message: "load"}
		}
		c.expect("PUT /v1/job/web/scale", to(2), 400, "active deployment")
		n.startAll()
		c.expect("PUT /v1/job/web/scale", to(4), 400, "from 1 to 3")
		c.expect("PUT /v1/job/web/scale", to(-1), 400, "count")
		c.ok("PUT /v1/job/web/scale", to(3))
		group := reply[model.JobScaleStatus](c, "GET /v1/job/web/scale", nil).TaskGroups["app"]
		equal(t, "status", []any{group.Desired, group.Placed, group.Running, group.Events[0].Message}, []any{3, 3, 1, "load"})

		id := reply[[]model.ScalingPolicy](c, "GET /v1/scaling/policies?job=web", nil)[0].ID
		equal(t, "max", *reply[model.ScalingPolicy](c, "GET /v1/scaling/policy/"+id, nil).Max, 3)
	})
}

func TestDispatchedPayloadsReachTheNodeUnchanged(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		stream, _ := n.open()
		c.run("render", batch+"\nparameterized { meta_optional = [\"who\"] }", "")
		largest := make([]byte, maxPayloadBytes)
		for i := range largest {
			largest[i] = byte(i * i >> 3)
		}
		for _, payload := range [][]byte{nil, {0, 0xff, 0xfe, '\r', '\n', 0}, largest} {
			child := reply[model.JobDispatchResponse](c, "PUT /v1/job/render/dispatch", model.JobDispatchRequest{Payload: payload}).DispatchedJobID
			allocs := n.next(stream).Allocs
			if len(allocs) != 1 {
				t.Fatalf("the node got %d allocations", len(allocs))
			}
			equal(t, "payload on the node", allocs[0].Job.Payload, payload)
			equal(t, "payload in the API", reply[model.Job](c, "GET /v1/job/"+child, nil).Payload, payload)
		}
		c.expect("PUT /v1/job/render/dispatch", model.JobDispatchRequest{Payload: append(largest, 0)}, 400, "the limit is 16384")
		c.expect("PUT /v1/job/render/dispatch", `{"Meta": {"what": "x"}}`, 400, `does not take the metadata "what"`)

		once := func() string {
			return reply[model.JobDispatchResponse](c, "PUT /v1/job/render/dispatch?idempotency_token=k", nil).DispatchedJobID
		}
		equal(t, "child for the same token", once(), once())
	})
}

func TestPeriodicLaunchesDoNotOverlap(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("tick", batch+"\nperiodic {\ncron = \"0 * * * *\"\nprohibit_overlap = true\n}", "")
		children := func() int { return len(reply[[]model.JobListStub](c, "GET /v1/jobs?prefix=tick/", nil)) }
		c.pass(3 * time.Hour)
		equal(t, "children while the first runs", children(), 1)

		// A leader that starts from a snapshot, hours later, knows of the running child too.
		var snapshot bytes.Buffer
		restored := state.New()
		if err := errors.Join(c.Store.Save(&snapshot), restored.Restore(io.NopCloser(&snapshot))); err != nil {
			t.Fatal(err)
		}
		due, _ := leader.Launch(restored.Read(), time.Now().Add(5*time.Hour))
		equal(t, "launches after a restart", []any{len(due), due[0].(state.LaunchJob).ChildID}, []any{1, ""})

		n.finish("tick/")
		equal(t, "children before the next hour", children(), 1)
		c.pass(time.Hour)
		equal(t, "children after it", children(), 2)
	})
}

func TestGarbageCollectionEmptiesEveryTableAndRunsNothingAgain(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		n := c.join("n1")
		c.run("half", batch, "count = 2")
		c.run("web", "", "")
		n.startAll()
		n.report(model.ClientComplete, func(a *model.Allocation) bool { return a.Name == "half.app[0]" })

		c.pass(48 * time.Hour)
		c.ok("PUT /v1/system/gc", nil)
		c.ok("PUT /v1/job/half/evaluate", nil)
		equal(t, "members running after collection", len(c.allocs("half", live)), 1)

		n.finish("half")
		c.ok("DELETE /v1/job/web", nil)
		n.stopAll()
		c.pass(time.Hour)
		c.ok("GET /v1/job/half", nil)
		c.pass(25 * time.Hour)
		for _, list := range []string{"jobs", "allocations", "evaluations", "deployments"} {
			equal(t, list, c.ok("GET /v1/"+list, nil), "[]")
		}
		finished := reply[[]model.FinishedJob](c, "GET /v1/jobs/finished", nil)
		equal(t, "record", []any{finished[0].ID, finished[0].Result, finished[0].Groups[0].Succeeded}, []any{"half", model.JobSucceeded, 2})
		c.pass(30 * 24 * time.Hour)
		equal(t, "records after a month", c.ok("GET /v1/jobs/finished", nil), "[]")
	})
}

func TestSearchShowsOnlyWhatTheCallerMaySee(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.ok("PUT /v1/namespace/web-team", nil)
		root.join("web-node")
		root.run("web-a", "", "")
		root.run("my-web", `namespace = "web-team"`, "")
		for i := range maxPrefixMatches + 1 {
			root.run(fmt.Sprint("many-", i), batch+"\nparameterized {}", "")
		}
		found := reply[model.SearchResponse[string]](root, "PUT /v1/search", model.SearchRequest{Prefix: "many", Context: "jobs"})
		equal(t, "many", []any{len(found.Matches["jobs"]), found.Truncations["jobs"]}, []any{maxPrefixMatches, true})

		fuzzy := func(c caller) (names []string) {
			for kind, matches := range reply[model.SearchResponse[model.FuzzyMatch]](c, "PUT /v1/search/fuzzy?namespace=*", `{"Text": "WEB", "Context": "all"}`).Matches {
				for _, m := range matches {
					names = append(names, string(kind)+" "+m.ID)
				}
			}
			return slices.Sorted(slices.Values(names))
		}
		equal(t, "for management", fuzzy(root), []string{"allocs my-web.app[0]", "allocs web-a.app[0]", "jobs my-web", "jobs web-a", "namespaces web-team", "nodes web-node"})
		lister := root.granted(`namespace "web-team" { capabilities = ["list-jobs"] }`)
		equal(t, "for a lister", fuzzy(lister), []string{"jobs my-web", "namespaces web-team"})
		lister.expect("PUT /v1/search", `{"Context": "jobs"}`, 403, "")
		lister.expect("PUT /v1/search", `{"Context": "nodes"}`, 403, "")
	})
}
