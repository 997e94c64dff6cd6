//go:build linux

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A volume that is used as a block device is the file "disk" in its folder. Each path that it is
// published at has a loop device of its own, which is labelled so that a restarted plugin finds it.

func (p *plugin) diskOf(v *volume) string { return filepath.Join(p.folderOf(v), "disk") }

// loopLabel tells apart the paths of nodes that share one kernel, as in tests.
func (p *plugin) loopLabel(target string) string {
	return "csi-" + hash([]string{p.root, p.node, target})
}

// publishDisk shows a volume's disk at target.
func (p *plugin) publishDisk(v *volume, target string, readOnly bool) error {
	device := findLoop(p.loopLabel(target))
	if device == "" {
		err := p.growDisk(v)
		if err == nil {
			device, err = attachLoop(p.diskOf(v), p.loopLabel(target), readOnly)
		}
		if err != nil {
			return err
		}
	}
	if err := unix.Mknod(target, unix.S_IFREG|0o600, 0); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return bind(device, target, 0)
}

// growDisk makes the disk if there is none, and has its loop devices on this node see its size.
func (p *plugin) growDisk(v *volume) error {
	// A task that had the volume as a file system may have left a link in the disk's place.
	disk, err := os.OpenFile(p.diskOf(v), os.O_WRONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o666)
	if err != nil {
		return err
	}
	defer disk.Close()
	info, err := disk.Stat()
	if err != nil {
		return err
	}
	err = disk.Truncate(max(info.Size(), v.Bytes))
	for target := range v.Nodes[p.node].Targets {
		err = errors.Join(err, controlLoop(p.loopLabel(target), unix.LOOP_SET_CAPACITY))
	}
	return err
}

func attachLoop(path, label string, readOnly bool) (string, error) {
	access := os.O_RDWR
	if readOnly {
		access = os.O_RDONLY // which makes the device read-only too
	}
	disk, err := os.OpenFile(path, access|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer disk.Close()
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return "", err
	}
	defer control.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return "", fmt.Errorf("finding a free loop device: %w", err)
	}
	device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
	if err != nil {
		return "", err
	}
	defer device.Close()
	config := unix.LoopConfig{Fd: uint32(disk.Fd())}
	copy(config.Info.File_name[:], label)
	return device.Name(), unix.IoctlLoopConfigure(int(device.Fd()), &config) // if another took it first, the call is repeated
}

// findLoop returns the path of the loop device with this label, or "".
func findLoop(label string) string {
	paths, _ := filepath.Glob("/dev/loop[0-9]*") // the pattern is sound
	for _, path := range paths {
		device, err := os.Open(path)
		if err != nil {
			continue
		}
		info, err := unix.IoctlLoopGetStatus64(int(device.Fd()))
		device.Close()
		if err == nil && unix.ByteSliceToString(info.File_name[:]) == label {
			return path
		}
	}
	return ""
}

// controlLoop makes a request of the loop device with this label, if there is one.
func controlLoop(label string, request uint) error {
	path := findLoop(label)
	if path == "" {
		return nil
	}
	device, err := os.Open(path)
	if err != nil {
		return err
	}
	defer device.Close()
	return unix.IoctlSetInt(int(device.Fd()), request, 0)
}
