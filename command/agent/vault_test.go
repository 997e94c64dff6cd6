package agent

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/fixture"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
)

func TestVaultBlocksMergeByName(t *testing.T) {
	cfg, err := load(t, map[string]string{
		"a.hcl": minimal + `
			vault { name = "prod", enabled = true, address = "https://prod" }
			vault { enabled = true, address = "https://old" }`,
		"b.json": `{"vault": [{"name": "default", "namespace": "a"}, {"name": "prod", "default_identity": {"ttl": "1m"}}, {"name": "off"}]}`,
	}, "-vault-address", "https://flag")
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]vault.Config{
		"default": {Name: "default", Enabled: true, Address: "https://flag", Namespace: "a"},
		"prod":    {Name: "prod", Enabled: true, Address: "https://prod", DefaultIdentity: &vault.Identity{TTL: time.Minute}},
		"off":     {Name: "off"},
	}
	if diff := cmp.Diff(want, cfg.vaults()) + cmp.Diff([]string{`the vault "off" block has no effect without enabled = true`}, cfg.Warnings); diff != "" {
		t.Error(diff)
	}
}

func TestVaultsVariablesDescribeOnlyTheDefaultOne(t *testing.T) {
	t.Setenv("VAULT_ADDR", "https://default")
	t.Setenv("VAULT_AGENT_ADDR", "https://default")
	t.Setenv("VAULT_NAMESPACE", "team")
	cfg := &Config{Vault: vault.Config{Enabled: true}, OtherVaults: []vault.Config{{Name: "prod", Enabled: true, Address: "https://prod"}}}
	clients, err := cfg.vaultClients()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"default": "https://default team", "prod": "https://prod "} {
		if got := clients[name].Address() + " " + clients[name].Namespace(); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

func TestOnlyTheDefaultVaultTakesTLSAndHeadersFromVariables(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"version": %q}`, r.Header.Get("Proxy-Password"))
	}))
	defer server.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	fixture.Check(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	t.Setenv("VAULT_SKIP_VERIFY", "true")
	t.Setenv("VAULT_CACERT", authority)
	t.Setenv("VAULT_TLS_SERVER_NAME", "default.test")
	t.Setenv("VAULT_HEADERS", `{"Proxy-Password": "hush"}`)
	cfg := &Config{Vault: vault.Config{Enabled: true, Address: server.URL}, OtherVaults: []vault.Config{
		{Name: "trusted", Enabled: true, Address: server.URL, CAFile: authority},
		{Name: "unknown", Enabled: true, Address: server.URL},
	}}
	clients, err := cfg.vaultClients()
	fixture.Check(t, err)
	for name, want := range map[string]string{"default": "hush", "trusted": ""} {
		attributes, err := clients[name].Fingerprint(t.Context())
		if got := attributes[model.VaultAttributes(name)+"version"]; err != nil || got != want {
			t.Errorf("%s was sent %q, want %q; error: %v", name, got, want, err)
		}
	}
	_, err = clients["unknown"].Fingerprint(t.Context())
	if _, refused := errors.AsType[x509.UnknownAuthorityError](err); !refused {
		t.Errorf("a Vault whose block does not name its authority: got %v, want its certificate refused", err)
	}
}

func TestMistakesInANamedVaultAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`vault { name = "a b" }`:                                 "vault.name must be",
		`vault { name = "a", token = "t" }`:                      "only for the default Vault",
		`vault { name = "a", addrexs = "t" }`:                    `did you mean "address"`,
		`vault { name = "a", default_identity { ttl = "-1s" } }`: `vault "a".default_identity.ttl must not be negative`,
		`consul { name = "a" }`:                                  "a feature of Nomad Enterprise",
	} {
		if _, err := load(t, map[string]string{"a.hcl": minimal + text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
