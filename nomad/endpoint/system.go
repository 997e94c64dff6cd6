package endpoint

import (
	"cmp"
	"errors"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) systemRoutes() {
	query(s, "GET /v1/operator/scheduler/configuration", acl.ReadOperator, readSchedulerConfig)
	httpapi.HandleJSON(s.Mux, "PUT /v1/operator/scheduler/configuration", acl.WriteOperator, s.putSchedulerConfig, httpapi.Params("cas"))
	httpapi.Handle(s.Mux, "PUT /v1/system/gc", acl.Management, s.collectGarbage)
	httpapi.Handle(s.Mux, "PUT /v1/system/reconcile/summaries", acl.Management, reconcileSummaries)
}

func readSchedulerConfig(r *request, tx state.ReadTx) (*model.SchedulerConfigResponse, error) {
	config := state.SchedulerConfig(tx)
	r.Index = max(1, config.ModifyIndex)
	return &model.SchedulerConfigResponse{SchedulerConfig: config}, nil
}

func (s *Server) putSchedulerConfig(r *request, config *model.SchedulerConfig) (*model.SchedulerConfigUpdate, error) {
	index, err := checkIndex(r)
	if err != nil {
		return nil, err
	}
	config.SchedulerAlgorithm = cmp.Or(config.SchedulerAlgorithm, model.AlgorithmBinpack)
	if algorithm := config.SchedulerAlgorithm; algorithm != model.AlgorithmBinpack && algorithm != model.AlgorithmSpread {
		return nil, httpapi.BadRequest("the algorithm is %q or %q, not %q", model.AlgorithmBinpack, model.AlgorithmSpread, algorithm)
	}
	result, err := s.commit(r, state.SetSchedulerConfig{Config: config, CAS: index})
	if errors.Is(err, state.ErrConflict) {
		return &model.SchedulerConfigUpdate{Index: result.Index}, nil
	}
	return &model.SchedulerConfigUpdate{Updated: true, Index: result.Index}, err
}

func (s *Server) collectGarbage(r *request) (nothing, error) {
	return nil, s.Leader.CollectNow(r.Context())
}

// reconcileSummaries has nothing to repair: a summary changes in the same
// transaction as the allocations that it counts.
func reconcileSummaries(*request) (nothing, error) { return nil, nil }
