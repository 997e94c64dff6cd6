//go:build linux

package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"
	passwd "github.com/moby/sys/user"

	"github.com/caravan-scheduler/nomad/internal/machine/unixid"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// maxPasswdBytes allows for some 100,000 accounts in an image.
const maxPasswdBytes = 8 << 20

// checkImageUser refuses an image whose own user has the number of a person's account on this node. The
// kernel takes the two for one, so that person could read the task's files and environment through /proc.
func (d *Driver) checkImageUser(ctx context.Context, options client.ContainerCreateOptions) error {
	image := options.Config.Image
	uid, err := d.imageUID(ctx, image)
	if err != nil {
		return fmt.Errorf("finding the user of image %s: %w", image, err)
	}
	if !unixid.IsOrdinary(uid) {
		return nil
	}
	account, err := user.LookupId(fmt.Sprint(uid))
	if _, unknown := errors.AsType[user.UnknownUserIdError](err); unknown {
		return nil
	} else if err != nil {
		return fmt.Errorf("looking up the user of image %s on this node: %w", image, err)
	}
	info, err := d.docker().Info(ctx, client.InfoOptions{})
	if err != nil {
		return fmt.Errorf("asking whether Docker remaps users: %w", err)
	}
	remaps := slices.Contains(info.Info.SecurityOptions, "name=userns") && !options.HostConfig.UsernsMode.IsHost()
	if remaps || slices.Contains(info.Info.SecurityOptions, "name=rootless") {
		return nil
	}
	return fmt.Errorf("%w: image %s runs as uid %d, which on this node is the account %q, so that person could read the task's secrets and control it; "+
		`set the task's user to a number that no person has, or turn on Docker's userns-remap, or allow it with user = "%d"`,
		driver.ErrInvalid, image, uid, account.Username, uid)
}

// imageUID returns the number of the user that an image starts as.
func (d *Driver) imageUID(ctx context.Context, image string) (uint32, error) {
	inspected, err := d.docker().ImageInspect(ctx, image)
	if err != nil || inspected.Config == nil {
		return 0, err
	}
	name, _, _ := strings.Cut(inspected.Config.User, ":")
	if name == "" {
		return 0, nil
	}
	if uid, err := strconv.Atoi(name); err == nil {
		return uint32(uid), nil
	}
	var accounts []passwd.User
	err = d.withProbe(ctx, inspected.ID, func(probe string) (err error) {
		accounts, err = d.readAccounts(ctx, probe)
		return err
	})
	if err != nil && !errdefs.IsNotFound(err) {
		return 0, err
	}
	for _, account := range accounts {
		if account.Name == name {
			return uint32(account.Uid), nil
		}
	}
	return 0, nil // the name is root, or else Docker refuses to start the container
}

// readAccounts parses a container's /etc/passwd, which may be a link.
func (d *Driver) readAccounts(ctx context.Context, probe string) ([]passwd.User, error) {
	path := "/etc/passwd"
	found, err := d.docker().ContainerStatPath(ctx, probe, client.ContainerStatPathOptions{Path: path})
	if err != nil {
		return nil, err
	}
	if found.Stat.LinkTarget != "" { // the engine has followed every link, inside the container
		path = found.Stat.LinkTarget
	}
	copied, err := d.docker().CopyFromContainer(ctx, probe, client.CopyFromContainerOptions{SourcePath: path})
	if err != nil {
		return nil, err
	}
	defer copied.Content.Close()
	archive := tar.NewReader(copied.Content)
	header, err := archive.Next()
	if err != nil {
		return nil, err
	}
	if header.Size > maxPasswdBytes {
		return nil, fmt.Errorf("%w: its /etc/passwd is larger than %d MiB; set the task's user", driver.ErrInvalid, maxPasswdBytes>>20)
	}
	return passwd.ParsePasswd(archive)
}
