package agent

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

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

func TestMistakesInANamedVaultAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		`vault { name = "a b" }`:                                 "vault.name must be",
		`vault { name = "a", token = "t" }`:                      "only for the default Vault",
		`vault { name = "a", adress = "t" }`:                     `did you mean "address"`,
		`vault { name = "a", default_identity { ttl = "-1s" } }`: `vault "a".default_identity.ttl must not be negative`,
		`consul { name = "a" }`:                                  "a feature of Nomad Enterprise",
	} {
		if _, err := load(t, map[string]string{"a.hcl": minimal + text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
