//go:build linux

package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/opencontainers/runc/libcontainer/configs"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// libcontainer makes a missing mount point as root, and follows the links in the task's folder on the
// way. If that leads into a volume, a job has root make a file or folder among other people's. So a
// confined task with a volume gets mount points that its owner can neither choose nor replace.

// HasVolume reports whether a folder is among a task's own mounts.
func HasVolume(task *driver.Task) bool {
	return slices.ContainsFunc(task.Mounts, func(m driver.Mount) bool {
		info, err := os.Stat(m.HostPath)
		return err != nil || info.IsDir()
	})
}

// secureMountPoints makes those that lie in the task's folder, and checks the others.
func (c *container) secureMountPoints(config *configs.Config) error {
	root, err := os.OpenRoot(config.Rootfs)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, mount := range config.Mounts {
		nested := false
		for _, outer := range config.Mounts {
			if outer == mount || !holds(outer.Destination, mount.Destination) {
				continue
			}
			nested = true
			if !c.mayNest(outer, mount) {
				return fmt.Errorf("%w: the mount point %s lies inside the mount at %s, where root would make it; "+
					"a job that runs as its owner and has a volume keeps its mounts apart", driver.ErrInvalid, mount.Destination, outer.Destination)
			}
		}
		if nested {
			continue
		}
		if err := makeMountPoint(root, mount); err != nil {
			return fmt.Errorf("%w: making the mount point %s: %w", driver.ErrInvalid, mount.Destination, err)
		}
	}
	return nil
}

func holds(folder, path string) bool {
	inside, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(inside)
}

func (c *container) isVolume(mount *configs.Mount) bool {
	return mount.IsBind() && slices.ContainsFunc(c.Spec.Mounts, func(m driver.Mount) bool { return filepath.Join("/", m.TaskPath) == mount.Destination })
}

// mayNest reports whether only root decides where a mount inside another ends up.
func (c *container) mayNest(outer, inner *configs.Mount) bool {
	switch {
	case outer.Destination == "/dev/shm" && inner.Destination == "/dev/shm": // a volume in place of the empty one
		return true
	case c.isVolume(outer):
		info, err := os.Stat(outer.Source)
		return err == nil && !info.IsDir() // a file in place of another, such as /etc/hosts
	case outer.Destination == "/alloc":
		return false
	case !c.isVolume(inner):
		return true
	case !outer.IsBind():
		return inner.Destination == "/dev/shm"
	}
	// The node's own folders are read-only, but a link in them may lead out to the task's folder.
	inside, _ := filepath.Rel(outer.Destination, inner.Destination) // holds has done this
	resolved, err := filepath.EvalSymlinks(filepath.Join(outer.Source, inside))
	return err == nil && slices.ContainsFunc(c.Spec.Container.System, func(m driver.Mount) bool { return holds(m.TaskPath, resolved) })
}

// makeMountPoint fails unless every step to a mount point is root's to change alone.
func makeMountPoint(root *os.Root, mount *configs.Mount) error {
	source, err := os.Stat(mount.Source)
	isFile := mount.IsBind() && err == nil && !source.IsDir()
	steps := strings.Split(strings.TrimPrefix(mount.Destination, "/"), "/")
	parent := "."
	for i, step := range steps {
		above, err := root.Lstat(parent)
		if err != nil {
			return err
		}
		if !above.IsDir() || !isRoots(above) {
			return fmt.Errorf("the task could change /%s", parent)
		}
		// In a sticky folder that is open to all, as local then is, only root can replace what is root's.
		open := above.Mode().Perm()&0o022 != 0
		if open {
			if err := root.Chmod(parent, above.Mode().Perm()|fs.ModeSticky); err != nil {
				return err
			}
		}
		name := filepath.Join(parent, step)
		if isFile && i == len(steps)-1 {
			err = makeEmptyFile(root, name)
		} else {
			err = root.Mkdir(name, 0o755)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		info, err := root.Lstat(name)
		if err != nil {
			return err
		}
		if info.Mode().Type() == fs.ModeSymlink || open && !isRoots(info) {
			return fmt.Errorf("the task could change /%s", name)
		}
		parent = name
	}
	return nil
}

func makeEmptyFile(root *os.Root, name string) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}

func isRoots(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Uid == 0 }
