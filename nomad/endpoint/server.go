// Package endpoint holds a server's HTTP handlers: the public API, and what nodes
// call. There is no layer between them and the state.
//
// Invariants:
//   - A handler checks what does not depend on the state, and its command checks
//     the rest as it is applied.
//   - A write may be run again after an election, and is then given the first
//     run's result. So a reply is built from the result, never from IDs or
//     secrets that the handler made.
//   - Stored rows are shared: a reply that adds or hides something is a copy.
package endpoint

import (
	"context"
	"iter"
	"net/http"

	"github.com/hashicorp/go-hclog"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/internal/wire/transport"
	"github.com/caravan-scheduler/nomad/nomad/auth/identity"
	"github.com/caravan-scheduler/nomad/nomad/auth/login"
	"github.com/caravan-scheduler/nomad/nomad/csi"
	"github.com/caravan-scheduler/nomad/nomad/dispatch"
	"github.com/caravan-scheduler/nomad/nomad/dispatcher"
	"github.com/caravan-scheduler/nomad/nomad/events"
	"github.com/caravan-scheduler/nomad/nomad/history"
	"github.com/caravan-scheduler/nomad/nomad/keyring"
	"github.com/caravan-scheduler/nomad/nomad/leader"
	"github.com/caravan-scheduler/nomad/nomad/mesh"
	"github.com/caravan-scheduler/nomad/nomad/notify"
	"github.com/caravan-scheduler/nomad/nomad/state"
	"github.com/caravan-scheduler/nomad/nomad/vault"
)

// Cluster is what handlers need of the other servers.
type Cluster interface {
	Commit(context.Context, state.Command) (state.Result, error)
	// Forward is an [httpapi.Forwarder].
	Forward(w http.ResponseWriter, r *http.Request, region string, to httpapi.Target, local http.Handler)
	ToNode(w http.ResponseWriter, r *http.Request, node transport.Identity)
	ServerAddrs() []string
	LeaderAddr() string
	Members() *model.Members
	// CatchUp waits briefly for a follower to apply what its leader has, and reports whether it did.
	CatchUp(context.Context) bool
}

// Config is what handlers work with.
type Config struct {
	Store   *state.Store
	History *history.History
	Cluster Cluster
	Leader  *leader.Leader
	Keys    *keyring.Keyring
	Region  string
	ACL     ACLConfig
	Log     hclog.Logger
	// Identity says how workload identities are issued, and whether Vault is enabled.
	Identity identity.Config
	// Vault is nil unless the servers have a Vault token.
	Vault                  *vault.Issuer
	DefaultServiceProvider string
	Jobs                   JobConfig
	Notifications          notify.Channels
	// Mesh is nil unless the servers have Consul's address.
	Mesh *mesh.Mesh
}

// Server holds a server's routes.
type Server struct {
	Config
	// Mux is the public API. Nodes is the node protocol, for the RPC port only.
	Mux, Nodes *httpapi.Mux
	// Managers is what other regions call to run their jobs here, and Worker answers them.
	Managers *httpapi.Mux
	Worker   *dispatch.Worker
	// Events feeds the event stream, and Dispatcher the streams of nodes. The caller runs both.
	Events     *events.Log
	Dispatcher *dispatcher.Dispatcher
	// Identities signs workload identities. The leader rotates its keys.
	Identities *identity.Issuer
	// CSI calls storage plugins. The leader runs its Attach.
	CSI *csi.Plugins

	policies    *lru.Cache[string, acl.Rules]
	parses      *semaphore.Weighted
	rules       rulesCache
	fleet       fleetCache
	killLimits  killLimitCache
	logSearches *semaphore.Weighted
	reports     *semaphore.Weighted
	logins      *semaphore.Weighted
	providers   login.Providers
	absences    absences
}

var statuses = map[error]int{
	state.ErrNotFound:    http.StatusNotFound,
	state.ErrConflict:    http.StatusConflict,
	state.ErrInvalid:     http.StatusBadRequest,
	state.ErrWrongSecret: http.StatusForbidden,
	state.ErrSpent:       http.StatusForbidden,
}

// New returns a server with all its routes.
func New(cfg Config) *Server {
	cfg.ACL = cfg.ACL.withDefaults(cfg.Region)
	cfg.Jobs = cfg.Jobs.withDefaults()
	s := &Server{
		Config:      cfg,
		Dispatcher:  dispatcher.New(cfg.Store),
		Events:      events.NewLog(cfg.Store),
		Identities:  &identity.Issuer{Config: cfg.Identity, Region: cfg.Region, Store: cfg.Store, Keys: cfg.Keys, Commit: cfg.Cluster.Commit},
		parses:      semaphore.NewWeighted(maxParses),
		logins:      semaphore.NewWeighted(maxLogins),
		logSearches: semaphore.NewWeighted(maxLogSearches),
		reports:     semaphore.NewWeighted(maxReports),
		Mux:         &httpapi.Mux{Forward: cfg.Cluster.Forward, Statuses: statuses, Log: cfg.Log},
		Nodes:       &httpapi.Mux{Forward: cfg.Cluster.Forward, Statuses: statuses, Log: cfg.Log, Lenient: true},
	}
	s.policies, _ = lru.New[string, acl.Rules](maxCachedPolicies) // it refuses only a size below 1
	s.Mux.Authenticate = s.authenticateAnywhere
	s.Mux.FindJob = func(key model.JobKey) *model.Job { return specOf(s.Store.Read(), key) }
	s.CSI = &csi.Plugins{Store: cfg.Store, Commit: cfg.Cluster.Commit, Keys: cfg.Keys, ToNode: s.ToNode}
	s.submitRoutes()
	s.jobRoutes()
	s.progressRoutes()
	s.versionRoutes()
	s.actionRoutes()
	s.launchRoutes()
	s.scalingRoutes()
	s.evalRoutes()
	s.allocRoutes()
	s.stepRoutes()
	s.deploymentRoutes()
	s.serviceRoutes()
	s.nodeRoutes()
	s.clientRoutes()
	s.poolRoutes()
	s.namespaceRoutes()
	s.searchRoutes()
	s.surveyRoutes()
	s.systemRoutes()
	s.policyRoutes()
	s.tokenRoutes()
	s.authMethodRoutes()
	s.loginRoutes()
	s.variableRoutes()
	s.pluginRoutes()
	s.volumeRoutes()
	s.queueRoutes()
	s.usageRoutes()
	s.reservationRoutes()
	s.remoteRoutes()
	s.eventRoutes()

	s.nodeProtocolRoutes()
	s.taskRoutes()
	s.identityRoutes()
	s.claimRoutes()
	return s
}

type (
	request = httpapi.Request
	page    = httpapi.Page
	// nothing is the reply of a write that has only its index to tell.
	nothing = *struct{}
)

// query adds a read, which can block.
func query[Out any](s *Server, pattern string, need acl.Capability, handler func(*request, state.ReadTx) (Out, error), options ...httpapi.Option) {
	httpapi.HandleQuery(s.Mux, pattern, need, s.Store.Watch, handler, options...)
}

// commit applies a command in the caller's name, and gives the reply its index.
func (s *Server) commit(r *request, command state.Command) (state.Result, error) {
	ctx, origin := r.Context(), &state.Origin{Actor: r.ACL.Actor()}
	if r.Job != nil {
		origin.Job = state.Checked(r.Job)
	}
	if origin.Job != nil || origin.Actor != (model.Actor{}) {
		ctx = state.WithOrigin(ctx, origin)
	}
	result, err := s.Cluster.Commit(ctx, command)
	r.Index = result.Index
	return result, err
}

// write is commit for a handler with nothing to reply.
func (s *Server) write(r *request, command state.Command) (nothing, error) {
	_, err := s.commit(r, command)
	return nil, err
}

// find returns a row, or says that there is no such kind of thing. The reply is
// as old as the table unless the handler knows better.
func find[T any](r *request, tx state.ReadTx, table *state.Table[T], kind, key string) (*T, error) {
	r.Index = table.Index(tx)
	if row := table.Get(tx, key); row != nil {
		return row, nil
	}
	return nil, httpapi.NotFound(kind)
}

// knowing returns the state, once it has a row or has caught up with the leader's.
// A follower may be asked about something before it has heard of it.
func knowing[T any](ctx context.Context, s *Server, table *state.Table[T], key string) state.ReadTx {
	if table.Get(s.Store.Read(), key) == nil {
		s.Cluster.CatchUp(ctx)
	}
	return s.Store.Read()
}

// listTable lists a table whose keys are the IDs that ?prefix is about.
func listTable[T any](r *request, tx state.ReadTx, table *state.Table[T], listing httpapi.Listing[*T]) (*page, error) {
	r.Index = table.Index(tx)
	return httpapi.List(r, listing, table.Prefix(tx, r.Param("prefix")))
}

// keyPrefix returns the start of the keys that a list asks for, in a table that
// is keyed by namespace and ID.
func keyPrefix(r *request) string {
	if r.AllNamespaces() {
		return ""
	}
	return state.Key(r.Namespace, r.Param("prefix"))
}

// checkIndex returns ?cas, or nil if there is none.
func checkIndex(r *request) (*uint64, error) {
	if r.Param("cas") == "" {
		return nil, nil
	}
	index, err := r.Uint("cas")
	return &index, err
}

// where leaves out the rows that keep turns down.
func where[T any](rows iter.Seq[T], keep func(T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		for row := range rows {
			if keep(row) && !yield(row) {
				return
			}
		}
	}
}
