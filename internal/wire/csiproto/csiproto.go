// Package csiproto is what servers and nodes share of the Container Storage Interface: how
// the model is put to a plugin, and what a plugin's errors mean.
package csiproto

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/caravan-scheduler/nomad/api/model"
)

var accessModes = map[string]csi.VolumeCapability_AccessMode_Mode{
	model.SingleNodeReaderOnly:  csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY,
	model.SingleNodeWriter:      csi.VolumeCapability_AccessMode_SINGLE_NODE_WRITER,
	model.MultiNodeReaderOnly:   csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY,
	model.MultiNodeSingleWriter: csi.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER,
	model.MultiNodeMultiWriter:  csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER,
}

// Capability describes a way of using a volume. The options, which may be nil, apply only to a file system.
func Capability(c model.CSICapability, options *model.CSIMountOptions) *csi.VolumeCapability {
	capability := &csi.VolumeCapability{AccessMode: &csi.VolumeCapability_AccessMode{Mode: accessModes[c.AccessMode]}}
	if c.AttachmentMode == model.AttachBlockDevice {
		capability.AccessType = &csi.VolumeCapability_Block{Block: &csi.VolumeCapability_BlockVolume{}}
		return capability
	}
	given := model.Value(options)
	capability.AccessType = &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{FsType: given.FSType, MountFlags: given.MountFlags}}
	return capability
}

// CapacityRange returns nil if neither bound is given: plugins refuse a range of zeroes.
func CapacityRange(least, most int64) *csi.CapacityRange {
	if least == 0 && most == 0 {
		return nil
	}
	return &csi.CapacityRange{RequiredBytes: least, LimitBytes: most}
}

// Error is a call to a plugin that failed.
type Error struct {
	Call    string
	Code    codes.Code
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s: %s", e.Call, e.Code, e.Message) }

// maxMessageBytes bounds a plugin's message, which ends up in the state and in task events.
const maxMessageBytes = 1024

// Failure turns the error of a gRPC call into an [*Error], without the secrets and mount flags of
// the volume, which plugins often quote. It returns nil for nil. The volume may be nil.
func Failure(call string, err error, volume *model.CSIVolume) error {
	if err == nil {
		return nil
	}
	answer := status.Convert(err)
	message := answer.Message()
	for _, secret := range hidden(model.Value(volume)) {
		message = strings.ReplaceAll(message, secret, model.Redacted)
	}
	return &Error{call, answer.Code(), strings.ToValidUTF8(message[:min(len(message), maxMessageBytes)], "")}
}

// minSecretBytes keeps the value of a flag such as vers=3 from being blanked out of every number.
const minSecretBytes = 6

// hidden returns what must not be shown of a volume, longest first so that no part of one is left.
func hidden(volume model.CSIVolume) []string {
	all := slices.Collect(maps.Values(volume.Secrets))
	for flag := range strings.SplitSeq(strings.Join(model.Value(volume.MountOptions).MountFlags, ","), ",") {
		_, value, hasValue := strings.Cut(flag, "=")
		if hasValue { // such as password=..., but not ro
			all = append(all, flag)
		}
		if len(value) >= minSecretBytes { // a plugin may quote it without its name
			all = append(all, value)
		}
	}
	slices.SortFunc(all, func(a, b string) int { return len(b) - len(a) })
	return slices.DeleteFunc(all, func(secret string) bool { return secret == "" })
}

// Code returns the code of a failed call, or [codes.Unknown] for any other error.
func Code(err error) codes.Code {
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Code
	}
	return codes.Unknown
}

// Final reports whether the specification forbids repeating the call as it is.
func Final(err error) bool {
	switch Code(err) {
	case codes.InvalidArgument, codes.AlreadyExists, codes.OutOfRange, codes.Unimplemented, codes.PermissionDenied, codes.Unauthenticated:
		return true
	default:
		return false
	}
}

// Unanswered reports whether the plugin gave no verdict, so that the call may have had its effect, or may yet.
func Unanswered(err error) bool {
	switch Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Aborted:
		return true
	default:
		return false
	}
}

// NotFound reports whether the plugin does not know the volume, or the node.
func NotFound(err error) bool { return Code(err) == codes.NotFound }
