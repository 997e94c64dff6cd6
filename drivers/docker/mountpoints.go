//go:build linux

package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// The runtime makes a missing mount point as root, and follows the image's links on the way. If that
// leads into a volume, a job has root make a file or folder among other people's. If it leads through
// another mount, such as /local, the job can put a link there at the last moment. So in a confined
// container with a volume, the way to each mount point stays in the image.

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
	podmanPoints   = []string{"/etc/group", "/etc/passwd", "/run/.containerenv", "/run/podman-init", "/run/secrets", "/tmp", "/var/tmp"}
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
	points := slices.Concat(own, runtimeFolders, dockerPoints)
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
// With GPUs, that goes for whatever NVIDIA's Container Toolkit may add, too.
func (d *Driver) checkMountPoints(wanted context.Context, options client.ContainerCreateOptions, hasGPUs bool) error {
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
	points := withEnginePoints(own, options.HostConfig, podman != "")
	if len(points) > maxMountPoints {
		return fmt.Errorf("%w: the container has %d mount points, and the limit is %d", driver.ErrInvalid, len(points), maxMountPoints)
	}
	return d.withProbe(wanted, options.Config.Image, func(probe string) error {
		if err := d.checkApart(ctx, probe, points, podman != ""); err != nil || !hasGPUs {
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
func (d *Driver) checkApart(ctx context.Context, probe string, points []string, isPodman bool) (err error) {
	readLink := func(name string) (string, error) { return d.readLink(ctx, probe, name) }
	if isPodman { // its API follows links, and takes one that leads nowhere for nothing
		folder, err := engine.PodmanMount(ctx, d.docker(), probe)
		if err != nil {
			return err
		}
		files, err := os.OpenRoot(folder)
		if err != nil {
			return err
		}
		defer files.Close()
		if entries, _ := os.ReadDir(folder); len(entries) == 0 {
			return fmt.Errorf("the agent does not see what Podman has mounted at %s", folder)
		}
		readLink = func(name string) (string, error) { return readLinkIn(files, name) }
	}
	ways := make([][]string, len(points))
	for i, point := range points {
		if ways[i], err = wayTo(point, readLink); err != nil {
			return fmt.Errorf("looking for %s in the image: %w", point, err)
		}
	}
	for i, way := range ways {
		for j, other := range ways {
			mountedAt := other[len(other)-1]
			if i != j && slices.Contains(way, mountedAt) {
				return fmt.Errorf("%w: the mount point %s lies inside the mount at %s, where root would make it; "+
					"a job that runs as its owner and has a volume keeps its mounts apart", driver.ErrInvalid, points[i], points[j])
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

// readLink returns the text of a link in a container, or "" if something else or nothing has that path.
func (d *Driver) readLink(ctx context.Context, id, name string) (string, error) {
	found, err := d.docker().ContainerStatPath(ctx, id, client.ContainerStatPathOptions{Path: name})
	if errdefs.IsNotFound(err) || err == nil && found.Stat.Mode.Type() != fs.ModeSymlink {
		return "", nil
	} else if err != nil {
		return "", err
	}
	// The daemon has told only where a chain of links ends. An archive has the link itself.
	copied, err := d.docker().CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: name})
	if err != nil {
		return "", err
	}
	defer copied.Content.Close()
	header, err := tar.NewReader(copied.Content).Next()
	if err != nil {
		return "", err
	}
	if header.Typeflag != tar.TypeSymlink {
		return "", fmt.Errorf("%w: the engine does not tell where the link %s leads", driver.ErrInvalid, name)
	}
	return header.Linkname, nil
}

// readLinkIn is [Driver.readLink] for a container's files that are mounted on the node.
func readLinkIn(files *os.Root, name string) (string, error) {
	link, err := files.Readlink(path.Join(".", name))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EINVAL) {
		return "", nil
	}
	return link, err
}
