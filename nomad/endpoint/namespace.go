package endpoint

import (
	"cmp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/format/lazyregexp"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

const maxDescriptionBytes = 256

var validName = lazyregexp.New(`^[a-zA-Z0-9_-]{1,128}$`)

func (s *Server) namespaceRoutes() {
	query(s, "GET /v1/namespaces", acl.AnyInNamespace|acl.PerObject, listNamespaces)
	query(s, "GET /v1/namespace/{name}", acl.AnyInNamespace|acl.PerObject, readNamespace)
	httpapi.HandleJSON(s.Mux, "PUT /v1/namespace", acl.Management, s.putNamespace, smallBody)
	httpapi.HandleJSON(s.Mux, "PUT /v1/namespace/{name}", acl.Management, s.putNamespace, smallBody)
	httpapi.Handle(s.Mux, "DELETE /v1/namespace/{name}", acl.Management, s.deleteNamespace)
}

// settleName checks the name and description of a namespace, pool, policy or
// role. The name may be in the body, the URL or both.
func settleName(name *string, inURL, description string) error {
	switch *name = cmp.Or(*name, inURL); {
	case inURL != "" && inURL != *name:
		return httpapi.BadRequest("the URL names %q, and the body %q", inURL, *name)
	case !validName.MatchString(*name):
		return httpapi.BadRequest("the name %.200q must be 1 to 128 letters, digits, dashes and underscores", *name)
	case len(description) > maxDescriptionBytes:
		return httpapi.BadRequest("the description is longer than %d bytes", maxDescriptionBytes)
	}
	return nil
}

func listNamespaces(r *request, tx state.ReadTx) (*page, error) {
	return listTable(r, tx, state.Namespaces, httpapi.Listing[*model.Namespace]{
		Key:     func(n *model.Namespace) httpapi.Key { return httpapi.Key{ID: n.Name} },
		Scope:   func(n *model.Namespace) string { return n.Name },
		View:    func(n *model.Namespace) any { return namespaceView{Namespace: *n} },
		Subject: func(n *model.Namespace) any { return n },
	})
}

func readNamespace(r *request, tx state.ReadTx) (*namespaceView, error) {
	if err := r.Permit(r.PathValue("name")); err != nil {
		return nil, err
	}
	n, err := find(r, tx, state.Namespaces, "namespace", r.PathValue("name"))
	return &namespaceView{Namespace: model.Value(n)}, err
}

// namespaceView is a namespace as Nomad's clients send and expect it.
type namespaceView struct {
	model.Namespace
	Quota string
}

func (s *Server) putNamespace(r *request, in *namespaceView) (nothing, error) {
	if err := settleName(&in.Name, r.PathValue("name"), in.Description); err != nil {
		return nil, err
	}
	if in.MaxPriority < 0 || in.MaxPriority > s.Jobs.JobMaxPriority {
		return nil, httpapi.BadRequest("max_priority must be between 1 and %d, not %d", s.Jobs.JobMaxPriority, in.MaxPriority)
	}
	if in.Quota != "" {
		return nil, httpapi.BadRequest("a namespace has no quota of its own; give it a queue")
	}
	if err := checkNamespaceRules(&in.Namespace); err != nil {
		return nil, httpapi.BadRequest("%w", err)
	}
	return s.write(r, state.PutNamespace{Namespace: &in.Namespace})
}

func (s *Server) deleteNamespace(r *request) (nothing, error) {
	name := r.PathValue("name")
	// Left behind, they would fall to whoever is next given a namespace of this name.
	for v := range state.Variables.Prefix(s.Store.Read(), state.Key(name, "")) {
		return nil, httpapi.BadRequest("namespace %q still has the variable %s; purge it first", name, v.Header.Path)
	}
	return s.write(r, state.DeleteNamespace{Name: name})
}
