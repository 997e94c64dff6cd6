//go:build linux

package docker

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// NVIDIA's Container Toolkit makes mount points and links as root, at the paths that the driver's files
// have on the node, and then runs ldconfig. Those paths differ between versions and the engine does not
// tell them. So nothing that can be reached from the system's folders may lie in a mount of the job's.

// toolkitFolders are where nodes keep the driver's files and sockets.
var toolkitFolders = []string{
	"/bin", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/run", "/sbin", "/snap", "/tmp/nvidia-mps", "/usr", "/var/lib/nvidia", "/var/run",
}

// deadEnds are the places in runtimeFolders that images commonly link to. Others, such as
// /proc/self/root, lead on by links that are not the image's.
var deadEnds = []string{
	"/dev/console", "/dev/fd/1", "/dev/fd/2", "/dev/null", "/dev/random", "/dev/shm", "/dev/stderr", "/dev/stdout", "/dev/urandom", "/dev/zero",
	"/proc/1/fd/1", "/proc/1/fd/2", "/proc/mounts", "/proc/self/fd/1", "/proc/self/fd/2", "/proc/self/mounts",
}

// checkToolkitFolders refuses an image in which the toolkit could reach one of the job's mount points.
func checkToolkitFolders(image *outline, points []string) error {
	readLink := func(name string) (string, error) { return image.links[name], nil }
	mounts := make([]string, len(points))
	for i, point := range points {
		way, err := wayTo(point, readLink)
		if err != nil {
			return err
		}
		mounts[i] = way[len(way)-1]
	}
	libraries, err := libraryFolders(image.linkerConfigs)
	if err != nil {
		return err
	}
	links, reached := slices.Sorted(maps.Keys(image.links)), map[string]bool{}
	for ahead := slices.Concat(toolkitFolders, libraries); len(ahead) > 0; {
		start := ahead[0]
		ahead = ahead[1:]
		way, err := wayTo(start, readLink)
		if err != nil {
			return fmt.Errorf("following %s in the image: %w", start, err)
		}
		end := way[len(way)-1]
		for i, mount := range mounts {
			// The engine mounts files at dockerPoints, and the toolkit looks for nothing below those.
			if slices.Contains(way, mount) || isBelow(mount, end) && !slices.Contains(dockerPoints, mount) {
				return fmt.Errorf("%w: NVIDIA's Container Toolkit writes to %s as root, and that leads to the mount at %s; "+
					"a job that runs as its owner, with GPUs and a volume, mounts outside the system's folders", driver.ErrInvalid, start, points[i])
			}
		}
		if leavesImage(way) {
			return fmt.Errorf("%w: NVIDIA's Container Toolkit writes to %s as root, and that leads through /dev, /proc or /sys", driver.ErrInvalid, start)
		}
		if !reached[end] {
			reached[end] = true
			ahead = append(ahead, namesBelow(links, end)...)
		}
	}
	return nil
}

// namesBelow returns those of the sorted paths that are inside a folder.
func namesBelow(sorted []string, folder string) []string {
	folder = strings.TrimSuffix(folder, "/")
	from, _ := slices.BinarySearch(sorted, folder+"/")
	to, _ := slices.BinarySearch(sorted, folder+"0") // "0" follows "/"
	return sorted[from:to]
}

// leavesImage reports whether a way enters runtimeFolders, other than straight to one of deadEnds.
func leavesImage(way []string) bool {
	end := way[len(way)-1]
	return slices.ContainsFunc(way, func(step string) bool {
		inside := slices.ContainsFunc(runtimeFolders, func(folder string) bool { return step == folder || isBelow(step, folder) })
		return inside && (!slices.Contains(deadEnds, end) || step != end && !isBelow(end, step))
	})
}

// libraryFolders returns those that an image's ld.so.conf lists. ldconfig makes links in each.
func libraryFolders(configs []string) (folders []string, _ error) {
	const spaces = " \t\r\n\v\f"
	for _, config := range configs {
		for line := range strings.Lines(config) {
			if comment := strings.IndexAny(line, "#\x00"); comment >= 0 {
				line = line[:comment]
			}
			words := strings.Fields(line)
			if len(words) == 0 {
				continue
			}
			for _, pattern := range words[1:] {
				folder, _ := path.Split(pattern)
				if words[0] == "include" && folder != linkerConfig+".d/" && folder != "ld.so.conf.d/" {
					return nil, fmt.Errorf("%w: the image's ld.so.conf includes %.200q, which is not in %s.d", driver.ErrInvalid, pattern, linkerConfig)
				}
			}
			folder, _, _ := strings.Cut(line, "=") // a type of library may follow
			folders = append(folders, "/"+strings.Trim(folder, spaces))
		}
	}
	return folders, nil
}
