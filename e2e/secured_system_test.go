//go:build linux && system

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// certificate makes an authority and one certificate for 127.0.0.1, which serves both ends.
func certificate(t *testing.T) (ca, cert, key string) {
	dir := t.TempDir()
	for _, args := range []string{"tls ca create", "tls cert create -server"} {
		cmd := exec.Command(harness.Binary(t), strings.Fields(args)...)
		cmd.Dir = dir
		harness.Finish(t, cmd).Exits(0)
	}
	return filepath.Join(dir, "nomad-agent-ca.pem"), filepath.Join(dir, "global-server-nomad.pem"), filepath.Join(dir, "global-server-nomad-key.pem")
}

// consulPolicy returns the rules that the manual gives for the agent's token.
func consulPolicy(t *testing.T) string {
	_, rest, found := strings.Cut(string(harness.Must(os.ReadFile("../website/docs/consul-vault.md"))(t)), "```hcl foreign\nagent_prefix")
	if !found {
		t.Fatal("the manual has no policy for Consul")
	}
	rules, _, _ := strings.Cut(rest, "```")
	return "agent_prefix" + rules
}

func TestConsulWithACLsAndTLS(t *testing.T) {
	t.Parallel()
	ca, cert, key := certificate(t)
	files, port := fmt.Sprintf("ca_file = %q\ncert_file = %q\nkey_file = %q\n", ca, cert, key), harness.FreePort(t)
	c := startConsul(t, files, "verify_incoming_https = true", fmt.Sprintf("ports { https = %d }", port),
		fmt.Sprintf(`acl { enabled = true, default_policy = "deny", tokens { master = %[1]q, agent = %[1]q } }`, consulMaster))
	var token *consulapi.ACLToken
	harness.Eventually(t, "Consul to leave its legacy mode of ACLs", func() (err error) {
		if _, _, err = c.ACL().PolicyCreate(&consulapi.ACLPolicy{Name: "caravan", Rules: consulPolicy(t) + `key_prefix "private/" { policy = "deny" }`}, nil); err == nil {
			token, _, err = c.ACL().TokenCreate(&consulapi.ACLToken{Policies: []*consulapi.ACLLink{{Name: "caravan"}}}, nil)
		}
		return err
	})
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: fmt.Sprintf(
		"consul {\naddress = %q\nssl = true\ntoken = %q\n%s}", harness.Loopback(port), token.SecretID, files)})

	c.put("color", "red")
	c.put("private/color", "black")
	a.Submit(harness.Job{ID: "app", Script: copying, Task: rendering(`{{ key "color" }} {{ len (service "app") }}`) + `
		service {
		  name = "app"
		  check {
		    type     = "script"
		    command  = "/bin/true"
		    interval = "1s"
		    timeout  = "5s"
		  }
		}`})
	a.Submit(harness.Job{ID: "nosy", Task: rendering(`{{ key "private/color" }}`)})
	a.AwaitOut("file", "red 1")
	awaitTaskEvent(t, a, "nosy", "403")
	c.awaitService("nomad-client", "[http] passing")

	dir := t.TempDir()
	a.CLI("operator", "debug", "-duration=1s", "-output", dir, "-consul-http-addr=https://"+harness.Loopback(port),
		"-consul-token", token.SecretID, "-consul-ca-cert", ca, "-consul-client-cert", cert, "-consul-client-key", key)
	captured := joined(t, dir, "cluster/consul.json", "client/*/consul_0000.json")
	if strings.Count(captured, `"Service":"app"`) != 2 || strings.Contains(captured, `"Error"`) {
		t.Errorf("the bundle has %s", captured)
	}
	if strings.Contains(joined(t, dir, "*/*.json", "*/*/*.*")+a.Log(), token.SecretID) {
		t.Error("the bundle or the log has the token")
	}
	a.CLI("job", "stop", "-detach", "app")
	c.awaitService("app")
}

func TestVaultWithTLSAndTheOtherChangeModes(t *testing.T) {
	t.Parallel()
	ca, cert, key := certificate(t)
	address := harness.Loopback(harness.FreePort(t))
	v := startVault(t, fmt.Sprintf(`listener "tcp" { address = %q, cluster_address = %q, tls_cert_file = %q, tls_key_file = %q,
		tls_client_ca_file = %q, tls_require_and_verify_client_cert = "true" }`, address, harness.Loopback(harness.FreePort(t)), cert, key, ca))
	a := harness.Start(t, harness.Config{Server: true, Client: true, HCL: fmt.Sprintf(
		"vault {\nenabled = true\naddress = %q\ntoken = %q\ntask_token_ttl = \"8s\"\nca_file = %q\ncert_file = %q\nkey_file = %q\n}",
		"https://"+address, v.Token(), ca, cert, key)})

	// Each notes its token as it starts, and at every signal.
	const noting = `note() { echo $(cat $NOMAD_SECRETS_DIR/vault_token)$VAULT_TOKEN >>$OUT/tokens; }; trap note USR1; note; while :; do sleep 600 & wait; done`
	a.Submit(harness.Job{ID: "told", Script: noting, Task: "vault {\npolicies = [\"app\"]\nenv = false\nchange_mode = \"signal\"\nchange_signal = \"SIGUSR1\"\n}"})
	v.write("auth/token/revoke", map[string]any{"token": awaitTokens(t, a, 1)[0]})
	harness.Must(v.Auth().Token().Lookup(awaitTokens(t, a, 2)[1]))(t)

	a.Submit(harness.Job{ID: "left", Script: noting, Task: "vault {\npolicies = [\"app\"]\ndisable_file = true\nchange_mode = \"noop\"\n}"})
	v.write("auth/token/revoke", map[string]any{"token": awaitTokens(t, a, 3)[2]})
	awaitTaskEvent(t, a, "left", "New Vault token acquired")
	for _, job := range []string{"told", "left"} {
		if got := a.CLI("job", "allocs", "-t", "{{range .}}{{.TaskStates.main.State}} {{.TaskStates.main.Restarts}}{{end}}", job); got != "running 0\n" {
			t.Errorf("the state and restarts of %s are %q", job, got)
		}
	}

	dir := t.TempDir()
	a.CLI("operator", "debug", "-duration=1s", "-output", dir,
		"-vault-address=https://"+address, "-vault-ca-cert", ca, "-vault-client-cert", cert, "-vault-client-key", key)
	harness.Contains(t, joined(t, dir, "cluster/vault.json"), `"sealed":false`)
}
