package runner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func (t *task) mountVolumes(_, _ context.Context, run *runSetup) error {
	if len(run.spec.VolumeMounts) == 0 {
		return nil
	}
	env := t.runEnv(run)
	for _, mount := range run.spec.VolumeMounts {
		request := model.Value(run.record.Alloc.Group().Volumes[env.Expand(mount.Volume)])
		source, readOnly, err := t.alloc.findVolume(&request, run.record.Alloc.Index())
		if err != nil {
			return fmt.Errorf("%w: volume %q: %w", driver.ErrInvalid, mount.Volume, err)
		}
		destination := env.Expand(mount.Destination)
		if !filepath.IsLocal(filepath.Join(".", destination)) {
			return fmt.Errorf("%w: volume %q would be mounted outside the task, at %q", allocdir.ErrForbidden, mount.Volume, destination)
		}
		destination, readOnly = filepath.Join("/", destination), readOnly || mount.ReadOnly
		if request.AttachmentMode == model.AttachBlockDevice {
			// Without an image, any other path is on the node's disk. The device's file would outlast
			// the attachment there, and its number may then stand for another volume.
			if t.driver.Capabilities().Isolation != driver.IsolationImage && !strings.HasPrefix(destination, "/dev/") {
				return fmt.Errorf("%w: volume %q is a block device, so its destination must be below /dev, not %q", driver.ErrInvalid, mount.Volume, destination)
			}
			run.task.Devices = append(run.task.Devices, blockDevice(source, destination, readOnly))
			continue
		}
		run.task.Mounts = append(run.task.Mounts, driver.Mount{HostPath: source, TaskPath: destination, ReadOnly: readOnly, Propagation: mount.PropagationMode})
	}
	return nil
}

// findVolume returns where on the node a member's volume is, and whether it may only be read.
func (a *Alloc) findVolume(request *model.VolumeRequest, index int) (path string, readOnly bool, _ error) {
	if request.IsCSI() {
		path, mounted := a.host.CSI.Path(a.ID, request.Name)
		if !mounted {
			return "", false, errors.New("it is no longer mounted on this node")
		}
		return path, !request.Use().Writes, nil
	}
	volume := a.host.Node().HostVolumes[request.SourceFor(index)]
	if volume == nil {
		return "", false, fmt.Errorf("this node has no host volume %q", request.SourceFor(index))
	}
	return volume.Path, volume.ReadOnly || request.ReadOnly, nil
}

// blockDevice is not a mount, which would show the device but not let the task open it.
func blockDevice(source, destination string, readOnly bool) driver.Device {
	device := driver.Device{HostPath: source, TaskPath: destination, Permissions: "rw"}
	if readOnly {
		device.Permissions = "r"
	}
	return device
}
