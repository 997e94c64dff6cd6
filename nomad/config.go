package nomad

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
	"github.com/caravan-scheduler/nomad/nomad/cluster"
	"github.com/caravan-scheduler/nomad/nomad/endpoint"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/notify"
)

// Config is the server block of an agent's configuration. A zero value means the default.
type Config struct {
	Enabled bool `hcl:"enabled,optional"`
	// DataDir defaults to "server" in the agent's.
	DataDir             string `hcl:"data_dir,optional"`
	AuthoritativeRegion string `hcl:"authoritative_region,optional"`

	// Standalone makes this the only server, and its own agent the only client.
	Standalone bool `hcl:"standalone,optional"`

	BootstrapExpect  int    `hcl:"bootstrap_expect,optional"`
	EncryptKey       string `hcl:"encrypt,optional" model:"secret"`
	RejoinAfterLeave bool   `hcl:"rejoin_after_leave,optional"`
	ServerJoin       Join   `hcl:"server_join,block"`
	// Join is the older spelling of the same settings, outside their block.
	Join

	RaftMultiplier        int           `hcl:"raft_multiplier,optional"`
	RaftSnapshotInterval  time.Duration `hcl:"raft_snapshot_interval,optional"`
	RaftSnapshotThreshold uint64        `hcl:"raft_snapshot_threshold,optional"`
	RaftTrailingLogs      uint64        `hcl:"raft_trailing_logs,optional"`

	leader.HeartbeatConfig
	leader.Retention
	endpoint.JobConfig
	// UsageRetention is how long usage records are kept.
	UsageRetention time.Duration `hcl:"usage_gc_threshold,optional" json:"UsageGCThreshold"`

	// OIDCIssuer is the URL at which other systems reach this region's API. Workload identities name it.
	OIDCIssuer string `hcl:"oidc_issuer,optional"`
	// RootKeyRotationThreshold is how long one key signs workload identities. The name is Nomad's.
	RootKeyRotationThreshold time.Duration `hcl:"root_key_rotation_threshold,optional"`

	// DefaultServiceProvider, if it is "nomad", makes native services of those that jobs mean for Consul.
	DefaultServiceProvider string `hcl:"default_service_provider,optional"`

	// NotifyChannels are where the notify blocks of jobs can send to.
	NotifyChannels notify.Channels `hcl:"notify_channel,block"`

	// DefaultSchedulerConfig is stored by the first leader, unless an operator has stored another.
	DefaultSchedulerConfig model.SchedulerConfig `hcl:"default_scheduler_config,block"`
}

// Join lists the gossip addresses of other servers, or queries that find them, to try until one answers.
type Join struct {
	RetryJoin     autojoin.List `hcl:"retry_join,optional"`
	StartJoin     autojoin.List `hcl:"start_join,optional"`
	RetryInterval time.Duration `hcl:"retry_interval,optional"`
	RetryMax      int           `hcl:"retry_max,optional"`
}

// JoinAddrs returns the addresses to join, however they were spelled.
func (c *Config) JoinAddrs() autojoin.List {
	return slices.Concat(c.ServerJoin.RetryJoin, c.ServerJoin.StartJoin, c.RetryJoin, c.StartJoin)
}

// Check reports what is wrong with the settings.
func (c *Config) Check() error {
	errs := []error{c.NotifyChannels.Validate(), c.CheckJobs()}
	if c.EncryptKey != "" {
		if _, err := cluster.ParseGossipKey(c.EncryptKey); err != nil {
			errs = append(errs, fmt.Errorf("server.encrypt: %w", err))
		}
	}
	if c.Standalone && (c.BootstrapExpect > 1 || c.EncryptKey != "" || len(c.JoinAddrs()) > 0) {
		errs = append(errs, errors.New("server.standalone lets no other server in, so it cannot go with encrypt, addresses to join, or a bootstrap_expect above 1"))
	}
	if c.RaftMultiplier > 10 {
		errs = append(errs, fmt.Errorf("server.raft_multiplier must be from 1 to 10, not %d", c.RaftMultiplier))
	}
	if !slices.Contains([]string{"", model.ProviderConsul, model.ProviderNomad}, c.DefaultServiceProvider) {
		errs = append(errs, fmt.Errorf(`server.default_service_provider must be "consul" or "nomad", not %q`, c.DefaultServiceProvider))
	}
	if algorithm := c.DefaultSchedulerConfig.SchedulerAlgorithm; algorithm != "binpack" && algorithm != "spread" {
		errs = append(errs, fmt.Errorf(`server.default_scheduler_config.scheduler_algorithm must be "binpack" or "spread", not %q`, algorithm))
	}
	return errors.Join(errs...)
}

// ACLConfig is the acl block.
type ACLConfig struct {
	Enabled bool `hcl:"enabled,optional"`
	// ReplicationToken is a management token of the authoritative region.
	ReplicationToken      string        `hcl:"replication_token,optional" model:"secret"`
	TokenMinExpirationTTL time.Duration `hcl:"token_min_expiration_ttl,optional"`
	TokenMaxExpirationTTL time.Duration `hcl:"token_max_expiration_ttl,optional"`

	// HasSocket and Dev come from the rest of the agent's configuration.
	HasSocket, Dev bool `json:"-"`
}

// place adds the settings of this block to what the agent knows of the server's place in the cluster.
func (c *Config) place(place cluster.Config) cluster.Config {
	place.BootstrapExpect, place.GossipKey, place.RejoinAfterLeave = c.BootstrapExpect, c.EncryptKey, c.RejoinAfterLeave
	if c.Standalone { // gossip with a key that nobody else has
		key := make([]byte, 32)
		_, _ = rand.Read(key) // never fails
		place.GossipKey = base64.StdEncoding.EncodeToString(key)
	}
	place.RetryJoin = c.JoinAddrs()
	place.RetryInterval, place.RetryMax = cmp.Or(c.ServerJoin.RetryInterval, c.RetryInterval), cmp.Or(c.ServerJoin.RetryMax, c.RetryMax)
	place.ElectionTimeout = time.Duration(c.RaftMultiplier) * time.Second
	place.SnapshotInterval, place.SnapshotThreshold, place.TrailingLogs = c.RaftSnapshotInterval, c.RaftSnapshotThreshold, c.RaftTrailingLogs
	place.UsageRetention = c.UsageRetention
	return place
}
