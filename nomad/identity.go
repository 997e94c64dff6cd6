package nomad

import (
	"fmt"
	"net/url"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/outside/vault"
	"github.com/caravan-scheduler/nomad/nomad/auth/identity"
)

// The audiences that Nomad's guides give to Vault's roles and Consul's auth methods.
const (
	vaultAudience  = "vault.io"
	consulAudience = "consul.io"
)

// loginTTL is the default life of an identity that is only for logging in. Each login gets a new one.
const loginTTL = time.Hour

// identities gathers the settings for workload identities, which are spread over three blocks.
func (c *Config) identities(vaults map[string]vault.Config, catalog consul.Config) identity.Config {
	settings := identity.Config{URL: c.OIDCIssuer, KeyLifetime: c.RootKeyRotationThreshold, Vaults: map[string]identity.Vault{}}
	for name, secrets := range vaults {
		if block := model.Value(secrets.DefaultIdentity); secrets.Enabled {
			settings.Vaults[name] = identity.Vault{
				Identity: loginIdentity(vaultAudience, model.WorkloadIdentity{Audience: block.Audience, TTL: block.TTL, Env: block.Env, File: block.File}),
				Claims:   block.ExtraClaims,
			}
		}
	}
	if block := catalog.TaskIdentity; block != nil {
		settings.ConsulTasks = loginIdentity(consulAudience, model.WorkloadIdentity{Audience: block.Audience, TTL: block.TTL, Env: block.Env, File: block.File})
	}
	if block := catalog.ServiceIdentity; block != nil {
		settings.ConsulServices = loginIdentity(consulAudience, model.WorkloadIdentity{Audience: block.Audience, TTL: block.TTL})
	}
	return settings
}

// loginIdentity fills in what a block leaves out.
func loginIdentity(audience string, block model.WorkloadIdentity) *model.WorkloadIdentity {
	if len(block.Audience) == 0 {
		block.Audience = []string{audience}
	}
	if block.TTL == 0 && !block.Exposed() {
		block.TTL = loginTTL
	}
	return &block
}

// CheckIdentities reports what is wrong with the settings for workload identities.
func (c *Config) CheckIdentities(vaults map[string]vault.Config) error {
	if c.OIDCIssuer != "" {
		issuer, err := url.Parse(c.OIDCIssuer)
		if err != nil || issuer.Scheme != "https" && issuer.Scheme != "http" || issuer.Host == "" || issuer.RawQuery+issuer.Fragment != "" {
			return fmt.Errorf(`server.oidc_issuer must be a URL without a query, such as "https://nomad.example", not %q`, c.OIDCIssuer)
		}
	}
	if lifetime := c.RootKeyRotationThreshold; lifetime > 0 && lifetime < time.Minute {
		return fmt.Errorf("server.root_key_rotation_threshold must be at least 1m, not %v", lifetime)
	}
	for _, secrets := range vaults {
		if err := identity.CheckClaims(model.Value(secrets.DefaultIdentity).ExtraClaims); err != nil {
			return fmt.Errorf("%s.default_identity.extra_claims: %w", secrets.Title(), err)
		}
	}
	return nil
}
