package artifact

import (
	"context"
	"crypto/tls"
	"errors"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"slices"

	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

// Downloader is a [Fetcher] with the rights that its downloads have.
type Downloader struct {
	*Fetcher
	// confined is set for a job that runs as its owner, which is lent nothing of the agent's.
	confined bool
	account  runas.Account
}

// AsOwner downloads for a job that runs as its owner. It knows where the node's S3 stores are, but not their keys.
func (f Fetcher) AsOwner(account runas.Account) *Downloader {
	f.S3 = slices.Clone(f.S3)
	for i, store := range f.S3 {
		f.S3[i] = S3Store{Endpoint: store.Endpoint, Region: store.Region}
	}
	return &Downloader{Fetcher: &f, confined: true, account: account}
}

// roundTripper makes a download's connections. insecure takes any certificate.
func (d *Downloader) roundTripper(insecure bool) http.RoundTripper {
	switch {
	case d.confined:
		// No connection is kept for another account to use, and the agent's proxy, whose address may hold a login, is left out.
		return &http.Transport{DialContext: d.account.DialContext, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: insecure}}
	case insecure:
		return insecureTransport
	}
	return http.DefaultTransport
}

// cloneAsOwner has git clone as the account, in a folder of that account's, and then brings the result to
// folder. The owner can change their folder at any time, so root never opens what is in it: tar reads it
// with their rights, and what tar writes is unpacked like any stranger's archive.
func (g *gitGetter) cloneAsOwner(ctx context.Context, from repository, folder string) error {
	home, discard, err := makeStaging(g.alloc, g.secret)
	if err != nil {
		return err
	}
	defer discard()
	env, err := g.environment(home, from.key)
	if err != nil {
		return err
	}
	if err := g.lend(home); err != nil {
		return err
	}
	clone := filepath.Join(home, "clone")
	if err := g.checkOut(ctx, from, home, env, clone); err != nil {
		return err
	}

	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	tar, err := g.command(ctx, home, env, "tar", "-c", "-f", "-", "-C", clone, ".")
	if err != nil {
		return err
	}
	archive, err := tar.StdoutPipe()
	if err != nil {
		return err
	}
	if err := tar.Start(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = archive.Close() })() // the owner could hold the pipe open
	u := &unpacker{root: root, maxFiles: maxClonedFiles, maxBytes: math.MaxInt64}
	if g.maxBytes > 0 {
		u.maxBytes = g.maxBytes
	}
	if err := u.readTar(archive); err != nil {
		cancel()
		_ = tar.Wait() // it was killed
		return err
	}
	return errors.Join(tar.Wait(), u.finishFolders())
}

// maxClonedFiles is over ten times what the Linux kernel's repository has.
const maxClonedFiles = 1 << 20

// lend gives a new staging folder, and the key in it, to the account, and lets that pass the folders above it.
func (g *gitGetter) lend(home string) error {
	uid, gid, err := g.account.IDs()
	if err != nil {
		return err
	}
	if err := os.Chmod(home, 0o700); err != nil {
		return err
	}
	if err := os.Chown(filepath.Join(home, keyFile), uid, gid); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if filepath.Base(home) == allocdir.Secrets {
		if err := os.Chmod(filepath.Dir(home), 0o711); err != nil {
			return err
		}
	}
	return errors.Join(os.Chmod(g.alloc.Downloads().Path(), 0o711), os.Chown(home, uid, gid))
}
