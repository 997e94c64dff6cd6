// Package services announces the services of running allocations, and checks their health.
//
// Invariant: a service is listed only while the task or group behind it is meant to run.
package services

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Provider is one kind of service discovery. Its methods are called under an allocation's
// lock, so they neither block nor call the workload's functions themselves.
type Provider interface {
	// Set makes the workload's services of this provider the only ones that it has.
	Set(w *Workload) error
	// Results returns the latest result of each of an allocation's checks.
	Results(allocID string) []model.CheckResult
}

// Workload is a task, or a whole group, that may have services.
type Workload struct {
	Alloc *model.Allocation
	// Task is empty for the group's own services.
	Task     string
	Services []*model.Service
	// Env expands the services' texts. It is nil if there are none.
	Env *taskenv.Env
	// Address is that of the allocation's network namespace, if it has one.
	Address string
	// Handle is the task's current run.
	Handle driver.Handle

	// Changed is called when a check's status has changed.
	Changed func()
	// Restart restarts the workload's tasks, or the one that is named, for a check that keeps failing.
	Restart func(task, reason string)
	// ConsulToken returns the token of a service that has an identity, and another for one that Consul has rejected.
	ConsulToken func(ctx context.Context, service, rejected string) (string, error)
	// Exec runs a script check, whose arguments it expands, inside a task.
	Exec func(ctx context.Context, task string, args []string, output io.Writer) (code int, err error)
}

// Endpoint works out where a service or check is reached. address, if set, is the job's own choice.
func (w *Workload) Endpoint(address, mode, label string) (host string, port int, err error) {
	label = w.Env.Expand(label)
	number, _ := strconv.Atoi(label) // zero for a label that is a name
	var mapping model.PortMapping
	for _, m := range w.Alloc.AllocatedResources.Shared.Ports {
		if m.Label == label && (m.Task == "" || m.Task == w.Task) {
			mapping = m
		}
	}
	if label != "" && number == 0 && mapping.Label == "" && w.Handle.Ports[label] == 0 {
		return "", 0, fmt.Errorf("the allocation has no port %q", label)
	}

	switch auto := mode == "" || mode == "auto"; {
	case address != "":
		return w.Env.Expand(address), cmp.Or(mapping.Value, number), nil
	case mode == "alloc":
		host, port = w.Address, cmp.Or(taskenv.InnerPort(mapping), number)
	case mode == "driver", auto && w.Handle.Advertise:
		host, port = cmp.Or(w.Handle.IP, w.Address), cmp.Or(w.Handle.Ports[label], taskenv.InnerPort(mapping), number)
	default:
		nodeIP, _ := w.Env.Lookup("attr.unique.network.ip-address")
		return cmp.Or(mapping.HostIP, nodeIP), cmp.Or(mapping.Value, number), nil
	}
	if host == "" {
		return "", 0, fmt.Errorf("address_mode %q needs an address of the task's own, and it is on the host's network", mode)
	}
	return host, port, nil
}

// byWorkload holds what a provider has for each workload, by allocation and then by task.
type byWorkload[T any] map[string]map[string]*T

// set replaces a workload's entry, or drops it if it is empty.
func (m byWorkload[T]) set(w *Workload, entry *T, empty bool) {
	switch tasks := m[w.Alloc.ID]; {
	case empty:
		delete(tasks, w.Task)
		if len(tasks) == 0 {
			delete(m, w.Alloc.ID)
		}
	case tasks == nil:
		m[w.Alloc.ID] = map[string]*T{w.Task: entry}
	default:
		tasks[w.Task] = entry
	}
}
