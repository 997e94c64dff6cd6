//go:build linux

package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/dustin/go-humanize"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/jobspec"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Progress is first reported after firstReport, and then at doubling intervals, because a
// task keeps only its latest few events.
const firstReport = 10 * time.Second

// source says which image is wanted and how to get it.
type source struct {
	*jobspec.DockerConfig
	taskDir string
	// confined is set for a job that runs as its owner, who has this account. See pullAsOwner.
	confined bool
	owner    runas.Account
	// hasVolume is set if a confined task mounts a folder of the node. See checkToolkitFolders.
	hasVolume bool
	// hasGPUs is set if NVIDIA's Container Toolkit may add mount points of its own.
	hasGPUs bool
	// ownerEnters is set if the runtime must not enter the working folder. See enterAsOwner.
	ownerEnters bool
	// checksUser is set if the image chooses the user, on a node where people log in. See checkImageUser.
	checksUser bool
}

// ensureImage fetches the image unless the daemon has it. The tag "latest" is always fetched.
func (d *Driver) ensureImage(ctx context.Context, from source, progress func(string)) error {
	parsed, err := reference.ParseAnyReference(from.Image)
	if err != nil {
		return fmt.Errorf("%w: image %q: %w", driver.ErrInvalid, from.Image, err)
	}
	named, hasName := parsed.(reference.Named)
	moving := hasName && strings.HasSuffix(reference.TagNameOnly(named).String(), ":latest")
	if _, err := d.docker().ImageInspect(ctx, from.Image); err == nil && !from.ForcePull && !moving {
		return nil
	} else if err != nil && (!errdefs.IsNotFound(err) || !hasName && from.Load == "") {
		return fmt.Errorf("looking for image %s: %w", from.Image, err)
	}

	before, err := d.docker().ImageList(ctx, client.ImageListOptions{})
	if err != nil {
		return err
	}
	defer d.endFetch(d.beginFetch(""))
	if from.Load != "" {
		err = d.load(ctx, from, progress)
	} else if hasName {
		err = d.pull(ctx, named, from, progress)
	}
	if err != nil {
		return err
	}
	_, err = d.noteFetched(ctx, from.Image, before.Items)
	return err
}

// noteFetched returns an image that has just been fetched, and makes it ours to collect unless it was there before.
func (d *Driver) noteFetched(ctx context.Context, name string, before []image.Summary) (image.InspectResponse, error) {
	fetched, err := d.docker().ImageInspect(ctx, name)
	if err != nil {
		return image.InspectResponse{}, fmt.Errorf("looking for image %s after fetching it: %w", name, err)
	}
	if !slices.ContainsFunc(before, func(known image.Summary) bool { return known.ID == fetched.ID }) {
		err = os.WriteFile(d.imagePath(fetched.ID), nil, 0o600)
	}
	return fetched.InspectResponse, err
}

// imagePath is a file that exists if we fetched the image, and was changed at its last use.
func (d *Driver) imagePath(id string) string { return filepath.Join(d.dir, "images", id) }

func (d *Driver) imageUsed(id string) {
	_ = os.Chtimes(d.imagePath(id), time.Time{}, time.Now()) // fails if the image is not ours
}

func (d *Driver) load(ctx context.Context, from source, progress func(string)) error {
	archive, err := os.OpenInRoot(from.taskDir, filepath.Join("local", from.Load))
	if err != nil {
		return fmt.Errorf("%w: load: %w", driver.ErrInvalid, err)
	}
	defer archive.Close()
	progress("Loading image")
	reply, err := d.docker().ImageLoad(ctx, archive, client.ImageLoadWithQuiet(true))
	if err == nil {
		defer reply.Close()
		err = readMessages(reply, func(jsonstream.Message) {})
	}
	if err != nil {
		return fmt.Errorf("loading %s: %w", from.Load, err)
	}
	return nil
}

func (d *Driver) pull(ctx context.Context, name reference.Named, from source, progress func(string)) error {
	var credentials string
	var err error
	if !from.confined || hasLogin(from.Auth) {
		credentials, err = d.credentials(ctx, reference.Domain(name), from.Auth)
	}
	if err != nil && !from.AuthSoftFail {
		return fmt.Errorf("finding credentials for %s: %w", reference.Domain(name), err)
	}
	timeout := cmp.Or(from.ImagePullTimeout, defaultPullTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it took longer than the pull timeout of %s", timeout))
	defer cancel()
	ctx, stall := context.WithCancelCause(ctx)
	defer stall(nil)
	silence := d.config.PullActivityTimeout
	watchdog := time.AfterFunc(silence, func() { stall(fmt.Errorf("nothing arrived for %s, the pull_activity_timeout", silence)) })
	defer watchdog.Stop()

	progress("Downloading image")
	reply, err := d.docker().ImagePull(ctx, from.Image, client.ImagePullOptions{RegistryAuth: credentials})
	if err == nil {
		defer reply.Close()
		seen, began, due := layers{}, time.Now(), firstReport
		err = readMessages(reply, func(message jsonstream.Message) {
			watchdog.Reset(silence)
			seen.update(message)
			if time.Since(began) >= due {
				progress("Docker image pull progress: " + seen.String())
				due *= 2
			}
		})
	}
	if err != nil {
		return fmt.Errorf("pulling %s: %w", from.Image, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}

// readMessages follows the daemon's account of a long operation, in which it also reports failure.
func readMessages(stream io.Reader, each func(jsonstream.Message)) error {
	for decoder := json.NewDecoder(stream); ; {
		var message jsonstream.Message
		switch err := decoder.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.Error != nil:
			return message.Error
		}
		each(message)
	}
}

// layers is the progress of a pull, by layer.
type layers map[string]layer

type layer struct {
	bytes, total int64
	done         bool
}

func (all layers) update(message jsonstream.Message) {
	l := all[message.ID]
	switch message.Status {
	case "Pulling fs layer", "Waiting":
	case "Downloading":
		if message.Progress != nil {
			l.bytes, l.total = message.Progress.Current, message.Progress.Total
		}
	case "Download complete":
		l.bytes = l.total
	case "Pull complete", "Already exists":
		l.done = true
	default:
		return
	}
	all[message.ID] = l
}

func (all layers) String() string {
	var done int
	var bytes, total uint64
	for _, l := range all {
		bytes, total = bytes+uint64(max(l.bytes, 0)), total+uint64(max(l.total, 0))
		if l.done {
			done++
		}
	}
	return fmt.Sprintf("%d of %d layers, %s of %s", done, len(all), humanize.IBytes(bytes), humanize.IBytes(total))
}
