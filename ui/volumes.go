package ui

import (
	"cmp"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
)

func listVolumes(v *visit) (any, error) {
	return loadListing(v, rowsPerPage, v.inChosenNamespace().Volumes().Prefix(v.Param("q")).With("plugin_id", v.Param("plugin")))
}

type volumePage struct {
	table[*model.CSIClaim]
	Volume *model.CSIVolumeStatus
	// Troubled are the attachments whose last call to the controller failed.
	Troubled []*model.CSIAttachment
}

func showVolume(v *visit) (any, error) {
	key := parseJobKey(v.arg("volume"))
	volume, err := v.api.InNamespace(key.Namespace).Volume(key.ID).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	page := volumePage{Volume: volume, table: tableOfAll(v, volume.Claims, func(c *model.CSIClaim) string { return c.JobID + " " + c.NodeName })}
	for _, attachment := range volume.Attachments {
		if attachment.Error != "" && len(page.Troubled) < shownFailures {
			page.Troubled = append(page.Troubled, attachment)
		}
	}
	return page, nil
}

func listPlugins(v *visit) (any, error) {
	return loadListing(v, rowsPerPage, v.api.Plugins().Prefix(v.Param("q")))
}

type pluginPage struct {
	table[pluginInstance]
	Plugin *model.CSIPlugin
}

// pluginInstance is a plugin on one node, in the Role of a controller or of a node plugin.
type pluginInstance struct {
	Role, NodeID, NodeName string
	*model.CSIInfo
}

func showPlugin(v *visit) (any, error) {
	plugin, err := v.api.Plugin(v.arg("plugin")).Get(v.ctx)
	if err != nil {
		return nil, err
	}
	nodeNames := map[string]string{}
	for _, alloc := range plugin.Allocations {
		nodeNames[alloc.NodeID] = alloc.NodeName
	}
	var instances []pluginInstance
	for role, byNode := range map[string]map[string]*model.CSIInfo{model.CSIController: plugin.Controllers, model.CSINode: plugin.Nodes} {
		for id, info := range byNode {
			instances = append(instances, pluginInstance{role, id, cmp.Or(nodeNames[id], id), info})
		}
	}
	wellness := map[bool]int{true: 1} // the unhealthy come first
	slices.SortFunc(instances, func(a, b pluginInstance) int {
		return cmp.Or(wellness[a.Healthy]-wellness[b.Healthy], cmp.Compare(a.Role, b.Role), cmp.Compare(a.NodeName, b.NodeName), cmp.Compare(a.NodeID, b.NodeID))
	})
	return pluginPage{tableOfAll(v, instances, func(i pluginInstance) string { return i.Role + " " + i.NodeName }), plugin}, nil
}

// PluginLink leads to a CSI plugin.
func (v *visit) PluginLink(id string) string { return v.links.under("plugins", id, nil) }
