package jobspec

import (
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// volumeFile is a volume as its file has it, with sizes as text and topologies one block deeper.
type volumeFile struct {
	ID           string                 `hcl:"id,optional"`
	Namespace    string                 `hcl:"namespace,optional"`
	Name         string                 `hcl:"name,optional"`
	Type         string                 `hcl:"type,optional"`
	PluginID     string                 `hcl:"plugin_id,optional"`
	ExternalID   string                 `hcl:"external_id,optional"`
	SnapshotID   string                 `hcl:"snapshot_id,optional"`
	CloneID      string                 `hcl:"clone_id,optional"`
	CapacityMin  string                 `hcl:"capacity_min,optional"`
	CapacityMax  string                 `hcl:"capacity_max,optional"`
	Capabilities []*model.CSICapability `hcl:"capability,block"`
	MountOptions *model.CSIMountOptions `hcl:"mount_options,block"`
	Topology     *struct {
		Required  []topologyList `hcl:"required,block"`
		Preferred []topologyList `hcl:"preferred,block"`
	} `hcl:"topology_request,block"`
	Secrets    map[string]string `hcl:"secrets,block"`
	Parameters map[string]string `hcl:"parameters,block"`
	Context    map[string]string `hcl:"context,block"`
}

type topologyList struct {
	Topologies []*model.CSITopology `hcl:"topology,block"`
}

func flattenTopologies(lists []topologyList) (all []*model.CSITopology) {
	for _, list := range lists {
		all = append(all, list.Topologies...)
	}
	return all
}

// ParseVolume reads the file of a CSI volume, in HCL or JSON.
func ParseVolume(name string, text []byte) (*model.CSIVolume, error) {
	var f volumeFile
	if err := hclfile.Decode(name, text, &f); err != nil {
		return nil, err
	}
	if f.Type != model.VolumeCSI {
		return nil, fmt.Errorf(`%s: type must be "csi", not %q; a host volume is declared in its client's configuration`, name, f.Type)
	}
	least, leastErr := parseCapacity("capacity_min", f.CapacityMin)
	most, mostErr := parseCapacity("capacity_max", f.CapacityMax)
	if err := errors.Join(leastErr, mostErr); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	v := &model.CSIVolume{
		ID: f.ID, Namespace: f.Namespace, Name: f.Name, PluginID: f.PluginID, ExternalID: f.ExternalID,
		SnapshotID: f.SnapshotID, CloneID: f.CloneID, RequestedCapacityMin: least, RequestedCapacityMax: most,
		RequestedCapabilities: f.Capabilities, MountOptions: f.MountOptions,
		Secrets: f.Secrets, Parameters: f.Parameters, Context: f.Context,
	}
	if f.Topology != nil {
		v.RequestedTopologies = &model.CSITopologyRequest{Required: flattenTopologies(f.Topology.Required), Preferred: flattenTopologies(f.Topology.Preferred)}
	}
	if v.ID == "" {
		return nil, fmt.Errorf("%s: id is missing", name)
	}
	return v, nil
}

func parseCapacity(key, text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64 {
		return 0, fmt.Errorf(`%s must be a size such as "10GiB" or "500MB", not %q`, key, text)
	}
	return int64(bytes), nil
}
