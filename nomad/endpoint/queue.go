package endpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/scheduler"
)

// allQueues is the scope of what belongs to no one queue, such as a flavor. Local
// queues count as that, since one can capture the jobs of any namespace.
const allQueues = "*"

func (s *Server) queueRoutes() {
	query(s, "GET /v1/queue-set", acl.ReadQueue, readQueueSet)
	httpapi.HandleJSON(s.Mux, "PUT /v1/queue-set", acl.WriteQueue|acl.PerObject, s.applyQueues)

	objectRoutes(s, model.KindQueue, "queues", state.Queues,
		func(q *model.Queue) (*string, *model.QueueSet) {
			return &q.Name, &model.QueueSet{Queues: []*model.Queue{q}}
		})
	objectRoutes(s, model.KindCohort, "cohorts", state.Cohorts,
		func(c *model.Cohort) (*string, *model.QueueSet) {
			return &c.Name, &model.QueueSet{Cohorts: []*model.Cohort{c}}
		})
	objectRoutes(s, model.KindFlavor, "flavors", state.Flavors,
		func(f *model.Flavor) (*string, *model.QueueSet) {
			return &f.Name, &model.QueueSet{Flavors: []*model.Flavor{f}}
		})
	objectRoutes(s, model.KindTopology, "topologies", state.Topologies,
		func(t *model.Topology) (*string, *model.QueueSet) {
			return &t.Name, &model.QueueSet{Topologies: []*model.Topology{t}}
		})
	objectRoutes(s, model.KindPriorityClass, "priority-classes", state.PriorityClasses,
		func(p *model.PriorityClass) (*string, *model.QueueSet) {
			return &p.Name, &model.QueueSet{PriorityClasses: []*model.PriorityClass{p}}
		})
	objectRoutes(s, model.KindAdmissionCheck, "admission-checks", state.AdmissionChecks,
		func(c *model.AdmissionCheck) (*string, *model.QueueSet) {
			return &c.Name, &model.QueueSet{Checks: []*model.AdmissionCheck{c}}
		})

	query(s, "GET /v1/local-queues", acl.ListJobs, listLocalQueues)
	query(s, "GET /v1/local-queue/{name}", acl.ListJobs, readLocalQueue)
	writeRoutes(s, model.KindLocalQueue, "/v1/local-queue/{name}",
		func(l *model.LocalQueue) (*string, *model.QueueSet) {
			return &l.Name, &model.QueueSet{LocalQueues: []*model.LocalQueue{l}}
		})

	for _, policy := range []model.StopPolicy{model.StopHold, model.StopDrain, model.StopNone} {
		verb := cmp.Or(string(policy), "resume")
		httpapi.Handle(s.Mux, "PUT /v1/queue/{queue}/"+verb, acl.OperateQueue, func(r *request) (*model.QueueResponse, error) {
			return s.changeQueues(r, state.StopQueue{Name: r.PathValue("queue"), Policy: policy})
		})
		httpapi.Handle(s.Mux, "PUT /v1/local-queue/{name}/"+verb, acl.OperateQueue|acl.PerObject, func(r *request) (*model.QueueResponse, error) {
			return s.stopLocalQueue(r, policy)
		})
	}
	s.queueStatusRoutes()
	s.workloadRoutes()
}

// parts returns the name of an object, and a set that holds only the object.
type parts[T any] func(*T) (name *string, alone *model.QueueSet)

// objectRoutes adds the routes of a kind that is the same in every namespace.
func objectRoutes[T any](s *Server, kind model.QueueKind, plural string, table *state.Table[T], of parts[T]) {
	path := "/v1/" + strings.ReplaceAll(string(kind), "_", "-") + "/{name}"
	nameOf := func(row *T) string { name, _ := of(row); return *name }
	listing := httpapi.Listing[*T]{Key: func(row *T) httpapi.Key { return httpapi.Key{ID: nameOf(row)} }}
	if kind == model.KindQueue {
		path, listing.Scope = "/v1/queue/{queue}", nameOf
	}
	query(s, "GET /v1/"+plural, acl.ReadQueue, func(r *request, tx state.ReadTx) (*page, error) {
		return listTable(r, tx, table, listing)
	})
	query(s, "GET "+path, acl.ReadQueue, func(r *request, tx state.ReadTx) (*T, error) {
		return find(r, tx, table, fmt.Sprintf("%s %q", kind, nameInURL(r)), nameInURL(r))
	})
	writeRoutes(s, kind, path, of)
}

func writeRoutes[T any](s *Server, kind model.QueueKind, path string, of parts[T]) {
	httpapi.HandleJSON(s.Mux, "PUT "+path, acl.WriteQueue, func(r *request, in *T) (*model.QueueResponse, error) {
		name, set := of(in)
		*name = cmp.Or(*name, nameInURL(r))
		if *name != nameInURL(r) {
			return nil, httpapi.BadRequest("the URL names %q, and the body %q", nameInURL(r), *name)
		}
		return s.applyQueues(r, set)
	})
	httpapi.Handle(s.Mux, "DELETE "+path, acl.WriteQueue, func(r *request) (*model.QueueResponse, error) {
		return s.changeQueues(r, state.DeleteQueueObject{Kind: kind, Namespace: r.Namespace, Name: nameInURL(r)})
	})
}

func nameInURL(r *request) string { return cmp.Or(r.PathValue("queue"), r.PathValue("name")) }

func (s *Server) changeQueues(r *request, command state.Command) (*model.QueueResponse, error) {
	result, err := s.commit(r, command)
	return &model.QueueResponse{Changes: result.Changes, Index: result.Index}, err
}

func readQueueSet(r *request, tx state.ReadTx) (*model.QueueSet, error) {
	r.Index = state.QueueSetIndex(tx)
	set := state.QueueSet(tx)
	set.Queues = slices.DeleteFunc(set.Queues, func(q *model.Queue) bool { return !r.Permits(q.Name) })
	set.LocalQueues = slices.DeleteFunc(set.LocalQueues, func(l *model.LocalQueue) bool { return !r.Permits(l.Queue) })
	return set, nil
}

func (s *Server) applyQueues(r *request, set *model.QueueSet) (*model.QueueResponse, error) {
	jobspec.SetQueueDefaults(set, r.Namespace)
	jobspec.ClearServerFields(set)
	for _, q := range set.Queues {
		if err := r.Permit(q.Name); err != nil {
			return nil, err
		}
	}
	if len(set.Queues) == 0 || !jobspec.Equal(set, &model.QueueSet{Queues: set.Queues}) {
		if err := r.Permit(allQueues); err != nil {
			return nil, err
		}
	}
	warnings, err := jobspec.ValidateQueues(set)
	if err != nil {
		return nil, httpapi.BadRequest("%v", err)
	}
	reply, err := s.changeQueues(r, state.ApplyQueues{Set: set})
	if err == nil {
		reply.Warnings = append(warnings, s.missingParts(r, set)...)
	}
	return reply, err
}

// missingParts says what keeps the objects of a set that was applied from working yet.
func (s *Server) missingParts(r *request, set *model.QueueSet) (warnings []string) {
	tx := s.Store.Read()
	needNamespace := func(kind model.QueueKind, name, namespace string) {
		if namespace != model.AllNamespaces && state.Namespaces.Get(tx, namespace) == nil {
			warnings = append(warnings, fmt.Sprintf(`%s %q: namespace %q does not exist yet; "nomad namespace apply" creates it`, kind, name, namespace))
		}
	}
	for _, q := range set.Queues {
		for _, namespace := range q.Namespaces {
			needNamespace(model.KindQueue, q.Name, namespace)
		}
	}
	for _, l := range set.LocalQueues {
		needNamespace(model.KindLocalQueue, l.Name, l.Namespace)
		if state.Queues.Get(tx, l.Queue) == nil {
			warnings = append(warnings, fmt.Sprintf("local_queue %q: queue %q does not exist yet", l.Name, l.Queue))
		}
	}
	// The write stands even if leadership has moved since, so that is no error.
	_ = s.consultQueues(r, func(queues *scheduler.Queues) {
		for _, q := range set.Queues {
			if status := queues.Status(q.Name); status != nil && !status.Active {
				warnings = append(warnings, fmt.Sprintf("queue %q admits nothing for now: %s", q.Name, status.Message))
			}
		}
	})
	return warnings
}

func listLocalQueues(r *request, tx state.ReadTx) (*page, error) {
	r.Index = state.QueueSetIndex(tx)
	var all []*model.LocalQueue
	for namespace := range state.Namespaces.All(tx) {
		if r.AllNamespaces() || namespace.Name == r.Namespace {
			all = append(all, state.LocalQueuesOf(tx, namespace.Name)...)
		}
	}
	// One may be applied before its namespace is.
	all = slices.AppendSeq(all, where(state.LocalQueues.Prefix(tx, keyPrefix(r)), func(l *model.LocalQueue) bool {
		return state.Namespaces.Get(tx, l.Namespace) == nil
	}))
	return httpapi.List(r, httpapi.Listing[*model.LocalQueue]{
		Key: func(l *model.LocalQueue) httpapi.Key { return httpapi.Key{Namespace: l.Namespace, ID: l.Name} },
	}, slices.Values(all))
}

func readLocalQueue(r *request, tx state.ReadTx) (*model.LocalQueue, error) {
	r.Index = state.QueueSetIndex(tx)
	key := model.LocalQueueKey{Namespace: r.Namespace, Name: r.PathValue("name")}
	if l := state.LocalQueue(tx, key); l != nil && !r.AllNamespaces() {
		return l, nil
	}
	return nil, httpapi.NotFound(fmt.Sprintf("local queue %q", key))
}

func (s *Server) stopLocalQueue(r *request, policy model.StopPolicy) (*model.QueueResponse, error) {
	l, err := readLocalQueue(r, s.Store.Read())
	if err == nil {
		err = r.Permit(l.Queue)
	}
	if err != nil {
		return nil, err
	}
	return s.changeQueues(r, state.StopQueue{Namespace: l.Namespace, Name: l.Name, Policy: policy})
}
