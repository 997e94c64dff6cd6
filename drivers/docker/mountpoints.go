//go:build linux

package docker

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// The runtime makes a missing mount point as root, and follows the image's links on the way. If that
// leads into a volume, a job has root make a file or folder among other people's. If it leads through
// another mount, such as /local, the job can put a link there at the last moment. A mount could then
// cover the group file, too. So in a confined container, the way to each mount point stays in the image.

const (
	// maxLinks is how many links Linux follows in one path.
	maxLinks = 40
	// maxSteps and maxMountPoints bound the calls to the daemon that an image can cause.
	maxSteps, maxMountPoints = 64, 128
)

// runtimeFolders are mounted in every container, and the other lists are the mount points that engines add.
var (
	runtimeFolders = []string{"/dev", "/proc", "/sys"}
	dockerPoints   = []string{"/etc/hostname", "/etc/hosts", "/etc/resolv.conf"}
	podmanPoints   = []string{
		"/etc/passwd", "/run/.containerenv", "/run/podman-init", "/run/secrets", "/tmp", "/var/tmp",
		"/run/lock", "/var/log/journal", // for a command that is named like systemd
	}
)

// ownMountPoints returns where a container has the mounts of its task and the volumes of its image.
func (d *Driver) ownMountPoints(ctx context.Context, options client.ContainerCreateOptions) (points []string, _ error) {
	for _, m := range options.HostConfig.Mounts {
		points = append(points, m.Target)
	}
	for _, bind := range options.HostConfig.Binds {
		points = append(points, strings.Split(bind, ":")[1])
	}
	image, err := d.docker().ImageInspect(ctx, options.Config.Image)
	if err != nil {
		return nil, err
	}
	if image.Config != nil {
		points = slices.AppendSeq(points, maps.Keys(image.Config.Volumes))
	}
	for i, point := range points {
		points[i] = path.Join("/", point)
	}
	return points, nil
}

// withEnginePoints returns all the places where a container will have something mounted.
func withEnginePoints(own []string, host *container.HostConfig, isPodman bool) []string {
	// Podman mounts the group file. Under Docker it counts too, since no mount may lie on the way to it.
	points := slices.Concat(own, runtimeFolders, dockerPoints, []string{groupFile})
	if isPodman {
		points = append(points, podmanPoints...)
	} else if host.Init != nil {
		points = append(points, "/sbin/docker-init")
	}
	slices.Sort(points)
	// The engine makes /dev/shm itself, in a /dev that is new and empty.
	return slices.DeleteFunc(slices.Compact(points), func(point string) bool { return point == "/dev/shm" })
}

// checkMountPoints refuses a container in which the way to one mount point leads through another.
// With checksToolkit, that goes for whatever NVIDIA's Container Toolkit may add, too. It also refuses
// one whose owner could choose its group file.
func (d *Driver) checkMountPoints(wanted context.Context, options client.ContainerCreateOptions, checksToolkit bool) error {
	ctx, cancel := context.WithTimeout(wanted, createTimeout)
	defer cancel()
	podman, err := engine.PodmanVersion(ctx, d.docker())
	if err != nil {
		return err
	}
	own, err := d.ownMountPoints(ctx, options)
	if err != nil {
		return fmt.Errorf("listing the container's mount points: %w", err)
	}
	for _, point := range own {
		// The engine mounts more inside its own folders, and would follow the job's links there.
		if point == groupFile || slices.Contains(runtimeFolders, point) {
			return fmt.Errorf("%w: a job that runs as its owner cannot have a mount at %s", driver.ErrInvalid, point)
		}
	}
	points := withEnginePoints(own, options.HostConfig, podman != "")
	if len(points) > maxMountPoints {
		return fmt.Errorf("%w: the container has %d mount points, and the limit is %d", driver.ErrInvalid, len(points), maxMountPoints)
	}
	return d.withProbe(wanted, options.Config.Image, func(probe string) error {
		err := d.withFilesOf(ctx, probe, podman != "", func(files imageFiles) error {
			if err := checkApart(files, points); err != nil {
				return err
			}
			if podman != "" { // for systemd it mounts /run too, which cannot be among the points, since some lie inside it
				if err := checkApart(files, []string{"/run", groupFile}); err != nil {
					return err
				}
			}
			return checkGroupFile(files)
		})
		if err != nil || !checksToolkit {
			return err
		}
		image, err := d.outlineOf(wanted, options.Config.Image, probe) // a large one can take longer than a creation may
		if err != nil {
			return fmt.Errorf("reading the image's links: %w", err)
		}
		return checkToolkitFolders(image, own)
	})
}

// checkApart follows the way to each mount point through the files of a probe.
func checkApart(files imageFiles, points []string) (err error) {
	ways := make([][]string, len(points))
	for i, point := range points {
		if ways[i], err = wayTo(point, files.readLink); err != nil {
			return fmt.Errorf("looking for %s in the image: %w", point, err)
		}
	}
	for i, way := range ways {
		for j, other := range ways {
			mountedAt := other[len(other)-1]
			if i != j && slices.Contains(way, mountedAt) {
				return fmt.Errorf("%w: the mount point %s lies inside the mount at %s, where root would make it; "+
					"a job that runs as its owner keeps its mounts apart", driver.ErrInvalid, points[i], points[j])
			}
		}
	}
	return nil
}

// wayTo returns each path that is passed on the way to an absolute one, from "/" to where it really leads.
// readLink returns "" for what is no link.
func wayTo(target string, readLink func(string) (string, error)) ([]string, error) {
	at, way, links := "/", []string{"/"}, 0
	for ahead := strings.Split(target, "/"); len(ahead) > 0; {
		if links > maxLinks || len(way)+len(ahead) > maxSteps {
			return nil, fmt.Errorf("%w: the way there has more than %d links or %d steps", driver.ErrInvalid, maxLinks, maxSteps)
		}
		next := path.Join(at, ahead[0])
		ahead = ahead[1:]
		link := ""
		if next != at {
			var err error
			if link, err = readLink(next); err != nil {
				return nil, err
			}
		}
		if link == "" {
			at, way = next, append(way, next)
			continue
		}
		links++
		ahead = append(strings.Split(link, "/"), ahead...)
		if path.IsAbs(link) {
			at = "/"
		}
	}
	return way, nil
}
