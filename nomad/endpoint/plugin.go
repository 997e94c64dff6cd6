package endpoint

import (
	"iter"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/nomad/csi"
	"github.com/caravan-scheduler/nomad/nomad/state"
)

func (s *Server) pluginRoutes() {
	query(s, "GET /v1/plugins", acl.ListPlugins, listPlugins, httpapi.Params("type"))
	query(s, "GET /v1/plugin/csi/{plugin}", acl.ReadPlugin, readPlugin)
}

// checkStorageType refuses a list of another type than the only one there is.
func checkStorageType(r *request) error {
	if kind := r.Param("type"); kind != "" && kind != model.VolumeCSI {
		return httpapi.BadRequest("the only type is %q, not %.60q", model.VolumeCSI, kind)
	}
	return nil
}

// pluginIDs returns the plugins that any node runs, in order.
func pluginIDs(tx state.ReadTx) []string {
	infos := map[string]*model.CSIInfo{}
	for node := range state.NodesWithPlugins(tx) {
		maps.Copy(infos, node.CSIControllerPlugins)
		maps.Copy(infos, node.CSINodePlugins)
	}
	return slices.Sorted(maps.Keys(infos))
}

func pluginHits(tx state.ReadTx, _, _ string) iter.Seq[hit] {
	var hits []hit
	for _, id := range pluginIDs(tx) {
		hits = append(hits, hit{id: id, name: id})
	}
	return slices.Values(hits)
}

// describePlugin gathers what the nodes say of a plugin. If none runs it, it has no instances.
func describePlugin(tx state.ReadTx, id string) *model.CSIPlugin {
	p := &model.CSIPlugin{Controllers: map[string]*model.CSIInfo{}, Nodes: map[string]*model.CSIInfo{}}
	p.ID = id
	add := func(to map[string]*model.CSIInfo, node *model.Node, reported *model.CSIInfo) (healthy int) {
		info := model.Value(reported)
		to[node.ID] = &info
		p.ModifyIndex = max(p.ModifyIndex, node.ModifyIndex)
		p.ControllerRequired = p.ControllerRequired || info.RequiresControllerPlugin
		if info.Provider != "" {
			p.Provider, p.Version = info.Provider, info.ProviderVersion
		}
		if node.Status != model.NodeReady {
			info.Healthy, info.HealthDescription = false, "Its node is "+string(node.Status)
		}
		if csi.Works(node, reported) {
			return 1
		}
		return 0
	}
	for node := range state.NodesWithPlugin(tx, model.CSIController, id) {
		p.ControllersHealthy += add(p.Controllers, node, node.CSIControllerPlugins[id])
	}
	for node := range state.NodesWithPlugin(tx, model.CSINode, id) {
		p.NodesHealthy += add(p.Nodes, node, node.CSINodePlugins[id])
	}
	p.ControllersExpected, p.NodesExpected = len(p.Controllers), len(p.Nodes)
	return p
}

func listPlugins(r *request, tx state.ReadTx) (*page, error) {
	if err := checkStorageType(r); err != nil {
		return nil, err
	}
	r.Index = state.Nodes.Index(tx)
	var plugins []*model.CSIPluginListStub
	for _, id := range pluginIDs(tx) {
		plugins = append(plugins, &describePlugin(tx, id).CSIPluginListStub)
	}
	return httpapi.List(r, httpapi.Listing[*model.CSIPluginListStub]{
		Key: func(p *model.CSIPluginListStub) httpapi.Key { return httpapi.Key{ID: p.ID} },
	}, slices.Values(plugins))
}

func readPlugin(r *request, tx state.ReadTx) (*model.CSIPlugin, error) {
	r.Index = state.Nodes.Index(tx)
	p := describePlugin(tx, r.PathValue("plugin"))
	if p.ControllersExpected+p.NodesExpected == 0 {
		return nil, httpapi.NotFound("plugin")
	}
	var ids []string
	for _, info := range slices.Concat(slices.Collect(maps.Values(p.Controllers)), slices.Collect(maps.Values(p.Nodes))) {
		ids = append(ids, info.AllocID)
	}
	p.Allocations = readableAllocs(r, tx, ids)
	return p, nil
}

// readableAllocs returns those of the allocations that the caller may read, each once.
func readableAllocs(r *request, tx state.ReadTx, ids []string) []*model.AllocListStub {
	stubs := []*model.AllocListStub{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		if a := state.Allocs.Get(tx, id); a != nil && r.ACL.AllowsJob(a.Job, acl.ReadJob) {
			stubs = append(stubs, a.Stub())
			r.Index = max(r.Index, a.ModifyIndex)
		}
	}
	return stubs
}
