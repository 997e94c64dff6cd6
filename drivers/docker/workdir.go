//go:build linux

package docker

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/moby/moby/api/types/container"

	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

// hasVolume reports whether a confined task mounts a folder of the node, in which some may be other people's.
func (p *plan) hasVolume() bool {
	return p.task.Confined && (p.config.OwnerDir != "" || supervisor.HasVolume(p.task))
}

// ownerEnters reports whether the way to the working folder may lead through one that is closed to the owner.
func (p *plan) ownerEnters() bool {
	if p.config.OwnerDir != "" && p.config.WorkDir == p.config.OwnerDir {
		return false // the owner has opened it, and checkMountPoints sees to the way there
	}
	return p.hasVolume() || opener(p.task) != runas.Agent
}

// enterAsOwner has the container's shell enter the working folder. The runtime would do so as root, past closed
// folders of a volume. No path but "/" is safe to leave to it, since the image can make any other a link.
func (d *Driver) enterAsOwner(ctx context.Context, config *container.Config) error {
	image, err := d.docker().ImageInspect(ctx, config.Image)
	if err != nil {
		return fmt.Errorf("inspecting image %s: %w", config.Image, err)
	}
	var defaults container.Config
	if image.Config != nil {
		defaults = container.Config{WorkingDir: image.Config.WorkingDir, Entrypoint: image.Config.Entrypoint, Cmd: image.Config.Cmd}
	}
	folder := cmp.Or(config.WorkingDir, defaults.WorkingDir, "/")
	config.WorkingDir = "/"
	if folder == "/" {
		return nil
	}
	// Docker takes neither from the image once there is an entrypoint, so its rules are applied here.
	entrypoint, args := config.Entrypoint, config.Cmd
	if len(entrypoint) == 0 && len(args) == 0 {
		args = defaults.Cmd
	}
	if entrypoint == nil {
		entrypoint = defaults.Entrypoint
	}
	if slices.Equal(entrypoint, []string{""}) { // Docker's way to say that there is none
		entrypoint = nil
	}
	config.Entrypoint = append([]string{"/bin/sh", "-c", `cd -- "$0" && exec "$@"`, folder}, entrypoint...)
	config.Cmd = args
	return nil
}
