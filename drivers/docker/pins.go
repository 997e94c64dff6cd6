//go:build linux

package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	pathrs "github.com/cyphar/filepath-securejoin/pathrs-lite"
	"github.com/moby/moby/api/types/container"
	"golang.org/x/sys/unix"
)

// The daemon takes a mount's source as a path, and follows it when the container starts. By then
// another task of the allocation could have put a link to the host's files in its way.
//
// So the source is pinned: opened without leaving the allocation, and mounted from that open file at
// a path of the agent's, which the daemon is given. An agent that is not root cannot mount. It
// refuses instead to start a container while another runs that could change one of its sources.

// pin is a source inside the allocation, and the path that the daemon is given for it.
type pin struct {
	inside, at string
	// ownerDir is set, in place of inside, for a folder of the node that the job's owner must be able to reach.
	ownerDir string
}

// pinFolder is a folder while a task's pins are mounted, and otherwise a file. So a daemon that cannot
// see the agent's mounts fails to find them, where it would else mount an empty folder.
const pinFolder = "mounted"

func (d *Driver) pinDir(id string) string { return filepath.Join(d.dir, "pins", id) }

// guard returns the path to give the daemon for a source inside the allocation.
func (p *plan) guard(allocation, inside string) (string, error) {
	folders, err := os.ReadDir(allocation)
	if err != nil {
		return "", err
	}
	// Beside the task's own folder and the shared one, any other is that of another task.
	// A person may still have a shell in a folder that a sticky disk brought along.
	alone := !p.task.Confined
	for _, folder := range folders {
		path := filepath.Join(allocation, folder.Name())
		alone = alone && (!folder.IsDir() || path == p.task.Dir || path == p.task.AllocDir)
	}
	if !alone && os.Geteuid() == 0 {
		at := filepath.Join(p.pinDir, pinFolder, strconv.Itoa(len(p.pins)))
		p.pins = append(p.pins, pin{inside: inside, at: at})
		return at, nil
	}
	path, err := filepath.EvalSymlinks(filepath.Join(allocation, inside))
	if err == nil && !alone {
		p.unpinned = append(p.unpinned, path)
	}
	return path, err
}

// mountPins mounts each source where the daemon will look for it. unmountPins must follow.
func (p *plan) mountPins() error {
	if len(p.pins) == 0 {
		return nil
	}
	if err := os.MkdirAll(p.pinDir, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(p.pinDir, pinFolder), nil, 0o600); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", p.pinDir, "tmpfs", 0, "mode=700"); err != nil {
		return fmt.Errorf("mounting %s: %w", p.pinDir, err)
	}
	if err := os.Mkdir(filepath.Join(p.pinDir, pinFolder), 0o700); err != nil {
		return err
	}
	for _, pin := range p.pins {
		if err := p.mountPin(pin); err != nil {
			return fmt.Errorf("pinning the mount of %s: %w", cmp.Or(pin.ownerDir, pin.inside), err)
		}
	}
	return nil
}

func (p *plan) mountPin(pin pin) error {
	if pin.ownerDir != "" {
		return p.mountOwnerDir(pin)
	}
	allocation, err := os.Open(filepath.Dir(p.task.Dir))
	if err != nil {
		return err
	}
	defer allocation.Close()
	var source *os.File
	err = opener(p.task).Do(func() (err error) {
		source, err = pathrs.OpenatInRoot(allocation, pin.inside) // whatever it is, a FIFO or a socket too
		return err
	})
	if err != nil {
		return err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if err := p.checkNotATopFolder(info); err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(pin.at, 0o700)
	} else {
		err = os.WriteFile(pin.at, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return unix.Mount(fmt.Sprintf("/proc/self/fd/%d", source.Fd()), pin.at, "", unix.MS_BIND|unix.MS_REC, "")
}

// unmountPins lets go of a task's pins. A container that has started has mounts of its own.
func unmountPins(dir string) error {
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Unmounting a shared copy of a mount, such as a task's secrets, would unmount the original too.
	if pins, err := filepath.Glob(filepath.Join(dir, pinFolder, "*")); err == nil {
		for _, pin := range pins {
			_ = unix.Mount("", pin, "", unix.MS_PRIVATE|unix.MS_REC, "") // fails if it was never mounted
		}
	}
	_ = unix.Unmount(dir, unix.MNT_DETACH) // if it is still mounted, Remove says so
	// Never RemoveAll, which would reach through a mount that is left into the task's files.
	if err := os.Remove(filepath.Join(dir, pinFolder)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Remove(dir)
}

// checkUnpinned makes sure that the sources which could not be pinned are still free of links, and
// that no running container can change that. The caller keeps others from starting meanwhile.
func (d *Driver) checkUnpinned(ctx context.Context, p *plan) error {
	if len(p.unpinned) == 0 {
		return nil
	}
	siblings, err := d.list(ctx, allocLabel+"="+p.task.AllocID)
	if err != nil {
		return err
	}
	allocation, err := filepath.EvalSymlinks(filepath.Dir(p.task.Dir))
	if err != nil {
		return err
	}
	for _, source := range p.unpinned {
		for _, sibling := range siblings {
			if canReplace(sibling, source) {
				return fmt.Errorf("another running task could replace the mount source %s with a link; mounting it takes "+
					"an agent that runs as root, or volumes { enabled = true } in this node's docker plugin block", source)
			}
		}
		resolved, _ := filepath.EvalSymlinks(source) // if that fails, they differ
		info, err := os.Stat(source)
		if err != nil || resolved != source || !isBelow(source, allocation) || p.checkNotATopFolder(info) != nil {
			return fmt.Errorf("the mount source %s was replaced while the task started", source)
		}
	}
	return nil
}

// canReplace reports whether a container runs and can write to a folder above a path.
func canReplace(c container.Summary, path string) bool {
	if c.State != container.StateRunning && c.State != container.StatePaused {
		return false
	}
	for _, m := range c.Mounts {
		if folder, err := filepath.EvalSymlinks(m.Source); err == nil && m.RW && isBelow(path, folder) {
			return true
		}
	}
	return false
}

func isBelow(path, folder string) bool {
	inside, err := filepath.Rel(folder, path)
	return err == nil && inside != "." && filepath.IsLocal(inside)
}
