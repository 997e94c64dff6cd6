package template

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/nodeproto"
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
	value, err := p.inputs.read(p.ctx, kindServices, p.set.Namespace, name, func(ctx context.Context, q *nodeproto.TaskQuery) (any, uint64, error) {
		reply, err := nodeproto.ReadServices.Call(ctx, p.set.Servers, q)
		return model.Value(reply).Services, model.Value(reply).Index, err
	})
	registrations, _ := value.([]*model.ServiceRegistration)
	return registrations, err
}

// nomadService takes "[tag.]name", or a count, a key and that. The key picks the
// same few instances for as long as they last, and spreads different keys evenly.
func (p *pass) nomadService(args ...any) ([]*instance, error) {
	if len(args) != 1 && len(args) != 3 {
		return nil, errors.New(`it takes "[tag.]name", or a count, a key and "[tag.]name"`)
	}
	tag, name := "", fmt.Sprint(args[len(args)-1])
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

func (p *pass) nomadServices() ([]*serviceName, error) {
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

// variableMeta is what nomadVarList yields.
type variableMeta struct {
	Namespace, Path        string
	CreateTime, ModifyTime time.Time
}

func (m variableMeta) String() string { return m.Path }

func metaOf(v *nodeproto.Variable) variableMeta {
	return variableMeta{v.Namespace, v.Path, time.Unix(0, v.CreateTime).UTC(), time.Unix(0, v.ModifyTime).UTC()}
}

// items is what nomadVar yields.
type items map[string]item

// item prints as its value.
type item struct {
	Key, Value string
	variable   *nodeproto.Variable
}

func (i item) String() string               { return i.Value }
func (i item) MarshalJSON() ([]byte, error) { return json.Marshal(i.Value) }

func (all items) Keys() []string { return slices.Sorted(maps.Keys(all)) }

func (all items) Values() (values []item) {
	for _, key := range all.Keys() {
		values = append(values, all[key])
	}
	return values
}

func (all items) Tuples() (tuples []struct{ K, V string }) {
	for _, i := range all.Values() {
		tuples = append(tuples, struct{ K, V string }{i.Key, i.Value})
	}
	return tuples
}

func (all items) Metadata() variableMeta {
	for _, i := range all {
		return metaOf(i.variable)
	}
	return variableMeta{}
}

type variableWithItems struct {
	variableMeta
	Items items
}

func (all items) Parent() variableWithItems { return variableWithItems{all.Metadata(), all} }

// variables reads "path[@namespace]".
func (p *pass) variables(kind, path string, route nodeproto.Route[nodeproto.TaskQuery, nodeproto.VariablesReply]) ([]*nodeproto.Variable, error) {
	path, namespace, _ := strings.Cut(path, "@")
	value, err := p.inputs.read(p.ctx, kind, cmp.Or(namespace, p.set.Namespace), strings.TrimPrefix(path, "/"),
		func(ctx context.Context, q *nodeproto.TaskQuery) (any, uint64, error) {
			reply, err := route.Call(ctx, p.set.Servers, q)
			return model.Value(reply).Variables, model.Value(reply).Index, err
		})
	variables, _ := value.([]*nodeproto.Variable)
	return variables, err
}

func (p *pass) nomadVar(path string) (items, error) {
	found, err := p.variables(kindVariable, path, nodeproto.ReadVariable)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, missingError(fmt.Sprintf("variable %q", path))
	}
	all := items{}
	for key, value := range found[0].Items {
		all[key] = item{key, value, found[0]}
	}
	return all, nil
}

func (p *pass) nomadVarExists(path string) (bool, error) {
	found, err := p.variables(kindVariable, path, nodeproto.ReadVariable)
	return len(found) > 0, err
}

func (p *pass) nomadVarList(prefix ...string) (list []variableMeta, _ error) {
	found, err := p.variables(kindVariables, strings.Join(prefix, ""), nodeproto.ListVariables)
	for _, v := range found {
		list = append(list, metaOf(v))
	}
	slices.SortFunc(list, func(a, b variableMeta) int { return cmp.Compare(a.Path, b.Path) })
	return list, err
}

// nomadVarListSafe keeps the file as it is while the list is empty.
func (p *pass) nomadVarListSafe(prefix ...string) ([]variableMeta, error) {
	list, err := p.nomadVarList(prefix...)
	if err == nil && len(list) == 0 {
		err = missingError(fmt.Sprintf("a variable below %q", strings.Join(prefix, "")))
	}
	return list, err
}
