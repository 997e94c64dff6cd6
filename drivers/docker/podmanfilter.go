//go:build linux

package docker

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/moby/profiles/seccomp"

	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
)

// filterAsDocker gives a confined container of Podman's the system-call filter that Docker would. Podman's own
// lets it make a user namespace, and there mount over its group file, which runc reads for each later command.
func (d *Driver) filterAsDocker(ctx context.Context, p *plan) error {
	if !p.task.Confined {
		return nil
	}
	podman, err := engine.PodmanVersion(ctx, d.docker())
	if err != nil || podman == "" {
		return err
	}
	profile, err := json.Marshal(seccomp.DefaultProfile())
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.runDir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(p.runDir, "seccomp.json") // Podman takes a path where Docker takes the text
	host := p.create.HostConfig
	host.SecurityOpt = append(host.SecurityOpt, "seccomp="+path)
	return os.WriteFile(path, profile, 0o600)
}
