package artifact

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/go-getter/v2"

	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
)

// measureEvery is how often a clone's size is checked, since git has no limit of its own.
const measureEvery = time.Second

// inherited are the agent's variables that git needs to reach a server. None is a login for one.
var inherited = []string{
	"PATH", "SSL_CERT_FILE", "SSL_CERT_DIR", "GIT_SSL_CAINFO",
	"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY",
}

// gitGetter recognises addresses as go-getter does, but runs git itself: go-getter would
// lend a job the agent's keys and settings, and take a ref for one of git's options.
type gitGetter struct {
	getter.GitGetter
	// home is an empty folder that no task can reach.
	home     string
	maxBytes int64

	// confined and account are those of the [Downloader].
	confined bool
	account  runas.Account
	// alloc and secret say where to make a home for the account.
	alloc  allocdir.Dir
	secret bool
}

// repository is what to clone. key is a private key for ssh, in base64.
type repository struct{ address, ref, depth, key string }

// keyFile is the name of that key in git's home.
const keyFile = "key"

func (g *gitGetter) Get(ctx context.Context, req *getter.Request) error {
	return g.clone(ctx, *req.URL(), req.Dst)
}

// GetFile takes the last part of the address for a file in the repository.
func (g *gitGetter) GetFile(ctx context.Context, req *getter.Request) error {
	address, folder := *req.URL(), filepath.Join(g.home, "clone")
	address.Path = path.Dir(address.Path)
	if err := errors.Join(os.RemoveAll(folder), os.MkdirAll(filepath.Dir(req.Dst), 0o755)); err != nil {
		return err
	}
	if err := g.clone(ctx, address, folder); err != nil {
		return err
	}
	from, err := os.OpenInRoot(folder, path.Base(req.URL().Path))
	if err != nil {
		return err
	}
	defer from.Close()
	info, err := from.Stat()
	if err != nil {
		return err
	}
	to, err := os.OpenFile(req.Dst, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, info.Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

func (g *gitGetter) clone(ctx context.Context, address url.URL, folder string) error {
	query := address.Query()
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	ref, depth, key := take("ref"), take("depth"), take("sshkey")
	address.RawQuery = query.Encode()
	if strings.HasPrefix(ref, "-") {
		return fmt.Errorf("the ref %q is no branch, tag or commit", ref)
	}
	if g.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, g.Timeout, fmt.Errorf("it took longer than the client's git_timeout of %v", g.Timeout))
		defer cancel()
	}
	from := repository{address: address.String(), ref: ref, depth: depth, key: key}
	if g.account != runas.Agent {
		return g.cloneAsOwner(ctx, from, folder)
	}
	env, err := g.environment(g.home, key)
	if err != nil {
		return err
	}
	return g.checkOut(ctx, from, g.home, env, folder)
}

func (g *gitGetter) checkOut(ctx context.Context, from repository, home string, env []string, folder string) error {
	ref, depth := from.ref, from.depth
	var shallow []string
	if depth != "" && depth != "0" {
		shallow = []string{"--depth=" + depth}
	}
	steps := [][]string{append(append([]string{"clone", "--quiet"}, shallow...), "--", from.address, folder)}
	if ref != "" && shallow != nil { // a shallow clone has only the default branch
		steps = append(steps, []string{"-C", folder, "fetch", "--quiet", shallow[0], "origin", ref})
		ref = "FETCH_HEAD"
	}
	if ref != "" {
		steps = append(steps, []string{"-C", folder, "checkout", "--quiet", ref, "--"})
	}
	steps = append(steps, append([]string{"-C", folder, "submodule", "update", "--quiet", "--init", "--recursive"}, shallow...))

	for _, args := range steps {
		if err := g.run(ctx, home, env, folder, args); err != nil {
			return err
		}
	}
	return g.measure(folder)
}

// environment gives git no settings and no login but the job's. ssh still checks hosts
// against the node's known_hosts.
func (g *gitGetter) environment(home, encodedKey string) ([]string, error) {
	identity := "none"
	if encodedKey != "" {
		key, err := base64.StdEncoding.DecodeString(encodedKey)
		if err != nil {
			return nil, fmt.Errorf("sshkey is not in base64: %w", err)
		}
		identity = `'"'"$HOME"/` + keyFile + `'"'` // quoted for the shell, and again for ssh
		if err := os.WriteFile(filepath.Join(home, keyFile), key, 0o600); err != nil {
			return nil, err
		}
	}
	env := []string{
		"HOME=" + home, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0", "GIT_ALLOW_PROTOCOL=http:https:ssh:git",
		"GIT_SSH_COMMAND=ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -o IdentityFile=" + identity,
	}
	names := inherited
	if g.confined { // the owner can read git's environment, and a proxy's address may hold a login
		names = []string{"PATH"}
	}
	for _, name := range names {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env, nil
}

// command prepares a program to run as the account.
func (g *gitGetter) command(ctx context.Context, home string, env []string, name string, args ...string) (*exec.Cmd, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.Dir, cmd.WaitDelay = env, home, measureEvery
	return cmd, detach(cmd, g.account)
}

// run runs git, and ends it if folder grows too large.
func (g *gitGetter) run(ctx context.Context, home string, env []string, folder string, args []string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var complaints bytes.Buffer
	git, err := g.command(ctx, home, env, "git", args...)
	if err != nil {
		return err
	}
	git.Stderr = &complaints
	if err := git.Start(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	ended := make(chan error)
	go func() { ended <- git.Wait() }()
	for {
		select {
		case <-time.After(measureEvery):
			if err := g.measure(folder); err != nil {
				stop(err)
			}
		case err := <-ended:
			if err == nil || ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("git: %w: %.2000s", err, bytes.TrimSpace(complaints.Bytes()))
		}
	}
}

func (g *gitGetter) measure(folder string) error {
	var total int64
	return filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
		if err == nil { // else git has just renamed it
			total += info.Size()
		}
		if g.maxBytes > 0 && total > g.maxBytes {
			return fmt.Errorf("it is larger than the client's decompression_size_limit of %d bytes", g.maxBytes)
		}
		return nil
	})
}
