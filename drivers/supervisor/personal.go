//go:build linux

package supervisor

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/creack/pty"
	"github.com/opencontainers/cgroups"
	devices "github.com/opencontainers/cgroups/devices/config"
	"github.com/opencontainers/cgroups/manager"
	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Personal makes a task a person's own process on the host, under the limits of a container.
type Personal struct {
	WorkDir string
	// Stdout and Stderr name files to append to in place of the task's logs. They may be relative to WorkDir.
	Stdout string `json:",omitempty"`
	Stderr string `json:",omitempty"`
}

// personalStartTimeout bounds the time between dropping root and running the command. The account
// can stop the process meanwhile, and a home folder can be on a server that does not answer.
const personalStartTimeout = 2 * time.Minute

// A task's umask is in its environment, in octal. It applies to the output files too.
const (
	umaskVariable = "NOMAD_UMASK"
	defaultUmask  = "022"
	umaskBits     = 9
)

// fuseDevice lets a person mount images without privileges, as Apptainer does.
const fuseDevice = "/dev/fuse"

// CheckLimits says why this agent cannot start tasks under other accounts in cgroups with limits.
func CheckLimits() error {
	if !HasContainers {
		return errors.New("this binary was built without cgo")
	}
	if os.Geteuid() != 0 {
		return errors.New("the agent must run as root")
	}
	root := "/sys/fs/cgroup"
	if _, err := os.Stat(root); err == nil && !cgroups.IsCgroup2UnifiedMode() {
		root += "/memory"
	}
	if err := unix.Access(filepath.Join(root, "cgroup.procs"), unix.W_OK); err != nil {
		return fmt.Errorf("cannot use the cgroups at %s: %w", root, err)
	}
	return nil
}

// personal is the sandbox of a [Personal] task. Its cgroup is a container's, and so are the ways in
// which it is measured, killed and released. It has no namespaces, so its processes start differently.
type personal struct{ container }

func (p *personal) start(r startRequest) error {
	control, err := r.startShim(personalShim, p.startInNetwork)
	if err != nil {
		return err
	}
	defer control.Close()
	pid, err := readReport(control)
	if err != nil {
		return fmt.Errorf("the task's shim could not make a process: %w", err)
	}
	stat, err := readStat(pid)
	if err != nil {
		return err
	}
	if err := r.recordMain(stat.identity, findProcess(stat.identity)); err != nil {
		return err
	}
	if err := p.makeCgroup(pid); err != nil {
		return fmt.Errorf("making the task's cgroup: %w", err)
	}
	return p.become(control, p.Spec.Args, *p.Spec.Personal)
}

func (p *personal) startInNetwork(cmd *exec.Cmd) error {
	return inNetwork(p.Spec.Network, p.Spec.DNS, cmd.Start)
}

// makeCgroup sets the task's limits before its first process runs anything.
func (p *personal) makeCgroup(pid int) error {
	resources := limits(p.Spec.Resources)
	for _, node := range standardDevices {
		resources.Devices = append(resources.Devices, &node.Rule)
	}
	granted := p.Spec.Devices
	if _, err := os.Stat(fuseDevice); err == nil {
		granted = append(slices.Clip(granted), driver.Device{HostPath: fuseDevice})
	}
	for _, device := range granted {
		node, err := deviceNode(device)
		if err != nil {
			return fmt.Errorf("device %s: %w", device.HostPath, err)
		}
		resources.Devices = append(resources.Devices, &node.Rule)
	}
	denyAll := &devices.Rule{Type: devices.WildcardDevice, Major: devices.Wildcard, Minor: devices.Wildcard, Permissions: "rwm"}
	resources.Devices = slices.Insert(resources.Devices, 0, denyAll)

	paths, err := p.cgroupPaths()
	if err != nil {
		return err
	}
	group, err := manager.NewWithPaths(&cgroups.Cgroup{Path: p.Spec.cgroupPath(), Resources: resources}, paths)
	if err != nil {
		return err
	}
	if joinsByItself() {
		pid = -1 // which only makes the cgroups
	}
	if err := group.Apply(pid); err != nil {
		return err
	}
	return group.Set(resources)
}

// joinsByItself reports whether a process moves itself into its task's cgroups. To move another, the
// kernel waits some 10 ms for an RCU grace period. Under v1, a thread that moves itself is spared that.
func joinsByItself() bool { return !cgroups.IsCgroup2UnifiedMode() }

// cgroupPaths leaves out the hierarchy of v2 if that is mounted beside v1, where it limits nothing.
func (p *personal) cgroupPaths() (map[string]string, error) {
	group, err := p.cgroup()
	if err != nil {
		return nil, err
	}
	paths := maps.Clone(group.GetPaths())
	if joinsByItself() {
		delete(paths, "")
	}
	return paths, nil
}

// cgroupsToJoin returns the files that join_cgroups of shim.c writes.
func (p *personal) cgroupsToJoin() (files []string, _ error) {
	if !joinsByItself() {
		return nil, nil
	}
	paths, err := p.cgroupPaths()
	for _, path := range paths {
		files = append(files, filepath.Join(path, "tasks"))
	}
	return files, err
}

func (p *personal) join(args []string, stdin, stdout, stderr *os.File) (*process, error) {
	return p.enter(args, &exec.Cmd{Stdin: stdin, Stdout: stdout, Stderr: stderr}, false)
}

func (p *personal) joinWithTerminal(args []string) (*process, *os.File, error) {
	ours, theirs, err := pty.Open()
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	if err := theirs.Chown(int(p.Spec.Account.Uid), -1); err != nil { // or tmux and sudo could not open it again
		return nil, nil, errors.Join(err, ours.Close())
	}
	command, err := p.enter(args, &exec.Cmd{Stdin: theirs, Stdout: theirs, Stderr: theirs}, true)
	if err != nil {
		return nil, nil, errors.Join(err, ours.Close())
	}
	return command, ours, nil
}

// enter starts this binary, moves it into the task's cgroup, and has it become a command.
func (p *personal) enter(args []string, cmd *exec.Cmd, terminal bool) (*process, error) {
	control, theirs, err := controlPair()
	if err != nil {
		return nil, err
	}
	defer control.Close()
	cmd.Path, cmd.Args, cmd.Env = "/proc/self/exe", []string{shimName}, []string{shimVariable + "=" + personalCommand}
	cmd.ExtraFiles = []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: terminal}
	if err := errors.Join(p.startInNetwork(cmd), theirs.Close()); err != nil {
		return nil, err
	}
	command, err := newChild(cmd.Process, cmd.Process.Wait)
	if err != nil {
		return nil, err
	}
	group, err := p.cgroup()
	if err == nil && !joinsByItself() {
		err = group.AddPid("", command.PID)
	}
	if err == nil {
		err = p.become(control, args, Personal{WorkDir: p.Spec.Personal.WorkDir})
	}
	if err != nil {
		_ = command.signal(unix.SIGKILL) // fails only if it has ended
		command.reap()
		return nil, err
	}
	return command, nil
}

// become sends the request that run_as_person of shim.c reads, and waits until the command runs.
func (p *personal) become(control *os.File, args []string, place Personal) error {
	if filepath.IsAbs(args[0]) {
		p.Spec.ownProgram(args[0], p.Spec.Dir) // makes a download in the task's folder executable
	}
	env := map[string]string{"PATH": defaultPath}
	maps.Copy(env, p.Spec.Env)
	env["PWD"] = place.WorkDir
	mask, err := strconv.ParseUint(cmp.Or(env[umaskVariable], defaultUmask), 8, umaskBits)
	if err != nil {
		return fmt.Errorf("%w: %s must be an octal mask such as 077", driver.ErrInvalid, umaskVariable)
	}
	joining, err := p.cgroupsToJoin()
	if err != nil {
		return err
	}
	request, err := encodeRequest(
		[]string{strconv.Itoa(boolToInt(p.Spec.Confined)), strconv.FormatUint(mask, 10), place.WorkDir, place.Stdout, place.Stderr},
		args, Environ(env), joining, accountIDs(p.Spec.Account))
	if err != nil {
		return err
	}
	if err := control.SetDeadline(time.Now().Add(personalStartTimeout)); err != nil {
		return err
	}
	if _, err := control.Write(request); err != nil {
		return err
	}
	step, err := readReport(control)
	if errors.Is(err, io.EOF) {
		return nil // executing the command closed the socket
	}
	errno, errnoErr := readReport(control)
	if err := cmp.Or(err, errnoErr); err != nil {
		return fmt.Errorf("waiting for the command to start: %w", err)
	}
	// These are the steps of shim.c, in order.
	steps := []string{
		"joining the task's cgroup", "dropping root", "entering the folder " + place.WorkDir,
		"opening " + place.Stdout, "opening " + place.Stderr, "running " + args[0],
	}
	if step < 0 || step >= len(steps) {
		return fmt.Errorf("the task's shim failed at an unknown step %d", step)
	}
	return markInvalid(fmt.Errorf("%s as %s: %w", steps[step], p.Spec.User, syscall.Errno(errno)))
}

func readReport(control io.Reader) (int, error) {
	var number int32
	err := binary.Read(control, binary.NativeEndian, &number)
	return int(number), err
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}
