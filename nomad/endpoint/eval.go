package endpoint

import (
	"slices"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// evalsPerCommand keeps a large deletion from holding up other writes.
const evalsPerCommand = 1024

func (s *Server) evalRoutes() {
	query(s, "GET /v1/evaluations", acl.ReadJob|acl.OwnJobs, listEvals, httpapi.Params("job", "status"))
	query(s, "GET /v1/evaluations/count", acl.ReadJob|acl.OwnJobs, countEvals, httpapi.Listed(), httpapi.Params("job", "status"))
	query(s, "GET /v1/job/{job}/evaluations", acl.ReadJob, listJobEvals)
	query(s, "GET /v1/evaluation/{id}", acl.ReadJob|acl.OwnJobs|acl.PerObject, readEval, httpapi.Params("related"))
	httpapi.HandleJSON(s.Mux, "DELETE /v1/evaluations", acl.Management, s.deleteEvals)
}

func evalListing(tx state.ReadTx) httpapi.Listing[*model.Evaluation] {
	return httpapi.Listing[*model.Evaluation]{
		Key: func(e *model.Evaluation) httpapi.Key {
			return httpapi.Key{Order: e.CreateIndex, Namespace: e.Namespace, ID: e.ID}
		},
		Job: func(e *model.Evaluation) *model.Job { return jobOf(tx, e.JobKey(), e.CreateIndex) },
	}
}

func evalResponse(result state.Result) *model.EvalResponse {
	return &model.EvalResponse{EvalID: result.EvalID, EvalCreateIndex: result.Index, Index: result.Index}
}

func listEvals(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Evals.Index(tx)
	job, status := r.Param("job"), model.EvalStatus(r.Param("status"))
	return httpapi.List(r, evalListing(tx), where(state.Evals.Prefix(tx, r.Param("prefix")), func(e *model.Evaluation) bool {
		return (job == "" || e.JobID == job) && (status == "" || e.Status == status)
	}))
}

func countEvals(r *request, tx state.ReadTx) (*model.EvalCount, error) {
	evals, err := listEvals(r, tx)
	if err != nil {
		return nil, err
	}
	return &model.EvalCount{Count: evals.Len}, nil
}

func listJobEvals(r *request, tx state.ReadTx) (*page, error) {
	key, err := jobKey(r)
	if err != nil {
		return nil, err
	}
	r.Index = state.Evals.Index(tx)
	return httpapi.List(r, evalListing(tx), state.EvalsOfJob(tx, key))
}

type evalView struct {
	*model.Evaluation
	RelatedEvals []*model.Evaluation `json:",omitempty"` // with ?related=true
}

func readEval(r *request, tx state.ReadTx) (*evalView, error) {
	e, err := find(r, tx, state.Evals, "eval", r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	r.Index = e.ModifyIndex
	view := &evalView{Evaluation: e}
	if r.Flag("related") {
		view.RelatedEvals = relatedEvals(tx, e)
	}
	err = r.PermitJob(jobOf(tx, e.JobKey(), e.CreateIndex))
	// Whoever purges a job follows its last evaluation, by an ID that only they were told.
	if e.TriggeredBy == model.TriggerDeregister && state.Job(tx, e.JobKey()) == nil && r.ACL.Allows(e.Namespace, acl.OwnJobs) {
		return view, nil
	}
	return view, err
}

// relatedEvals follows the links from an evaluation to those before and after it.
func relatedEvals(tx state.ReadTx, first *model.Evaluation) []*model.Evaluation {
	chain := []*model.Evaluation{first}
	for i := 0; i < len(chain); i++ {
		for _, id := range []string{chain[i].PreviousEval, chain[i].BlockedEval} {
			if e := state.Evals.Get(tx, id); e != nil && !slices.Contains(chain, e) {
				chain = append(chain, e)
			}
		}
	}
	return chain[1:]
}

func (s *Server) deleteEvals(r *request, in *model.EvalDeleteRequest) (*model.EvalCount, error) {
	matches, err := httpapi.Filter(in.Filter)
	if err != nil {
		return nil, err
	}
	ids := in.EvalIDs
	if (matches == nil) == (len(ids) == 0) {
		return nil, httpapi.BadRequest("give either evaluation IDs or a filter")
	}
	if matches != nil {
		for e := range state.Evals.All(s.Store.Read()) {
			if ok, err := matches(e); err != nil {
				return nil, err
			} else if ok {
				ids = append(ids, e.ID)
			}
		}
	}
	reply := new(model.EvalCount)
	for chunk := range slices.Chunk(ids, evalsPerCommand) {
		result, err := s.commit(r, state.DeleteEvals{IDs: chunk, Each: matches == nil})
		if err != nil {
			return nil, err
		}
		deleted, _ := strconv.Atoi(result.Value) // the command wrote it
		reply.Count += deleted
	}
	return reply, nil
}
