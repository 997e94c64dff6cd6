package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/internal/pace"
)

// consulWait bounds a blocking query. Consul adds up to a sixteenth to it.
const consulWait = time.Minute

func (p *pass) consulFuncs() template.FuncMap {
	return template.FuncMap{
		"key": p.key, "keyExists": p.keyExists, "keyOrDefault": p.keyOrDefault,
		"tree": p.tree, "ls": p.ls, "safeTree": safely(p.tree), "safeLs": safely(p.ls), "byKey": byKey, "explode": explode,
		"service": p.consulService, "services": p.consulServices, "byMeta": byMeta,
		"node": p.consulNode, "nodes": p.consulNodes, "datacenters": p.datacenters,
	}
}

// fromConsul follows one blocking query. Its target is "name[@datacenter][~near]".
func fromConsul[T any](p *pass, kind, noun, target string, query func(c *api.Client, name string, q *api.QueryOptions) (T, *api.QueryMeta, error)) (T, error) {
	client := p.set.Consul
	if client == nil {
		return *new(T), errors.New("it needs Consul, and this node's configuration has no consul address")
	}
	name, options := target, api.QueryOptions{Namespace: p.set.ConsulNamespace, WaitTime: consulWait}
	if kind == kindServices {
		name, options.Near, _ = strings.Cut(name, "~")
	}
	name, options.Datacenter, _ = strings.Cut(name, "@")
	return outside(p, kind, "", fmt.Sprintf("Consul %s %q", noun, target), func(ctx context.Context) (T, error) {
		ctx, cancel := context.WithTimeout(ctx, consulWait+consulWait/16+client.Timeout)
		defer cancel()
		value, meta, err := query(client.Client, name, options.WithContext(ctx))
		// A Consul that has been restored counts anew, and would not wake a query that is ahead of it.
		if err != nil || meta.LastIndex < options.WaitIndex {
			options.WaitIndex = 0
		} else {
			options.WaitIndex = max(meta.LastIndex, 1)
		}
		return value, err
	})
}

func (p *pass) lookUp(path string) (*api.KVPair, error) {
	if strings.Trim(path, "/") == "" {
		return nil, errors.New("the key's name is empty")
	}
	return fromConsul(p, kindVariable, "key", strings.TrimPrefix(path, "/"), func(c *api.Client, name string, q *api.QueryOptions) (*api.KVPair, *api.QueryMeta, error) {
		return c.KV().Get(name, q)
	})
}

func (p *pass) key(path string) (string, error) {
	pair, err := p.lookUp(path)
	if pair == nil {
		return "", cmp.Or(err, error(missingError(fmt.Sprintf("Consul key %q", path))))
	}
	return string(pair.Value), err
}

func (p *pass) keyExists(path string) (bool, error) {
	pair, err := p.lookUp(path)
	return pair != nil, err
}

func (p *pass) keyOrDefault(path, otherwise string) (string, error) {
	pair, err := p.lookUp(path)
	if pair == nil || len(pair.Value) == 0 {
		return otherwise, err
	}
	return string(pair.Value), err
}

// keyPair is what tree and ls yield. Its Key is its Path less the prefix that was asked for.
type keyPair struct {
	Path, Key, Value, Session                  string
	CreateIndex, ModifyIndex, LockIndex, Flags uint64
}

func (p *pass) tree(prefix string) ([]keyPair, error) {
	return fromConsul(p, kindVariable, "keys below", prefix, func(c *api.Client, name string, q *api.QueryOptions) (list []keyPair, _ *api.QueryMeta, _ error) {
		folder := strings.TrimPrefix(strings.Trim(name, "/")+"/", "/")
		pairs, meta, err := c.KV().List(folder, q)
		for _, kv := range pairs {
			if !strings.HasSuffix(kv.Key, "/") {
				list = append(list, keyPair{kv.Key, strings.TrimPrefix(kv.Key, folder), string(kv.Value), kv.Session, kv.CreateIndex, kv.ModifyIndex, kv.LockIndex, kv.Flags})
			}
		}
		return list, meta, err
	})
}

func (p *pass) ls(prefix string) ([]keyPair, error) {
	list, err := p.tree(prefix)
	return slices.DeleteFunc(slices.Clone(list), func(kv keyPair) bool { return strings.Contains(kv.Key, "/") }), err
}

// safely keeps the file as it is while a list is empty.
func safely(list func(string) ([]keyPair, error)) func(string) ([]keyPair, error) {
	return func(prefix string) ([]keyPair, error) {
		pairs, err := list(prefix)
		if err == nil && len(pairs) == 0 {
			err = missingError(fmt.Sprintf("a Consul key below %q", prefix))
		}
		return pairs, err
	}
}

// byKey groups keys by their first folder.
func byKey(pairs []keyPair) map[string]map[string]keyPair {
	folders := map[string]map[string]keyPair{}
	for _, kv := range pairs {
		folder, rest, nested := strings.Cut(kv.Key, "/")
		if !nested {
			continue
		}
		if folders[folder] == nil {
			folders[folder] = map[string]keyPair{}
		}
		kv.Key = rest
		folders[folder][rest] = kv
	}
	return folders
}

// explode turns keys into nested maps.
func explode(pairs []keyPair) (map[string]any, error) {
	root := map[string]any{}
	for _, kv := range pairs { // in order, so a key comes before those below it
		parts, at := strings.Split(kv.Key, "/"), root
		for _, part := range parts[:len(parts)-1] {
			if at[part] == nil {
				at[part] = map[string]any{}
			}
			var isFolder bool
			if at, isFolder = at[part].(map[string]any); !isFolder {
				return nil, fmt.Errorf("%q in %q is both a key and a folder", part, kv.Path)
			}
		}
		at[parts[len(parts)-1]] = kv.Value
	}
	return root, nil
}

// consulInstance is what service yields.
type consulInstance struct {
	Node, NodeID, NodeAddress     string
	NodeTaggedAddresses, NodeMeta map[string]string
	ID, Name, Address, Status     string
	Port                          int
	Tags                          []string
	ServiceMeta                   map[string]string
	ServiceTaggedAddresses        map[string]api.ServiceAddress
	Checks                        api.HealthChecks
	Weights                       api.AgentWeights
}

// consulService takes "[tag.]name[@datacenter][~near][|status,...]". The statuses may also follow as an argument.
func (p *pass) consulService(arguments ...string) ([]*consulInstance, error) {
	target, filter, _ := strings.Cut(strings.Join(arguments, "|"), "|")
	statuses := strings.FieldsFunc(cmp.Or(filter, api.HealthPassing), func(r rune) bool { return strings.ContainsRune(", |", r) })
	for _, status := range statuses {
		if !slices.Contains([]string{api.HealthAny, api.HealthPassing, api.HealthWarning, api.HealthCritical, api.HealthMaint}, status) {
			return nil, fmt.Errorf("%q is not any, passing, warning, critical or maintenance", status)
		}
	}
	if target == "" {
		return nil, errors.New("the service's name is empty")
	}
	all, err := fromConsul(p, kindServices, "service", target, queryInstances)
	return slices.DeleteFunc(append([]*consulInstance{}, all...), func(i *consulInstance) bool {
		return !slices.Contains(statuses, i.Status) && !slices.Contains(statuses, api.HealthAny)
	}), err
}

func queryInstances(c *api.Client, name string, q *api.QueryOptions) (list []*consulInstance, _ *api.QueryMeta, _ error) {
	var tag string
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		tag, name = name[:dot], name[dot+1:]
	}
	entries, meta, err := c.Health().Service(name, tag, false, q)
	for _, e := range entries {
		n, s := e.Node, e.Service
		list = append(list, &consulInstance{
			n.Node, n.ID, n.Address, n.TaggedAddresses, n.Meta, s.ID, s.Service, cmp.Or(s.Address, n.Address), e.Checks.AggregatedStatus(),
			s.Port, slices.Sorted(slices.Values(s.Tags)), s.Meta, s.TaggedAddresses, e.Checks, s.Weights,
		})
	}
	if q.Near == "" {
		slices.SortFunc(list, func(a, b *consulInstance) int { return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.ID, b.ID)) })
	}
	return list, meta, err
}

// byMeta groups instances by the values of some meta keys. A key that ends in "|int" sorts as a number.
func byMeta(keys string, instances []*consulInstance) (map[string][]*consulInstance, error) {
	groups := map[string][]*consulInstance{}
	for _, instance := range instances {
		var values []string
		for key := range strings.SplitSeq(keys, ",") {
			key, numeric := strings.CutSuffix(key, "|int")
			value := instance.ServiceMeta[key]
			if numeric {
				number, err := parseInt(cmp.Or(value, "0"))
				if err != nil {
					return nil, fmt.Errorf("meta %q: %w", key, err)
				}
				value = fmt.Sprintf("%05d", number)
			}
			values = append(values, cmp.Or(value, "_no_"+key+"_"))
		}
		group := strings.Join(values, "_")
		groups[group] = append(groups[group], instance)
	}
	return groups, nil
}

func (p *pass) consulServices(target ...string) ([]*serviceName, error) {
	return fromConsul(p, kindServices, "services", strings.Join(target, ""), func(c *api.Client, _ string, q *api.QueryOptions) (list []*serviceName, _ *api.QueryMeta, _ error) {
		tags, meta, err := c.Catalog().Services(q)
		for _, name := range slices.Sorted(maps.Keys(tags)) {
			list = append(list, &serviceName{name, slices.Sorted(slices.Values(tags[name]))})
		}
		return list, meta, err
	})
}

// nodeServices is what node yields.
type nodeServices struct {
	Node     *api.Node
	Services []*api.AgentService
}

// consulNode describes a node, by default the local one. It yields nothing for one that does not exist.
func (p *pass) consulNode(target ...string) (*nodeServices, error) {
	return fromConsul(p, kindServices, "node", strings.Join(target, ""), func(c *api.Client, name string, q *api.QueryOptions) (*nodeServices, *api.QueryMeta, error) {
		if name == "" {
			self, err := p.set.Consul.Fingerprint(q.Context())
			if err != nil {
				return nil, nil, err
			}
			name = self["unique.consul.name"]
		}
		node, meta, err := c.Catalog().Node(name, q)
		if node == nil {
			return nil, meta, err
		}
		services := slices.SortedFunc(maps.Values(node.Services), func(a, b *api.AgentService) int {
			return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.ID, b.ID))
		})
		return &nodeServices{node.Node, services}, meta, err
	})
}

func (p *pass) consulNodes(target ...string) ([]*api.Node, error) {
	return fromConsul(p, kindServices, "nodes", strings.Join(target, ""), func(c *api.Client, _ string, q *api.QueryOptions) ([]*api.Node, *api.QueryMeta, error) {
		return c.Catalog().Nodes(q)
	})
}

func (p *pass) datacenters() ([]string, error) {
	return fromConsul(p, kindServices, "datacenters", "", func(c *api.Client, _ string, q *api.QueryOptions) (names []string, _ *api.QueryMeta, _ error) {
		if q.WaitIndex > 0 { // this route does not block
			pace.Sleep(q.Context(), consulWait)
		}
		_, err := c.Raw().Query("/v1/catalog/datacenters", &names, q)
		slices.Sort(names)
		return names, &api.QueryMeta{LastIndex: 1}, err
	})
}
