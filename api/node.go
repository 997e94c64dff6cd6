package api

import (
	"context"
	"net/http"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Nodes lists nodes. The parameters "resources" and "os" add to each row.
func (c *Client) Nodes() Query[[]*model.NodeListStub] {
	return NewQuery[[]*model.NodeListStub](c, V1("nodes"))
}

// Node reads a node.
func (c *Client) Node(id string) Query[*model.Node] { return NewQuery[*model.Node](c, V1("node", id)) }

// NodeAllocs lists a node's allocations, whole.
func (c *Client) NodeAllocs(id string) Query[[]*model.Allocation] {
	return NewQuery[[]*model.Allocation](c, V1("node", id, "allocations"))
}

// DrainNode starts, changes or ends a drain.
func (c *Client) DrainNode(ctx context.Context, id string, req model.NodeDrainRequest) (model.NodeResponse, error) {
	return Put[model.NodeResponse](ctx, c, V1("node", id, "drain"), req)
}

// SetEligibility opens or closes a node to new work.
func (c *Client) SetEligibility(ctx context.Context, id string, to model.Eligibility) (model.NodeResponse, error) {
	return Put[model.NodeResponse](ctx, c, V1("node", id, "eligibility"), model.NodeEligibilityRequest{Eligibility: to})
}

// PurgeNode forgets a node, and has its work placed elsewhere.
func (c *Client) PurgeNode(ctx context.Context, id string) error {
	return c.Write(ctx, http.MethodPut, V1("node", id, "purge"), nil)
}

// NodeStats asks a node what it uses. An empty ID is the agent's own node.
func (c *Client) NodeStats(id string) Query[*model.HostStats] {
	return NewQuery[*model.HostStats](c, V1("client", "stats").With("node_id", id))
}

// NodeMeta asks a node for its metadata. An empty ID is the agent's own node.
func (c *Client) NodeMeta(id string) Query[*model.NodeMetaResponse] {
	return NewQuery[*model.NodeMetaResponse](c, V1("client", "metadata").With("node_id", id))
}

// SetNodeMeta changes a node's dynamic metadata.
func (c *Client) SetNodeMeta(ctx context.Context, req model.NodeMetaRequest) (*model.NodeMetaResponse, error) {
	return Put[*model.NodeMetaResponse](ctx, c, V1("client", "metadata").With("node_id", req.NodeID), req)
}

// NodePools lists node pools.
func (c *Client) NodePools() Query[[]*model.NodePool] {
	return NewQuery[[]*model.NodePool](c, V1("node", "pools"))
}

// NodePool reads a node pool.
func (c *Client) NodePool(name string) Query[*model.NodePool] {
	return NewQuery[*model.NodePool](c, V1("node", "pool", name))
}

// NodePoolNodes lists the nodes of a pool.
func (c *Client) NodePoolNodes(name string) Query[[]*model.NodeListStub] {
	return NewQuery[[]*model.NodeListStub](c, V1("node", "pool", name, "nodes"))
}

// NodePoolJobs lists the jobs that use a pool.
func (c *Client) NodePoolJobs(name string) Query[[]*model.JobListStub] {
	return NewQuery[[]*model.JobListStub](c, V1("node", "pool", name, "jobs"))
}

// ApplyNodePool creates or replaces a node pool.
func (c *Client) ApplyNodePool(ctx context.Context, pool *model.NodePool) error {
	return c.Write(ctx, http.MethodPut, V1("node", "pools"), pool)
}

// DeleteNodePool deletes a pool that no node or job uses.
func (c *Client) DeleteNodePool(ctx context.Context, name string) error {
	return c.Write(ctx, http.MethodDelete, V1("node", "pool", name), nil)
}
