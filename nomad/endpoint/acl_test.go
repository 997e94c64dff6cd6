package endpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
	"github.com/caravan-scheduler/nomad/nomad/leader"
)

func TestTokensRolesAndExpiry(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.expect("PUT /v1/acl/bootstrap", nil, 400, "already done (reset index: 1)")
		root.expect("PUT /v1/acl/policy/bad", model.ACLPolicy{Rules: `node { policy = "all" }`}, 400, "node.policy")
		root.ok("PUT /v1/acl/policy/nodes", model.ACLPolicy{Rules: `node { policy = "read" }`})
		root.ok("PUT /v1/acl/policy/other", model.ACLPolicy{Rules: `agent { policy = "read" }`})
		role := reply[model.ACLRole](root, "PUT /v1/acl/role", `{"Name": "ops", "Policies": [{"Name": "nodes"}]}`)
		root.expect("PUT /v1/acl/role", `{"Name": "ops", "Policies": [{"Name": "nodes"}]}`, 400, "already")
		root.expect("PUT /v1/acl/token", `{"Type": "client", "Policies": ["nodes"], "ExpirationTTL": "25h"}`, 400, "between 1m0s and 24h")

		token := reply[model.ACLToken](root, "PUT /v1/acl/token", `{"Type": "client", "Roles": [{"Name": "ops"}], "ExpirationTTL": "1h"}`)
		ops := root.as(token.SecretID)
		ops.ok("GET /v1/nodes", nil)
		equal(t, "policies that it sees", len(reply[[]model.ACLPolicy](ops, "GET /v1/acl/policies", nil)), 1)
		ops.expect("GET /v1/acl/policy/other", nil, 403, "")
		if strings.Contains(root.ok("GET /v1/acl/tokens", nil), token.SecretID) {
			t.Error("the list of tokens has a secret")
		}

		token.Name = "renamed"
		root.expect("PUT /v1/acl/token/"+token.AccessorID, token, 200, token.SecretID)
		token.ExpirationTime = new(token.ExpirationTime.Add(time.Minute))
		root.expect("PUT /v1/acl/token/"+token.AccessorID, token, 400, "expiry cannot change")

		once := model.OneTimeTokenExchangeRequest{OneTimeSecretID: reply[model.OneTimeTokenResponse](ops, "PUT /v1/acl/token/onetime", nil).OneTimeToken.OneTimeSecretID}
		root.as("").expect("PUT /v1/acl/token/onetime/exchange", once, 200, token.SecretID)
		root.as("").expect("PUT /v1/acl/token/onetime/exchange", once, 403, "used")

		root.ok("DELETE /v1/acl/role/"+role.ID, nil)
		ops.expect("GET /v1/nodes", nil, 403, "needs node:read")
		root.pass(time.Hour)
		ops.expect("GET /v1/acl/token/self", nil, 403, "expired")
		root.pass(2 * time.Hour)
		root.expect("GET /v1/acl/token/"+token.AccessorID, nil, 404, "")

		root.ACL.ResetFile = filepath.Join(t.TempDir(), "acl-bootstrap-reset")
		if err := os.WriteFile(root.ACL.ResetFile, []byte("1\r\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		root.ok("PUT /v1/acl/bootstrap", nil)
		root.expect("PUT /v1/acl/bootstrap", nil, 400, "already done")
	})
}

func TestRegionsShareACLs(t *testing.T) {
	bubble(t, func(t *testing.T) {
		home := startWithACLs(t)
		away := start(t, withACLs, func(cfg *Config, l *leader.Config) {
			cfg.Region, cfg.ACL.AuthoritativeRegion, cfg.Cluster.(*soleServer).elsewhere = "away", home.Region, home.Mux
			l.Replication = &leader.Replication{Transport: inProcess{home.Mux}, Token: home.token}
		}).as(home.token)
		away.pass(time.Second)

		away.ok("PUT /v1/acl/policy/nodes", model.ACLPolicy{Rules: `node { policy = "read" }`})
		home.ok("GET /v1/acl/policy/nodes", nil)
		global := reply[model.ACLToken](away, "PUT /v1/acl/token", `{"Type": "client", "Policies": ["nodes"], "Global": true}`)
		local := reply[model.ACLToken](away, "PUT /v1/acl/token", `{"Type": "client", "Policies": ["nodes"]}`)
		away.as(global.SecretID).ok("GET /v1/nodes", nil)
		home.as(local.SecretID).expect("GET /v1/nodes", nil, 403, "not found")

		home.ok("DELETE /v1/acl/token/"+global.AccessorID, nil)
		away.as(global.SecretID).expect("GET /v1/nodes", nil, 403, "not found")
		away.as(local.SecretID).ok("GET /v1/nodes", nil)

		index := away.Store.Read().Index()
		away.pass(time.Hour)
		equal(t, "index while nothing changes", away.Store.Read().Index(), index)
	})
}

func TestAnySubmitterIsRecorded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.ok("PUT /v1/acl/policy/write", model.ACLPolicy{Rules: `namespace "default" { policy = "write" }`, JobACL: &model.JobACL{Namespace: "default", JobID: "by-person"}})
		name := "system:serviceaccount/ada@example.com " + strings.Repeat("é", 100)
		token := reply[model.ACLToken](root, "PUT /v1/acl/token", model.ACLToken{Name: name, Type: model.ClientToken, Policies: []string{"write"}})
		n := root.join("n1")
		root.as(token.SecretID).run("by-person", "", "")
		submitter := reply[model.Job](root, "GET /v1/job/by-person", nil).Submitter
		equal(t, "submitter's name", reply[model.ACLToken](root, "GET /v1/acl/token/"+submitter, nil).Name, name)

		id := root.allocs("by-person", live)[0].ID
		root.as(ask(n, nodeproto.SignIdentity, nodeproto.TaskQuery{AllocID: id, Task: "main"}).Token).run("by-task", "", "")
		equal(t, "submitter", reply[model.Job](root, "GET /v1/job/by-task", nil).Submitter, "alloc:"+id)
	})
}

func TestSimultaneousFirstSubmissionsEachGetTheirOwnAnswer(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		root.join("n1")
		var submissions []func()
		for i := range 40 {
			// Each brings a policy, a pattern and a time zone that the server has yet to parse.
			policy, pattern, want := "write", fmt.Sprintf("^a{%d}", i), 200
			switch i % 3 {
			case 1:
				policy, want = "read", 403
			case 2:
				pattern, want = pattern+"(", 400
			}
			c := root.granted(fmt.Sprintf("# %d\nnamespace \"default\" { policy = %q }", i, policy))
			job := parse(t, fmt.Sprint("job-", i), fmt.Sprintf("%s\nperiodic {\ncron = \"@daily\"\ntime_zone = \"Etc/GMT+%d\"\n}", batch, i%12),
				fmt.Sprintf("constraint {\nattribute = \"$${meta.a}\"\nregexp = %q\n}", pattern))
			submissions = append(submissions, func() {
				if got := c.send("PUT /v1/jobs", job); got.Code != want {
					t.Errorf("job %d: got %d %s, want %d", i, got.Code, got.Body, want)
				}
			})
		}
		var wg sync.WaitGroup
		for _, submit := range submissions {
			wg.Go(submit)
		}
		wg.Wait()
		equal(t, "jobs", len(reply[[]model.JobListStub](root, "GET /v1/jobs", nil)), 14)
	})
}

func TestHostVolumesNeedTheirOwnRule(t *testing.T) {
	bubble(t, func(t *testing.T) {
		root := startWithACLs(t)
		c := root.granted(`namespace "default" { policy = "write" }` + "\n" + `host_volume "data" { policy = "read" }`)
		mounting := func(readOnly bool) model.JobRegisterRequest {
			return parse(t, "a", "", fmt.Sprintf("volume \"v\" {\ntype = \"host\"\nsource = \"data\"\nread_only = %v\n}", readOnly))
		}
		c.expect("PUT /v1/jobs", mounting(false), 403, "mount-readwrite")
		root.ok("PUT /v1/jobs", mounting(false))
		c.ok("PUT /v1/jobs", mounting(true))
		c.expect("PUT /v1/job/a/revert", `{"JobVersion": 0}`, 403, "mount-readwrite")

		shared := mounting(true)
		shared.Job.TaskGroups[0].Tasks[0].VolumeMounts = []*model.VolumeMount{{Volume: "v", Destination: "/v", PropagationMode: "bidirectional"}}
		c.expect("PUT /v1/jobs", shared, 403, "mount-readwrite")
	})
}
