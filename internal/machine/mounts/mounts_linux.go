package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Under returns the mount points at or below a path, inner ones first. It reads only the kernel's
// table, so a mount whose server is gone cannot make it hang.
func Under(path string) ([]string, error) {
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(filepath.Join(parent, filepath.Base(path))))
	points := make([]string, len(found))
	for i, mount := range found {
		points[i] = mount.Mountpoint
	}
	slices.Sort(points)
	slices.Reverse(points)
	return points, err
}

// Detach takes away the mounts at or below a path, even busy ones. It fails if any is left.
func Detach(path string) error { return unmountAll(path, unix.MNT_DETACH) }

// Unmount is [Detach] that fails while a mount is in use, and returns once its writes are flushed.
func Unmount(path string) error { return unmountAll(path, 0) }

func unmountAll(path string, flags int) error {
	points, err := Under(path)
	if err != nil || len(points) == 0 {
		return err
	}
	var failures error
	for _, point := range points {
		// One may have gone with a peer of it, so only what is left counts.
		failures = errors.Join(failures, unix.Unmount(point, flags|unix.UMOUNT_NOFOLLOW))
	}
	points, err = Under(path)
	if len(points) > 0 {
		return errors.Join(fmt.Errorf("%s is still mounted", points[0]), failures)
	}
	return err
}

// Share makes a folder a shared mount of its own, so that what a container mounts below it appears
// on the host. The folder's own file system may be private, and container runtimes make it so.
func Share(folder string) error {
	points, err := Under(folder)
	if err != nil {
		return err
	}
	resolved, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return err
	}
	if !slices.Contains(points, resolved) {
		if err := unix.Mount(resolved, resolved, "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
			return fmt.Errorf("mounting %s: %w", folder, err)
		}
		// As a peer of a shared parent it would have every mount below it twice.
		if err := unix.Mount("", resolved, "", unix.MS_PRIVATE, ""); err != nil {
			return err
		}
	}
	return unix.Mount("", resolved, "", unix.MS_SHARED, "")
}
