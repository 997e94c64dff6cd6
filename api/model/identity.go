package model

import (
	"cmp"
	"time"
)

// The identities that have a meaning by their name.
const (
	// DefaultIdentity is the task's token for the cluster's own API.
	DefaultIdentity = "default"
	// A task that has ConsulIdentity logs in to Consul with it. For Vault, see [Task.VaultIdentity].
	ConsulIdentity = "consul_" + DefaultCluster
)

// APIAudience is the audience of the tokens that the cluster's own API accepts.
const APIAudience = "nomadproject.io"

// DefaultCluster names the Vault of a block or task that names none, and an agent's one Consul.
const DefaultCluster = "default"

// WorkloadIdentity asks for a signed token that says which task or service its holder is.
type WorkloadIdentity struct {
	// Name is empty for the default identity.
	Name     string   `hcl:"name,optional" json:",omitempty"`
	Audience []string `hcl:"aud,optional" json:",omitempty"`
	// TTL is zero for a token that does not expire.
	TTL time.Duration `hcl:"ttl,optional" json:",omitempty"`

	Env      bool   `hcl:"env,optional"`
	File     bool   `hcl:"file,optional"`
	Filepath string `hcl:"filepath,optional" json:",omitempty"`
	// ChangeMode says what follows a renewal. Empty means "noop".
	ChangeMode   string   `hcl:"change_mode,optional" json:",omitempty"`
	ChangeSignal string   `hcl:"change_signal,optional" json:",omitempty"`
	ExtraClaims  []string `hcl:"extra_claims,optional" model:"unsupported" json:",omitempty"`

	// Steps lets the default identity run steps, which are commands inside the tasks of its own job.
	Steps bool `hcl:"steps,optional" json:",omitempty"`

	// ServiceName is in the jobs that Nomad exports, where it repeats the name of the identity's service.
	ServiceName string `json:",omitempty" model:"server"`
}

// Exposed reports whether the task is given the token. Otherwise only its node uses it, to log in.
func (w *WorkloadIdentity) Exposed() bool { return w.Env || w.File }

// IdentityNamed returns one of the task's identities, or nil. Every task has the default one.
func (t *Task) IdentityNamed(name string) *WorkloadIdentity {
	if name == "" {
		return new(Value(t.Identity))
	}
	for _, identity := range t.Identities {
		if identity.Name == name {
			return identity
		}
	}
	return nil
}

// VaultCluster returns the name of the task's Vault.
func (t *Task) VaultCluster() string { return cmp.Or(Value(t.Vault).Cluster, DefaultCluster) }

// VaultIdentity returns the name of the identity with which the task logs in to its Vault, if it has that identity.
func (t *Task) VaultIdentity() string { return "vault_" + t.VaultCluster() }

// LogsInToVault reports whether the task gets its Vault token with an identity, and not from the servers.
func (t *Task) LogsInToVault() bool {
	return t.Vault != nil && t.IdentityNamed(t.VaultIdentity()) != nil
}

// VaultAttributes returns how the names of the node attributes that describe a Vault begin.
func VaultAttributes(cluster string) string {
	if cluster == DefaultCluster {
		return "vault."
	}
	return "vault." + cluster + "."
}

// ExposedIdentities returns the identities whose tokens the task is given.
func (t *Task) ExposedIdentities() (exposed []*WorkloadIdentity) {
	for _, identity := range append([]*WorkloadIdentity{t.Identity}, t.Identities...) {
		if identity != nil && identity.Exposed() {
			exposed = append(exposed, identity)
		}
	}
	return exposed
}

// OIDCDiscovery tells other systems how to verify workload identities.
type OIDCDiscovery struct {
	Issuer        string   `json:"issuer"`
	KeysURL       string   `json:"jwks_uri"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
}
