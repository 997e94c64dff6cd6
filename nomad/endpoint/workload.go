package endpoint

import (
	"cmp"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

// A check's message is stored, and shown wherever its workload or queue is.
const maxCheckMessageBytes = 1024

func (s *Server) workloadRoutes() {
	query(s, "GET /v1/workloads", acl.ListJobs, listWorkloads)
	query(s, "GET /v1/job/{job}/workload", acl.ReadJob, readWorkload)
	httpapi.Handle(s.Mux, "PUT /v1/job/{job}/suspend", acl.SubmitJob, s.suspendJob(false), httpapi.Stops)
	httpapi.Handle(s.Mux, "PUT /v1/job/{job}/resume", acl.SubmitJob, s.suspendJob(true))

	query(s, "GET /v1/admission-check/{name}/workloads", acl.OperateQueue, listAwaitingCheck)
	httpapi.HandleJSON(s.Mux, "PUT /v1/admission-check/{name}/active", acl.OperateQueue, s.activateCheck, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/admission-check/{name}/answer", acl.OperateQueue|acl.PerObject, s.answerCheck, smallBody)

	httpapi.HandleJSON(s.Mux, "PUT /v1/node/{node}/taints", acl.WriteNode, s.taintNode, smallBody)
}

func workloadKey(w *model.Workload) httpapi.Key {
	return httpapi.Key{Namespace: w.Namespace, ID: w.JobID}
}

func workloadListing(r *request) httpapi.Listing[*model.Workload] {
	return httpapi.Listing[*model.Workload]{Key: workloadKey, View: func(w *model.Workload) any { return hideOtherJobs(r, w) }}
}

// holderListing is for the operators of the queues whose quota the workloads hold.
func holderListing(r *request) httpapi.Listing[*model.Workload] {
	listing := workloadListing(r)
	listing.Scope, listing.AnyNamespace = heldQueue, true
	return listing
}

func listWorkloads(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Workloads.Index(tx)
	return httpapi.List(r, workloadListing(r), state.Workloads.Prefix(tx, keyPrefix(r)))
}

func readWorkload(r *request, tx state.ReadTx) (*model.Workload, error) {
	if _, err := jobKey(r); err != nil {
		return nil, err
	}
	w, err := find(r, tx, state.Workloads, "workload", state.Key(r.Namespace, r.PathValue("job")))
	if err != nil {
		return nil, err
	}
	r.Index = w.ModifyIndex
	return hideOtherJobs(r, w), nil
}

func (s *Server) suspendJob(resume bool) func(*request) (*model.JobResponse, error) {
	return func(r *request) (*model.JobResponse, error) {
		if _, err := jobKey(r); err != nil {
			return nil, err
		}
		result, err := s.commit(r, state.SuspendWorkload{Job: model.JobKey{Namespace: r.Namespace, ID: r.PathValue("job")}, Resume: resume})
		return &model.JobResponse{EvalID: result.EvalID, EvalCreateIndex: result.Index}, err
	}
}

// heldQueue returns the queue whose quota a workload holds, or the scope of all if none.
func heldQueue(w *model.Workload) string {
	return cmp.Or(model.Value(model.Value(w).Admission).Queue, allQueues)
}

func listAwaitingCheck(r *request, tx state.ReadTx) (*page, error) {
	name := r.PathValue("name")
	if _, err := find(r, tx, state.AdmissionChecks, fmt.Sprintf("admission check %q", name), name); err != nil {
		return nil, err
	}
	r.Index = max(r.Index, state.Workloads.Index(tx))
	return httpapi.List(r, holderListing(r), state.AwaitingCheck(tx, name))
}

func checkMessage(message string) error {
	if len(message) > maxCheckMessageBytes {
		return httpapi.BadRequest("Message is longer than %d bytes", maxCheckMessageBytes)
	}
	return nil
}

func (s *Server) activateCheck(r *request, in *model.CheckActivation) (nothing, error) {
	if err := checkMessage(in.Message); err != nil {
		return nil, err
	}
	return s.write(r, state.ActivateCheck{Name: r.PathValue("name"), Active: in.Active, Message: in.Message})
}

func (s *Server) answerCheck(r *request, in *model.CheckAnswer) (nothing, error) {
	job := model.JobKey{Namespace: cmp.Or(in.Namespace, r.Namespace), ID: in.JobID}
	w := state.Workload(s.Store.Read(), job)
	if w == nil || w.Admission == nil {
		return nil, fmt.Errorf("%w: job %q has no reservation to check", state.ErrConflict, job)
	} else if err := cmp.Or(r.Permit(heldQueue(w)), checkMessage(in.Message)); err != nil {
		return nil, err
	}
	// The permission is for this reservation, so the answer is too.
	return s.write(r, state.AnswerCheck{Job: job, Evictions: cmp.Or(in.Evictions, &w.Evictions), Answer: model.WorkloadCheck{
		Name: r.PathValue("name"), State: in.State, Message: in.Message, RequeueAfter: in.RequeueAfter,
	}})
}

func (s *Server) taintNode(r *request, in *model.TaintChange) (*model.NodeResponse, error) {
	if err := jobspec.ValidateTaints(in.Add); err != nil {
		return nil, httpapi.BadRequest("%v", err)
	}
	result, err := s.commit(r, state.TaintNode{NodeID: r.PathValue("node"), Change: *in})
	return &model.NodeResponse{NodeModifyIndex: result.Index, Index: result.Index}, err
}
