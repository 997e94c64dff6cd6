//go:build linux

package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/drivers/docker/engine"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// defaultPath finds the commands of a task whose environment has no PATH.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Spec is a task as a driver has resolved it. Supervisors of other releases read it, from
// the socket and from disk, so fields are only ever added.
type Spec struct {
	driver.Task
	// Args is the command and its arguments.
	Args []string `json:",omitempty"`
	// WorkDir, as the task sees it, replaces the task's folder as where its commands start.
	WorkDir string `json:",omitempty"`
	// Account is whom to run as, or nil for the supervisor's own user.
	Account *syscall.Credential `json:",omitempty"`
	// CgroupParent holds the task's cgroup. A task that is no container may do without.
	CgroupParent string `json:",omitempty"`
	// Container isolates the task, unless it is nil.
	Container *Container `json:",omitempty"`
	// Personal, in place of Container, runs the task as Account on the host, with limits.
	Personal *Personal `json:",omitempty"`
	// Docker, in place of Args, makes this a task that only watches a container and collects its output.
	Docker *engine.Container `json:",omitempty"`
}

// Container is how a task is kept apart from its host. Its root is the task's folder.
type Container struct {
	// System are the host's folders that make up the root, mounted before all others.
	System []driver.Mount
	// Hidden is a folder of the host that no mount may reveal.
	Hidden           string
	HostPID, HostIPC bool
	// Capabilities bound what the task can ever hold. A user other than root starts with
	// only Ambient. The names are as in "CAP_CHOWN".
	Capabilities, Ambient []string
	NoPivotRoot           bool
	// Seccomp filters the task's system calls as Docker does by default.
	Seccomp bool `json:",omitempty"`
}

// LookUpAccount finds a user of the host by name or number.
func LookUpAccount(name string) (*syscall.Credential, error) {
	u, err := user.Lookup(name)
	if _, notNumber := strconv.Atoi(name); err != nil && notNumber == nil {
		u, err = user.LookupId(name)
	}
	if err != nil {
		return nil, fmt.Errorf("looking up user %q on this node: %w", name, err)
	}
	groups, err := u.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("looking up the groups of user %q: %w", name, err)
	}
	var ids []uint32
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("user %q: %w", name, err)
		}
		ids = append(ids, uint32(id))
	}
	return &syscall.Credential{Uid: ids[0], Gid: ids[1], Groups: ids[2:]}, nil
}

// ParseSignal reads a name such as "SIGHUP" or "hup".
func ParseSignal(name string) (syscall.Signal, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if signal == 0 {
		return 0, fmt.Errorf("%w: unknown signal %q", driver.ErrInvalid, name)
	}
	return signal, nil
}

// Environ returns an environment in the form that processes take, in a fixed order.
func Environ(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	slices.Sort(list)
	return list
}

// checkID keeps a task's ID from naming anything but its own files.
func checkID(id string) error {
	if id == "" || id[0] == '.' || strings.Contains(id, "/") {
		return fmt.Errorf("%w: %q is not a task ID", driver.ErrInvalid, id)
	}
	return nil
}

// ownProgram finds a command among the task's own files, which come before the host's, and
// makes it executable, as a download is not. root is where the task sees its folder.
func (s *Spec) ownProgram(command, root string) (path string, found bool) {
	candidates := []string{filepath.Join("local", command), command}
	if filepath.IsAbs(command) {
		inside, err := filepath.Rel(root, command)
		if err != nil || !filepath.IsLocal(inside) {
			return "", false
		}
		candidates = []string{inside}
	}
	dir, err := os.OpenRoot(s.Dir)
	if err != nil {
		return "", false // starting in that folder will fail, and say why
	}
	defer dir.Close()
	for _, name := range candidates {
		if info, err := dir.Stat(name); err == nil && info.Mode().IsRegular() {
			if info.Mode()&0o111 == 0 {
				_ = s.account().Do(func() error { return makeExecutable(dir, name) }) // likewise
			}
			return filepath.Join(root, name), true
		}
	}
	return "", false
}

// account returns the one with whose rights the task's own files are changed.
func (s *Spec) account() runas.Account {
	if !s.Confined {
		return runas.Agent
	}
	return runas.Named(cmp.Or(s.User, "nobody"))
}

// makeExecutable reads and changes the mode through one open file. The task's user can put a link in
// its place at any time, and root would else give a mode of their choice, such as setuid, to a file of
// root's whose content they chose, such as a log.
func makeExecutable(dir *os.Root, name string) error {
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return file.Chmod(info.Mode().Perm() | 0o111)
}

// markInvalid marks the failures to execute a program that will happen again.
func markInvalid(err error) error {
	for _, lasting := range []error{unix.ENOENT, unix.EACCES, unix.EPERM, unix.ENOEXEC, unix.E2BIG, unix.EINVAL} {
		if errors.Is(err, lasting) {
			return fmt.Errorf("%w: %w", driver.ErrInvalid, err)
		}
	}
	return err
}
