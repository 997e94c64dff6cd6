package devices

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// OpenInfiniBand replaces the mounts of InfiniBand's device files, which a task could see but not
// open, by the devices themselves. The adapters serve many tasks at once, so a host volume is how
// an operator offers them and a job asks. root is where the host's /dev is.
//
// Only the files that programs such as NCCL use are given. The others (umad, issm) manage the fabric.
func OpenInfiniBand(root string, mounts []driver.Mount) (rest []driver.Mount, devices []driver.Device, _ error) {
	for _, mount := range mounts {
		// The verbs library looks nowhere else, so a mount at another path is for something else.
		inside := mount.TaskPath == driver.InfiniBandDir || filepath.Dir(mount.TaskPath) == driver.InfiniBandDir
		if !inside || filepath.Clean(mount.HostPath) != filepath.Join(root, mount.TaskPath) {
			rest = append(rest, mount)
			continue
		}
		files, err := os.ReadDir(filepath.Join(root, driver.InfiniBandDir))
		if err != nil {
			return nil, nil, err
		}
		permissions := "rw"
		if mount.ReadOnly {
			permissions = "r"
		}
		for _, file := range files {
			path := filepath.Join(driver.InfiniBandDir, file.Name())
			asked := mount.TaskPath == driver.InfiniBandDir || mount.TaskPath == path
			forPrograms := file.Name() == "rdma_cm" || strings.HasPrefix(file.Name(), "uverbs")
			if asked && forPrograms && file.Type()&(fs.ModeDir|fs.ModeSymlink) == 0 {
				devices = append(devices, driver.Device{HostPath: filepath.Join(root, path), TaskPath: path, Permissions: permissions})
			}
		}
	}
	return rest, devices, nil
}

// AllInfiniBand returns what [OpenInfiniBand] gives for the whole folder, or nothing on a node without adapters.
func AllInfiniBand(root string) ([]driver.Device, error) {
	whole := driver.Mount{HostPath: filepath.Join(root, driver.InfiniBandDir), TaskPath: driver.InfiniBandDir}
	_, devices, err := OpenInfiniBand(root, []driver.Mount{whole})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return devices, err
}
