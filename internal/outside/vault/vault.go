// Package vault is what servers and clients share of Vault: the agent's vault blocks, and a client made from each.
//
// Invariant: unless a block is enabled, there is no client and no request.
package vault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Config is the vault blocks of one name in an agent's configuration. A zero value means the default.
type Config struct {
	Enabled   bool   `hcl:"enabled,optional"`
	Address   string `hcl:"address,optional"`
	Namespace string `hcl:"namespace,optional"`

	CAFile        string `hcl:"ca_file,optional"`
	CAPath        string `hcl:"ca_path,optional"`
	CertFile      string `hcl:"cert_file,optional"`
	KeyFile       string `hcl:"key_file,optional"`
	TLSServerName string `hcl:"tls_server_name,optional"`
	TLSSkipVerify bool   `hcl:"tls_skip_verify,optional"`

	// Name is what jobs call this Vault. The default one needs none.
	Name string `hcl:"name,optional"`
	// LoginPath is where the JWT auth method is mounted.
	LoginPath string `hcl:"jwt_auth_backend_path,optional"`
	// Role is the token role with which servers issue tokens, and on a client the default role for logins.
	Role string `hcl:"create_from_role,optional"`

	// Only servers read the rest.
	DefaultIdentity      *Identity     `hcl:"default_identity,block"`
	Token                string        `hcl:"token,optional" model:"secret"`
	TaskTokenTTL         time.Duration `hcl:"task_token_ttl,optional"`
	AllowUnauthenticated *bool         `hcl:"allow_unauthenticated,optional"`
}

// Identity is the identity that servers give to each task that logs in and has none for it.
type Identity struct {
	Audience    []string          `hcl:"aud,optional"`
	TTL         time.Duration     `hcl:"ttl,optional"`
	Env         bool              `hcl:"env,optional"`
	File        bool              `hcl:"file,optional"`
	ExtraClaims map[string]string `hcl:"extra_claims,block"`
}

// Cluster returns the Vault's name.
func (c *Config) Cluster() string { return cmp.Or(c.Name, model.DefaultCluster) }

// Title names the block in a message.
func (c *Config) Title() string {
	if c.Cluster() == model.DefaultCluster {
		return "vault"
	}
	return fmt.Sprintf("vault %q", c.Name)
}

// orVariable returns a setting, or else one of Vault's own variables, which describe only the default Vault.
func (c *Config) orVariable(setting, variable string) string {
	if c.Cluster() != model.DefaultCluster {
		return setting
	}
	return cmp.Or(setting, os.Getenv(variable))
}

// HasAddress reports whether the agent is told where Vault is. A server whose tasks all log in need not be.
func (c *Config) HasAddress() bool { return c.orVariable(c.Address, api.EnvVaultAddress) != "" }

// ServerToken returns the token with which a server issues those of tasks, if it has one.
func (c *Config) ServerToken() string {
	return strings.TrimSpace(c.orVariable(c.Token, api.EnvVaultToken))
}

// Check reports what is wrong with the settings.
func (c *Config) Check() error {
	if c.Cluster() != model.DefaultCluster && (c.Token != "" || c.TaskTokenTTL != 0 || c.AllowUnauthenticated != nil) {
		return fmt.Errorf("%s: token, task_token_ttl and allow_unauthenticated are only for the default Vault; tasks log in to any other", c.Title())
	}
	return nil
}

// CheckServer refuses a server that has the settings for issuing tokens, and nothing with which to issue them.
func (c *Config) CheckServer() error {
	issues := c.TaskTokenTTL != 0 || c.AllowUnauthenticated != nil && !*c.AllowUnauthenticated
	if c.Enabled && issues && c.ServerToken() == "" {
		return errors.New("vault.task_token_ttl and allow_unauthenticated need vault.token or " + api.EnvVaultToken + "; remove them if tasks are to log in")
	}
	return nil
}

const requestTimeout = 30 * time.Second

// Client calls Vault.
type Client struct {
	*api.Client
	cluster, loginPath, defaultRole string
}

// New returns a client that has no token and has sent nothing yet, or nil if Vault is not enabled.
func New(c Config) (*Client, error) {
	if !c.Enabled {
		return nil, nil
	}
	settings := api.DefaultConfig() // what the block leaves out of TLS comes from Vault's own variables
	if c.Cluster() != model.DefaultCluster {
		forgetTLSVariables(settings)
	}
	settings.Address, settings.AgentAddress = c.orVariable(c.Address, api.EnvVaultAddress), c.orVariable("", api.EnvVaultAgentAddr)
	if settings.Address == "" {
		return nil, fmt.Errorf("%s is enabled, and has no address", c.Title())
	}
	// Callers retry, since they know whether a request may be repeated.
	settings.MaxRetries, settings.Timeout = 0, requestTimeout
	err := cmp.Or(settings.Error, settings.ConfigureTLS(&api.TLSConfig{
		CACert: c.CAFile, CAPath: c.CAPath, ClientCert: c.CertFile, ClientKey: c.KeyFile, TLSServerName: c.TLSServerName, Insecure: c.TLSSkipVerify,
	}))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Title(), err)
	}
	client, err := api.NewClient(settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.Title(), err)
	}
	if c.Cluster() != model.DefaultCluster { // VAULT_HEADERS may hold the password of the default Vault's proxy
		client.SetHeaders(http.Header{api.RequestHeaderName: {"true"}})
	}
	client = client.WithNamespace(c.orVariable(c.Namespace, api.EnvVaultNamespace))
	return (&Client{client, c.Cluster(), c.LoginPath, c.Role}).As("", ""), nil
}

// forgetTLSVariables undoes what the library has read from the environment, which it cannot be told
// to leave alone. VAULT_SKIP_VERIFY, for one, would outrank a block's ca_file.
func forgetTLSVariables(settings *api.Config) {
	own := settings.HttpClient.Transport.(*http.Transport).TLSClientConfig
	own.InsecureSkipVerify, own.ServerName = false, ""
	own.RootCAs, own.GetClientCertificate = nil, nil
}

// As returns a client that sends this token. An empty namespace leaves it as it is.
func (c *Client) As(token, namespace string) *Client {
	other := c.WithNamespace(cmp.Or(namespace, c.Namespace()))
	other.SetToken(token)
	return &Client{other, c.cluster, c.loginPath, c.defaultRole}
}

// Fingerprint returns the node attributes that describe Vault.
func (c *Client) Fingerprint(ctx context.Context) (map[string]string, error) {
	status, err := c.WithNamespace("").Sys().SealStatusWithContext(ctx)
	if err != nil {
		return nil, err
	}
	if status.Sealed {
		return nil, errors.New("it is sealed")
	}
	prefix := model.VaultAttributes(c.cluster)
	return map[string]string{
		prefix + "accessible": "true", prefix + "version": status.Version, prefix + "cluster_id": status.ClusterID, prefix + "cluster_name": status.ClusterName,
	}, nil
}

// State is what a debug bundle keeps of Vault. It takes no token to read.
type State struct {
	Health *api.HealthResponse
	Error  string `json:",omitempty"`
}

// State asks Vault how it is.
func (c *Client) State(ctx context.Context) *State {
	health, err := c.WithNamespace("").Sys().HealthWithContext(ctx)
	if err != nil {
		return &State{Error: err.Error()}
	}
	return &State{Health: health}
}

// Forever is what a token that never expires has left.
const Forever time.Duration = math.MaxInt64

// Renew extends the client's own token if that can be done, and returns how long it has left.
func (c *Client) Renew(ctx context.Context) (time.Duration, error) {
	secret, err := c.Auth().Token().RenewSelfWithContext(ctx, 0)
	if Refused(err) { // it may be good, and only not renewable
		return c.timeLeft(ctx)
	}
	if err != nil {
		return 0, err
	}
	return secret.TokenTTL()
}

func (c *Client) timeLeft(ctx context.Context) (time.Duration, error) {
	secret, err := c.Auth().Token().LookupSelfWithContext(ctx)
	if err != nil {
		return 0, err
	}
	left, err := secret.TokenTTL()
	// Vault reports a TTL of 0 both in a token's last second and for a token without an end.
	// Only the first has an expire_time.
	if err == nil && left == 0 && secret != nil && secret.Data["expire_time"] == nil {
		return Forever, nil
	}
	return left, err
}

// Lifetime follows the renewals of a token or a lease, to tell when they no longer extend it.
// Its zero value is ready for use.
type Lifetime struct {
	// Longest is the most time that Vault has granted at once.
	Longest time.Duration
}

// maxNotice is time enough for a task to stop gracefully and start again with new credentials.
const maxNotice = 15 * time.Minute

// Ending takes the time that Vault has just granted, and reports whether a replacement is due.
// Vault grants the same time at each renewal until the maximum TTL cuts it short, so a grant of
// a third of the longest one, or less, means that the end is near.
func (l *Lifetime) Ending(granted time.Duration) bool {
	l.Longest = max(l.Longest, granted)
	return granted <= min(l.Longest/3, maxNotice)
}

// RenewAfter returns when to renew what has this long left. The upper bound
// is how long a revocation can go unnoticed.
func RenewAfter(left time.Duration) time.Duration {
	const longest = 5 * time.Minute
	return max(min(left/2, longest), time.Second/2)
}

// Refused reports whether Vault understood a request and said no. One that is away or sealed has not.
func Refused(err error) bool {
	reply, ok := errors.AsType[*api.ResponseError](err)
	return ok && (reply.StatusCode == http.StatusBadRequest || reply.StatusCode == http.StatusForbidden)
}
