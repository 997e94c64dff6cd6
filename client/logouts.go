package client

import (
	"context"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/client/state"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// A token from logging in to Consul never expires. So one that could not be logged out as its
// allocation ended goes into the node's record, which outlasts the allocation's. The list stays
// short, since nothing logs in while Consul is away.

// logoutEvery is how often the node looks for such tokens, and tries them again.
const logoutEvery = 5 * time.Second

func (c *Client) logOutLater(tokens []string) error {
	return c.store(func(record *state.Node) {
		record.SpentConsulTokens = slices.Concat(record.SpentConsulTokens, tokens)
	})
}

// logOutSpentTokens works through the list until ctx ends.
func (c *Client) logOutSpentTokens(ctx context.Context) {
	for {
		if err := c.shortenSpentTokens(ctx); err != nil {
			c.logger.Warn("the node's record still lists Consul tokens that have been logged out", "error", err)
		}
		if !pace.Sleep(ctx, logoutEvery) {
			return
		}
	}
}

func (c *Client) shortenSpentTokens(ctx context.Context) error {
	tokens := c.stored().SpentConsulTokens
	if len(tokens) == 0 {
		return nil
	}
	left := c.host.LogOut(ctx, tokens)
	if len(left) == len(tokens) {
		return nil
	}
	return c.store(func(record *state.Node) {
		added := record.SpentConsulTokens[len(tokens):]
		record.SpentConsulTokens = slices.Concat(left, added)
	})
}
