//go:build linux && system

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestATaskLogsInToVaultAcrossKeysAndLeaders(t *testing.T) {
	t.Parallel()
	v := startVault(t)
	v.write("kv/app", map[string]any{"password": "one", "ttl": "1s"})
	// The servers are not even told where Vault is. Vault finds their keys through a client.
	node := harness.New(t, harness.Config{Client: true, HCL: v.block("", "")})
	c := harness.StartCluster(t, 3, 0, harness.Config{HCL: `vault { enabled = true }`, ServerHCL: fmt.Sprintf("oidc_issuer = %q", node.URL)})
	node.Join = c.Servers
	node.Launch()
	node.AwaitReady()
	v.write("sys/auth/jwt-nomad", map[string]any{"type": "jwt"})
	v.write("auth/jwt-nomad/config", map[string]any{"oidc_discovery_url": node.URL, "default_role": "tasks"})
	role := func(name, job string) {
		v.write("auth/jwt-nomad/role/"+name, map[string]any{
			"role_type": "jwt", "bound_audiences": "vault.io", "user_claim": "nomad_job_id", "bound_claims": map[string]string{"nomad_job_id": job},
			"policies": "app", "period": "30m",
		})
	}
	role("tasks", "app")
	role("reports", "report")

	node.Submit(harness.Job{ID: "app", Script: tokenKeeping, Task: "vault {}\n" + rendering(`{{ with secret "kv/app" }}{{ .Data.password }}{{ end }}`)})
	node.AwaitOut("file", "one")
	first := awaitTokens(t, node, 1)[0]

	// Its next login has a key that Vault has never seen, from a leader that did not make the root key.
	harness.Eventually(t, "three voters", func() error {
		peers := c.CLI("operator", "raft", "list-peers")
		return expect(strings.Count(peers, "true") == 3, "the peers are:\n%s", peers)
	})
	c.CLI("operator", "root", "keyring", "rotate")
	c.Leader().Stop(syscall.SIGKILL)
	leader := c.Leader()
	v.write("auth/token/revoke", map[string]any{"token": first})
	v.write("kv/app", map[string]any{"password": "two", "ttl": "1s"})
	second := awaitTokens(t, node, 2)[1]
	node.AwaitOut("file", "two")

	node.Submit(harness.Job{ID: "thief", Type: model.JobBatch, Task: `vault { role = "reports" }`})
	awaitTaskEvent(t, node, "thief", `claim "nomad_job_id" does not match`)
	node.Submit(harness.Job{
		ID: "report", Type: model.JobBatch, Script: `cp local/file $OUT/report`,
		Task: "vault {\n role = \"reports\"\n cluster = \"default\"\n allow_token_expiration = true\n}\n" + rendering(`{{ (secret "kv/app").Data.password }}`),
	})
	node.AwaitOut("report", "two")

	leader.CLI("job", "stop", "-detach", "app")
	v.awaitRevoked(second)
	for _, server := range c.Servers {
		kept := []byte(server.Log())
		err := filepath.WalkDir(server.Dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				kept = append(kept, harness.Must(os.ReadFile(path))(t)...)
			}
			return err
		})
		kept = harness.Must(kept, err)(t)
		if slices.ContainsFunc([]string{first, second, v.Token()}, func(token string) bool { return bytes.Contains(kept, []byte(token)) }) {
			t.Errorf("%s holds a Vault token", server.Name)
		}
	}
}

func TestEachTaskLogsInToTheVaultThatItNames(t *testing.T) {
	t.Parallel()
	usual, prod := startVault(t), startVault(t)
	a := harness.New(t, harness.Config{Server: true, Client: true, HCL: usual.block("", "") + "\n" + prod.block("", `
		name = "prod"
		jwt_auth_backend_path = "cluster"
		default_identity { aud = ["prod.example"], extra_claims { vault = "${vault.cluster}" } }`)})
	a.ServerHCL = fmt.Sprintf("oidc_issuer = %q", a.URL)
	a.Launch()
	a.AwaitReady()
	trust := func(v *vaultServer, mount, audience, userClaim, password string) {
		v.write("kv/app", map[string]any{"password": password})
		v.write("sys/auth/"+mount, map[string]any{"type": "jwt"})
		v.write("auth/"+mount+"/config", map[string]any{"oidc_discovery_url": a.URL, "default_role": "tasks"})
		v.write("auth/"+mount+"/role/tasks", map[string]any{
			"role_type": "jwt", "bound_audiences": audience, "user_claim": userClaim, "policies": "app", "period": "30m",
		})
	}
	trust(usual, "jwt-nomad", "vault.io", "nomad_job_id", "usual")
	trust(prod, "cluster", "prod.example", "vault", "prod")

	secret := rendering(`{{ (secret "kv/app").Data.password }}`)
	a.Submit(harness.Job{ID: "plain", Type: model.JobBatch, Script: "cp local/file $OUT/plain", Task: "vault {}\n" + secret})
	a.Submit(harness.Job{ID: "app", Script: tokenKeeping, Task: "vault { cluster = \"prod\" }\n" + secret})
	a.AwaitOut("plain", "usual")
	a.AwaitOut("file", "prod")
	token := awaitTokens(t, a, 1)[0]
	harness.Contains(t, fmt.Sprint(harness.Must(prod.Auth().Token().Lookup(token))(t).Data["display_name"]), "cluster-prod")
	a.CLI("job", "stop", "-detach", "app")
	prod.awaitRevoked(token)
	harness.Contains(t, a.Fails(1, "job", "run", a.JobFile(harness.Job{ID: "lost", Task: `vault { cluster = "test" }`})), "no vault block of that name")
}

// consulLogin stands in front of a real Consul, and adds the login that Consul has had since 1.8.
// It verifies each identity, and then does what the manual's binding rules do.
type consulLogin struct {
	consul  *consulServer
	keysURL string

	mu sync.Mutex
	// accessors holds the tokens that are logged in, by secret.
	accessors map[string]string
}

func (l *consulLogin) login(w http.ResponseWriter, r *http.Request) {
	var in consulapi.ACLLoginParams
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil || in.AuthMethod != "nomad-workloads" {
		http.Error(w, "no such auth method", http.StatusForbidden)
		return
	}
	claims, err := verifiedClaims(r.Context(), l.keysURL, in.BearerToken)
	if err != nil || claims["aud"] != "consul.io" {
		http.Error(w, fmt.Sprint("the identity is not valid: ", err), http.StatusForbidden)
		return
	}
	token := &consulapi.ACLToken{Policies: []*consulapi.ACLLink{{Name: fmt.Sprint("job-", claims["nomad_job_id"])}}}
	if service, ok := claims["nomad_service"].(string); ok {
		token = &consulapi.ACLToken{ServiceIdentities: []*consulapi.ACLServiceIdentity{{ServiceName: service}}}
	}
	if token, _, err = l.consul.ACL().TokenCreate(token, nil); err != nil {
		http.Error(w, "Permission denied: no binding rule matches", http.StatusForbidden)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accessors[token.SecretID] = token.AccessorID
	_ = json.NewEncoder(w).Encode(token) // the node asks again
}

func (l *consulLogin) logout(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	secret := r.Header.Get("X-Consul-Token")
	if _, err := l.consul.ACL().TokenDelete(l.accessors[secret], nil); err != nil {
		http.Error(w, "ACL not found", http.StatusForbidden)
	}
	delete(l.accessors, secret)
}

func (l *consulLogin) awaitTokens(t *testing.T, count int) {
	t.Helper()
	harness.Eventually(t, "the tokens in Consul", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		return expect(len(l.accessors) == count, "%d are logged in, want %d", len(l.accessors), count)
	})
}

func TestWorkloadsLogInToConsul(t *testing.T) {
	t.Parallel()
	c := startConsul(t, fmt.Sprintf(`acl { enabled = true, default_policy = "deny", tokens { master = %[1]q, agent = %[1]q } }`, consulMaster))
	policy := func(name, rules string) {
		harness.Eventually(t, "Consul to leave its legacy mode of ACLs", func() error {
			_, _, err := c.ACL().PolicyCreate(&consulapi.ACLPolicy{Name: name, Rules: rules}, nil)
			return err
		})
	}
	// The agent's own token can neither register a service nor read a key.
	policy("agent", "agent_prefix \"\" { policy = \"read\" }\nnode_prefix \"\" { policy = \"read\" }\nservice_prefix \"\" { policy = \"read\" }")
	policy("job-app", `key_prefix "app/" { policy = "read" }`)
	policy("job-nosy", `key_prefix "nosy/" { policy = "read" }`)
	own, _, err := c.ACL().TokenCreate(&consulapi.ACLToken{Policies: []*consulapi.ACLLink{{Name: "agent"}}}, nil)
	own = harness.Must(own, err)(t)
	c.put("app/color", "red")

	servers := harness.StartCluster(t, 1, 0, harness.Config{HCL: "consul {\n service_identity {}\n task_identity {}\n}"})
	mock, routes := &consulLogin{consul: c, keysURL: servers.URL, accessors: map[string]string{}}, http.NewServeMux()
	routes.HandleFunc("POST /v1/acl/login", mock.login)
	routes.HandleFunc("POST /v1/acl/logout", mock.logout)
	routes.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.address}))
	front := httptest.NewServer(routes)
	t.Cleanup(front.Close)
	node := servers.AddClient(harness.Config{HCL: fmt.Sprintf("consul {\n address = %q\n token = %q\n auto_advertise = false\n}", front.URL, own.SecretID)})

	reading := rendering(`{{ key "app/color" }}`)
	node.Submit(harness.Job{
		ID: "app", Script: `test "$CONSUL_TOKEN" = "$(cat secrets/consul_token)" && echo $CONSUL_TOKEN >$OUT/token; ` + copying,
		Group: `service { name = "web-${NOMAD_ALLOC_INDEX}" }`,
		Task:  reading + "service {\n name = \"db\"\n check {\n type = \"script\"\n command = \"/bin/true\"\n interval = \"1s\"\n timeout = \"5s\"\n }\n}",
	})
	node.AwaitOut("file", "red")
	awaitListed := func(service string, count int) {
		t.Helper()
		harness.Eventually(t, "the service "+service, func() error {
			instances, _, err := c.Health().Service(service, "", count > 0, nil)
			return expect(err == nil && len(instances) == count, "it has %d instances, want %d: %v", len(instances), count, err)
		})
	}
	awaitListed("web-0", 1)
	awaitListed("db", 1)
	if token := awaitWords(t, node, "token", 1)[0]; token == own.SecretID {
		t.Error("the task has the agent's token")
	}

	// A task does not get what another has read on the same node, and one that no rule binds fails.
	node.Submit(harness.Job{ID: "nosy", Task: reading})
	awaitTaskEvent(t, node, "nosy", "403")
	node.Submit(harness.Job{ID: "unbound", Type: model.JobBatch, Task: "consul {}"})
	awaitTaskEvent(t, node, "unbound", "no binding rule matches")
	node.CLI("job", "stop", "-detach", "nosy")
	mock.awaitTokens(t, 3)

	node.Restart(syscall.SIGKILL)
	c.put("app/color", "blue")
	node.AwaitOut("file", "blue")
	node.CLI("job", "stop", "-detach", "app")
	awaitListed("web-0", 0)
	awaitListed("db", 0)
	mock.awaitTokens(t, 0)
}
