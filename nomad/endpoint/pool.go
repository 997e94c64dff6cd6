package endpoint

import (
	"cmp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) poolRoutes() {
	query(s, "GET /v1/node/pools", acl.ReadPool, listPools)
	query(s, "GET /v1/node/pool/{pool}", acl.ReadPool, readPool)
	query(s, "GET /v1/node/pool/{pool}/nodes", acl.ReadPool, listPoolNodes, httpapi.Params("resources", "os"))
	query(s, "GET /v1/node/pool/{pool}/jobs", acl.ReadPool, listPoolJobs, httpapi.Params("meta"))
	httpapi.HandleJSON(s.Mux, "PUT /v1/node/pools", acl.WritePool|acl.PerObject, s.putPool, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/node/pool/{pool}", acl.WritePool, s.putPool, smallBody)
	httpapi.Handle(s.Mux, "DELETE /v1/node/pool/{pool}", acl.DeletePool, s.deletePool)
}

func listPools(r *request, tx state.ReadTx) (*page, error) {
	return listTable(r, tx, state.NodePools, httpapi.Listing[*model.NodePool]{
		Key:     func(p *model.NodePool) httpapi.Key { return httpapi.Key{ID: p.Name} },
		Scope:   func(p *model.NodePool) string { return p.Name },
		View:    func(p *model.NodePool) any { return poolView{NodePool: p} },
		Subject: func(p *model.NodePool) any { return p },
	})
}

// poolView adds what only Nomad Enterprise sets.
type poolView struct {
	*model.NodePool
	SchedulerConfiguration model.Blank[any]
}

func readPool(r *request, tx state.ReadTx) (poolView, error) {
	pool, err := find(r, tx, state.NodePools, "node pool", r.PathValue("pool"))
	return poolView{NodePool: pool}, err
}

func listPoolNodes(r *request, tx state.ReadTx) (*page, error) {
	pool, err := readPool(r, tx)
	if err := cmp.Or(r.Require("", acl.ReadNode), err); err != nil {
		return nil, err
	}
	r.Index = state.Nodes.Index(tx)
	return httpapi.List(r, nodeListing(r), where(state.Nodes.All(tx), func(n *model.Node) bool {
		return n.NodePool == pool.Name || pool.Name == model.AllNodePools
	}))
}

func listPoolJobs(r *request, tx state.ReadTx) (*page, error) {
	pool, err := readPool(r, tx)
	if err != nil {
		return nil, err
	}
	listing := jobListing(r, tx)
	listing.Scope = func(*jobstate.Record) string { return pool.Name }
	r.Index = state.Jobs.Index(tx)
	return httpapi.List(r, listing, where(state.Jobs.Prefix(tx, keyPrefix(r)), func(job *jobstate.Record) bool {
		return job.Spec().NodePool == pool.Name && r.ACL.Allows(job.Spec().Namespace, acl.ListJobs|acl.ReadJob)
	}))
}

func (s *Server) putPool(r *request, pool *model.NodePool) (nothing, error) {
	if err := cmp.Or(settleName(&pool.Name, r.PathValue("pool"), pool.Description), r.Permit(pool.Name)); err != nil {
		return nil, err
	}
	return s.write(r, state.PutNodePool{Pool: pool})
}

func (s *Server) deletePool(r *request) (nothing, error) {
	return s.write(r, state.DeleteNodePool{Name: r.PathValue("pool")})
}
