package endpoint

import (
	"bytes"
	"crypto/sha256"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) serviceRoutes() {
	query(s, "GET /v1/services", acl.ReadServices, listServices)
	query(s, "GET /v1/service/{name}", acl.ReadServices, listServiceInstances, httpapi.Params("choose"))
	query(s, "GET /v1/job/{job}/services", acl.ReadJob, listJobServices)
	query(s, "GET /v1/allocation/{alloc}/services", acl.ReadJob|acl.OwnJobs|acl.PerObject, listAllocServices)
	httpapi.Handle(s.Mux, "DELETE /v1/service/{name}/{id...}", acl.SubmitJob|acl.PerObject, s.deleteServiceInstance)
}

func listServices(r *request, tx state.ReadTx) (*page, error) {
	var instances []*model.ServiceRegistration
	instances, r.Index = state.Listed(tx, where(state.Services.All(tx), func(s *model.ServiceRegistration) bool {
		return r.AllNamespaces() || s.Namespace == r.Namespace
	}))
	tags := map[string]map[string][]string{} // by namespace and name
	for _, s := range instances {
		if tags[s.Namespace] == nil {
			tags[s.Namespace] = map[string][]string{}
		}
		tags[s.Namespace][s.ServiceName] = append(tags[s.Namespace][s.ServiceName], s.Tags...)
	}
	return httpapi.List(r, httpapi.Listing[string]{
		Key: func(namespace string) httpapi.Key { return httpapi.Key{Namespace: namespace} },
		View: func(namespace string) any {
			list := &model.ServiceList{Namespace: namespace}
			for _, name := range slices.Sorted(maps.Keys(tags[namespace])) {
				distinct := slices.Compact(slices.Sorted(slices.Values(tags[namespace][name])))
				list.Services = append(list.Services, &model.ServiceStub{ServiceName: name, Tags: append([]string{}, distinct...)})
			}
			return list
		},
	}, maps.Keys(tags))
}

func listInstances(r *request, tx state.ReadTx, registered iter.Seq[*model.ServiceRegistration], ofParent bool) (*page, error) {
	var instances []*model.ServiceRegistration
	instances, r.Index = state.Listed(tx, registered)
	if choice := r.Param("choose"); choice != "" {
		count, key, _ := strings.Cut(choice, "|")
		n, err := strconv.ParseUint(count, 10, 31)
		if err != nil || key == "" {
			return nil, httpapi.BadRequest("choose takes a count and a key, as in 2|abc, not %q", choice)
		}
		instances = choose(instances, int(n), key)
	}
	return httpapi.List(r, httpapi.Listing[*model.ServiceRegistration]{
		Key: func(s *model.ServiceRegistration) httpapi.Key { return httpapi.Key{Namespace: s.Namespace, ID: s.ID} },
		Job: func(s *model.ServiceRegistration) *model.Job {
			return jobOf(tx, model.JobKey{Namespace: s.Namespace, ID: s.JobID}, s.CreateIndex)
		},
		AnyNamespace: ofParent,
	}, slices.Values(instances))
}

// choose picks by rendezvous hashing, so a caller keeps its instances while others come and go.
func choose(instances []*model.ServiceRegistration, n int, key string) []*model.ServiceRegistration {
	slices.SortFunc(instances, func(a, b *model.ServiceRegistration) int {
		x, y := sha256.Sum256([]byte(key+a.ID)), sha256.Sum256([]byte(key+b.ID))
		return bytes.Compare(x[:], y[:])
	})
	return instances[:min(n, len(instances))]
}

func listServiceInstances(r *request, tx state.ReadTx) (*page, error) {
	name := r.PathValue("name")
	if r.AllNamespaces() {
		return listInstances(r, tx, where(state.Services.All(tx), func(s *model.ServiceRegistration) bool { return s.ServiceName == name }), false)
	}
	return listInstances(r, tx, state.ServicesNamed(tx, r.Namespace, name), false)
}

func listJobServices(r *request, tx state.ReadTx) (*page, error) {
	job, err := findJob(r, tx)
	if err != nil {
		return nil, err
	}
	return listInstances(r, tx, where(state.Services.All(tx), func(s *model.ServiceRegistration) bool { return s.JobID == job.Spec().ID }), false)
}

func listAllocServices(r *request, tx state.ReadTx) (*page, error) {
	a, err := findAlloc(r, tx)
	if err != nil {
		return nil, err
	}
	return listInstances(r, tx, where(state.Services.All(tx), func(s *model.ServiceRegistration) bool { return s.AllocID == a.ID }), true)
}

func (s *Server) deleteServiceInstance(r *request) (nothing, error) {
	instance := state.Services.Get(s.Store.Read(), r.PathValue("id"))
	if instance == nil || instance.ServiceName != r.PathValue("name") {
		return nil, httpapi.NotFound("service registration")
	}
	if err := r.Permit(instance.Namespace); err != nil {
		return nil, err
	}
	return s.write(r, state.UpdateServices{Deregister: []string{instance.ID}})
}
