//go:build linux

package harness

import (
	"encoding/json"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Provider is an identity provider on loopback. Whoever comes to it next is signed in at once.
type Provider struct{ *mockoidc.MockOIDC }

// UseProvider starts an identity provider, and gives the agent a default auth method "campus" for it.
// Members of the group "lab" may run their own jobs, under the account that their user name is.
func (a *Agent) UseProvider(redirects ...string) Provider {
	a.t.Helper()
	provider := Must(mockoidc.Run())(a.t)
	a.t.Cleanup(func() { _ = provider.Shutdown() })
	config := Must(json.Marshal(model.AuthMethodConfig{
		OIDCDiscoveryURL: provider.Issuer(), OIDCClientID: provider.ClientID, OIDCClientSecret: provider.ClientSecret,
		OIDCScopes: []string{"profile", "email", "groups"}, AllowedRedirectURIs: redirects, UserClaim: "email",
		ClaimMappings: map[string]string{"preferred_username": "login"}, ListClaimMappings: map[string]string{"groups": "groups"},
	}))(a.t)
	a.CLI("acl", "policy", "apply", "lab", WriteFile(a.t, "lab.hcl", `namespace "default" { policy = "own" }`))
	a.CLI("acl", "auth-method", "create", "-name", "campus", "-type", "OIDC", "-max-token-ttl", "1h", "-default",
		"-config", "@"+WriteFile(a.t, "campus.json", string(config)))
	a.CLI("acl", "binding-rule", "create", "-auth-method", "campus", "-selector", "lab in list.groups", "-bind-type", "policy", "-bind-name", "lab")
	a.CLI("acl", "binding-rule", "create", "-auth-method", "campus", "-bind-type", "account", "-bind-name", "${value.login}")
	return Provider{provider}
}

// Expect says who signs in next: NAME@lab.example, with a Unix account and groups.
func (p Provider) Expect(name, account string, groups ...string) {
	p.QueueUser(&mockoidc.MockUser{Subject: name, Email: name + "@lab.example", EmailVerified: true, PreferredUsername: account, Groups: groups})
}

// SystemAccounts is [Config.ClientHCL] that lets accounts which every Debian has stand in for people.
const SystemAccounts = `options { "user.system_accounts" = "daemon,bin" }`
