//go:build linux

package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// imageFiles shows single files of a probe, by absolute paths that lead through no link.
type imageFiles struct {
	// readLink returns the text of a link, or "" if something else or nothing has that path.
	readLink func(name string) (string, error)
	// read calls look with a file's owner and mode, and its content if it is regular. It may return [fs.ErrNotExist].
	read func(name string, look fileReader) error
}

type fileReader func(header *tar.Header, content io.Reader) error

// withFilesOf calls use with the files of a probe.
func (d *Driver) withFilesOf(ctx context.Context, probe string, isPodman bool, use func(imageFiles) error) error {
	if !isPodman {
		return use(imageFiles{
			readLink: func(name string) (string, error) { return d.readLink(ctx, probe, name) },
			read:     func(name string, look fileReader) error { return d.readFile(ctx, probe, name, look) },
		})
	}
	// Podman's API follows links, takes one that leads nowhere for nothing, and changes owners.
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
	return use(imageFiles{
		readLink: func(name string) (string, error) { return readLinkIn(files, name) },
		read:     func(name string, look fileReader) error { return readFileIn(files, name, look) },
	})
}

// readFile takes the first entry of the daemon's archive of a path, which for a folder is the folder itself.
func (d *Driver) readFile(ctx context.Context, id, name string, look fileReader) error {
	copied, err := d.docker().CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: name})
	if errdefs.IsNotFound(err) {
		return fs.ErrNotExist
	} else if err != nil {
		return err
	}
	defer copied.Content.Close()
	archive := tar.NewReader(copied.Content)
	header, err := archive.Next()
	if err != nil {
		return err
	}
	return look(header, archive)
}

// readFileIn is [Driver.readFile] for a container's files that are mounted on the node.
func readFileIn(files *os.Root, name string, look fileReader) error {
	name = path.Join(".", name)
	info, err := files.Lstat(name)
	if err != nil {
		return err
	}
	header, err := tar.FileInfoHeader(info, "")
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return look(header, nil)
	}
	file, err := files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return look(header, file)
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
