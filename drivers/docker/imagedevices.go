//go:build linux

package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// An engine makes an image's device files as root, with the numbers and modes that the image gives. The
// container's cgroup keeps its own processes from opening them. But its owner also reaches its files from
// a shell, as /proc/PID/root, where no such rule holds. A file with the numbers of the node's disk would
// make them root. So an owner's image has no device file that gives an ordinary account anything.

// maxImagePath is half of what Linux allows. An engine silently leaves out of an archive what lies too
// deep for it to open, and a link can still lead there.
const maxImagePath = 2048

type deviceNumber struct{ major, minor int64 }

// publicDevices are the character devices that every account has anyway, and that base images often
// carry: null, zero, full, random, urandom, tty and ptmx.
var publicDevices = []deviceNumber{{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}, {5, 2}}

// checkDeviceFiles refuses an image, given by its ID, whose device files its owner could open.
// Engines list no folder, so the whole image is read, once on each node.
func (d *Driver) checkDeviceFiles(ctx context.Context, image string, progress func(string)) error {
	reading := d.cacheEntry(image).reading
	if err := reading.Acquire(ctx, 1); err != nil {
		return err
	}
	defer reading.Release(1)
	passed := filepath.Join(d.dir, "checked", image)
	if os.Chtimes(passed, time.Time{}, time.Now()) == nil {
		return nil
	}

	progress("Checking the image's files")
	err := d.withProbe(ctx, image, func(probe string) error {
		archive, err := d.docker().ContainerExport(ctx, probe, client.ContainerExportOptions{})
		if err != nil {
			return err
		}
		defer archive.Close()
		return refuseDeviceFiles(archive)
	})
	if err != nil {
		return fmt.Errorf("checking the image's files: %w", err)
	}
	if err := tidyRecords(filepath.Dir(passed)); err != nil {
		return err
	}
	return os.WriteFile(passed, nil, 0o600)
}

// refuseDeviceFiles reads an archive of all of a container's files.
func refuseDeviceFiles(archive io.Reader) error {
	for entries := tar.NewReader(archive); ; {
		header, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case len(header.Name) > maxImagePath:
			return fmt.Errorf("%w: the path %.100q in the image is longer than %d bytes", driver.ErrInvalid, header.Name, maxImagePath)
		case opensDevice(header):
			return fmt.Errorf("%w: %.200q is a device file, which the image of a job that runs as its owner cannot have; remove it from the image",
				driver.ErrInvalid, path.Join("/", header.Name))
		}
	}
}

// opensDevice reports whether an entry lets an account other than root open a device that is not public.
func opensDevice(header *tar.Header) bool {
	if header.Typeflag != tar.TypeBlock && header.Typeflag != tar.TypeChar {
		return false
	}
	isPublic := header.Typeflag == tar.TypeChar && slices.Contains(publicDevices, deviceNumber{header.Devmajor, header.Devminor})
	// An access list that names anybody shows in the group's bits.
	onlyRoots := header.Uid == 0 && header.Mode&0o077 == 0
	return !isPublic && !onlyRoots
}
