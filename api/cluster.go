package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"net/url"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Leader reads the RPC address of the region's leader.
func (c *Client) Leader() Query[string] { return NewQuery[string](c, V1("status", "leader")) }

// Regions lists the regions that have a live server.
func (c *Client) Regions() Query[[]string] { return NewQuery[[]string](c, V1("regions")) }

// AgentSelf reads the configuration and statistics of the agent that answers.
func (c *Client) AgentSelf() Query[*model.AgentSelf] {
	return NewQuery[*model.AgentSelf](c, V1("agent", "self"))
}

// Members lists the servers of all regions.
func (c *Client) Members() Query[*model.Members] {
	return NewQuery[*model.Members](c, V1("agent", "members"))
}

// ProbeMembers is [Client.Members], and finds out which of the region's servers answer now.
func (c *Client) ProbeMembers() Query[*model.Members] { return c.Members().With("probe", true) }

// Join has the server that answers contact others at their gossip addresses.
func (c *Client) Join(ctx context.Context, addrs ...string) (model.JoinReply, error) {
	route := V1("agent", "join")
	route.Params = url.Values{"address": addrs}
	return Put[model.JoinReply](ctx, c, route, nil)
}

// ForceLeave marks a failed server as gone. With prune it is no longer listed either.
func (c *Client) ForceLeave(ctx context.Context, name string, prune bool) error {
	return c.Write(ctx, http.MethodPut, V1("agent", "force-leave").With("node", name).With("prune", prune), nil)
}

// GossipKeys lists the keys of gossip encryption.
func (c *Client) GossipKeys() Query[*model.GossipKeyring] {
	return NewQuery[*model.GossipKeyring](c, V1("agent", "keyring", "list"))
}

// ChangeGossipKey does "install", "use" or "remove" with a key on every server.
func (c *Client) ChangeGossipKey(ctx context.Context, action, key string) error {
	return c.Write(ctx, http.MethodPut, V1("agent", "keyring", action), model.GossipKey{Key: key})
}

// RaftConfiguration lists the servers that replicate the region's log.
func (c *Client) RaftConfiguration() Query[*model.RaftConfiguration] {
	return NewQuery[*model.RaftConfiguration](c, V1("operator", "raft", "configuration"))
}

// RemovePeer takes the server with an ID, or else an address, out of Raft.
func (c *Client) RemovePeer(ctx context.Context, id, address string) error {
	return c.Write(ctx, http.MethodDelete, V1("operator", "raft", "peer").With("id", id).With("address", address), nil)
}

// TransferLeadership makes the server with an ID, or else an address, the leader.
func (c *Client) TransferLeadership(ctx context.Context, id, address string) error {
	return c.Write(ctx, http.MethodPut, V1("operator", "raft", "transfer-leadership").With("id", id).With("address", address), nil)
}

// AutopilotConfig reads the rules for promoting and removing servers.
func (c *Client) AutopilotConfig() Query[*model.AutopilotConfig] {
	return NewQuery[*model.AutopilotConfig](c, V1("operator", "autopilot", "configuration"))
}

// SetAutopilotConfig stores the rules if they are still at config's ModifyIndex, and reports whether they were.
func (c *Client) SetAutopilotConfig(ctx context.Context, config *model.AutopilotConfig) (bool, error) {
	return Put[bool](ctx, c, V1("operator", "autopilot", "configuration").With("cas", &config.ModifyIndex), config)
}

// ClusterHealth returns autopilot's opinion of the servers. A bad one is not an error.
func (c *Client) ClusterHealth(ctx context.Context) (health *model.ClusterHealth, err error) {
	health, err = NewQuery[*model.ClusterHealth](c, V1("operator", "autopilot", "health")).Get(ctx)
	if reply, ok := errors.AsType[*Error](err); ok && reply.StatusCode == http.StatusTooManyRequests {
		err = json.Unmarshal([]byte(reply.Message), &health)
	}
	return health, err
}

// SaveSnapshot opens a backup of the region's state. A stale one needs no leader.
func (c *Client) SaveSnapshot(ctx context.Context, stale bool) (io.ReadCloser, error) {
	return c.Open(ctx, V1("operator", "snapshot").With("stale", stale))
}

// RestoreSnapshot replaces the region's state with a backup.
func (c *Client) RestoreSnapshot(ctx context.Context, archive io.Reader) error {
	return c.Write(ctx, http.MethodPut, V1("operator", "snapshot"), archive)
}

// Monitor says whose log to follow, by default that of the agent that answers, and how.
type Monitor struct {
	NodeID string
	// ServerID is a server's name or ID, or "leader".
	ServerID string
	Level    string
	JSON     bool
}

// AgentLog yields an agent's log lines until ctx ends. A frame without data only keeps the stream open.
func (c *Client) AgentLog(ctx context.Context, m Monitor) iter.Seq2[model.StreamFrame, error] {
	route := V1("agent", "monitor").With("node_id", m.NodeID).With("server_id", m.ServerID)
	return Stream[model.StreamFrame](ctx, c, route.With("log_level", m.Level).With("log_json", m.JSON))
}
