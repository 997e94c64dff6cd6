package csi

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/caravan-scheduler/nomad/internal/machine/mounts"
)

// A plugin can write to its folder, and so can put a link in the place of anything below it. The
// agent is root, so it follows none out of that folder. Paths here are relative to it.

// openFolder makes a folder below base that a plugin can write to, whichever user it runs as. On
// the host, the agent's state folder keeps everyone else out.
func openFolder(base, name string) error {
	if err := os.MkdirAll(base, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	if err := root.Mkdir(name, 0o777); errors.Is(err, os.ErrExist) {
		return nil // it may be the root of a mounted volume, whose mode is not ours to set
	} else if err != nil {
		return err
	}
	return root.Chmod(name, 0o777)
}

// isMountPoint reports whether something is mounted at exactly this path, with no link on the way.
// It reads only the kernel's table, so a volume whose server is gone cannot make it hang.
func isMountPoint(base, name string) (bool, error) {
	resolved, err := filepath.EvalSymlinks(base)
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	points, err := mounts.Under(resolved)
	return slices.Contains(points, filepath.Join(resolved, name)), err
}

// clearMountPoint unmounts what is at a path, and removes that and its parent if they are empty.
func clearMountPoint(base, name string) error {
	mounted, err := isMountPoint(base, name)
	if mounted {
		err = mounts.Unmount(filepath.Join(base, name))
	}
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(base)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	// These fail if a folder is not empty, and what is in it may be someone's data.
	_ = root.Remove(name)
	_ = root.Remove(filepath.Dir(name))
	return nil
}

// removeSockets removes a plugin's socket, or the folder of that. A plugin whose stage_publish_base_dir is
// inside its mount_dir may have left volumes mounted there.
func removeSockets(path string) error {
	if err := mounts.Detach(path); err != nil {
		return err
	}
	return os.RemoveAll(path)
}
