package endpoint

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/caravan-scheduler/nomad/api/model"
	vaultclient "github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/nomad/dispatch"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/nomad/vault"
)

func TestAJobFromAnotherRegionHasOnlyItsSubmittersRights(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.ok("PUT /v1/namespace/strict", `{"Capabilities": {"DisabledTaskDrivers": ["raw_exec"]}}`)
		root.ok("PUT /v1/queue-set", `{"Flavors": [{"Name": "any"}], "Queues": [{"Name": "team", "Namespaces": ["*"],
			"Quotas": [{"Flavor": "any", "Resources": [{"Name": "cpu", "Nominal": 1000}]}]}]}`)
		accessor := func(rules string) string {
			return reply[model.ACLToken](root.granted(rules), "GET /v1/acl/token/self", nil).AccessorID
		}
		writer, reader := accessor(`namespace "*" { capabilities = ["submit-job"] }`), accessor(`namespace "*" { policy = "read" }`)
		cases := []struct{ id, submitter, namespace, group, refusal string }{
			{"reader", reader, "default", "", "submit-job"},
			{"anonymous", "", "default", "", "submit-job"},
			{"local-token", "00000000-1111-2222-3333-444444444444", "default", "", "must be a global one"},
			{"volume", writer, "default", "volume \"data\" {\ntype = \"host\"\nsource = \"secrets\"\n}", "mount-readwrite"},
			{"driver", writer, "strict", "", "does not allow"},
			{"allowed", writer, "default", "", ""},
		}
		request := &dispatch.Request{Manager: "hub"}
		for _, c := range cases {
			job := parse(t, c.id, `queue = "team"`, c.group).Job
			job.Submitter = c.submitter
			spec, err := json.Marshal(job)
			equal(t, "the error", err, nil)
			order := state.Order{Kind: state.OrderOffer, Job: model.JobKey{Namespace: c.namespace, ID: c.id}, Generation: 1, Version: 1}
			request.Orders = append(request.Orders, dispatch.Order{Order: order, SpecJSON: spec})
		}
		answer, err := root.Worker.Exchange(t.Context(), request)
		equal(t, "the error", err, nil)
		for i, c := range cases {
			if got := answer.Refusals[i]; !strings.Contains(got, c.refusal) || (got == "") != (c.refusal == "") {
				t.Errorf("%s: the refusal is %q, want %q", c.id, got, c.refusal)
			}
		}
		equal(t, "jobs taken", answer.Total, 1)
		root.expect("PUT /v1/jobs", parse(t, "allowed", `queue = "team"`, ""), http.StatusConflict, `sent here by region "hub"`)
		root.expect("PUT "+dispatch.Path, request, http.StatusNotFound, "")
	})
}

func TestAJobFromAnotherRegionGetsNoVaultPolicyThatNeedsAToken(t *testing.T) {
	for want, settings := range map[string]vaultclient.Config{
		"Vault is not enabled":            {},
		"does not travel between regions": {Enabled: true, AllowUnauthenticated: new(false)},
		"<nil>":                           {Enabled: true},
	} {
		settings.Address, settings.Token = "http://vault.invalid", "servers-own" // it is never called
		c := start(t, func(cfg *Config, _ *leader.Config) {
			var err error
			cfg.Vault, err = vault.New(settings, cfg.Store, cfg.Cluster.Commit, nil)
			equal(t, "the error", err, nil)
		})
		job := parse(t, "report", "", "").Job
		job.Namespace, job.TaskGroups[0].Tasks[0].Vault = model.DefaultNamespace, &model.Vault{Policies: []string{"payroll"}}
		if got := fmt.Sprint(c.vetGuest(job)); !strings.Contains(got, want) {
			t.Errorf("the verdict is %q, want %q", got, want)
		}
	}
}
