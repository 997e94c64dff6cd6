// Package artifact downloads a task's artifacts over HTTP, Git or S3.
//
// Invariants:
//   - A download is unpacked where no task can reach it, and then moved into place through
//     [os.Root]. Nothing that a job or a task names makes it land outside the allocation.
//   - Nothing is read from the node's own files, and none of the agent's credentials are used,
//     except the key of an s3 block for its own store. A job that runs as its owner does not get that either.
package artifact

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-getter/v2"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/jobspec"
)

// Fetcher downloads within an operator's limits. It is the client's artifact block.
type Fetcher struct {
	HTTPTimeout      time.Duration `hcl:"http_read_timeout,optional" json:"HTTPReadTimeout"`
	GitTimeout       time.Duration `hcl:"git_timeout,optional"`
	MaxDownloadBytes Bytes         `hcl:"http_max_size,optional" json:"HTTPMaxSize"`
	MaxUnpackedBytes Bytes         `hcl:"decompression_size_limit,optional" json:"DecompressionSizeLimit"`
	MaxUnpackedFiles int           `hcl:"decompression_file_count_limit,optional" json:"DecompressionFileCountLimit"`
	S3Timeout        time.Duration `hcl:"s3_timeout,optional"`
	S3               []S3Store     `hcl:"s3,block"`
}

// WithDefaults fills in the limits that are zero.
func (f Fetcher) WithDefaults() *Fetcher {
	f.HTTPTimeout, f.GitTimeout = cmp.Or(f.HTTPTimeout, 30*time.Minute), cmp.Or(f.GitTimeout, 30*time.Minute)
	f.MaxDownloadBytes, f.MaxUnpackedBytes = cmp.Or(f.MaxDownloadBytes, 100e9), cmp.Or(f.MaxUnpackedBytes, 100e9)
	f.S3Timeout = cmp.Or(f.S3Timeout, 30*time.Minute)
	f.MaxUnpackedFiles = cmp.Or(f.MaxUnpackedFiles, 4096)
	return &f
}

// Bytes is a size, written as "100GB" or "512MiB".
type Bytes int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (b *Bytes) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	*b = Bytes(min(size, math.MaxInt64))
	return err
}

var modes = map[string]getter.Mode{"file": getter.ModeFile, "dir": getter.ModeDir}

// Fetch is [Downloader.Fetch] with the agent's rights.
func (f *Fetcher) Fetch(ctx context.Context, dir allocdir.Dir, task string, owner allocdir.Owner, artifact *model.Artifact, env *taskenv.Env) error {
	return (&Downloader{Fetcher: f}).Fetch(ctx, dir, task, owner, artifact, env)
}

// Fetch puts an artifact in a task's folder, and gives it to owner. env has the host's paths.
func (d *Downloader) Fetch(ctx context.Context, dir allocdir.Dir, task string, owner allocdir.Owner, artifact *model.Artifact, env *taskenv.Env) error {
	source := env.Expand(artifact.GetterSource)
	if err := d.fetch(ctx, dir, task, owner, source, artifact, env); err != nil {
		return &redacted{fmt.Errorf("failed to download artifact %q: %w", source, err)}
	}
	return nil
}

func (d *Downloader) fetch(ctx context.Context, dir allocdir.Dir, task string, owner allocdir.Owner, source string, artifact *model.Artifact, env *taskenv.Env) error {
	destination, err := dir.Resolve(task, env.Expand(artifact.RelativeDest))
	if err != nil {
		return err
	}
	if !jobspec.CanFetch(source) {
		return fmt.Errorf("%w: a source must be an http, https, S3 or remote git address", allocdir.ErrForbidden)
	}
	secret := strings.HasPrefix(destination+"/", filepath.Join(task, allocdir.Secrets)+"/")
	staging, discard, err := makeStaging(dir, secret)
	if err != nil {
		return err
	}
	defer discard()

	header := http.Header{}
	for name, value := range env.ExpandMap(artifact.GetterHeaders) {
		header.Set(name, value)
	}
	source, part := getter.SourceDirSubdir(source)
	git := &gitGetter{home: staging, alloc: dir, secret: secret, confined: d.confined, account: d.account, maxBytes: int64(d.MaxUnpackedBytes)}
	staged, err := d.stage(ctx, git, staging, withOptions(source, env.ExpandMap(artifact.GetterOptions)), modes[artifact.GetterMode], header, artifact.GetterInsecure)
	if err != nil {
		return err
	}
	if part != "" {
		if part, err = subfolder(filepath.Join(staging, staged), part); err != nil {
			return err
		}
	}
	staged = filepath.Join(staged, part)
	in, err := newInstaller(dir, d.account, owner)
	if err != nil {
		return err
	}
	if secret {
		return in.installSecret(task, filepath.Join(staging, staged), destination)
	}
	return in.installStaged(staging, staged, destination)
}

// stage downloads and unpacks an artifact in the folder staging, and returns its name there.
func (d *Downloader) stage(ctx context.Context, git *gitGetter, staging, source string, mode getter.Mode, header http.Header, insecure bool) (string, error) {
	const downloaded, unpacked = "download", "unpacked"
	packed, err := packingOf(source)
	if err != nil {
		return "", err
	}
	request := &getter.Request{Src: source, Dst: filepath.Join(staging, downloaded), GetMode: mode}
	if packed.unpack {
		request.GetMode = getter.ModeFile
	}
	_, err = d.client(header, git, packed, insecure).Get(ctx, request)
	if over, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return "", fmt.Errorf("it is larger than the client's http_max_size of %d bytes", over.Limit)
	}
	if err != nil {
		return "", err
	}
	download := filepath.Join(staging, downloaded)
	if _, err := os.Lstat(download); err != nil { // go-getter takes such an address for a folder, and does nothing
		return "", errors.New(`HTTP cannot fetch a folder; name an archive, or set mode = "file"`)
	}
	if !packed.unpack {
		return downloaded, makeReadable(download)
	}

	folder := filepath.Join(staging, unpacked)
	if err := d.unpack(ctx, download, folder, packed); err != nil {
		return "", fmt.Errorf("unpacking it: %w", err)
	}
	if mode != getter.ModeFile {
		return unpacked, nil
	}
	name, err := onlyFile(folder)
	return filepath.Join(unpacked, name), err
}

func withOptions(source string, options map[string]string) string {
	if len(options) == 0 {
		return source
	}
	query := url.Values{}
	for name, value := range options {
		query.Set(name, value)
	}
	if strings.Contains(source, "?") {
		return source + "&" + query.Encode()
	}
	return source + "?" + query.Encode()
}

func (d *Downloader) client(header http.Header, git *gitGetter, packed packing, insecure bool) *getter.Client {
	git.GitGetter = getter.GitGetter{Timeout: d.GitTimeout, Detectors: []getter.Detector{
		new(getter.GitHubDetector), new(getter.GitDetector), new(getter.BitBucketDetector), new(getter.GitLabDetector),
	}}
	return &getter.Client{
		DisableSymlinks: true,
		Decompressors:   map[string]getter.Decompressor{}, // see unpacker
		Getters: []getter.Getter{
			s3Getter{d},
			git,
			&getter.HttpGetter{
				Client: &http.Client{Transport: transport{int64(d.MaxDownloadBytes), packed, d.roundTripper(insecure)}}, Header: header,
				ReadTimeout: d.HTTPTimeout, XTerraformGetDisabled: true, DoNotCheckHeadFirst: true,
			},
		},
	}
}

// redacted keeps the passwords, keys and signatures of addresses out of task events.
type redacted struct{ cause error }

var secretParts = regexp.MustCompile(`(://)[^/@\s]+@|\?[^\s"']+`)

func (r *redacted) Error() string { return secretParts.ReplaceAllString(r.cause.Error(), "$1") }
func (r *redacted) Unwrap() error { return r.cause }
