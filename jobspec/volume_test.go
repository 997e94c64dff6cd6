package jobspec_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/jobspec"
)

func TestAVolumeFileReadsAlikeInHCLAndJSON(t *testing.T) {
	rack := func(name string) *model.CSITopology {
		return &model.CSITopology{Segments: map[string]string{"rack": name}}
	}
	want := &model.CSIVolume{
		ID: "v", PluginID: "p", RequestedCapacityMin: 10 << 30, RequestedCapacityMax: 20e9, Secrets: map[string]string{"key": "k"},
		RequestedCapabilities: []*model.CSICapability{{AccessMode: model.SingleNodeWriter, AttachmentMode: model.AttachFileSystem}},
		MountOptions:          &model.CSIMountOptions{MountFlags: []string{"ro"}},
		RequestedTopologies:   &model.CSITopologyRequest{Required: []*model.CSITopology{rack("1"), rack("2")}},
	}
	const hcl = `id = "v"
		type = "csi"
		plugin_id = "p"
		capacity_min = "10GiB"
		capacity_max = "20G"
		capability {
			access_mode = "single-node-writer"
			attachment_mode = "file-system"
		}
		mount_options { mount_flags = ["ro"] }
		topology_request {
			required {
				topology { segments { rack = "1" } }
				topology { segments { rack = "2" } }
			}
		}
		secrets { key = "k" }`
	const json = `{"id": "v", "type": "csi", "plugin_id": "p", "capacity_min": "10 gib", "capacity_max": 20000000000,
		"capability": [{"access_mode": "single-node-writer", "attachment_mode": "file-system"}],
		"mount_options": [{"mount_flags": ["ro"]}], "secrets": [{"key": "k"}],
		"topology_request": {"required": [{"topology": {"segments": {"rack": "1"}}}, {"topology": {"segments": {"rack": "2"}}}]}}`
	for _, text := range []string{hcl, "\uFEFF" + strings.ReplaceAll(hcl, "\n", "\r\n"), json} {
		got, err := jobspec.ParseVolume("volume", []byte(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%v\n%s", err, diff)
		}
		if err := jobspec.ValidateVolume(&model.CSIVolume{ID: "v", Name: "v", PluginID: "p", RequestedCapabilities: got.RequestedCapabilities}); err != nil {
			t.Error(err)
		}
	}
	if _, err := jobspec.ParseVolume("volume", []byte(strings.Replace(hcl, "10GiB", "lots", 1))); err == nil || !strings.Contains(err.Error(), "capacity_min") {
		t.Errorf("got %v, want capacity_min named", err)
	}
}

func csiVolume(name, more string) string {
	return "volume \"" + name + "\" {\ntype = \"csi\"\nsource = \"s\"\naccess_mode = \"single-node-writer\"\n" + more + "\n}\n"
}

const sharedMount = "volume_mount {\nvolume = \"v\"\ndestination = \"/v\"\npropagation_mode = \"bidirectional\"\n}"

func TestVolumeBlocksThatCouldNotWorkAreRefused(t *testing.T) {
	const asFiles = `attachment_mode = "file-system"`
	for want, p := range map[string]parts{
		"attachment_mode":           {group: csiVolume("v", "")},
		"only one of the 2 members": {group: "count = 2\n" + csiVolume("v", asFiles)},
		"the same source":           {group: csiVolume("v", asFiles) + csiVolume("w", asFiles)},
		"takes no mount_options":    {group: csiVolume("v", "attachment_mode = \"block-device\"\nmount_options {}")},
		"per_alloc cannot be used":  {job: `type = "system"`, group: csiVolume("v", asFiles+"\nper_alloc = true")},
		`need type = "csi"`:         {group: "volume \"v\" {\nsource = \"s\"\nattachment_mode = \"block-device\"\n}"},
		"takes no propagation_mode": {group: csiVolume("v", `attachment_mode = "block-device"`), task: sharedMount},
		"must be absolute":          {task: "csi_plugin {\nid = \"p\"\ntype = \"node\"\nmount_dir = \"csi\"\n}"},
	} {
		if _, err := jobspec.Validate(p.build(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAConfinedJobGainsNothingThroughCSI(t *testing.T) {
	for want, p := range map[string]parts{
		"cannot be a csi_plugin": {task: "csi_plugin {\nid = \"p\"\ntype = \"controller\"\n}"},
		"block device":           {group: csiVolume("v", `attachment_mode = "block-device"`)},
		"bidirectional":          {group: csiVolume("v", `attachment_mode = "file-system"`), task: sharedMount},
		"mount_options":          {group: csiVolume("v", "attachment_mode = \"file-system\"\nmount_options { mount_flags = [\"uid=1000\"] }")},
	} {
		if err := jobspec.Confine(p.build(t)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
