//go:build linux

package docker

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Docker, Podman and runc before 1.3 look each of a container's added groups up in the container's own
// /etc/group, by name before number. The line "1000:x:6:" would give an owner in group 1000 the node's
// group 6 instead. They look again for each command that is run in the container. So that file must have
// no such line, and the owner must not be able to change it. checkMountPoints keeps mounts off it.

const groupFile = "/etc/group"

// checkGroupFile refuses an image with which its owner could choose the container's groups.
func checkGroupFile(files imageFiles) error {
	way, err := wayTo(groupFile, files.readLink)
	if err != nil {
		return fmt.Errorf("looking for %s in the image: %w", groupFile, err)
	}
	for i, name := range way {
		err := files.read(name, func(header *tar.Header, content io.Reader) error {
			// An access list that lets anybody write shows in the group's bits.
			if header.Uid != 0 || header.Mode&0o022 != 0 {
				return fmt.Errorf("%w: %s in the image must belong to root and be writable by nobody else, since %s decides the groups "+
					"of a job that runs as its owner", driver.ErrInvalid, name, groupFile)
			}
			if i < len(way)-1 {
				return nil
			}
			if header.Typeflag != tar.TypeReg || header.Size > maxPasswdBytes {
				return fmt.Errorf("%w: the image's %s must be a file of at most %d MiB", driver.ErrInvalid, groupFile, maxPasswdBytes>>20)
			}
			return refuseNumbersAsNames(content)
		})
		switch {
		case errors.Is(err, fs.ErrNotExist) && (name == groupFile || name == path.Dir(groupFile)):
			// Only root can make these.
		case errors.Is(err, fs.ErrNotExist): // Podman would make it for the owner, if it were the work_dir
			return fmt.Errorf("%w: the image's %s leads to %s, which is missing", driver.ErrInvalid, groupFile, name)
		case err != nil:
			return err
		}
	}
	return nil
}

// refuseNumbersAsNames reads a group file, and refuses a group whose name is the number of another.
func refuseNumbersAsNames(content io.Reader) error {
	text, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	const name, number = 0, 2
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if _, err := strconv.ParseUint(fields[name], 10, 32); err != nil {
			continue
		}
		if len(fields) <= number || fields[number] != fields[name] {
			return fmt.Errorf("%w: the image's %s has a group named %.20s with another number, which the engine would give to the job's owner; "+
				"rename that group", driver.ErrInvalid, groupFile, fields[name])
		}
	}
	return nil
}
