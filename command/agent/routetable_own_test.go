//go:build linux

package agent

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// adasJob has "gold" in all that lists do not show. Its task waits for ever, so no process starts.
const adasJob = `job "treasure" {
  meta { gold = "gold" }
  group "treasure" {
    scaling {
      max = 2
      policy { gold = 1 }
    }
    task "gold" {
      driver = "raw_exec"
      config { command = "gold" }
      template {
        data        = "{{ nomadVar \"nomad/jobs/treasure\" }}"
        destination = "local/never"
      }
    }
  }
}`

// contested has room for one job. The check never answers, so that job keeps its reservation.
const contested = `{"Queues": [{"Name": "contested", "Namespaces": ["lab", "other"], "Checks": [{"Name": "gate"}],
  "Preemption": {"WithinQueue": "lower_priority"},
  "Quotas": [{"Flavor": "any", "Resources": [{"Name": "cpu", "Nominal": 100}]}]}]}`

// ownWalk has a namespace "lab", whose jobs are all ada's, and three callers under the policy "own".
type ownWalk struct {
	*walk
	// ada and bob are users of "lab". eve is one of "other", where a job of hers was evicted for one of ada's.
	ada, bob, eve string
	// hidden are texts that only ada's jobs have, beyond what lists show.
	hidden []string
}

func startOwnWalk(t *testing.T, shared *walk) *ownWalk {
	ctx, w := t.Context(), &ownWalk{walk: new(*shared)}
	w.root, w.ids = shared.root.InNamespace("lab"), maps.Clone(shared.ids)
	put := func(c *api.Client, body any, path ...string) {
		harness.Must(api.Put[any](ctx, c, api.V1(path...), body))(t)
	}
	user := func(name, namespace string) string {
		put(w.root, model.ACLPolicy{Rules: `namespace "` + namespace + `" { policy = "own" }
			queue "contested" { policy = "read" }
			node { policy = "read" }
			node_pool "*" { policy = "read" }`}, "acl", "policy", name)
		return harness.Must(w.root.ApplyToken(ctx, &model.ACLToken{Type: model.ClientToken, Policies: []string{name}, User: name, Account: name}))(t).SecretID
	}
	put(w.root, nil, "namespace", "lab")
	put(w.root, json.RawMessage(contested), "queue-set")
	w.ada, w.bob, w.eve = user("ada", "lab"), user("bob", "lab"), user("eve", "other")

	// The node has none of these accounts, so the jobs come from administrators' tokens with the users' names.
	submit := func(owner, namespace, id, queue string, priority int) {
		token := harness.Must(w.root.ApplyToken(ctx, &model.ACLToken{Type: model.ManagementToken, User: owner, Account: owner}))(t)
		job := harness.Must(w.root.ParseJob(ctx, model.JobParseRequest{JobHCL: adasJob}))(t)
		job.ID, job.Name, job.Queue, job.Priority = id, id, queue, priority
		if owner != "ada" {
			job.Meta, job.TaskGroups[0].Name = nil, "g"
		}
		request := model.JobRegisterRequest{Job: job, Submission: &model.JobSubmission{Source: adasJob, Format: "hcl2"}}
		put(w.root.WithToken(token.SecretID).InNamespace(namespace), request, "jobs")
	}
	submit("eve", "other", "victim", "contested", 10)
	victim := w.root.InNamespace("other").Workload("victim")
	harness.Await(t, "a reservation", victim, func(w *model.Workload) bool { return w.Admission != nil })
	submit("ada", "lab", "queued-treasure", "contested", 90)
	harness.Await(t, "an eviction", victim, func(w *model.Workload) bool { return w.PreemptedBy != nil })
	submit("ada", "lab", "waiting-treasure", "contested", 80)

	submit("ada", "lab", "treasure", "", 50)
	stub := harness.Await(t, "an allocation", w.root.JobAllocs("treasure"), func(a []*model.AllocListStub) bool { return len(a) == 1 })[0]
	harness.Eventually(t, "the node to have it", func() error {
		if !w.agent.client.HasAlloc(stub.ID) {
			return os.ErrNotExist
		}
		return nil
	})
	harness.Must(w.agent.server.Cluster.Commit(ctx, state.UpdateServices{
		NodeID: stub.NodeID, Register: []*model.ServiceRegistration{{ID: "gold", ServiceName: "gold", AllocID: stub.ID}},
	}))(t)
	deployment := harness.Get(t, w.root.JobDeployments("treasure"))[0].ID
	policies := harness.Get(t, w.root.ScalingPolicies().With("job", "treasure"))
	maps.Copy(w.ids, map[string]string{
		"{alloc}": stub.ID, "/v1/namespace/": "lab", "/v1/evaluation": stub.EvalID, "/v1/deployment": deployment,
		"/v1/scaling": policies[0].ID, "/v1/service/": "gold", "/v1/queue/": "contested",
	})
	w.hidden = []string{"gold", stub.ID, stub.EvalID, deployment}
	return w
}

func (w *ownWalk) send(t *testing.T, handler http.Handler, method, target, body, token string) *httptest.ResponseRecorder {
	patience := 10 * time.Second // ends a stream that was wrongly let through
	if strings.HasPrefix(target, "/v1/event/stream") {
		patience = 500 * time.Millisecond // it sends the past at once, and then waits
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	req, reply := httptest.NewRequestWithContext(ctx, method, target, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("X-Nomad-Token", token)
	handler.ServeHTTP(reply, req)
	return reply
}

// aboutOneJob reports whether [walk.request] aims a route at one of ada's jobs, or at a part of one.
func aboutOneJob(route httpapi.Route) bool {
	named := slices.ContainsFunc([]string{"{job}", "{alloc}", "{id"}, func(name string) bool { return strings.Contains(route.Path, name) })
	return route.Need&acl.OverOwnJobs != 0 && (named || route.Method != http.MethodGet && (route.Path == "/v1/jobs" || route.Path == "/v1/jobs/rerun"))
}

// validBody gets a request as far as the question of whose job it is about.
func validBody(route httpapi.Route) string {
	if route.Method != http.MethodPut {
		return ""
	}
	switch route.Path {
	case "/v1/jobs", "/v1/job/{job}", "/v1/job/{job}/plan":
		return `{"Job": {"ID": "treasure", "TaskGroups": [{"Name": "g", "Tasks": [{"Name": "t", "Driver": "exec", "Config": {"command": "x"}}]}]}}`
	case "/v1/jobs/rerun":
		return `{"JobID": "treasure"}`
	case "/v1/deployment/promote/{id}":
		return `{"All": true}`
	case "/v1/deployment/allocation-health/{id}":
		return `{"HealthyAllocationIDs": ["x"]}`
	case "/v1/search":
		return `{"Context": "all"}`
	case "/v1/search/fuzzy":
		return `{"Context": "all", "Text": "ol"}`
	}
	return ""
}

func (w *ownWalk) probe(t *testing.T, handler http.Handler, route httpapi.Route) {
	name := route.Method + " " + route.Path
	path, _ := w.request(route)
	body := validBody(route)
	query := ""
	if slices.Contains(route.Params, "meta") {
		query = "&meta=true"
	}
	reveals := func(reply *httptest.ResponseRecorder, texts []string) string {
		for _, text := range texts {
			// An error may repeat what it was asked.
			if strings.Contains(reply.Body.String(), text) && (reply.Code == http.StatusOK || !strings.Contains(path+body, text)) {
				return text
			}
		}
		return ""
	}

	for _, namespace := range []string{"lab", "other", "*"} {
		target := path + "?namespace=" + namespace + query
		reply := w.send(t, handler, route.Method, target, body, w.bob)
		if text := reveals(reply, w.hidden); text != "" {
			t.Errorf("%s?namespace=%s shows bob %q of ada's job: %.300s", name, namespace, text, reply.Body)
		}
		if aboutOneJob(route) && namespace == "lab" && reply.Code != http.StatusForbidden {
			t.Errorf("%s lets bob at ada's job: %d %.200s", name, reply.Code, reply.Body)
		}
		if reply.Code == http.StatusInternalServerError {
			t.Errorf("%s?namespace=%s fails for bob: %.200s", name, namespace, reply.Body)
		}
		if route.Method != http.MethodGet && !strings.HasPrefix(route.Path, "/v1/search") {
			continue
		}
		// Eve reads her own job, which knows what it was evicted for, and the queue that she shares.
		target = strings.Replace(target, "/v1/job/treasure", "/v1/job/victim", 1)
		if reply := w.send(t, handler, route.Method, target, body, w.eve); reply.Code == http.StatusOK && reveals(reply, []string{"-treasure", `"treasure"`}) != "" {
			t.Errorf("%s?namespace=%s names a job of another namespace: %.600s", name, namespace, reply.Body)
		}
	}

	// Nor may a route shut the owner out. Those that are left out here are for more than one job.
	shared := strings.HasPrefix(route.Path, "/v1/scaling/") || route.Acts || strings.HasSuffix(route.Path, "/gc")
	if aboutOneJob(route) && route.Method == http.MethodGet && !shared && !strings.Contains(route.Path, "/stream/") {
		if reply := w.send(t, handler, route.Method, path+"?namespace=lab", body, w.ada); reply.Code == http.StatusForbidden || reply.Code == http.StatusInternalServerError {
			t.Errorf("%s refuses the job's owner: %d %.200s", name, reply.Code, reply.Body)
		}
	}
}

// walkAsOwners asks every route as users under the policy "own", and checks that ada's jobs are untouched afterwards.
func walkAsOwners(t *testing.T, shared *walk, tables map[http.Handler][]httpapi.Route) {
	w := startOwnWalk(t, shared)
	versions := func() map[string]uint64 {
		indexes := map[string]uint64{}
		for _, job := range harness.Get(t, w.root.Jobs()) {
			indexes[job.ID] = job.JobModifyIndex
		}
		return indexes
	}
	before := versions()
	for handler, routes := range tables {
		for _, route := range routes {
			if route.Need&acl.Public == 0 {
				w.probe(t, handler, route)
			}
		}
	}
	if after := versions(); !maps.Equal(before, after) {
		t.Errorf("ada's jobs were %v, and are %v", before, after)
	}
	for _, path := range []string{"/v1/allocations", "/v1/evaluations", "/v1/deployments", "/v1/event/stream", "/v1/survey/allocations"} {
		if reply := w.send(t, w.agent.mux, http.MethodGet, path+"?namespace=lab", "", w.ada); !strings.Contains(reply.Body.String(), `"treasure"`) {
			t.Errorf("%s lacks the owner's job: %d %.200s", path, reply.Code, reply.Body)
		}
	}
}
