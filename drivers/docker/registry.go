//go:build linux

package docker

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/distribution/reference"
	"github.com/klauspost/compress/zstd"
	"github.com/moby/moby/api/types/image"
	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/caravan-scheduler/nomad/api/model"
)

const (
	hubRegistry = "registry-1.docker.io"
	// maxMetadataBytes bounds a manifest or an image's config, each of which is read into memory.
	maxMetadataBytes = 8 << 20
	// maxZstdWindow is what zstd's own tool allows by default. A stream says how much memory it wants.
	maxZstdWindow = 128 << 20
)

// published is an image in its registry, as a job's owner sees it.
type published struct {
	repository *remote.Repository
	// root is what the image's tag or digest names: a manifest, or an index of them.
	root ocispec.Descriptor
}

// findPublished asks an image's registry for it, from a socket of the owner's and with only the task's login.
func (d *Driver) findPublished(ctx context.Context, name reference.Named, from source) (*published, error) {
	domain := reference.Domain(name)
	host := domain
	if domain == hubDomain {
		host = hubRegistry
	}
	repository, err := remote.NewRepository(host + "/" + reference.Path(name))
	if err != nil {
		return nil, err
	}
	login := model.Value(from.Auth)
	repository.MaxMetadataBytes = maxMetadataBytes
	repository.Client = &auth.Client{
		Client: &http.Client{Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: from.owner.DialContext, DisableKeepAlives: true,
		}},
		Credential: auth.StaticCredential(host, auth.Credential{Username: login.Username, Password: login.Password}),
		Header:     http.Header{"User-Agent": {"caravan"}},
		Cache:      auth.NewCache(),
	}
	version := ""
	if tagged, ok := name.(reference.Tagged); ok {
		version = tagged.Tag()
	}
	if digested, ok := name.(reference.Digested); ok {
		version = digested.Digest().String()
	}
	root, err := repository.Resolve(ctx, version)
	if errors.Is(err, http.ErrSchemeMismatch) && d.allowsPlainHTTP(ctx, domain) {
		repository.PlainHTTP = true
		root, err = repository.Resolve(ctx, version)
	}
	return &published{repository: repository, root: root}, err
}

func isLoopback(domain string) bool {
	host := (&url.URL{Host: domain}).Hostname()
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

// allowsPlainHTTP reports whether the daemon would itself do without TLS for a registry.
func (d *Driver) allowsPlainHTTP(ctx context.Context, domain string) bool {
	if isLoopback(domain) {
		return true
	}
	result, err := d.docker().Info(ctx, client.InfoOptions{})
	if err != nil || result.Info.RegistryConfig == nil {
		return false
	}
	registries := result.Info.RegistryConfig
	if index := registries.IndexConfigs[domain]; index != nil {
		return !index.Secure
	}
	address, _ := netip.ParseAddr((&url.URL{Host: domain}).Hostname()) // a name is in no range
	return slices.ContainsFunc(registries.InsecureRegistryCIDRs, func(network netip.Prefix) bool { return network.Contains(address) })
}

// prove downloads an image's config and the wanted layers, and fails unless they are those of the node's image.
func (p *published) prove(ctx context.Context, local image.InspectResponse, wanted func(layer string) bool) error {
	platform := &ocispec.Platform{OS: local.Os, Architecture: local.Architecture}
	chosen, text, err := oras.FetchBytes(ctx, p.repository, p.root.Digest.String(), oras.FetchBytesOptions{
		MaxBytes:     maxMetadataBytes,
		FetchOptions: oras.FetchOptions{ResolveOptions: oras.ResolveOptions{TargetPlatform: platform, MaxMetadataBytes: maxMetadataBytes}},
	})
	if err != nil {
		return err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return err
	}
	// An image's ID is the digest of its config, or under containerd's store that of its manifest or index.
	ids := []digest.Digest{manifest.Config.Digest, chosen.Digest, p.root.Digest}
	if !slices.Contains(ids, digest.Digest(local.ID)) || len(manifest.Layers) != len(local.RootFS.Layers) {
		return fmt.Errorf("the registry has another image than %s", local.ID)
	}
	if manifest.Config.Size > maxMetadataBytes {
		return fmt.Errorf("the image's config is larger than %d bytes", maxMetadataBytes)
	}
	if _, err := content.FetchAll(ctx, p.repository.Blobs(), manifest.Config); err != nil {
		return err
	}
	for i, layer := range local.RootFS.Layers {
		if !wanted(layer) {
			continue
		}
		got, err := p.digestUnpacked(ctx, manifest.Layers[i])
		if err != nil {
			return err
		}
		if got.String() != layer {
			return fmt.Errorf("the registry has another layer than %s", layer)
		}
	}
	return nil
}

// digestUnpacked returns the digest by which an engine knows a layer: that of its tar archive.
func (p *published) digestUnpacked(ctx context.Context, layer ocispec.Descriptor) (digest.Digest, error) {
	blob, err := p.repository.Blobs().Fetch(ctx, layer)
	if err != nil {
		return "", err
	}
	defer blob.Close()
	buffered := bufio.NewReader(blob)
	var archive io.Reader = buffered
	// Engines go by the first bytes, and not by the media type.
	switch start, _ := buffered.Peek(4); {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		if archive, err = gzip.NewReader(buffered); err != nil {
			return "", err
		}
	case bytes.Equal(start, []byte("\x28\xb5\x2f\xfd")):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return "", err
		}
		defer decoder.Close()
		archive = decoder
	}
	return digest.FromReader(archive)
}
