//go:build linux

package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // lets cgroups enforce device rules
	"github.com/opencontainers/cgroups/manager"
	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// container is the sandbox of namespaces and cgroups, on libcontainer. All that it needs is
// in the record and on disk, so an adopted task is no different from a new one.
type container struct {
	*record
	dir    string
	reaper *process // nil unless this supervisor started it

	// Under v1, finding the task's cgroups takes some 50 system calls.
	findGroup sync.Once
	group     cgroups.Manager
	groupErr  error
}

func (c *container) stateRoot() string { return filepath.Join(c.dir, "containers") }

func (c *container) cgroup() (cgroups.Manager, error) {
	c.findGroup.Do(func() {
		c.group, c.groupErr = manager.New(&cgroups.Cgroup{Path: c.Spec.cgroupPath(), Resources: &cgroups.Resources{}})
	})
	return c.group, c.groupErr
}

func (c *container) start(r startRequest) (err error) {
	if !c.Spec.Container.HostPID {
		if c.reaper, err = startReaper(filepath.Join(c.dir, "empty")); err != nil {
			return fmt.Errorf("making the task's pid namespace: %w", err)
		}
		c.Reaper = c.reaper.identity
	}
	return r.startContainer(c)
}

// launch creates the container and runs its main process. It is called in a launcher.
func (c *container) launch(stdout, stderr *os.File) (*process, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	box, err := libcontainer.Create(c.stateRoot(), c.Spec.ID, config)
	if err != nil {
		return nil, err
	}
	if err := c.writeHosts(); err != nil {
		return nil, err
	}
	if dns := c.Spec.DNS; dns != nil {
		if err := WriteResolvConf(c.resolvConf(), dns); err != nil {
			return nil, err
		}
	}
	return c.run(box, c.Spec.Args, &libcontainer.Process{Init: true, Stdout: stdout, Stderr: stderr})
}

func (c *container) join(args []string, stdin, stdout, stderr *os.File) (*process, error) {
	return c.enter(args, &libcontainer.Process{Stdin: stdin, Stdout: stdout, Stderr: stderr})
}

// joinWithTerminal has the terminal made inside the container, and sent to us over a socket.
func (c *container) joinWithTerminal(args []string) (*process, *os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "console")
	p, err := c.enter(args, &libcontainer.Process{ConsoleSocket: theirs})
	_ = theirs.Close()
	if err != nil {
		return nil, nil, err
	}
	terminal, err := receiveFile(pair[0])
	if err != nil {
		_ = p.signal(unix.SIGKILL)
		p.reap()
		return nil, nil, fmt.Errorf("receiving the command's terminal: %w", err)
	}
	return p, terminal, nil
}

func receiveFile(socket int) (*os.File, error) {
	name, control := make([]byte, unix.PathMax), make([]byte, unix.CmsgSpace(4))
	n, controlBytes, _, _, err := unix.Recvmsg(socket, name, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlBytes])
	if err != nil || len(messages) != 1 {
		return nil, errors.Join(errors.New("no file was sent"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fds[0]), string(name[:n])), nil
}

func (c *container) enter(args []string, p *libcontainer.Process) (*process, error) {
	box, err := libcontainer.Load(c.stateRoot(), c.Spec.ID)
	if err != nil {
		return nil, err
	}
	return c.run(box, args, p)
}

func (c *container) run(box *libcontainer.Container, args []string, p *libcontainer.Process) (*process, error) {
	p.Args, p.Cwd, p.Env = args, cmp.Or(c.Spec.WorkDir, "/"), Environ(c.Spec.Env)
	if path, found := c.Spec.ownProgram(args[0], "/"); found {
		p.Args = append([]string{path}, args[1:]...)
	}
	if c.Spec.Confined && c.Spec.WorkDir != "" {
		// libcontainer enters the folder before it drops root, and so would pass through closed ones.
		p.Args, p.Cwd = append([]string{"/bin/sh", "-c", `cd -- "$0" && exec "$@"`, c.Spec.WorkDir}, p.Args...), "/"
	}
	if _, set := c.Spec.Env["PATH"]; !set {
		p.Env = append(p.Env, "PATH="+defaultPath)
	}
	if account := c.Spec.Account; account != nil {
		p.UID, p.GID = int(account.Uid), int(account.Gid)
		for _, group := range account.Groups {
			p.AdditionalGroups = append(p.AdditionalGroups, int(group))
		}
	}
	filter, err := c.filterFile()
	if err != nil {
		return nil, err
	}
	defer filter.Close()
	p.ExtraFiles = []*os.File{filter}
	if err := box.Run(p); err != nil {
		// The error was made in another process, so only its text is left of it.
		if _, cause, found := strings.Cut(err.Error(), "exec: "); found {
			return nil, fmt.Errorf("%w: inside the task's root: command %s", driver.ErrInvalid, cause)
		}
		return nil, err
	}
	pid, err := p.Pid()
	if err != nil {
		return nil, err
	}
	handle, _ := os.FindProcess(pid) // never fails on Unix
	return newChild(handle, p.Wait)
}

func (c *container) usage() (driver.Usage, error) {
	group, err := c.cgroup()
	if err != nil {
		return driver.Usage{}, err
	}
	stats, err := group.Stats(&cgroups.StatsOptions{Controllers: cgroups.CPU | cgroups.Memory})
	if err != nil {
		return driver.Usage{}, err
	}
	memory, cpu := stats.MemoryStats, stats.CpuStats
	return driver.Usage{
		RSSBytes:         max(memory.Stats["rss"], memory.Stats["anon"]), // v1's name and v2's
		CacheBytes:       memory.Cache,
		SwapBytes:        max(memory.Stats["swap"], memory.SwapOnlyUsage.Usage),
		MemoryBytes:      memory.Usage.Usage,
		MaxMemoryBytes:   memory.Usage.MaxUsage,
		UserTime:         time.Duration(cpu.CpuUsage.UsageInUsermode),
		SystemTime:       time.Duration(cpu.CpuUsage.UsageInKernelmode),
		ThrottledTime:    time.Duration(cpu.ThrottlingData.ThrottledTime),
		ThrottledPeriods: cpu.ThrottlingData.ThrottledPeriods,
	}, nil
}

func (c *container) killAll() error {
	group, err := c.cgroup()
	if err != nil {
		return err
	}
	if err := killUntilNone(group.GetAllPids); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (c *container) release() (outOfMemory bool, err error) {
	reaper := c.reaper
	if reaper == nil {
		reaper = findProcess(c.Reaper)
	}
	if reaper != nil {
		_ = reaper.signal(unix.SIGKILL) // fails only if it has ended
		go reaper.reap()                // the kernel takes its time over a namespace
	}
	group, err := c.cgroup()
	if err != nil {
		return false, err
	}
	kills, _ := group.OOMKillCount() // a task that never started has no cgroup
	return kills > 0, errors.Join(group.Destroy(), os.RemoveAll(filepath.Join(c.stateRoot(), c.Spec.ID)))
}
