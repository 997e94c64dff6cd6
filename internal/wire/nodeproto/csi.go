package nodeproto

import "github.com/caravan-scheduler/nomad/api/model"

var (
	// ClaimVolume asks for leave to mount a volume. It blocks until the answer is other than the
	// caller's Waiting, or for [MaxWait].
	ClaimVolume = Route[VolumeQuery, VolumeGrant]{"/node/v1/volumes/claim"}
	// AbandonMounts says that the node has unmounted an allocation's volumes without their plugin.
	AbandonMounts = Route[VolumeQuery, struct{}]{"/node/v1/volumes/abandon"}
)

// VolumeQuery names a volume block of one of the caller's allocations.
type VolumeQuery struct {
	AllocID string
	Request string `json:",omitempty"`
	Waiting string `json:",omitempty"`
}

// VolumeGrant has either a volume that the node may mount, or what it must wait for.
type VolumeGrant struct {
	// Volume comes with its secrets and mount flags.
	Volume         *model.CSIVolume  `json:",omitempty"`
	PublishContext map[string]string `json:",omitempty"`
	Waiting        string            `json:",omitempty"`
}

// Servers POST to these on a node's session. Each is answered with a [PluginReply].
const (
	// ControllerPath takes a [ControllerCall].
	ControllerPath = "/node/v1/csi/controller"
	// ExpandPath takes a [model.CSIVolume] that has grown, and has its file system grown if it is mounted.
	ExpandPath = "/node/v1/csi/expand"
)

// ControllerCall is a gRPC call that a node passes on to a controller plugin.
type ControllerCall struct {
	PluginID string
	Method   string
	// Request is in protobuf.
	Request []byte
	// Volume is the external ID of the volume that the call is about, if any. Calls about one take turns.
	Volume string `json:",omitempty"`
	// Term, if set, grows with each leader. A node refuses the calls of one that has been succeeded.
	Term uint64 `json:",omitempty"`
}

// PluginReply is a plugin's answer: a gRPC status, and after a success a response in protobuf.
type PluginReply struct {
	Code     uint32 `json:",omitempty"`
	Message  string `json:",omitempty"`
	Response []byte `json:",omitempty"`
}
