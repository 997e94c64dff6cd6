package endpoint

import (
	"net/http"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/nomad/leader"
)

func TestKeysThatAreForOthersAreServedToThem(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.run("web", "", "scaling {\nmax = 3\nenabled = false\npolicy { cooldown = \"1m\" }\n}")
		id := reply[[]model.ScalingPolicy](c, "GET /v1/scaling/policies", nil)[0].ID
		c.expect("GET /v1/scaling/policy/"+id, nil, http.StatusOK, `"Policy":{"cooldown":"1m"},"Enabled":false`)

		c.ok("PUT /v1/queue-set", model.QueueSet{
			Queues:          []*model.Queue{{Name: "q", Description: "for all"}},
			PriorityClasses: []*model.PriorityClass{{Name: "p", Description: "for few"}},
			Checks:          []*model.AdmissionCheck{{Name: "c", Controller: "x", Parameters: map[string]string{"a": "b"}}},
		})
		for _, want := range []string{"for all", "for few", `{"a":"b"}`} {
			c.expect("GET /v1/queue-set", nil, http.StatusOK, want)
		}
	})
}

func TestSwitchesThatHoldWorkBack(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.join("n1")
		c.run("tick", batch+"\nperiodic {\ncron = \"* * * * *\"\nenabled = false\n}", "")
		for want, paused := range []bool{true, false} {
			c.ok("PUT /v1/operator/scheduler/configuration", model.SchedulerConfig{SchedulerAlgorithm: model.AlgorithmBinpack, PauseEvalBroker: paused})
			c.run("web", "", "")
			c.pass(2 * time.Minute)
			equal(t, "allocations", len(reply[[]any](c, "GET /v1/allocations", nil)), want)
		}
	})
}

func TestEachThresholdCollectsItsOwnKind(t *testing.T) {
	const soon, never = time.Minute, 1000 * time.Hour
	for _, test := range []struct {
		list    string
		shorten func(*leader.Retention)
	}{
		{"jobs?prefix=once", func(r *leader.Retention) { r.Jobs = soon }},
		{"job/web/evaluations", func(r *leader.Retention) { r.Evals = soon }},
		{"job/once/evaluations", func(r *leader.Retention) { r.BatchEvals = soon }},
		{"deployments", func(r *leader.Retention) { r.Deployments = soon }},
		{"nodes?prefix=silent", func(r *leader.Retention) { r.Nodes = soon }},
		{"acl/tokens", func(r *leader.Retention) { r.ExpiredTokens = soon }},
		{"jobs/finished", func(r *leader.Retention) { r.FinishedJobs = soon }},
		{"jobs/finished", func(r *leader.Retention) { r.MaxFinishedJobs = 1 }},
	} {
		t.Run(test.list, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				left := func(adjust func(*leader.Retention)) int {
					c := start(t, withACLs, func(_ *Config, cfg *leader.Config) {
						cfg.Heartbeats = leader.HeartbeatConfig{MinTTL: 30 * time.Second}
						cfg.Retention = leader.Retention{
							Interval: time.Minute, Jobs: never, Evals: never, BatchEvals: never, Deployments: never, Nodes: never, ExpiredTokens: never, FinishedJobs: never,
						}
						adjust(&cfg.Retention)
					})
					c = c.as(reply[model.ACLToken](c, "PUT /v1/acl/bootstrap", nil).SecretID)
					c.ok("PUT /v1/acl/token", `{"Type": "management", "ExpirationTTL": "1m"}`)
					n := c.join("silent")
					c.run("once", batch, "")
					c.run("once-more", batch, "")
					c.run("web", "", "")
					c.run("web", "", "count = 2") // a job keeps its latest deployment
					n.startAll()
					n.finish("once")
					c.ok("DELETE /v1/job/web", nil)
					n.stopAll()
					c.pass(4 * time.Minute) // less than the default interval
					return len(reply[[]any](c, "GET /v1/"+test.list, nil))
				}
				if kept, collected := left(func(*leader.Retention) {}), left(test.shorten); collected >= kept {
					t.Errorf("%d are left with the threshold, and %d without", collected, kept)
				}
			})
		})
	}
}

func TestADispatchBringsWhatItsJobRequires(t *testing.T) {
	bubble(t, func(t *testing.T) {
		c := start(t)
		c.run("report", batch+"\nparameterized {\npayload = \"required\"\nmeta_required = [\"day\"]\n}", "")
		day, payload := map[string]string{"day": "1"}, []byte("a")
		c.expect("PUT /v1/job/report/dispatch", model.JobDispatchRequest{Meta: day}, http.StatusBadRequest, "payload")
		c.expect("PUT /v1/job/report/dispatch", model.JobDispatchRequest{Payload: payload}, http.StatusBadRequest, "day")
		c.ok("PUT /v1/job/report/dispatch", model.JobDispatchRequest{Meta: day, Payload: payload})
	})
}
