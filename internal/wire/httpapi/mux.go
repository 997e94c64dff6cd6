// Package httpapi is the one wrapper around every HTTP handler of servers, nodes
// and agents. It forwards, authorizes, decodes, blocks, encodes and turns errors
// into status codes, so that a handler holds only its own logic:
//
//	httpapi.HandleJSON(mux, "PUT /v1/job/{job}/revert", acl.SubmitJob, s.revertJob)
//
// Invariants:
//   - A route cannot be registered without the capability that it needs.
//   - A route whose scope only its handler knows answers nothing unless the
//     handler has checked that scope with [Request.Permit] or [List].
//   - A query parameter or a field that a route does not know is refused by name, before its handler runs.
//   - A caller who may use only their own jobs gets nowhere unless the URL names
//     one of those, or the route's need has [acl.OwnJobs] and its handler checks
//     each job with [Request.PermitJob] or [Listing.Job].
//   - No body is read past its limit, or decoded before its sender is authorized.
package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
)

// Target says which agent may answer a request.
type Target int

// The targets.
const (
	// Leader is the default for writes.
	Leader Target = iota + 1
	// VerifiedLeader has confirmed that it still leads. It is the default for
	// reads, which ?stale turns into AnyServer.
	VerifiedLeader
	// AnyServer is any server of the request's region.
	AnyServer
	// Local is the agent that received the request, whatever its region.
	Local
)

// Forwarder has a request answered by its target: by local, if that is this agent.
// An empty region is this agent's own.
type Forwarder func(w http.ResponseWriter, r *http.Request, region string, to Target, local http.Handler)

// Mux is a table of routes. Its fields are set before it serves, and its zero
// value answers everything itself, for everyone.
type Mux struct {
	// Authenticate resolves a token, which is empty for an anonymous caller.
	Authenticate func(ctx context.Context, token string) (*acl.ACL, error)
	Forward      Forwarder
	// FindJob returns the job that a URL names, or nil. A mux with such routes needs it.
	FindJob func(model.JobKey) *model.Job
	// Statuses gives the status code of errors that wrap one of its keys.
	Statuses map[error]int
	Log      hclog.Logger
	// Audit, if set, records who changed what, read contents or was refused.
	Audit hclog.Logger
	// Lenient drops unknown parameters and fields. It is for calls between agents, whose releases may differ.
	Lenient bool

	mux, pools http.ServeMux
	routes     []Route
}

// Route describes one operation.
type Route struct {
	Method, Path string
	Need         acl.Capability
	Target       Target
	MaxBody      int64
	// Blocking routes take ?index and ?wait.
	Blocking bool
	// Acts is true of a route that changes or enters what it is about. See [Stops] and [Enters].
	Acts bool

	// Lists is set for a route that takes the parameters of [List].
	Lists bool
	// Params are the route's own query parameters.
	Params  []string
	Relayed bool

	readsBody, lenient bool
}

// Option changes a route's defaults.
type Option func(*Route)

// On has a route answered by another target than its method's default.
func On(target Target) Option { return func(r *Route) { r.Target = target } }

// MaxBody replaces [DefaultMaxBody].
func MaxBody(bytes int64) Option { return func(r *Route) { r.MaxBody = bytes } }

// Listed marks a route that calls [List] but replies with something other than its page.
func Listed() Option { return func(r *Route) { r.Lists = true } }

// listedIf marks a route whose reply is a page.
func listedIf[Out any](r *Route) {
	if _, isPage := any(*new(Out)).(*Page); isPage {
		r.Lists = true
	}
}

// Routes returns the table, in order of registration.
func (m *Mux) Routes() []Route { return slices.Clone(m.routes) }

// Handle adds a route that takes no body and replies with JSON.
func Handle[Out any](m *Mux, pattern string, need acl.Capability, handler func(*Request) (Out, error), options ...Option) {
	HandleRaw(m, pattern, need, func(w http.ResponseWriter, r *Request) error {
		out, err := handler(r)
		if err != nil {
			return err
		}
		return r.Reply(w, http.StatusOK, out)
	}, append(options, listedIf[Out])...)
}

// HandleJSON adds a route that takes JSON and replies with it. An empty body is a zero In.
func HandleJSON[In, Out any](m *Mux, pattern string, need acl.Capability, handler func(*Request, *In) (Out, error), options ...Option) {
	Handle(m, pattern, need, func(r *Request) (out Out, err error) {
		in := new(In)
		if err := r.Decode(in); err != nil {
			return out, err
		}
		return handler(r, in)
	}, append(options, ReadsBody())...)
}

// HandleRaw adds a route whose handler writes its own reply, and returns an error
// only before it has begun to. A pattern is that of [http.ServeMux], with a method;
// PUT stands for POST too.
func HandleRaw(m *Mux, pattern string, need acl.Capability, handler func(http.ResponseWriter, *Request) error, options ...Option) {
	method, path, _ := strings.Cut(pattern, " ")
	route := Route{Method: method, Path: path, Need: need, Target: Leader, MaxBody: DefaultMaxBody, Acts: method != http.MethodGet}
	if method == http.MethodGet {
		route.Target = VerifiedLeader
	}
	for _, option := range options {
		option(&route)
	}
	route.lenient = m.Lenient || route.Relayed
	if path == "" || need&^acl.PerObject == 0 {
		panic("httpapi: route " + pattern + " needs a method, a path and a capability")
	}
	m.routes = append(m.routes, route)

	local := http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if err := m.answer(w, newRequest(req, &route), handler); err != nil {
			m.Fail(w, req, err)
		}
	})
	serve := func(w http.ResponseWriter, req *http.Request) { m.dispatch(w, newRequest(req, &route), local) }
	m.muxFor(path).HandleFunc(pattern, serve)
	if method == http.MethodPut {
		m.muxFor(path).HandleFunc("POST "+path, serve)
	}
}

// dispatch gets a request to the agent that must answer it.
func (m *Mux) dispatch(w http.ResponseWriter, r *Request, local http.Handler) {
	if r.ContentLength > r.route.MaxBody {
		m.Fail(w, r.Request, tooLarge(r.route.MaxBody))
		return
	}
	if r.ContentLength < 0 {
		r.Body = http.MaxBytesReader(w, r.Body, r.route.MaxBody)
	}
	switch target := r.route.Target; {
	case m.Forward == nil || target == Local:
		local.ServeHTTP(w, r.Request)
	case target == VerifiedLeader && r.Flag("stale"):
		m.Forward(w, r.Request, r.Param("region"), AnyServer, local)
	default:
		m.Forward(w, r.Request, r.Param("region"), target, local)
	}
}

func (m *Mux) answer(w http.ResponseWriter, r *Request, handler func(http.ResponseWriter, *Request) error) error {
	err := m.authorize(r)
	if err == nil {
		err = r.refuseUnknown()
	}
	if err == nil {
		err = handler(w, r)
	}
	m.audit(r, err)
	if moved, ok := errors.AsType[Elsewhere](err); ok && m.Forward != nil {
		m.Forward(w, r.Resend(moved.Region), moved.Region, AnyServer, http.NotFoundHandler())
		return nil
	}
	return err
}

// authorize checks the route's capability in the scope that the URL names. If it
// names none, holding the capability somewhere gets the caller as far as the handler.
func (m *Mux) authorize(r *Request) (err error) {
	need := r.route.Need
	r.ACL = acl.Unrestricted
	if m.Authenticate != nil {
		if r.ACL, err = m.Authenticate(r.Context(), r.Token()); err != nil {
			if need&acl.Public == 0 {
				return err
			}
			r.ACL = &acl.ACL{}
		}
	}
	scope := r.Namespace
	switch {
	case need&(acl.PerObject|acl.AnyOnVariable) != 0, need&acl.AnyInNamespace != 0 && r.AllNamespaces():
		r.unchecked = true
		return r.refuseUnless(r.ACL.AllowsSomewhere(need), need, "")
	case need&acl.OverOwnJobs != 0 && r.PathValue("job") != "" && m.FindJob != nil:
		return m.authorizeJob(r)
	case need&acl.OwnJobs != 0:
		r.unchecked = true
		return r.Require(scope, need)
	case need&(acl.AnyOnQueue|acl.AnyOnPool) != 0:
		// What belongs to no one queue or pool can be read by a reader of any,
		// and changed only under a rule for all.
		if scope = cmp.Or(r.PathValue("queue"), r.PathValue("pool"), "*"); scope == "*" && r.route.Method == http.MethodGet {
			return r.refuseUnless(r.ACL.AllowsSomewhere(need), need, "")
		}
	}
	return r.Permit(scope)
}

// ServeHTTP answers a request from the table.
func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.muxFor(r.URL.Path).ServeHTTP(w, m.escapeJobID(r))
}

// Serves reports whether a route has the request's method and path.
func (m *Mux) Serves(r *http.Request) bool {
	_, pattern := m.muxFor(r.URL.Path).Handler(r)
	return pattern != ""
}

// muxFor keeps /v1/node/pool/{pool} apart from /v1/node/{node}/drain, which one
// [http.ServeMux] would refuse as ambiguous.
func (m *Mux) muxFor(path string) *http.ServeMux {
	if strings.HasPrefix(path, "/v1/node/pool/") {
		return &m.pools
	}
	return &m.mux
}

// escapeJobID lets people type the slashes in the ID of a child job as they are.
// The ID is the shortest run of segments after which the rest is a route.
func (m *Mux) escapeJobID(r *http.Request) *http.Request {
	const prefix, longestSuffix = "/v1/job/", 3
	rest, isJob := strings.CutPrefix(r.URL.Path, prefix)
	if !isJob || !strings.Contains(rest, "/") || m.Serves(r) {
		return r
	}
	segments := strings.Split(rest, "/")
	for n := max(2, len(segments)-longestSuffix); n <= len(segments); n++ {
		escaped := r.Clone(r.Context())
		id := url.PathEscape(strings.Join(segments[:n], "/"))
		escaped.URL.RawPath = prefix + strings.Join(append([]string{id}, segments[n:]...), "/")
		if m.Serves(escaped) {
			return escaped
		}
	}
	return r
}
