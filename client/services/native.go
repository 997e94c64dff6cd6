package services

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/batch"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// Native is the service discovery that is built into the servers. The node runs its checks.
type Native struct {
	servers *nodeproto.Client
	logger  hclog.Logger
	// changes holds registrations by ID, and nil for those to remove.
	changes *batch.Queue[*model.ServiceRegistration]

	probing context.Context
	stop    context.CancelFunc
	probes  sync.WaitGroup

	mu     sync.Mutex
	allocs byWorkload[listed]
}

// listed is what a workload has now, by ID.
type listed struct {
	registrations map[string]*model.ServiceRegistration
	checks        map[string]*check
}

// NewNative returns a provider that reaches the servers while [Native.Run] runs.
func NewNative(servers *nodeproto.Client, logger hclog.Logger) *Native {
	n := &Native{servers: servers, logger: logger, allocs: byWorkload[listed]{}}
	n.probing, n.stop = context.WithCancel(context.Background())
	n.changes = batch.New(n.send)
	return n
}

// Run keeps the servers informed until ctx ends. The checks end with it.
func (n *Native) Run(ctx context.Context) {
	n.changes.Run(ctx)
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	n.probes.Wait()
}

func (n *Native) send(ctx context.Context, changes map[string]*model.ServiceRegistration) error {
	var updates nodeproto.ServiceUpdates
	for id, registration := range changes {
		if registration == nil {
			updates.Deregister = append(updates.Deregister, id)
		} else {
			updates.Register = append(updates.Register, registration)
		}
	}
	_, err := nodeproto.UpdateServices.Call(ctx, n.servers, &updates)
	if err != nil && ctx.Err() == nil {
		n.logger.Warn("updating services", "error", err)
	}
	return err
}

// Set implements [Provider]. A check that has not changed keeps its result.
func (n *Native) Set(w *Workload) error {
	next, err := resolve(w)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	old := model.Value(n.allocs[w.Alloc.ID][w.Task])
	n.register(old.registrations, next.registrations)
	for id, c := range old.checks {
		if same := next.checks[id]; same != nil && reflect.DeepEqual(same.probe, c.probe) {
			next.checks[id] = c
		} else if c.stop != nil {
			c.stop()
		}
	}
	for _, c := range next.checks {
		if c.stop == nil && n.probing.Err() == nil {
			var ctx context.Context
			ctx, c.stop = context.WithCancel(n.probing)
			n.probes.Go(func() { c.run(ctx, w) })
		}
	}
	n.allocs.set(w, &next, len(next.registrations) == 0)
	return nil
}

func (n *Native) register(old, next map[string]*model.ServiceRegistration) {
	for _, side := range []map[string]*model.ServiceRegistration{old, next} {
		for id := range side {
			if !reflect.DeepEqual(old[id], next[id]) {
				n.changes.Put(id, next[id])
				n.changes.Hurry()
			}
		}
	}
}

// Resend registers everything again, for servers that gave the node up for lost.
func (n *Native) Resend() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, tasks := range n.allocs {
		for _, l := range tasks {
			n.register(nil, l.registrations)
		}
	}
}

// Results implements [Provider].
func (n *Native) Results(allocID string) (results []model.CheckResult) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, l := range n.allocs[allocID] {
		for c := range maps.Values(l.checks) {
			results = append(results, *c.result.Load())
		}
	}
	slices.SortFunc(results, func(a, b model.CheckResult) int { return cmp.Compare(a.ID, b.ID) })
	return results
}

// resolve turns a workload's native services into registrations and checks.
func resolve(w *Workload) (l listed, _ error) {
	for _, service := range w.Services {
		if service.Provider != model.ProviderNomad {
			continue
		}
		if l.registrations == nil {
			l = listed{map[string]*model.ServiceRegistration{}, map[string]*check{}}
		}
		registration, err := newRegistration(w, service)
		if err != nil {
			return l, fmt.Errorf("service %q: %w", service.Name, err)
		}
		l.registrations[registration.ID] = registration
		for i, spec := range service.Checks {
			c, err := newCheck(w, service, registration, i)
			if err != nil {
				return l, fmt.Errorf("check %q of service %q: %w", spec.Name, service.Name, err)
			}
			l.checks[c.result.Load().ID] = c
		}
	}
	return l, nil
}

func newRegistration(w *Workload, service *model.Service) (*model.ServiceRegistration, error) {
	host, port, err := w.Endpoint(service.Address, service.AddressMode, service.PortLabel)
	if err != nil {
		return nil, err
	}
	tags := service.Tags
	if w.Alloc.Canary() && len(service.CanaryTags) > 0 {
		tags = service.CanaryTags
	}
	name := w.Env.Expand(service.Name)
	datacenter, _ := w.Env.Lookup("node.datacenter")
	return &model.ServiceRegistration{
		ID:          serviceID(w.Alloc, w.Task, name, service.PortLabel),
		ServiceName: name, Namespace: w.Alloc.Namespace, NodeID: w.Alloc.NodeID, Datacenter: datacenter,
		JobID: w.Alloc.JobID, AllocID: w.Alloc.ID, Tags: w.Env.ExpandAll(tags), Address: host, Port: port,
	}, nil
}

// serviceID names one instance of a service. task is empty for a service of the group.
func serviceID(alloc *model.Allocation, task, name, portLabel string) string {
	return strings.Join([]string{"_nomad-task", alloc.ID, cmp.Or(task, "group-"+alloc.TaskGroup), name, portLabel}, "-")
}
