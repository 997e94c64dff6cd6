package model

// This file declares multiregion jobs, which are read, printed and diffed, but refused at submission.

// Multiregion deploys one job to several regions.
type Multiregion struct {
	Strategy *MultiregionStrategy `hcl:"strategy,block"`
	Regions  []*MultiregionRegion `hcl:"region,block"`
}

// MultiregionStrategy orders the regions of a deployment.
type MultiregionStrategy struct {
	MaxParallel *int   `hcl:"max_parallel,optional"`
	OnFailure   string `hcl:"on_failure,optional"`
}

// MultiregionRegion is what differs in one region.
type MultiregionRegion struct {
	Name        string            `hcl:",label"`
	Count       *int              `hcl:"count,optional"`
	Datacenters []string          `hcl:"datacenters,optional"`
	NodePool    string            `hcl:"node_pool,optional"`
	Meta        map[string]string `hcl:"meta,block"`
}
