package jobspec

import (
	"path"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// maxVolumeMapBytes bounds each of a volume's maps. The specification allows 4 KiB unless a
// plugin says otherwise, and some take a whole certificate chain as a secret.
const maxVolumeMapBytes = 64 << 10

func (r *report) csiCapability(c model.CSICapability) {
	oneOf(r, "access_mode", c.AccessMode, model.SingleNodeReaderOnly, model.SingleNodeWriter,
		model.MultiNodeReaderOnly, model.MultiNodeSingleWriter, model.MultiNodeMultiWriter)
	oneOf(r, "attachment_mode", c.AttachmentMode, model.AttachFileSystem, model.AttachBlockDevice)
}

// csiRequest checks what a group's volume block says for, or against, its type.
func (r *report) csiRequest(job *model.Job, g *model.TaskGroup, v *model.VolumeRequest) {
	if !v.IsCSI() {
		r.hostVolumeModes(v)
		return
	}
	use := v.Use()
	r.csiCapability(use.CSICapability)
	r.require(v.MountOptions == nil || v.AttachmentMode != model.AttachBlockDevice, "a block device takes no mount_options")
	r.require(!v.PerAlloc || !job.Type.PerNode(), "the members of a system or sysbatch job all have index 0, so per_alloc cannot be used")
	r.require(!slices.ContainsFunc(g.CSIVolumes(), func(other *model.VolumeRequest) bool {
		return other.Name < v.Name && other.SourceFor(0) == v.SourceFor(0)
	}), "another volume block of the group has the same source; mount that one twice instead")
	if v.PerAlloc || !use.Excludes(use) {
		return
	}
	if *g.Count > 1 && model.Value(g.Parallelism) != 1 {
		r.fail("with access_mode %q only one of the %d members could run; set per_alloc, or use another mode", v.AccessMode, *g.Count)
	}
	if g.Update != nil && *g.Update.Canary > 0 {
		r.warn("with access_mode %q a canary cannot start while the member before it runs", v.AccessMode)
	}
}

// hostVolumeModes lets a file spell out the modes that every host volume has, and ask for no others.
func (r *report) hostVolumeModes(v *model.VolumeRequest) {
	usual := "single-node-writer"
	if v.ReadOnly {
		usual = "single-node-reader-only"
	}
	r.require(v.MountOptions == nil, `mount_options needs type = "csi"`)
	r.require((v.AccessMode == "" || v.AccessMode == usual) && (v.AttachmentMode == "" || v.AttachmentMode == "file-system"),
		`this access_mode and attachment_mode need type = "csi"; dynamic host volumes are a feature of Nomad that Caravan lacks`)
}

func (r *report) csiPlugin(p *model.CSIPluginConfig) {
	if p == nil {
		return
	}
	r.enter("csi_plugin", "")
	defer r.leave()
	r.text("id", p.ID)
	oneOf(r, "type", p.Type, model.CSIController, model.CSINode, model.CSIMonolith)
	r.atLeast("health_timeout", &p.HealthTimeout, 0)
	r.require(path.IsAbs(p.MountDir) && path.IsAbs(p.StagePublishBaseDir), "mount_dir and stage_publish_base_dir must be absolute paths")
	r.require(!p.Mounts() || !strings.HasPrefix(path.Clean(p.MountDir)+"/", path.Clean(p.StagePublishBaseDir)+"/"),
		"mount_dir cannot be, or be inside, stage_publish_base_dir")
}

// ValidateVolume returns all that is wrong with a CSI volume, whatever its provider would say.
func ValidateVolume(v *model.CSIVolume) error {
	r := new(report)
	r.text("id", v.ID)
	r.text("name", v.Name)
	r.text("plugin_id", v.PluginID)
	r.require(!isDots(v.ID), `id cannot be "." or ".."`)
	r.require(v.SnapshotID == "" || v.CloneID == "", "set either snapshot_id or clone_id")
	r.require(min(v.RequestedCapacityMin, v.RequestedCapacityMax, v.Capacity) >= 0, "a capacity cannot be negative")
	r.require(v.RequestedCapacityMax == 0 || v.RequestedCapacityMin <= v.RequestedCapacityMax, "capacity_min is more than capacity_max")
	r.require(len(v.RequestedCapabilities) > 0, "a volume needs at least one capability block")
	for _, capability := range v.RequestedCapabilities[:min(len(v.RequestedCapabilities), maxBlocks)] {
		r.enter("capability", "")
		r.csiCapability(model.Value(capability))
		r.leave()
	}
	places := slices.Concat(v.Topologies, model.Value(v.RequestedTopologies).Required, model.Value(v.RequestedTopologies).Preferred)
	r.atMost("capabilities and topologies", len(v.RequestedCapabilities)+len(places), maxBlocks)
	r.require(!slices.ContainsFunc(places, func(t *model.CSITopology) bool { return len(model.Value(t).Segments) == 0 }), "a topology needs segments")

	flags := model.Value(v.MountOptions).MountFlags
	r.require(!slices.Contains(flags, model.Redacted), "mount_flags holds the text that replies show in their place; give the real ones")
	r.atMost("bytes of mount_flags", len(strings.Join(flags, "")), maxVolumeMapBytes)
	r.atMost("bytes of secrets", mapBytes(v.Secrets), maxVolumeMapBytes)
	r.atMost("bytes of parameters", mapBytes(v.Parameters), maxVolumeMapBytes)
	r.atMost("bytes of context", mapBytes(v.Context), maxVolumeMapBytes)
	return r.err()
}

func mapBytes(m map[string]string) (bytes int) {
	for key, value := range m {
		bytes += len(key) + len(value)
	}
	return bytes
}
