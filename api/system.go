package api

import (
	"context"
	"net/http"
	"net/url"

	"github.com/caravan-scheduler/nomad/api/model"
)

// CollectGarbage removes all that has ended, however recently.
func (c *Client) CollectGarbage(ctx context.Context) error {
	return c.Write(ctx, http.MethodPut, V1("system", "gc"), nil)
}

// ReconcileSummaries counts every job's allocations afresh.
func (c *Client) ReconcileSummaries(ctx context.Context) error {
	return c.Write(ctx, http.MethodPut, V1("system", "reconcile", "summaries"), nil)
}

// SchedulerConfig reads the cluster's scheduling settings.
func (c *Client) SchedulerConfig() Query[model.SchedulerConfigResponse] {
	return NewQuery[model.SchedulerConfigResponse](c, V1("operator", "scheduler", "configuration"))
}

// SetSchedulerConfig replaces the scheduling settings. Given a checkIndex, it does
// so only if that is still their ModifyIndex. It reports whether it did.
func (c *Client) SetSchedulerConfig(ctx context.Context, config *model.SchedulerConfig, checkIndex *uint64) (bool, error) {
	reply, err := Put[model.SchedulerConfigUpdate](ctx, c, V1("operator", "scheduler", "configuration").With("cas", checkIndex), config)
	return reply.Updated, err
}

// Search finds the IDs that start with a prefix.
func (c *Client) Search(ctx context.Context, prefix string, among model.SearchContext) (model.SearchResponse[string], error) {
	return Put[model.SearchResponse[string]](ctx, c, V1("search"), model.SearchRequest{Prefix: prefix, Context: among})
}

// FuzzySearch finds the names that contain a text.
func (c *Client) FuzzySearch(ctx context.Context, text string, among model.SearchContext) (model.SearchResponse[model.FuzzyMatch], error) {
	return Put[model.SearchResponse[model.FuzzyMatch]](ctx, c, V1("search", "fuzzy"), model.SearchRequest{Text: text, Context: among})
}

// AgentStats asks the agent itself for its statistics, by part and name.
func (c *Client) AgentStats(ctx context.Context) (map[string]map[string]string, error) {
	self, err := NewQuery[struct{ Stats map[string]map[string]string }](c, V1("agent", "self")).Get(ctx)
	return self.Stats, err
}

// AgentServers lists the RPC addresses of the servers that the agent's node calls.
func (c *Client) AgentServers() Query[[]string] { return NewQuery[[]string](c, V1("agent", "servers")) }

// SetAgentServers replaces that list.
func (c *Client) SetAgentServers(ctx context.Context, addresses []string) error {
	route := V1("agent", "servers")
	route.Params = url.Values{"address": addresses}
	return c.Write(ctx, http.MethodPut, route, nil)
}
