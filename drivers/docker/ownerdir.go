//go:build linux

package docker

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/moby/moby/api/types/mount"
	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/drivers/supervisor"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// addOwnerDir mounts a folder of the node at the same path. The daemon would open it as root, past
// folders that are closed to the owner, so it is opened with the owner's rights and then pinned.
func (p *plan) addOwnerDir(dir string) error {
	if !filepath.IsAbs(dir) || filepath.Clean(dir) == "/" {
		return fmt.Errorf("owner_dir must be the absolute path of a folder other than /, not %q", dir)
	}
	source := dir
	switch {
	case !p.task.Confined: // an administrator's task, which has no account to be held to
		if err := p.mayLeave(dir); err != nil {
			return err
		}
	case os.Geteuid() != 0:
		return errors.New("owner_dir needs an agent that runs as root")
	default:
		source = filepath.Join(p.pinDir, pinFolder, strconv.Itoa(len(p.pins)))
		p.pins = append(p.pins, pin{ownerDir: dir, at: source})
	}
	// Not bind, whose SELinux label would be written onto the person's own files.
	host := p.create.HostConfig
	host.Mounts = append(host.Mounts, mount.Mount{Type: mount.TypeBind, Source: source, Target: dir})
	return nil
}

func (p *plan) mountOwnerDir(pin pin) error {
	account, err := supervisor.LookUpAccount(p.task.User)
	if err != nil {
		return err
	}
	folder, err := openFolderAs(runas.Named(p.task.User), pin.ownerDir)
	if err != nil {
		return fmt.Errorf("%w: opening it as %s: %w", driver.ErrInvalid, p.task.User, err)
	}
	defer unix.Close(folder)
	// The runtime enters work_dir, and makes the targets of mounts, as root. Given /home, it would
	// start a task inside another account's closed home, and given /etc, it would make files there.
	var stat unix.Stat_t
	if err := unix.Fstat(folder, &stat); err != nil {
		return err
	}
	if stat.Uid != account.Uid {
		return fmt.Errorf("%w: it does not belong to %s; choose a folder of your own", driver.ErrInvalid, p.task.User)
	}
	if err := os.Mkdir(pin.at, 0o700); err != nil {
		return err
	}
	return unix.Mount(fmt.Sprintf("/proc/self/fd/%d", folder), pin.at, "", unix.MS_BIND|unix.MS_REC, "")
}

// openFolderAs returns the descriptor of a folder, if the account may read it.
func openFolderAs(account runas.Account, path string) (fd int, err error) {
	err = account.Do(func() (err error) {
		// The links in /proc lead into the agent's own files, which it may follow whatever its file system ID.
		fd, err = unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
			Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_MAGICLINKS,
		})
		return err
	})
	return fd, err
}
