package endpoint

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/pure/jobstate"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const (
	maxPrefixMatches = 20
	maxFuzzyMatches  = 100
	minFuzzyLength   = 2
)

func (s *Server) searchRoutes() {
	const need = acl.ListJobs | acl.ReadJob | acl.ListScalingPolicies | acl.ListVariables | acl.ReadPool | acl.ReadNode |
		acl.CSIListVolume | acl.CSIReadVolume | acl.ListPlugins | acl.PerObject
	httpapi.HandleJSON(s.Mux, "PUT /v1/search", need, s.searchPrefix, httpapi.On(httpapi.VerifiedLeader), smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/search/fuzzy", need, s.searchFuzzy, httpapi.On(httpapi.VerifiedLeader), smallBody)
}

// hit is an object as searches see it.
type hit struct {
	namespace, id, name string
	// scope is where the caller needs the source's capability.
	scope string
	// job is the one that the object belongs to, whose owner may find it. It may be nil.
	job *model.Job
	// parts offers the names inside the object to a fuzzy search.
	parts func(offer func(kind model.SearchContext, name string, scope ...string))
}

func (h hit) allows(r *request, need acl.Capability) bool {
	return r.ACL.Allows(h.scope, need) || h.job != nil && r.ACL.AllowsJob(h.job, need)
}

// source is one context of a search.
type source struct {
	need acl.Capability
	// hits returns at least the objects whose IDs start with prefix.
	hits func(tx state.ReadTx, namespace, prefix string) iter.Seq[hit]
	// unnamed objects have only a UUID, so even a fuzzy search goes by its prefix.
	unnamed bool
}

func hitsOf[T any](rows iter.Seq[*T], describe func(*T) hit) iter.Seq[hit] {
	return func(yield func(hit) bool) {
		for row := range rows {
			if !yield(describe(row)) {
				return
			}
		}
	}
}

// byID searches a table that is keyed by ID.
func byID[T any](table *state.Table[T], describe func(*T) hit) func(state.ReadTx, string, string) iter.Seq[hit] {
	return func(tx state.ReadTx, _, prefix string) iter.Seq[hit] {
		return hitsOf(table.Prefix(tx, prefix), describe)
	}
}

// byNamespace searches a table that is keyed by namespace and ID.
func byNamespace[T any](table *state.Table[T], describe func(*T) hit) func(state.ReadTx, string, string) iter.Seq[hit] {
	return func(tx state.ReadTx, namespace, prefix string) iter.Seq[hit] {
		if namespace == model.AllNamespaces {
			return hitsOf(table.All(tx), describe)
		}
		return hitsOf(table.Prefix(tx, state.Key(namespace, prefix)), describe)
	}
}

func namespaced(namespace, id, name string) hit {
	return hit{namespace: namespace, id: id, name: name, scope: namespace}
}

var sources = map[model.SearchContext]source{
	model.SearchJobs: {need: acl.ReadJob | acl.ListJobs, hits: byNamespace(state.Jobs, jobHit)},
	model.SearchAllocs: {need: acl.ReadJob, hits: byID(state.Allocs, func(a *model.Allocation) hit {
		return hit{namespace: a.Namespace, id: a.ID, name: a.Name, scope: a.Namespace, job: a.Job}
	})},
	model.SearchEvals: {need: acl.ReadJob, unnamed: true, hits: byID(state.Evals, func(e *model.Evaluation) hit {
		return namespaced(e.Namespace, e.ID, e.ID)
	})},
	model.SearchDeployments: {need: acl.ReadJob, unnamed: true, hits: byID(state.Deployments, func(d *model.Deployment) hit {
		return namespaced(d.Namespace, d.ID, d.ID)
	})},
	model.SearchScalingPolicies: {need: acl.ReadJob | acl.ListScalingPolicies, unnamed: true, hits: func(tx state.ReadTx, _, _ string) iter.Seq[hit] {
		return hitsOf(scalingPolicies(tx, ""), func(p *model.ScalingPolicy) hit { return namespaced(p.Namespace, p.ID, p.ID) })
	}},
	model.SearchVariables: {need: acl.ListVariables, hits: byNamespace(state.Variables, func(v *state.SealedVariable) hit {
		return hit{namespace: v.Header.Namespace, id: v.Header.Path, name: v.Header.Path, scope: variableScope(v)}
	})},
	model.SearchNodes: {need: acl.ReadNode, hits: byID(state.Nodes, func(n *model.Node) hit {
		return hit{id: n.ID, name: n.Name, parts: func(offer func(model.SearchContext, string, ...string)) {
			offer(model.SearchClasses, n.NodeClass, n.ID)
		}}
	})},
	model.SearchVolumes: {need: acl.CSIListVolume | acl.CSIReadVolume, hits: byNamespace(state.Volumes, func(v *model.CSIVolume) hit {
		return namespaced(v.Namespace, v.ID, v.Name)
	})},
	model.SearchPlugins: {need: acl.ListPlugins, hits: pluginHits},
	model.SearchNodePools: {need: acl.ReadPool, hits: byID(state.NodePools, func(p *model.NodePool) hit {
		return hit{id: p.Name, name: p.Name, scope: p.Name}
	})},
	model.SearchNamespaces: {need: acl.AnyInNamespace, hits: byID(state.Namespaces, func(n *model.Namespace) hit {
		return hit{id: n.Name, name: n.Name, scope: n.Name}
	})},
}

func jobHit(record *jobstate.Record) hit {
	job := record.Spec()
	h := namespaced(job.Namespace, job.ID, job.Name)
	h.job = job
	h.parts = func(offer func(model.SearchContext, string, ...string)) {
		for _, group := range job.TaskGroups {
			offer(model.SearchGroups, group.Name, job.Namespace, job.ID)
			for _, service := range group.Services {
				offer(model.SearchServices, service.Name, job.Namespace, job.ID, group.Name)
			}
			for _, task := range group.Tasks {
				offer(model.SearchTasks, task.Name, job.Namespace, job.ID, group.Name)
				for _, service := range task.Services {
					offer(model.SearchServices, service.Name, job.Namespace, job.ID, group.Name, task.Name)
				}
				image, _ := task.Config["image"].(string)
				offer(model.SearchImages, image, job.Namespace, job.ID, group.Name, task.Name)
				command, _ := task.Config["command"].(string)
				offer(model.SearchCommands, command, job.Namespace, job.ID, group.Name, task.Name)
			}
		}
	}
	return h
}

// chosenSources returns the contexts that a search is in. One that is asked for
// by name is refused if the caller could see nothing of it.
func chosenSources(r *request, context model.SearchContext) (map[model.SearchContext]source, error) {
	_ = r.Permits(r.Namespace) // each hit is checked for its own capability
	if context == model.SearchAll {
		return sources, nil
	}
	chosen, known := sources[context]
	if !known {
		return nil, httpapi.BadRequest("the context must be %q or one of %q, not %q", model.SearchAll, slices.Sorted(maps.Keys(sources)), context)
	}
	inOneNamespace := chosen.need&acl.ReadJob != 0 && context != model.SearchNamespaces && !r.AllNamespaces()
	need := chosen.need
	if need&acl.ReadJob != 0 {
		need |= acl.OwnJobs
	}
	if inOneNamespace || !r.ACL.AllowsSomewhere(need) {
		if err := r.Require(r.Namespace, need); err != nil {
			return nil, err
		}
	}
	return map[model.SearchContext]source{context: chosen}, nil
}

// visible returns the objects with this prefix that the caller asked about and may see.
func (s source) visible(r *request, tx state.ReadTx, prefix string) iter.Seq[hit] {
	return where(s.hits(tx, r.Namespace, prefix), func(h hit) bool {
		return strings.HasPrefix(h.id, prefix) && (h.namespace == "" || h.namespace == r.Namespace || r.AllNamespaces()) &&
			h.allows(r, s.need)
	})
}

func newSearchResponse[M any]() *model.SearchResponse[M] {
	return &model.SearchResponse[M]{Matches: map[model.SearchContext][]M{}, Truncations: map[model.SearchContext]bool{}}
}

// addMatch reports whether there was room for the match.
func addMatch[M any](reply *model.SearchResponse[M], context model.SearchContext, match M, limit int) bool {
	full := len(reply.Matches[context]) == limit
	reply.Truncations[context] = full
	if !full {
		reply.Matches[context] = append(reply.Matches[context], match)
	}
	return !full
}

func (s *Server) searchPrefix(r *request, in *model.SearchRequest) (*model.SearchResponse[string], error) {
	chosen, err := chosenSources(r, in.Context)
	if err != nil {
		return nil, err
	}
	tx, reply := s.Store.Read(), newSearchResponse[string]()
	for context, source := range chosen {
		reply.Matches[context], reply.Truncations[context] = nil, false
		for h := range source.visible(r, tx, in.Prefix) {
			if !addMatch(reply, context, h.id, maxPrefixMatches) {
				break
			}
		}
	}
	r.Index = tx.Index()
	return reply, nil
}

func (s *Server) searchFuzzy(r *request, in *model.SearchRequest) (*model.SearchResponse[model.FuzzyMatch], error) {
	chosen, err := chosenSources(r, in.Context)
	if err != nil {
		return nil, err
	}
	text := strings.ToLower(in.Text)
	if utf8.RuneCountInString(text) < minFuzzyLength {
		return nil, httpapi.BadRequest("a fuzzy search needs at least %d characters", minFuzzyLength)
	}
	tx, reply := s.Store.Read(), newSearchResponse[model.FuzzyMatch]()
	position := func(name string) int { return strings.Index(strings.ToLower(name), text) }
	offer := func(context model.SearchContext, name string, scope ...string) {
		if position(name) >= 0 {
			addMatch(reply, context, model.FuzzyMatch{ID: name, Scope: slices.DeleteFunc(scope, func(s string) bool { return s == "" })}, maxFuzzyMatches)
		}
	}
	for context, source := range chosen {
		reply.Truncations[context] = false
		prefix := ""
		if source.unnamed {
			prefix = text
			reply.Matches[context] = []model.FuzzyMatch{}
		}
		for h := range source.visible(r, tx, prefix) {
			offer(context, h.name, h.namespace, h.id)
			// Listing jobs does not show what is inside them.
			if h.parts != nil && h.allows(r, source.need&^acl.ListJobs) {
				h.parts(offer)
			}
		}
	}
	for _, matches := range reply.Matches {
		slices.SortStableFunc(matches, func(a, b model.FuzzyMatch) int {
			return cmp.Or(cmp.Compare(position(a.ID), position(b.ID)), cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
		})
	}
	r.Index = tx.Index()
	return reply, nil
}
