//go:build linux

package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/agentlog"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the manual's list of routes from the route table")

// publicRoutes are all that answer without a token.
var publicRoutes = []string{
	"GET /.well-known/jwks.json",
	"GET /.well-known/openid-configuration",
	"GET /v1/acl/auth-methods",
	"GET /v1/acl/whoami",
	"GET /v1/agent/health",
	"GET /v1/regions",
	"GET /v1/status/leader",
	"GET /v1/status/peers",
	"PUT /v1/acl/bootstrap",
	"PUT /v1/acl/login",
	"PUT /v1/acl/oidc/auth-url",
	"PUT /v1/acl/oidc/complete-auth",
	"PUT /v1/acl/token/onetime/exchange",
}

// execRoute refuses inside its websocket when a node serves it, so the walk has
// only the server's route of that name. The node's own tests cover the other.
const execRoute = "GET /v1/client/allocation/{alloc}/exec"

// TestRouteTable walks every route of an agent that is both server and client.
func TestRouteTable(t *testing.T) {
	w := startWalk(t)
	tables := map[http.Handler][]httpapi.Route{w.agent.mux: w.agent.mux.Routes(), &nodeRoutes{w.agent.client.Handler()}: w.agent.client.Routes()}

	t.Run("each refuses", func(t *testing.T) {
		var public []string
		for handler, routes := range tables {
			for _, route := range routes {
				switch name := route.Method + " " + route.Path; {
				case route.Need&acl.Public == 0:
					w.probe(t, handler, route)
				case name != execRoute:
					public = append(public, name)
				}
			}
		}
		if slices.Sort(public); !slices.Equal(public, publicRoutes) {
			t.Errorf("the public routes are %q, want %q", public, publicRoutes)
		}
	})

	t.Run("each refuses what it does not know", func(t *testing.T) {
		for handler, routes := range tables {
			for _, route := range routes {
				w.probeStrictness(t, handler, route)
			}
		}
	})

	t.Run("each keeps an owner's jobs from other users", func(t *testing.T) { walkAsOwners(t, w, tables) })

	t.Run("the parameters that are declared are those that are read", func(t *testing.T) {
		checkParamsAreRead(t, slices.Concat(slices.Collect(maps.Values(tables))...))
	})

	t.Run("the manual lists them", func(t *testing.T) {
		served := w.agent.mux.Routes()
		for _, route := range w.agent.client.Routes() {
			i := slices.IndexFunc(served, func(r httpapi.Route) bool { return r.Method == route.Method && r.Path == route.Path })
			if i < 0 {
				t.Errorf("servers do not pass %s %s on to nodes", route.Method, route.Path)
				continue
			}
			served[i].Params = route.Params
		}
		const path, marker = "../../website/docs/http-api.md", "-rewrite -->\n\n"
		before, listed, _ := strings.Cut(string(harness.Must(os.ReadFile(path))(t)), marker)
		if want := reference(served); *rewrite {
			if err := os.WriteFile(path, []byte(before+marker+want), 0o644); err != nil {
				t.Fatal(err)
			}
		} else if listed != want {
			t.Errorf("%s is out of date; run: go test ./command/agent -run TestRouteTable -rewrite", path)
		}
	})
}

type nodeRoutes struct{ http.Handler }

func reference(routes []httpapi.Route) string {
	slices.SortStableFunc(routes, func(a, b httpapi.Route) int { return strings.Compare(a.Path, b.Path) })
	var b strings.Builder
	b.WriteString("| Route | Needs | Blocks | Parameters |\n|---|---|---|---|\n")
	for _, r := range routes {
		fmt.Fprintf(&b, "| `%s %s` | %v | %s | %s |\n", r.Method, r.Path, r.Need, map[bool]string{true: "yes"}[r.Blocking], strings.Join(r.Params, " "))
	}
	return b.String()
}

// walk is an agent with ACLs. Its namespace "home" holds one of everything, named
// "treasure" where it has a name.
type walk struct {
	agent      *agent
	root       *api.Client
	rootSecret string
	// ids holds what to put for a wildcard, by its name or by the start of its route.
	ids    map[string]string
	tokens map[string]string // by their rules
}

// The task waits for a variable for ever, so it is placed but no process starts.
const treasureJob = `job "treasure" {
  namespace = "home"
  group "treasure" {
    count = 1
    scaling { max = 2 }
    task "treasure" {
      driver = "raw_exec"
      config { command = "true" }
      template {
        data        = "{{ nomadVar \"nomad/jobs/treasure\" }}"
        destination = "local/never"
      }
    }
  }
}`

const queues = `{
  "Flavors": [{"Name": "any"}],
  "Checks": [{"Name": "gate", "Controller": "nobody"}],
  "Queues": [{"Name": "treasure", "Namespaces": ["home"], "Checks": [{"Name": "gate"}],
    "Quotas": [{"Flavor": "any", "Resources": [{"Name": "cpu", "Nominal": 1000}]}]}]
}`

func startWalk(t *testing.T) *walk {
	cfg := harness.Must(sources{dev: true, paths: []string{harness.WriteFile(t, "agent.hcl", fmt.Sprintf(
		"acl { enabled = true }\nports {\n http = %d\n rpc = %d\n serf = %d\n}\nclient {\n cpu_total_compute = 1000\n options { driver.allowlist = \"raw_exec\" }\n}",
		harness.FreePort(t), harness.FreePort(t), harness.FreePort(t)))}}.load())(t)
	a := harness.Must(newAgent(cfg, harness.Must(agentlog.Open(cfg.Config, io.Discard))(t)))(t)
	ctx, stopped := t.Context(), make(chan error)
	go func() { stopped <- a.run(ctx) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})

	anonymous := harness.Must(api.New(api.Config{Address: "http://" + a.http.advertise}))(t)
	secret := harness.Must(api.Put[model.ACLToken](ctx, anonymous, api.V1("acl", "bootstrap"), nil))(t).SecretID
	root := anonymous.WithToken(secret).InNamespace("home")
	put := func(body any, path ...string) { harness.Must(api.Put[any](ctx, root, api.V1(path...), body))(t) }
	put(nil, "namespace", "home")
	put(nil, "namespace", "other")
	put(model.Variable{Items: map[string]string{"treasure": "x"}}, "var", "treasure")
	put(model.JobRegisterRequest{Job: harness.Must(root.ParseJob(ctx, model.JobParseRequest{JobHCL: treasureJob}))(t)}, "jobs")
	put(json.RawMessage(queues), "queue-set")
	put(model.CheckActivation{Active: true}, "admission-check", "gate", "active")
	queued := harness.Must(root.ParseJob(ctx, model.JobParseRequest{JobHCL: treasureJob}))(t)
	queued.ID, queued.Queue = "queued-treasure", "treasure"
	put(model.JobRegisterRequest{Job: queued}, "jobs")
	harness.Await(t, "a reservation", api.NewQuery[[]any](root, api.V1("admission-check", "gate", "workloads")), func(w []any) bool { return len(w) == 1 })
	stub := harness.Await(t, "an allocation", root.JobAllocs("treasure"), func(a []*model.AllocListStub) bool { return len(a) == 1 })[0]
	harness.Eventually(t, "the node to have it", func() error {
		if !a.client.HasAlloc(stub.ID) {
			return os.ErrNotExist
		}
		return nil
	})
	harness.Must(a.server.Cluster.Commit(ctx, state.UpdateServices{
		NodeID: stub.NodeID, Register: []*model.ServiceRegistration{{ID: "treasure", ServiceName: "treasure", AllocID: stub.ID}},
	}))(t)

	return &walk{agent: a, root: root, rootSecret: secret, tokens: map[string]string{}, ids: map[string]string{
		"{alloc}":              stub.ID,
		"{node}":               stub.NodeID,
		"/v1/admission-check/": "gate",
		"/v1/namespace/":       "home",
		"/v1/evaluation":       stub.EvalID,
		"/v1/deployment":       harness.Get(t, root.JobDeployments("treasure"))[0].ID,
		"/v1/scaling":          harness.Get(t, root.ScalingPolicies())[0].ID,
	}}
}

func (w *walk) token(t *testing.T, rules string) string {
	if w.tokens[rules] == "" {
		name := fmt.Sprint("policy-", len(w.tokens))
		harness.Must(api.Put[any](t.Context(), w.root, api.V1("acl", "policy", name), model.ACLPolicy{Rules: rules}))(t)
		token := model.ACLToken{Type: model.ClientToken, Policies: []string{name}}
		w.tokens[rules] = harness.Must(api.Put[model.ACLToken](t.Context(), w.root, api.V1("acl", "token"), token))(t).SecretID
	}
	return w.tokens[rules]
}

// allBut returns rules that grant, for the scopes that label matches, every
// capability that can be had without one of those in need.
func allBut(t *testing.T, label string, need acl.Capability) string {
	var rules []string
	for one := acl.ListJobs; one != 0; one <<= 1 {
		block, word, exists := strings.Cut(one.String(), ":")
		var rule string
		switch {
		case !exists:
			continue
		case one&acl.AnyOnVariable != 0:
			rule = fmt.Sprintf(`namespace %q { variables { path "*" { capabilities = [%q] } } }`, label, word)
		case one < acl.ReadNode, one&acl.AnyInNamespace != 0:
			rule = fmt.Sprintf(`%s %q { capabilities = [%q] }`, block, label, word)
		default:
			rule = fmt.Sprintf(`%s { policy = %q }`, block, word)
		}
		if granted := (acl.ACL{Rules: harness.Must(acl.Parse(rule))(t)}); !granted.AllowsSomewhere(need) && (one != acl.OwnJobs || need&acl.OverOwnJobs == 0) {
			rules = append(rules, rule)
		}
	}
	return strings.Join(rules, "\n")
}

var wildcard = regexp.MustCompile(`\{[^}]*\}`)

// request fills a route in with things that exist in the namespace "home".
func (w *walk) request(route httpapi.Route) (path, body string) {
	path = wildcard.ReplaceAllStringFunc(route.Path, func(name string) string {
		for prefix, id := range w.ids {
			if strings.HasPrefix(route.Path, prefix) {
				return id
			}
		}
		return cmp.Or(w.ids[name], "treasure")
	})
	switch route.Path {
	case "/v1/jobs", "/v1/job/{job}", "/v1/job/{job}/plan", "/v1/validate/job":
		return path, `{"Job": {"ID": "treasure"}}`
	case "/v1/queue-set":
		return path, queues
	}
	return path, `{"Name": "treasure", "JobID": "queued-treasure", "All": true, "HealthyAllocationIDs": ["x"], "Context": "all", "Prefix": "t", "Text": "tr"}`
}

// mustRefuseStranger leaves out what is in no namespace, queue or pool, and lists that span them.
func mustRefuseStranger(route httpapi.Route, reads bool) bool {
	inNamespace, inOther := route.Need&(acl.AnyInNamespace|acl.AnyOnVariable) != 0, route.Need&(acl.AnyOnPool|acl.AnyOnQueue) != 0
	switch {
	case !reads:
		return inNamespace || inOther
	case inNamespace:
		return wildcard.MatchString(route.Path) || route.Need&(acl.PerObject|acl.AnyOnVariable) == 0
	}
	return strings.Contains(route.Path, "{queue}") || strings.Contains(route.Path, "{pool}")
}

func (w *walk) probe(t *testing.T, handler http.Handler, route httpapi.Route) {
	path, body := w.request(route)
	body = w.knownFields(t, handler, route, body)
	send := func(token, namespace string) *httptest.ResponseRecorder {
		patience := 10 * time.Second // ends a stream that was wrongly let through
		if route.Path == "/v1/event/stream" {
			patience = 100 * time.Millisecond // it sends the past at once, and then waits
		}
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		req, reply := httptest.NewRequestWithContext(ctx, route.Method, path+"?namespace="+namespace, strings.NewReader(body)), httptest.NewRecorder()
		req.Header.Set("X-Nomad-Token", token)
		handler.ServeHTTP(reply, req)
		return reply
	}
	refuses := func(who, token string) {
		if reply := send(token, "home"); reply.Code != http.StatusForbidden {
			t.Errorf("%s %s, %s: got %d %.200s", route.Method, route.Path, who, reply.Code, reply.Body)
		}
	}
	revealsNothing := func(token, namespace string) {
		if reply := send(token, namespace); reply.Code == http.StatusOK && (strings.Contains(reply.Body.String(), "treasure") || strings.Contains(reply.Body.String(), `"home"`)) {
			t.Errorf("%s %s?namespace=%s shows another namespace: %.200s", route.Method, route.Path, namespace, reply.Body)
		}
	}

	refuses("without a token", "")
	refuses("with an unknown token", "00000000-1111-2222-3333-444444444444")
	if route.Need&acl.Authenticated == 0 {
		refuses("with every other capability", w.token(t, allBut(t, "*", route.Need)))
	}

	// The stranger may do everything in the namespace, queue and pool named "other", and read nodes.
	stranger := w.token(t, allBut(t, "other", acl.WriteNode|acl.ReadAgent|acl.ReadOperator))
	reads := route.Method == http.MethodGet || strings.HasPrefix(route.Path, "/v1/search")
	if mustRefuseStranger(route, reads) {
		refuses("with a token for another namespace", stranger)
	}
	for _, namespace := range []string{"home", "other", "*"} {
		if !reads {
			break
		}
		// Naming one's own namespace, or all, must not open what is in another.
		revealsNothing(stranger, namespace)
		// The wrapper fails a handler that forgot its check, but only a client token shows that.
		if route.Blocking || route.Need&acl.AnyOnQueue != 0 {
			if reply := send(w.token(t, allBut(t, "*", 0)), namespace); reply.Code == http.StatusInternalServerError {
				t.Errorf("%s %s?namespace=%s, with every capability: %.200s", route.Method, route.Path, namespace, reply.Body)
			}
		}
	}
	if foundByID := strings.Contains(route.Path, "{alloc}") || strings.Contains(route.Path, "{id"); foundByID && route.Need&acl.AnyInNamespace != 0 {
		if reply := send(stranger, "other"); reply.Code != http.StatusForbidden {
			t.Errorf("%s %s, naming the caller's own namespace: got %d %.200s", route.Method, route.Path, reply.Code, reply.Body)
		}
	}
}
