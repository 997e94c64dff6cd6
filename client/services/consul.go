package services

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
)

// Consul lists services in the node's Consul agent, which runs all their checks but scripts.
type Consul struct {
	registry *consul.Registry

	scripting context.Context
	stop      context.CancelFunc
	scripts   sync.WaitGroup

	mu     sync.Mutex
	allocs byWorkload[announced]
}

// announced is what a workload has now, by ID.
type announced struct {
	workload *Workload
	services map[string]*consul.Service
	checks   map[string]*consulCheck
	// logins has an entry for each service with an identity.
	logins map[string]consul.TokenSource
	// unlisted says why services are not in Consul yet. They hold up a deployment as failing checks do.
	unlisted map[string]string
}

// NewConsul returns a provider that reaches Consul while [Consul.Run] runs.
func NewConsul(registry *consul.Registry) *Consul {
	c := &Consul{registry: registry, allocs: byWorkload[announced]{}}
	c.scripting, c.stop = context.WithCancel(context.Background())
	return c
}

// Run keeps Consul informed, and follows its checks, until ctx ends. The services stay listed.
func (c *Consul) Run(ctx context.Context) {
	c.registry.Run(ctx, c.observe)
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.scripts.Wait()
}

// Set implements [Provider]. A check that has not changed keeps its result.
func (c *Consul) Set(w *Workload) error {
	next, err := announce(w)
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	old := model.Value(c.allocs[w.Alloc.ID][w.Task])
	for id, check := range old.checks {
		if next.checks[id] != nil {
			next.checks[id] = check
		} else if check.stop != nil {
			check.stop()
		}
	}
	for id := range old.services {
		if next.services[id] == nil {
			c.registry.Delete(id)
		}
	}
	for id, s := range next.services {
		if !reflect.DeepEqual(old.services[id], s) || (old.logins[id] == nil) != (next.logins[id] == nil) {
			c.registry.PutAs(*s, next.logins[id])
		}
		if old.services[id] == nil || old.unlisted[id] != "" {
			next.unlisted[id] = cmp.Or(old.unlisted[id], notRegistered)
		}
	}
	for _, check := range next.checks {
		if check.spec.Type == "script" && check.stop == nil && c.scripting.Err() == nil {
			var ctx context.Context
			ctx, check.stop = context.WithCancel(c.scripting)
			c.scripts.Go(func() { check.runScript(ctx, w, c.registry) })
		}
	}
	c.allocs.set(w, &next, len(next.services) == 0)
	return nil
}

const notRegistered = "waiting to be registered"

// observe takes in what Consul says, and then tells the workloads, which call back.
func (c *Consul) observe(round consul.Round) {
	var news []func()
	c.mu.Lock()
	for _, tasks := range c.allocs {
		for _, a := range tasks {
			news = append(news, a.observe(round, time.Now())...)
		}
	}
	c.mu.Unlock()
	for _, tell := range news {
		tell()
	}
}

func (a *announced) observe(round consul.Round, now time.Time) (news []func()) {
	var changed bool
	for id := range a.unlisted {
		if round.Registered[id] {
			delete(a.unlisted, id)
			changed = true
		} else if err := cmp.Or(round.Err, round.Refused[id]); err != nil {
			a.unlisted[id] = err.Error()
		}
	}
	for id, check := range a.checks {
		before, w := check.result.Status, a.workload
		seen := round.Checks[id]
		if !round.Registered[check.serviceID] || a.unlisted[check.serviceID] != "" {
			seen = nil
		}
		if restart := check.observe(seen, now); restart {
			news = append(news, func() {
				w.Restart(check.spec.TaskName, fmt.Sprintf("healthcheck: check %q unhealthy", check.spec.Name))
			})
		}
		changed = changed || check.result.Status != before
	}
	if changed {
		news = append(news, a.workload.Changed)
	}
	return news
}

// Results implements [Provider].
func (c *Consul) Results(allocID string) (results []model.CheckResult) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range c.allocs[allocID] {
		for check := range maps.Values(a.checks) {
			results = append(results, check.result)
		}
		for id, reason := range a.unlisted {
			results = append(results, model.CheckResult{
				ID: id, Check: "registered in Consul", Group: a.workload.Alloc.Name, Task: a.workload.Task, Service: a.services[id].Name,
				Mode: model.CheckHealthiness, Status: model.CheckPending, Output: reason, Timestamp: time.Now().Unix(),
			})
		}
	}
	slices.SortFunc(results, func(a, b model.CheckResult) int { return cmp.Compare(a.ID, b.ID) })
	return results
}

// announce turns a workload's Consul services into registrations and checks.
func announce(w *Workload) (a announced, _ error) {
	for _, service := range w.Services {
		if service.Provider != model.ProviderConsul {
			continue
		}
		if a.services == nil {
			a = announced{w, map[string]*consul.Service{}, map[string]*consulCheck{}, map[string]consul.TokenSource{}, map[string]string{}}
		}
		s, err := newConsulService(w, service)
		if err != nil {
			return a, fmt.Errorf("service %q: %w", service.Name, err)
		}
		a.services[s.ID] = s
		if service.Identity != nil {
			a.logins[s.ID] = func(ctx context.Context, rejected string) (string, error) {
				return w.ConsulToken(ctx, s.Name, rejected)
			}
		}
		for _, spec := range service.Checks {
			check, definition, err := newConsulCheck(w, service, s, *spec)
			if err != nil {
				return a, fmt.Errorf("check %q of service %q: %w", spec.Name, service.Name, err)
			}
			if a.checks[definition.CheckID] == nil { // the same check twice is one check
				a.checks[definition.CheckID], s.Checks = check, append(s.Checks, definition)
			}
		}
		if err := a.joinMesh(service, s); err != nil {
			return a, fmt.Errorf("service %q: %w", service.Name, err)
		}
	}
	return a, nil
}

func newConsulService(w *Workload, service *model.Service) (*consul.Service, error) {
	r, err := newRegistration(w, service)
	if err != nil {
		return nil, err
	}
	s := &consul.Service{
		ID: r.ID, Name: r.ServiceName, Tags: r.Tags, Address: r.Address, Port: r.Port, EnableTagOverride: service.EnableTagOverride,
		Namespace: w.Alloc.Group().ConsulNamespace(w.Task), Meta: map[string]string{}, TaggedAddresses: map[string]api.ServiceAddress{},
	}
	if weights := service.Weights; weights != nil {
		s.Weights = &api.AgentWeights{Passing: weights.Passing, Warning: weights.Warning}
	}
	meta := service.Meta
	if w.Alloc.Canary() && len(service.CanaryMeta) > 0 {
		meta = service.CanaryMeta
	}
	for key, value := range meta {
		s.Meta[w.Env.Expand(key)] = w.Env.Expand(value)
	}
	for tag, address := range service.TaggedAddresses {
		tagged := api.ServiceAddress{Address: w.Env.Expand(address), Port: s.Port}
		if host, port, err := net.SplitHostPort(tagged.Address); err == nil {
			if tagged.Port, err = strconv.Atoi(port); err != nil {
				return nil, fmt.Errorf("the tagged address %q has the port %q, which is not a number", tag, port)
			}
			tagged.Address = host
		}
		s.TaggedAddresses[tag] = tagged
	}
	return s, nil
}
