package ui

import (
	"cmp"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
)

// instancesPerPage is small, since the checks of each are asked of its node.
const instancesPerPage = 20

type serviceRow struct {
	Namespace string
	*model.ServiceStub
}

func listServices(v *visit) (any, error) {
	lists, err := v.inChosenNamespace().Services().Get(v.ctx)
	var rows []serviceRow
	for _, list := range lists {
		for _, service := range list.Services {
			rows = append(rows, serviceRow{list.Namespace, service})
		}
	}
	return tableOfAll(v, rows, func(s serviceRow) string { return s.ServiceName + " " + s.Namespace + " " + strings.Join(s.Tags, " ") }), err
}

// serviceInstances is a page of the instances of one service, or of one job's.
type serviceInstances struct {
	listing[*model.ServiceRegistration]
	// checks has the results of each allocation's. It lacks those whose node did not answer.
	checks map[string]map[string]*model.CheckResult
}

func loadInstances(v *visit, query api.Query[[]*model.ServiceRegistration]) (s serviceInstances, err error) {
	if s.listing, err = loadListing(v, instancesPerPage, query); err != nil {
		return s, err
	}
	ctx, cancel := v.briefly()
	defer cancel()
	var wg sync.WaitGroup
	results := make([]map[string]*model.CheckResult, len(s.Rows))
	failures := make([]error, len(s.Rows))
	for i, instance := range s.Rows {
		wg.Go(func() { results[i], failures[i] = v.api.AllocChecks(instance.AllocID).Get(ctx) })
	}
	wg.Wait()
	s.checks = map[string]map[string]*model.CheckResult{}
	for i, instance := range s.Rows {
		if failures[i] == nil {
			s.checks[instance.AllocID] = results[i]
		}
	}
	return s, nil
}

func (serviceInstances) Address(instance *model.ServiceRegistration) string {
	return net.JoinHostPort(instance.Address, strconv.Itoa(instance.Port))
}

// serviceHealth sums up an instance's checks by the worst, and says what that one found.
type serviceHealth struct{ Standing, Detail string }

func (s serviceInstances) Health(instance *model.ServiceRegistration) serviceHealth {
	checks, answered := s.checks[instance.AllocID]
	if !answered {
		return serviceHealth{"unknown", "Its client did not give the results of its checks."}
	}
	health := serviceHealth{Standing: "no checks"}
	for _, id := range slices.Sorted(maps.Keys(checks)) {
		switch check := checks[id]; {
		case check.Service != instance.ServiceName:
		case check.Status == model.CheckFailure:
			return serviceHealth{"unhealthy", check.Check + ": " + check.Output}
		case check.Status == model.CheckPending:
			health.Standing = "pending"
		case health.Standing != "pending":
			health.Standing = "healthy"
		}
	}
	return health
}

type servicePage struct {
	serviceInstances
	Name, Namespace string
}

func showService(v *visit) (_ any, err error) {
	key := parseJobKey(v.arg("service"))
	page := servicePage{Name: key.ID, Namespace: key.Namespace}
	page.serviceInstances, err = loadInstances(v, v.api.InNamespace(key.Namespace).Service(key.ID))
	if err == nil && len(page.Rows) == 0 && page.Start == "" {
		err = refusal(http.StatusNotFound, "No instance of service %q is registered.", key.ID)
	}
	return page, err
}

// HasServices reports whether the job registers any, here or in Consul.
func (h jobHead) HasServices() bool { return len(h.declaredServices()) > 0 }

func (h jobHead) declaredServices() (services []*model.Service) {
	for _, group := range h.Job.TaskGroups {
		services = append(services, group.Services...)
		for _, task := range group.Tasks {
			services = append(services, task.Services...)
		}
	}
	return services
}

type jobServicesPage struct {
	jobHead
	Instances serviceInstances
	// InConsul names the services whose instances only Consul knows.
	InConsul []string
}

func showJobServices(v *visit) (any, error) {
	head, err := loadJob(v, "services")
	if err != nil {
		return nil, err
	}
	if region := model.Value(head.Remote()).Region; region != "" {
		return nil, moved(v.With("region", region))
	}
	page := jobServicesPage{jobHead: head}
	for _, service := range head.declaredServices() {
		if cmp.Or(service.Provider, model.ProviderConsul) == model.ProviderConsul {
			page.InConsul = append(page.InConsul, service.Name)
		}
	}
	page.Instances, err = loadInstances(v, api.NewQuery[[]*model.ServiceRegistration](v.api, api.V1("job", head.Job.ID, "services")))
	return page, err
}
