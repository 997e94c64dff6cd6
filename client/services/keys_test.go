package services

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// announceWith returns what Consul is told of a group's service with one check. Semicolons end lines.
func announceWith(t *testing.T, service, check string) announced {
	t.Helper()
	job, err := jobspec.Parse(jobspec.Source{Text: []byte(strings.ReplaceAll(`job "j" {; group "g" {; consul { namespace = "team" }; service {; port = 80;`+
		service+`; check {; interval = "1s"; timeout = "2s";`+check+";};};};}", ";", "\n"))})
	if err != nil {
		t.Fatal(err)
	}
	jobspec.SetDefaults(job)
	alloc := &model.Allocation{Job: job, TaskGroup: "g", AllocatedResources: &model.AllocatedResources{}}
	env := taskenv.New(taskenv.Input{Alloc: alloc, Node: &model.Node{Attributes: map[string]string{"unique.network.ip-address": "node"}}})
	a, err := announce(&Workload{Alloc: alloc, Services: job.TaskGroups[0].Services, Env: env, Address: "inner"})
	if err != nil {
		t.Fatal(err)
	}
	return a
}

func TestEachKeyReachesConsul(t *testing.T) {
	const tcp, web, grpc = `type = "tcp";`, `type = "http"; path = "/p";`, `type = "grpc";`
	for _, c := range []struct{ service, check, want string }{
		{``, tcp, `"Namespace":"team"`},
		{`enable_tag_override = true`, tcp, `"EnableTagOverride":true`},
		{`address = "own"`, tcp, `"Address":"own"`},
		{``, tcp + `name = "alive"`, `"Name":"alive"`},
		{``, tcp + `port = 81; address_mode = "alloc"`, `"TCP":"inner:81"`},
		{``, tcp + `initial_status = "passing"`, `"Status":"passing"`},
		{``, tcp + `success_before_passing = 3`, `"SuccessBeforePassing":3`},
		{``, tcp + `failures_before_critical = 4`, `"FailuresBeforeCritical":4`},
		{``, web + `protocol = "https"`, `"HTTP":"https://node:80/p"`},
		{``, web + `method = "POST"; body = "b"; header { a = ["c"] }`, `"Header":{"A":["c"]},"Method":"POST","Body":"b"`},
		{``, web + `tls_server_name = "a"; tls_skip_verify = true`, `"TLSServerName":"a","TLSSkipVerify":true`},
		{``, grpc + `grpc_service = "a"; grpc_use_tls = true`, `"GRPC":"node:80/a","GRPCUseTLS":true`},
	} {
		if got, _ := json.Marshal(announceWith(t, c.service, c.check).services); !strings.Contains(string(got), c.want) {
			t.Errorf("%s%s: want %s in %s", c.service, c.check, c.want, got)
		}
	}
}

func TestOnUpdateSaysWhatAWarningMeansForHealth(t *testing.T) {
	for _, c := range []struct{ service, check, want string }{
		{``, ``, "healthiness failure"},
		{`on_update = "ignore_warnings"`, ``, "healthiness success"},
		{``, `on_update = "ignore"`, "readiness failure"},
	} {
		for _, check := range announceWith(t, c.service, `type = "tcp";`+c.check).checks {
			check.observe(&api.AgentCheck{Status: api.HealthWarning}, time.Now())
			if got := fmt.Sprintf("%s %s", check.result.Mode, check.result.Status); got != c.want {
				t.Errorf("%s%s: got %q, want %q", c.service, c.check, got, c.want)
			}
		}
	}
}

func TestANativeCheckSendsWhatItsBlockSays(t *testing.T) {
	echo := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		http.Error(w, fmt.Sprintf("%s %s %s %s %s", r.TLS.ServerName, r.Method, r.URL, r.Header.Get("A"), body), http.StatusTeapot)
	}))
	defer echo.Close()
	p := probe{address: echo.Listener.Addr().String(), ServiceCheck: model.ServiceCheck{
		Protocol: "https", Path: "/p", Method: "POST", Body: "b", Header: http.Header{"A": {"c"}}, TLSServerName: "name", TLSSkipVerify: true,
	}}
	if _, err := p.request(t.Context()); err == nil || err.Error() != "name POST /p c b\n" {
		t.Errorf("got %q", err)
	}
}
