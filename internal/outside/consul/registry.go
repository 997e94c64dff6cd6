package consul

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"
	"github.com/hashicorp/go-hclog"
)

const (
	// ownerKey is the meta key that marks a service as one registry's own.
	ownerKey = "caravan-owner"
	// Consul's agent has no blocking query for its own lists, so they are polled.
	pollBusy, pollIdle = time.Second, 10 * time.Second
	// leftoverGrace lets a restarted agent find its tasks before it removes what nothing claims.
	leftoverGrace = 10 * time.Second
)

// Service is a registration. It does not change once a [Registry] has it.
type Service = api.AgentServiceRegistration

// TokenSource returns a service's own token. Given one that Consul has rejected, it returns another.
type TokenSource func(ctx context.Context, rejected string) (string, error)

// entry is a service as the registry keeps it.
type entry struct {
	Service
	// login is nil for a service that uses the agent's token.
	login TokenSource
}

// Registry makes the Consul agent list exactly the services that it was given, whatever
// either of them has missed or forgotten.
type Registry struct {
	client *Client
	owner  string
	logger hclog.Logger
	wake   chan struct{}

	mu     sync.Mutex
	wanted map[string]*entry
	// dropped services are removed even if they are wanted again, so that a new run does not inherit the old one's health.
	dropped map[string]*entry
	// reports holds the latest result of each TTL check.
	reports map[string]*report
	// waiting are told whether the next round reached Consul.
	waiting []chan<- bool

	// These belong to Run.
	sent       map[string]*Service
	namespaces map[string]bool
	sweepAt    time.Time
	// tokens holds the token that each service with its own last used.
	tokens map[string]string
}

type report struct {
	status, output string
	delivered      bool // belongs to Run
}

// Round is what one comparison with Consul found.
type Round struct {
	// Err is set if Consul could not be asked. The rest is then empty.
	Err error
	// Registered holds the services that are listed as wanted, and Refused why others are not, by ID.
	Registered map[string]bool
	Refused    map[string]error
	// Checks holds the checks of the services that were listed before the round, by ID.
	Checks map[string]*api.AgentCheck
}

// NewRegistry returns a registry whose owner must be the same after a restart, and no other's.
func NewRegistry(client *Client, owner string, logger hclog.Logger) *Registry {
	return &Registry{
		client: client, owner: owner, logger: logger, wake: make(chan struct{}, 1),
		wanted: map[string]*entry{}, dropped: map[string]*entry{}, reports: map[string]*report{},
		sent: map[string]*Service{}, namespaces: map[string]bool{"": true}, tokens: map[string]string{},
	}
}

func (r *Registry) change(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Put adds or replaces a service. It does not block.
func (r *Registry) Put(s Service) { r.PutAs(s, nil) }

// PutAs is Put for a service that has a token of its own, unless login is nil.
func (r *Registry) PutAs(s Service, login TokenSource) {
	meta := map[string]string{"external-source": "nomad"} // Consul's UI shows it
	maps.Copy(meta, s.Meta)
	meta[ownerKey], s.Meta = r.owner, meta
	r.change(func() { r.wanted[s.ID] = &entry{s, login} })
}

// Delete removes a service. It does not block.
func (r *Registry) Delete(id string) {
	r.change(func() {
		if s := r.wanted[id]; s != nil {
			r.dropped[id] = s
			delete(r.wanted, id)
			for _, check := range s.Checks {
				delete(r.reports, check.CheckID)
			}
		}
	})
}

// Report gives the result of a TTL check. It does not block.
func (r *Registry) Report(checkID, status, output string) {
	r.change(func() { r.reports[checkID] = &report{status: status, output: output} })
}

// AwaitRound waits until the changes so far have been sent, and reports whether Consul could be reached.
func (r *Registry) AwaitRound(ctx context.Context) bool {
	reached := make(chan bool, 1)
	r.change(func() { r.waiting = append(r.waiting, reached) })
	select {
	case ok := <-reached:
		return ok
	case <-time.After(2 * r.client.Timeout): // the round that is under way, and the next
	case <-ctx.Done():
	}
	return false
}

// Run keeps Consul up to date until ctx ends, and tells observe of each round. A last
// round then removes what has been deleted; the other services stay.
func (r *Registry) Run(ctx context.Context, observe func(Round)) {
	r.sweepAt = time.Now().Add(leftoverGrace)
	var last Round
	for {
		round := r.round(ctx)
		if ctx.Err() != nil {
			break
		}
		r.logNews(last, round)
		last = round
		observe(round)
		pause := pollBusy
		if round.Err == nil && len(round.Registered)+len(round.Refused) == 0 {
			pause = pollIdle
		}
		select {
		case <-r.wake:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.client.Timeout)
	defer cancel()
	r.sweepAt = time.Now().Add(leftoverGrace)
	r.round(ctx)
}

func (r *Registry) logNews(last, round Round) {
	switch {
	case round.Err != nil && last.Err == nil:
		r.logger.Warn("services cannot be updated in Consul; trying again", "error", round.Err)
	case round.Err == nil && last.Err != nil:
		r.logger.Info("in touch with Consul again")
	}
	for id, err := range round.Refused {
		if last.Refused[id] == nil {
			r.logger.Warn("Consul has refused a change to a service; trying again", "service", id, "error", err)
		}
	}
}

func (r *Registry) round(ctx context.Context) Round {
	r.mu.Lock()
	waiting := r.waiting
	r.waiting = nil
	r.mu.Unlock()
	round := r.compare(ctx)
	for _, reached := range waiting {
		reached <- round.Err == nil
	}
	return round
}

func (r *Registry) compare(ctx context.Context) Round {
	r.mu.Lock()
	wanted, dropped, reports := maps.Clone(r.wanted), maps.Clone(r.dropped), maps.Clone(r.reports)
	r.mu.Unlock()
	for _, services := range []map[string]*entry{wanted, dropped} {
		for _, s := range services {
			r.namespaces[s.Namespace] = true
		}
	}
	round := Round{Registered: map[string]bool{}, Refused: map[string]error{}, Checks: map[string]*api.AgentCheck{}}
	listed := map[string]*api.AgentService{}
	for namespace := range r.namespaces {
		err := r.client.list(ctx, namespace, listed, round.Checks)
		if err == nil {
			continue
		}
		if refusal, ok := errors.AsType[api.StatusError](err); namespace == "" || !ok || refusal.Code >= http.StatusInternalServerError {
			return Round{Err: err}
		}
		delete(r.namespaces, namespace) // one job's wrong namespace must not hold up the others
	}

	// Removals come first, since a shutdown_delay may be running.
	for id, s := range listed {
		if dropped[id] != nil || wanted[id] == nil && s.Meta[ownerKey] == r.owner && time.Now().After(r.sweepAt) {
			if err := r.deregister(ctx, s); err != nil {
				round.Refused[id] = err
				delete(dropped, id)
				continue
			}
			delete(listed, id)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(wanted)) { // a service comes before its sidecar, whose check refers to it
		s := wanted[id]
		if err := r.register(ctx, s, listed[id], round.Checks); err != nil {
			round.Refused[id] = err
			continue
		}
		round.Registered[id] = true
		r.deliver(ctx, s, reports, round.Checks)
	}
	r.forget(dropped)
	return round
}

// deregister removes a service with the token that registered it. The agent's has to do for one
// that an earlier run of the agent left, and for one whose token is gone.
func (r *Registry) deregister(ctx context.Context, s *api.AgentService) error {
	err := r.client.call(ctx, s.Namespace, func(q *api.QueryOptions) error {
		q.Token = r.tokens[s.ID]
		return r.client.Agent().ServiceDeregisterOpts(s.ID, q)
	})
	if unknownToken(err) {
		delete(r.tokens, s.ID)
	}
	return err
}

// callAs makes a request with the service's own token, if it has one. It replaces a token that Consul no longer knows.
func (r *Registry) callAs(ctx context.Context, s *entry, request func(*api.QueryOptions) error) error {
	attempt := func(rejected string) error {
		return r.client.call(ctx, s.Namespace, func(q *api.QueryOptions) (err error) {
			if s.login != nil {
				if q.Token, err = s.login(q.Context(), rejected); err != nil {
					return err
				}
			}
			r.tokens[s.ID] = q.Token
			return request(q)
		})
	}
	known := r.tokens[s.ID]
	err := attempt("")
	// A token from this very attempt may only be too new for the Consul server that was asked.
	if unknownToken(err) && known != "" && known == r.tokens[s.ID] {
		return attempt(known)
	}
	return err
}

// forget drops what is kept about services that are gone.
func (r *Registry) forget(removed map[string]*entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.dropped, func(id string, s *entry) bool { return removed[id] == s })
	maps.DeleteFunc(r.tokens, func(id, _ string) bool { return r.wanted[id] == nil && r.dropped[id] == nil })
	maps.DeleteFunc(r.sent, func(id string, _ *Service) bool { return r.wanted[id] == nil })
	inUse := map[string]bool{}
	for _, s := range r.wanted {
		for _, check := range s.Checks {
			inUse[check.CheckID] = true
		}
	}
	maps.DeleteFunc(r.reports, func(id string, _ *report) bool { return !inUse[id] })
}

// register sends a service unless it is listed as wanted. It takes a new one's checks out of checks.
func (r *Registry) register(ctx context.Context, s *entry, listed *api.AgentService, checks map[string]*api.AgentCheck) error {
	send, sent := s.Service, r.sent[s.ID]
	if listed == nil {
		for _, check := range s.Checks {
			delete(checks, check.CheckID)
		}
	} else if s.EnableTagOverride && (sent == nil || slices.Equal(sent.Tags, s.Tags)) {
		send.Tags = listed.Tags
	}
	if listed != nil && reflect.DeepEqual(sent, &s.Service) && (s.login != nil) == (r.tokens[s.ID] != "") && matches(&send, listed, checks) {
		return nil
	}
	err := r.callAs(ctx, s, func(q *api.QueryOptions) error {
		return r.client.Agent().ServiceRegisterOpts(&send, api.ServiceRegisterOpts{ReplaceExistingChecks: true, Token: q.Token}.WithContext(q.Context()))
	})
	if err != nil {
		return fmt.Errorf("registering: %w", err)
	}
	r.sent[s.ID] = &s.Service
	return nil
}

func matches(s *Service, listed *api.AgentService, checks map[string]*api.AgentCheck) bool {
	return s.Name == listed.Service && s.Address == listed.Address && s.Port == listed.Port &&
		slices.Equal(s.Tags, listed.Tags) && maps.Equal(s.Meta, listed.Meta) &&
		!slices.ContainsFunc(s.Checks, func(c *api.AgentServiceCheck) bool { return checks[c.CheckID] == nil })
}

// deliver sends the results that Consul lacks. After an error, the next round does.
func (r *Registry) deliver(ctx context.Context, s *entry, reports map[string]*report, checks map[string]*api.AgentCheck) {
	for _, check := range s.Checks {
		id := check.CheckID
		if latest := reports[id]; latest != nil && (!latest.delivered || checks[id] == nil) {
			latest.delivered = nil == r.callAs(ctx, s, func(q *api.QueryOptions) error {
				return r.client.Agent().UpdateTTLOpts(id, latest.output, latest.status, q)
			})
		}
	}
}
