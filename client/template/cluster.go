package template

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/nodeproto"
)

// The kinds of input.
const (
	kindServices  = "services"
	kindVariable  = "variable"
	kindVariables = "variables"
)

// instance is what nomadService yields.
type instance struct {
	ID, Name, Node, Address    string
	Port                       int
	Datacenter, JobID, AllocID string
	Tags                       []string
}

// serviceName is what nomadServices yields.
type serviceName struct {
	Name string
	Tags []string
}

func (p *pass) services(name string) ([]*model.ServiceRegistration, error) {
	value, err := p.read(kindServices, p.set.Namespace, name, func(ctx context.Context, q *nodeproto.TaskQuery) (any, uint64, error) {
		reply, err := nodeproto.ReadServices.Call(ctx, p.set.Servers, q)
		return model.Value(reply).Services, model.Value(reply).Index, err
	})
	registrations, _ := value.([]*model.ServiceRegistration)
	return registrations, err
}

var errOtherNamespace = errors.New(`asking for the services of another namespace, with "?ns=", is a feature of Nomad that Caravan lacks`)

// nomadService takes "[tag.]name", or a count, a key and that. The key picks the
// same few instances for as long as they last, and spreads different keys evenly.
func (p *pass) nomadService(args ...any) ([]*instance, error) {
	if len(args) != 1 && len(args) != 3 {
		return nil, errors.New(`it takes "[tag.]name", or a count, a key and "[tag.]name"`)
	}
	tag, name := "", fmt.Sprint(args[len(args)-1])
	if strings.Contains(name, "?ns=") {
		return nil, errOtherNamespace
	}
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		tag, name = name[:dot], name[dot+1:]
	}
	if name == "" {
		return nil, errors.New("the service's name is empty")
	}
	registrations, err := p.services(name)
	instances := []*instance{}
	for _, r := range registrations {
		if tag == "" || slices.Contains(r.Tags, tag) {
			instances = append(instances, &instance{
				r.ID, r.ServiceName, r.NodeID, r.Address, r.Port, r.Datacenter, r.JobID, r.AllocID, slices.Sorted(slices.Values(r.Tags)),
			})
		}
	}
	if len(args) == 3 {
		count, ok := args[0].(int)
		if !ok || count < 0 {
			return nil, fmt.Errorf("the count %v is not a whole number", args[0])
		}
		rank := func(i *instance) string { return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, args[1], i.ID))) }
		slices.SortFunc(instances, func(a, b *instance) int { return cmp.Compare(rank(a), rank(b)) })
		instances = instances[:min(count, len(instances))]
	}
	slices.SortFunc(instances, func(a, b *instance) int { return cmp.Compare(a.ID, b.ID) })
	return instances, err
}

func (p *pass) nomadServices(query ...string) ([]*serviceName, error) {
	if strings.Join(query, "") != "" {
		return nil, errOtherNamespace
	}
	registrations, err := p.services("")
	tags := map[string][]string{}
	for _, r := range registrations {
		tags[r.ServiceName] = append(tags[r.ServiceName], r.Tags...)
	}
	names := []*serviceName{}
	for _, name := range slices.Sorted(maps.Keys(tags)) {
		slices.Sort(tags[name])
		names = append(names, &serviceName{name, slices.Compact(tags[name])})
	}
	return names, err
}

func byTag(list any) (map[string][]any, error) {
	grouped := map[string][]any{}
	add := func(item any, tags []string) {
		for _, tag := range tags {
			grouped[tag] = append(grouped[tag], item)
		}
	}
	switch list := list.(type) {
	case []*instance:
		for _, item := range list {
			add(item, item.Tags)
		}
	case []*consulInstance:
		for _, item := range list {
			add(item, item.Tags)
		}
	case []*serviceName:
		for _, item := range list {
			add(item, item.Tags)
		}
	default:
		return nil, fmt.Errorf("it takes a list of services, not %T", list)
	}
	return grouped, nil
}
