//go:build linux

package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/moby/moby/client"
	"golang.org/x/sync/semaphore"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	// maxOutlineBytes allows for some 100,000 links. A large image with conda has a tenth of that.
	maxOutlineBytes = 16 << 20
	// maxOutlines is how many images' are remembered.
	maxOutlines = 16
	// linkerConfig starts the names of the files that list folders for ldconfig.
	linkerConfig = "/etc/ld.so.conf"
)

// outline is what in an image decides where root's writes to it end up.
type outline struct {
	// links has the text of every symbolic link, by its path.
	links map[string]string
	// linkerConfigs has the text of ld.so.conf and of the files in ld.so.conf.d.
	linkerConfigs []string
}

// readOutline reads an archive of all of a container's files.
func readOutline(archive io.Reader) (*outline, error) {
	found, room := &outline{links: map[string]string{}}, maxOutlineBytes
	for entries := tar.NewReader(archive); room >= 0; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return found, nil
		} else if err != nil {
			return nil, err
		}
		name, link := path.Join("/", header.Name), ""
		switch header.Typeflag {
		case tar.TypeSymlink:
			link = header.Linkname
		case tar.TypeLink: // a second name of an earlier entry, which may be a symbolic link
			link = found.links[path.Join("/", header.Linkname)]
		}
		isConfig := strings.HasPrefix(name, linkerConfig) && header.Typeflag != tar.TypeDir
		switch {
		case isConfig && header.Typeflag != tar.TypeReg, name == "/etc" && link != "":
			return nil, fmt.Errorf("%w: %s is a link, which hides what ldconfig would read", driver.ErrInvalid, name)
		case isConfig:
			text, err := io.ReadAll(io.LimitReader(entries, int64(room)+1))
			if err != nil {
				return nil, err
			}
			found.linkerConfigs = append(found.linkerConfigs, string(text))
			room -= len(name) + len(text)
		case link != "":
			found.links[name] = link
			room -= len(name) + len(link)
		}
	}
	return nil, fmt.Errorf("%w: the image has more than %d MiB of links and ld.so.conf", driver.ErrInvalid, maxOutlineBytes>>20)
}

type cachedOutline struct {
	// reading lets one of the tasks that start together read the image for all of them.
	reading *semaphore.Weighted
	outline *outline
}

// cacheEntry returns the one entry that all tasks share for an image.
func (d *Driver) cacheEntry(image string) *cachedOutline {
	cached, known := d.outlines.Get(image)
	if !known {
		cached = &cachedOutline{reading: semaphore.NewWeighted(1)}
		if first, raced, _ := d.outlines.PeekOrAdd(image, cached); raced {
			cached = first
		}
	}
	return cached
}

// outlineOf returns that of an image, given its ID and a container made from it. Engines list no
// folder, so the whole image is read.
func (d *Driver) outlineOf(ctx context.Context, image, probe string) (*outline, error) {
	cached := d.cacheEntry(image)
	if err := cached.reading.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer cached.reading.Release(1)
	if cached.outline != nil {
		return cached.outline, nil
	}
	archive, err := d.docker().ContainerExport(ctx, probe, client.ContainerExportOptions{})
	if err != nil {
		return nil, err
	}
	defer archive.Close()
	cached.outline, err = readOutline(archive)
	return cached.outline, err
}
