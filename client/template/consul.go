package template

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"text/template"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/internal/outside/consul"
)

func (p *pass) consulFuncs() template.FuncMap {
	return template.FuncMap{
		"key": p.key, "keyExists": p.keyExists, "keyOrDefault": p.keyOrDefault,
		"tree": p.tree, "ls": p.ls, "safeTree": safely(p.tree), "safeLs": safely(p.ls), "byKey": byKey, "explode": explode,
		"service": p.consulService, "services": p.consulServices, "byMeta": byMeta,
		"connect": p.connect, "caLeaf": p.caLeaf, "caRoots": p.caRoots,
		"node": p.consulNode, "nodes": p.consulNodes, "datacenters": p.datacenters,
	}
}

// fromConsul follows one query, which the node's tasks share. Its target is
// "name[?ns=...&partition=...&peer=...][@datacenter][~near]". JSON must keep a T whole,
// so the value of a key, which need not be text, stays in bytes.
func fromConsul[T any](p *pass, kind, noun, target string, query func(c *consul.Client, name string, q *api.QueryOptions) (T, *api.QueryMeta, error)) (none T, _ error) {
	client := p.set.Consul
	if client == nil {
		return none, errors.New("it needs Consul, and this node's configuration has no consul address")
	}
	name, options := target, api.QueryOptions{Namespace: p.set.ConsulNamespace, Token: p.set.ConsulToken}
	if kind == kindServices {
		name, options.Near, _ = strings.Cut(name, "~")
	}
	name, options.Datacenter, _ = strings.Cut(name, "@")
	name, parameters, _ := strings.Cut(name, "?")
	if err := setParameters(&options, parameters); err != nil {
		return none, err
	}
	title := fmt.Sprintf("Consul %s %q", noun, target)
	follower := client.Follow(consul.Query{
		// Only tasks with the same token may share a result.
		Key: fmt.Sprintf("%s in %q as %q", title, options.Namespace, options.Token), Options: options,
		Run: func(q *api.QueryOptions) (any, *api.QueryMeta, error) { return query(client, name, q) },
	})
	return outside(p, kind, "", title, func(ctx context.Context) (value T, _ error) {
		err := follower.Next(ctx, &value)
		return value, err
	})
}

func setParameters(options *api.QueryOptions, query string) error {
	parameters, err := url.ParseQuery(query)
	if err != nil {
		return err
	}
	fields := map[string]*string{"ns": &options.Namespace, "partition": &options.Partition, "peer": &options.Peer, "sameness-group": &options.SamenessGroup}
	for name := range parameters {
		if fields[name] == nil {
			return fmt.Errorf(`what follows "?" takes ns, partition, peer and sameness-group, not %q`, name)
		}
		*fields[name] = parameters.Get(name)
	}
	return nil
}

func (p *pass) lookUp(path string) (*api.KVPair, error) {
	if strings.Trim(path, "/") == "" {
		return nil, errors.New("the key's name is empty")
	}
	return fromConsul(p, kindVariable, "key", strings.TrimPrefix(path, "/"), func(c *consul.Client, name string, q *api.QueryOptions) (*api.KVPair, *api.QueryMeta, error) {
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

func (p *pass) tree(prefix string) (list []keyPair, _ error) {
	type listing struct {
		Folder string
		Pairs  api.KVPairs
	}
	found, err := fromConsul(p, kindVariable, "keys below", prefix, func(c *consul.Client, name string, q *api.QueryOptions) (listing, *api.QueryMeta, error) {
		folder := strings.TrimPrefix(strings.Trim(name, "/")+"/", "/")
		pairs, meta, err := c.KV().List(folder, q)
		return listing{folder, pairs}, meta, err
	})
	for _, kv := range found.Pairs {
		if !strings.HasSuffix(kv.Key, "/") {
			list = append(list, keyPair{kv.Key, strings.TrimPrefix(kv.Key, found.Folder), string(kv.Value), kv.Session, kv.CreateIndex, kv.ModifyIndex, kv.LockIndex, kv.Flags})
		}
	}
	return list, err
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
			at, isFolder = at[part].(map[string]any)
			if !isFolder {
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
	return p.instances("service", (*api.Health).Service, arguments)
}

// instanceQuery is one of Consul's two lists of a service's instances.
type instanceQuery func(h *api.Health, name, tag string, passingOnly bool, q *api.QueryOptions) ([]*api.ServiceEntry, *api.QueryMeta, error)

func (p *pass) instances(noun string, query instanceQuery, arguments []string) ([]*consulInstance, error) {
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
	all, err := fromConsul(p, kindServices, noun, target, query.run)
	return slices.DeleteFunc(append([]*consulInstance{}, all...), func(i *consulInstance) bool {
		return !slices.Contains(statuses, i.Status) && !slices.Contains(statuses, api.HealthAny)
	}), err
}

func (query instanceQuery) run(c *consul.Client, name string, q *api.QueryOptions) (list []*consulInstance, _ *api.QueryMeta, _ error) {
	var tag string
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		tag, name = name[:dot], name[dot+1:]
	}
	entries, meta, err := query(c.Health(), name, tag, false, q)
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
	return fromConsul(p, kindServices, "services", strings.Join(target, ""), func(c *consul.Client, _ string, q *api.QueryOptions) (list []*serviceName, _ *api.QueryMeta, _ error) {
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
	return fromConsul(p, kindServices, "node", strings.Join(target, ""), func(c *consul.Client, name string, q *api.QueryOptions) (*nodeServices, *api.QueryMeta, error) {
		if name == "" {
			self, err := c.Fingerprint(q.Context())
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
	return fromConsul(p, kindServices, "nodes", strings.Join(target, ""), func(c *consul.Client, _ string, q *api.QueryOptions) ([]*api.Node, *api.QueryMeta, error) {
		return c.Catalog().Nodes(q)
	})
}

// datacenters takes true to leave out those that do not answer or have no leader.
func (p *pass) datacenters(onlyReachable ...bool) ([]string, error) {
	if len(onlyReachable) > 1 {
		return nil, errors.New("it takes at most one argument")
	}
	probe, noun := slices.Contains(onlyReachable, true), "datacenters"
	if probe {
		noun = "reachable datacenters"
	}
	return fromConsul(p, kindServices, noun, "", func(c *consul.Client, _ string, q *api.QueryOptions) (names []string, _ *api.QueryMeta, _ error) {
		_, err := c.Raw().Query("/v1/catalog/datacenters", &names, q)
		slices.Sort(names)
		names = slices.DeleteFunc(names, func(name string) bool { return probe && !reachable(q.Context(), c, name) })
		return names, new(api.QueryMeta), cmp.Or(err, q.Context().Err()) // this route does not block
	})
}

func reachable(ctx context.Context, c *consul.Client, datacenter string) bool {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	_, _, err := c.Catalog().Services((&api.QueryOptions{Datacenter: datacenter}).WithContext(ctx)) // only a leader answers this
	return err == nil
}
