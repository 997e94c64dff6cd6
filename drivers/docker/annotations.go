//go:build linux

package docker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Some releases of Podman copy the annotations of an image's manifest to its container. Runtimes and hooks
// take those as orders, as root: org.systemd.property.* can name a command for systemd to run. Docker copies none.

// inertAnnotations start the names of those that only describe an image, and of those that Podman adds itself.
var inertAnnotations = []string{
	"org.opencontainers.image.", "org.label-schema.", "com.docker.", "vnd.docker.", "io.buildah.", "dev.chainguard.",
	"io.container.manager", "io.kubernetes.cri-o.", "io.podman.annotations.",
}

// checkAnnotations refuses a container, which has yet to start, that has any other. It asks about the container
// and not the image, since another pull can give one image ID another manifest at any time.
func (d *Driver) checkAnnotations(ctx context.Context, id string) error {
	podman, err := engine.PodmanVersion(ctx, d.docker())
	if err != nil || podman == "" {
		return err
	}
	annotations, err := engine.PodmanAnnotations(ctx, d.docker(), id)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(annotations)) {
		if !slices.ContainsFunc(inertAnnotations, func(start string) bool { return strings.HasPrefix(name, start) }) {
			return fmt.Errorf("%w: the container has the annotation %.200q, which its runtime might obey as root; "+
				"for a job that runs as its owner, remove it from the image's manifest", driver.ErrInvalid, name)
		}
	}
	return nil
}
