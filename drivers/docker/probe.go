//go:build linux

package docker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// withProbe calls look with the ID of a container that never starts, since only a container shows an
// image's files. One that a crash leaves behind is collected as dangling.
func (d *Driver) withProbe(wanted context.Context, image string, look func(probe string) error) error {
	// Reading a large image can outlast creation_grace. Collected meanwhile, the probe would seem to have fewer files.
	run := "probe-" + rand.Text()
	d.track(run, true)
	defer d.track(run, false)

	// The daemon finishes a creation that we abandon, and we would not learn of the container.
	creating, cancel := context.WithTimeout(context.WithoutCancel(wanted), createTimeout)
	defer cancel()
	labels := map[string]string{ownerLabel: d.owner, runLabel: run}
	probe, err := d.createContainer(creating, client.ContainerCreateOptions{
		Config:     &container.Config{Image: image, Cmd: []string{"none"}, WorkingDir: "/", Labels: labels},
		HostConfig: &container.HostConfig{NetworkMode: "none"},
	})
	if err != nil {
		return fmt.Errorf("looking into the image: %w", err)
	}
	err = look(probe)

	removing, cancel := context.WithTimeout(context.WithoutCancel(wanted), createTimeout)
	defer cancel()
	return errors.Join(err, d.remove(removing, probe))
}
