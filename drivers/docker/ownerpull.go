//go:build linux

package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// A pull that succeeds does not show that a job's owner may have the image. Podman falls back on root's
// logins, and every engine takes from its own store whatever a manifest names, which may be another
// user's private layers. So for a job that runs as its owner the agent makes sure of two things itself:
//
//   - The registry lets the owner read the image's repository now.
//   - That repository has handed over each part of the image: in this pull, in an earlier one, or when
//     the agent downloaded it again as proof.

// proofLife is how long the parts of a repository that nobody uses are remembered.
const proofLife = 30 * 24 * time.Hour

// pullAsOwner fetches a confined task's image, and returns its ID.
func (d *Driver) pullAsOwner(ctx context.Context, from source, progress func(string)) (string, error) {
	parsed, err := reference.ParseAnyReference(from.Image)
	if err != nil {
		return "", fmt.Errorf("%w: image %q: %w", driver.ErrInvalid, from.Image, err)
	}
	name, hasName := parsed.(reference.Named)
	if !hasName {
		return "", fmt.Errorf("%w: a job that runs as its owner gives an image's name in a registry, not its ID", driver.ErrInvalid)
	}
	name = reference.TagNameOnly(name)
	timeout := cmp.Or(from.ImagePullTimeout, defaultPullTimeout)
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	remote, err := d.findPublished(asking, name, from)
	if err != nil {
		return "", fmt.Errorf("pulling %s: asking its registry as the job's owner: %w", from.Image, err)
	}

	repository := name.Name()
	if isLoopback(reference.Domain(name)) { // any account may be the next to listen there
		repository += " " + string(from.owner)
	}
	pulling := d.beginFetch(repository)
	before, err := d.docker().ImageList(ctx, client.ImageListOptions{All: true})
	config := *from.DockerConfig
	// A pull by tag would move that tag on the node. Whoever can publish under the name of an image that
	// was built there, or listen on its registry's loopback port, would choose what other jobs run.
	config.Image = name.Name() + "@" + remote.root.Digest.String()
	from.DockerConfig = &config
	if err == nil {
		err = d.pull(ctx, name, from, progress)
	}
	alone := d.endFetch(pulling)
	if err != nil {
		return "", err
	}
	local, err := d.noteFetched(ctx, from.Image, before.Items)
	if err != nil {
		return "", err
	}

	proven, err := d.provenParts(repository)
	if err != nil || slices.Contains(proven, local.ID) {
		return local.ID, err
	}
	had, known := d.layersOf(ctx, before.Items)
	proving, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = remote.prove(proving, local, func(layer string) bool {
		arrivedNow := alone && known && !had[layer]
		return !arrivedNow && !slices.Contains(proven, layer)
	})
	if err != nil {
		return "", fmt.Errorf("pulling %s: its registry did not give the job's owner all of it: %w", from.Image, err)
	}
	return local.ID, d.addProvenParts(repository, append(local.RootFS.Layers, local.ID))
}

// fetch is a pull or load that is under way.
type fetch struct {
	// repository is empty unless it is for a job that runs as its owner.
	repository string
	// overlapped is set if one from elsewhere ran beside it, and so may have brought its layers.
	overlapped bool
}

func (d *Driver) beginFetch(repository string) *fetch {
	d.mu.Lock()
	defer d.mu.Unlock()
	f := &fetch{repository: repository}
	for _, other := range d.fetches {
		if other.repository != repository {
			f.overlapped, other.overlapped = true, true
		}
	}
	d.fetches = append(d.fetches, f)
	return f
}

func (d *Driver) endFetch(f *fetch) (alone bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.fetches = slices.DeleteFunc(d.fetches, func(other *fetch) bool { return other == f })
	return !f.overlapped
}

// layersOf returns the layers of images. known is false if one of them could not be inspected.
func (d *Driver) layersOf(ctx context.Context, images []image.Summary) (layers map[string]bool, known bool) {
	layers = map[string]bool{}
	for _, summary := range images {
		details, err := d.docker().ImageInspect(ctx, summary.ID)
		if err != nil {
			return nil, false
		}
		for _, layer := range details.RootFS.Layers {
			layers[layer] = true
		}
	}
	return layers, true
}

// proofPath is a file with a line for each image ID and layer that a repository has handed over.
func (d *Driver) proofPath(repository string) string {
	return filepath.Join(d.dir, "proofs", fmt.Sprintf("%x", sha256.Sum256([]byte(repository))))
}

func (d *Driver) provenParts(repository string) ([]string, error) {
	text, err := os.ReadFile(d.proofPath(repository))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	_ = os.Chtimes(d.proofPath(repository), time.Time{}, time.Now()) // at worst it is proven again
	return strings.Fields(string(text)), err
}

// addProvenParts also forgets the repositories that have fallen out of use.
func (d *Driver) addProvenParts(repository string, parts []string) error {
	if err := tidyRecords(filepath.Dir(d.proofPath(repository))); err != nil {
		return err
	}
	file, err := os.OpenFile(d.proofPath(repository), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(strings.Join(parts, "\n") + "\n")
	return errors.Join(err, file.Close())
}

// tidyRecords makes a folder for what has been learned of images, and removes the files that have not been used for proofLife.
func tidyRecords(folder string) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(folder) // the next image tries again
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > proofLife {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
	return nil
}
