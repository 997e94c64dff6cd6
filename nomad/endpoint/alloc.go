package endpoint

import (
	"cmp"
	"iter"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) allocRoutes() {
	const read = acl.ReadJob | acl.OwnJobs | acl.PerObject
	stubs := httpapi.Params("resources", "task_states")
	query(s, "GET /v1/allocations", acl.ReadJob|acl.OwnJobs, listAllocs, stubs)
	query(s, "GET /v1/job/{job}/allocations", acl.ReadJob, listJobAllocs, stubs, httpapi.Params("all"))
	query(s, "GET /v1/evaluation/{id}/allocations", read, listEvalAllocs, stubs)
	query(s, "GET /v1/deployment/allocations/{id}", read, listDeploymentAllocs, stubs)
	query(s, "GET /v1/node/{node}/allocations", acl.ReadNode, listNodeAllocs)
	query(s, "GET /v1/allocation/{alloc}", read, readAlloc)
	httpapi.Handle(s.Mux, "PUT /v1/allocation/{alloc}/stop", acl.AllocLifecycle|acl.OwnJobs|acl.PerObject, s.stopAlloc, httpapi.Stops, httpapi.Params("no_shutdown_delay", "reschedule"))
}

// findAlloc returns the allocation that the URL names, if the caller may have it.
func findAlloc(r *request, tx state.ReadTx) (*model.Allocation, error) {
	a, err := find(r, tx, state.Allocs, "alloc", r.PathValue("alloc"))
	if err != nil {
		return nil, err
	}
	r.Index = a.ModifyIndex
	return a, r.PermitJob(a.Job)
}

func allocJob(a *model.Allocation) *model.Job { return a.Job }

func allocKey(a *model.Allocation) httpapi.Key {
	return httpapi.Key{Order: a.CreateIndex, Namespace: a.Namespace, ID: a.ID}
}

// listAllocStubs lists allocations. Those of a parent object are listed whatever ?namespace says.
func listAllocStubs(r *request, tx state.ReadTx, allocs iter.Seq[*model.Allocation], ofParent bool) (*page, error) {
	resources, resourcesErr := r.Bool("resources", false)
	taskStates, statesErr := r.Bool("task_states", true)
	if err := cmp.Or(resourcesErr, statesErr); err != nil {
		return nil, err
	}
	r.Index = state.Allocs.Index(tx)
	return httpapi.List(r, httpapi.Listing[*model.Allocation]{
		Key: allocKey,
		Job: allocJob,
		View: func(a *model.Allocation) any {
			stub := allocStubView{AllocListStub: a.Stub()}
			if resources {
				stub.AllocatedResources = withNetworks(a)
			}
			if taskStates {
				stub.TaskStates = showTaskStates(a.TaskStates)
			}
			return stub
		},
		Subject:      func(a *model.Allocation) any { return a },
		AnyNamespace: ofParent,
	}, allocs)
}

func listAllocs(r *request, tx state.ReadTx) (*page, error) {
	return listAllocStubs(r, tx, state.Allocs.Prefix(tx, r.Param("prefix")), false)
}

// listJobAllocs leaves out those of a purged job with the same ID, unless asked for all.
func listJobAllocs(r *request, tx state.ReadTx) (*page, error) {
	key, err := jobKey(r)
	if err != nil {
		return nil, err
	}
	allocs := state.AllocsOfJob(tx, key)
	if job := state.Job(tx, key); job != nil && !r.Flag("all") {
		allocs = where(allocs, job.Owns)
	}
	return listAllocStubs(r, tx, allocs, true)
}

func listEvalAllocs(r *request, tx state.ReadTx) (*page, error) {
	e, err := readEval(r, tx)
	if err != nil {
		return nil, err
	}
	return listAllocStubs(r, tx, where(state.AllocsOfJob(tx, e.JobKey()), func(a *model.Allocation) bool { return a.EvalID == e.ID }), true)
}

func listDeploymentAllocs(r *request, tx state.ReadTx) (*page, error) {
	d, err := readDeployment(r, tx)
	if err != nil {
		return nil, err
	}
	return listAllocStubs(r, tx, where(state.AllocsOfJob(tx, d.JobKey()), func(a *model.Allocation) bool { return a.DeploymentID == d.ID }), true)
}

// listNodeAllocs returns whole allocations, as Nomad does, of the jobs that the caller may read.
func listNodeAllocs(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.Allocs.Index(tx)
	return httpapi.List(r, httpapi.Listing[*model.Allocation]{
		Key:          allocKey,
		View:         func(a *model.Allocation) any { return showAlloc(a) },
		Subject:      func(a *model.Allocation) any { return a },
		AnyNamespace: true,
	}, where(state.AllocsOfNode(tx, r.PathValue("node")), func(a *model.Allocation) bool { return r.ACL.AllowsJob(a.Job, acl.ReadJob) }))
}

func readAlloc(r *request, tx state.ReadTx) (*allocView, error) {
	a, err := findAlloc(r, tx)
	if err != nil {
		return nil, err
	}
	return showAlloc(a), nil
}

func (s *Server) stopAlloc(r *request) (*model.EvalResponse, error) {
	a, findErr := findAlloc(r, s.Store.Read())
	noDelay, err := r.Bool("no_shutdown_delay", false)
	replace, replaceErr := r.Bool("reschedule", true)
	if err := cmp.Or(findErr, err, replaceErr); err != nil {
		return nil, err
	}
	if !replace {
		return nil, httpapi.BadRequest("Caravan does not support reschedule=false; to stop a batch member for good, use stop-members")
	}
	result, err := s.commit(r, state.MigrateAllocs{IDs: []string{a.ID}, NoShutdownDelay: noDelay})
	return evalResponse(result), err
}
