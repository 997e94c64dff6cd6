// Package consul is an agent's side of the Consul agent next to it: the consul block,
// a [Registry] that keeps services registered, the queries that templates follow, and the discovery of servers.
//
// Invariants:
//   - No address is assumed: without one, there is no client and no request.
//   - Only entries that carry their registry's owner are ever removed.
package consul

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
	sockaddr "github.com/hashicorp/go-sockaddr/template"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Config is the consul block of an agent's configuration. A zero value means the default.
type Config struct {
	Address   string        `hcl:"address,optional"`
	Token     string        `hcl:"token,optional" model:"secret"`
	Auth      string        `hcl:"auth,optional" model:"secret"`
	Namespace string        `hcl:"namespace,optional"`
	Timeout   time.Duration `hcl:"timeout,optional"`

	SSL       bool   `hcl:"ssl,optional"`
	VerifySSL *bool  `hcl:"verify_ssl,optional"`
	CAFile    string `hcl:"ca_file,optional"`
	CAPath    string `hcl:"ca_path,optional"`
	CertFile  string `hcl:"cert_file,optional"`
	KeyFile   string `hcl:"key_file,optional"`

	// These are for the proxies and native tasks of the service mesh.
	GRPCAddress string `hcl:"grpc_address,optional"`
	GRPCCAFile  string `hcl:"grpc_ca_file,optional"`
	ShareSSL    *bool  `hcl:"share_ssl,optional"`

	AutoAdvertise  *bool `hcl:"auto_advertise,optional"`
	ServerAutoJoin *bool `hcl:"server_auto_join,optional"`
	ClientAutoJoin *bool `hcl:"client_auto_join,optional"`

	Tags                []string `hcl:"tags,optional"`
	ChecksUseAdvertise  bool     `hcl:"checks_use_advertise,optional"`
	ServerServiceName   string   `hcl:"server_service_name,optional"`
	ServerHTTPCheckName string   `hcl:"server_http_check_name,optional"`
	ServerRPCCheckName  string   `hcl:"server_rpc_check_name,optional"`
	ServerSerfCheckName string   `hcl:"server_serf_check_name,optional"`
	ClientServiceName   string   `hcl:"client_service_name,optional"`
	ClientHTTPCheckName string   `hcl:"client_http_check_name,optional"`

	// The agent's own checks change their state after this many failures in a row.
	ServerFailuresBeforeWarning  int `hcl:"server_failures_before_warning,optional"`
	ServerFailuresBeforeCritical int `hcl:"server_failures_before_critical,optional"`
	ClientFailuresBeforeWarning  int `hcl:"client_failures_before_warning,optional"`
	ClientFailuresBeforeCritical int `hcl:"client_failures_before_critical,optional"`

	// Names has the name of each consul block, since the blocks of all files are merged.
	Names []string `hcl:"name,optional"`
	// Servers give workloads these identities, and clients log them in with these auth methods.
	ServiceIdentity   *ServiceIdentity `hcl:"service_identity,block"`
	TaskIdentity      *TaskIdentity    `hcl:"task_identity,block"`
	ServiceAuthMethod string           `hcl:"service_auth_method,optional"`
	TaskAuthMethod    string           `hcl:"task_auth_method,optional"`

	// AllowUnauthenticated is read only to refuse false, which operators rely on for safety.
	AllowUnauthenticated *bool `hcl:"allow_unauthenticated,optional"`
}

// On reads one of the switches that are on unless they are set to false.
func On(setting *bool) bool { return setting == nil || *setting }

// address is empty if Consul is not to be used. The environment alone does not turn it on.
func (c *Config) address() string {
	if reflect.ValueOf(*c).IsZero() {
		return ""
	}
	return cmp.Or(c.Address, os.Getenv(api.HTTPAddrEnvName))
}

// LacksAddress reports whether the block expects a Consul and does not say where it is.
// One that only turns things off expects none.
func (c *Config) LacksAddress() bool {
	rest := *c
	rest.ServiceIdentity, rest.TaskIdentity = nil, nil // servers sign them without calling Consul
	for _, setting := range []**bool{&rest.AutoAdvertise, &rest.ServerAutoJoin, &rest.ClientAutoJoin} {
		if !On(*setting) {
			*setting = nil
		}
	}
	return c.address() == "" && !reflect.ValueOf(rest).IsZero()
}

// Check reports what is wrong with the settings.
func (c *Config) Check() error {
	if !On(c.AllowUnauthenticated) {
		return errors.New("consul.allow_unauthenticated = false is not supported: a job's Consul token is never checked; have workloads log in, with service_identity and task_identity")
	}
	for _, name := range c.Names {
		if name != model.DefaultCluster {
			return fmt.Errorf("consul.name must be %q, not %q: several Consul clusters are a feature of Nomad Enterprise that Caravan lacks", model.DefaultCluster, name)
		}
	}
	return nil
}

// ServerService returns the name under which servers are listed.
func (c *Config) ServerService() string { return cmp.Or(c.ServerServiceName, "nomad") }

// Client calls the Consul agent.
type Client struct {
	*api.Client
	// Timeout bounds a request that does not block.
	Timeout time.Duration
	Access  Access
	watches *watches

	serviceAuthMethod, taskAuthMethod string
}

// New returns a client that has sent nothing yet, or nil if Consul is not configured.
func New(c Config) (*Client, error) {
	if c.address() == "" {
		return nil, nil
	}
	address, err := sockaddr.Parse(c.address())
	if err != nil {
		return nil, fmt.Errorf("consul.address: %w", err)
	}
	if len(strings.Fields(address)) != 1 {
		return nil, fmt.Errorf("consul.address: %q must give one address, not %q", c.address(), address)
	}
	settings := api.DefaultConfig() // what the block leaves out comes from Consul's own variables
	settings.Address, settings.Token, settings.Namespace = strings.TrimSpace(address), c.Token, c.Namespace
	settings.TLSConfig = api.TLSConfig{CAFile: c.CAFile, CAPath: c.CAPath, CertFile: c.CertFile, KeyFile: c.KeyFile, InsecureSkipVerify: !On(c.VerifySSL)}
	settings.Transport.MaxConnsPerHost, settings.Transport.MaxIdleConnsPerHost = maxConnections, 2*maxBrief
	if c.SSL {
		settings.Scheme = "https"
	}
	if c.Auth != "" {
		user, password, _ := strings.Cut(c.Auth, ":")
		settings.HttpAuth = &api.HttpBasicAuth{Username: user, Password: password}
	}
	client, err := api.NewClient(settings)
	if err != nil {
		return nil, fmt.Errorf("consul: %w", err)
	}
	return &Client{client, cmp.Or(c.Timeout, 5*time.Second), accessOf(c, settings), newWatches(), c.ServiceAuthMethod, c.TaskAuthMethod}, nil
}

// call makes one request within the timeout.
func (c *Client) call(ctx context.Context, namespace string, request func(*api.QueryOptions) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	return request((&api.QueryOptions{Namespace: namespace}).WithContext(ctx))
}

// Fingerprint returns the node attributes that describe the Consul agent.
func (c *Client) Fingerprint(ctx context.Context) (map[string]string, error) {
	var self struct {
		Config struct {
			Datacenter, NodeName, Revision, Version string
			Server                                  bool
		}
		meshFacts
	}
	err := c.call(ctx, "", func(q *api.QueryOptions) error {
		_, err := c.Raw().Query("/v1/agent/self", &self, q) // Agent.Self cannot be cancelled
		return err
	})
	if err != nil {
		return nil, err
	}
	about, sku := self.Config, "oss"
	if about.Version == "" {
		return nil, errors.New("what answers there is not Consul")
	}
	if strings.Contains(about.Version, "+ent") {
		sku = "ent"
	}
	attributes := map[string]string{
		"consul.version": about.Version, "consul.revision": about.Revision, "consul.sku": sku,
		"consul.datacenter": about.Datacenter, "consul.server": strconv.FormatBool(about.Server), "unique.consul.name": about.NodeName,
	}
	self.addTo(attributes, c.Access.SSL)
	return attributes, nil
}

// RegionKey is the meta key that holds the region of an agent's own service.
const RegionKey = "caravan-region"

// Servers returns the addresses of one port, "rpc" or "serf", of a region's servers.
// HashiCorp's servers may share the service's name, and lack the meta key.
func (c *Client) Servers(ctx context.Context, service, port, region string) (addrs []string, _ error) {
	err := c.call(ctx, "", func(q *api.QueryOptions) error {
		q.AllowStale = true
		instances, _, err := c.Catalog().Service(service, port, q)
		for _, instance := range instances {
			if instance.ServiceMeta[RegionKey] == region {
				addrs = append(addrs, net.JoinHostPort(instance.ServiceAddress, strconv.Itoa(instance.ServicePort)))
			}
		}
		return err
	})
	return addrs, err
}
