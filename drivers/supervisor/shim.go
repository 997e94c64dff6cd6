//go:build linux

package supervisor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// Only a process's parent learns its exit status. So each task's parent is a shim (shim.c), which
// does nothing but wait and write that status to a file, where any supervisor can read it.
//
// A shim forks once. For raw_exec the child reports its pid, reads what to run, and becomes the
// task. For host it does the same, with the request of personal.go. For exec the child is the
// launcher of launcher.go.
const (
	shimName = "nomad-shim"
	// shimVariable makes this binary a shim, of one of the kinds below.
	shimVariable  = "_NOMAD_SHIM"
	programShim   = "program"
	containerShim = "container"
	personalShim  = "personal"
	// personalCommand is no shim: the process itself becomes a command beside a personal task.
	personalCommand = "personal-command"

	// statusBytes is more than a shim writes.
	statusBytes = 64
)

// The descriptors that a shim inherits, and one that it adds for a launcher.
const (
	controlFD = iota + 3
	_         // the status file
	stdoutFD
	stderrFD
	environmentFD
	mainPIDFD
)

// startRequest is what a sandbox needs in order to start a task's main process.
type startRequest struct {
	stdout, stderr *os.File
	statusPath     string
	env            map[string]string
	// adoptShim is called as soon as there is a shim, and recordMain as soon as there is a main process.
	adoptShim  func(*process)
	recordMain func(identity, *process) error
}

// startShim returns our end of the socket to the shim's child. start runs the command.
func (r startRequest) startShim(kind string, start func(*exec.Cmd) error) (*os.File, error) {
	status, err := createStatus(r.statusPath)
	if err != nil {
		return nil, err
	}
	defer status.Close()
	environment, err := environmentFile(r.env)
	if err != nil {
		return nil, err
	}
	defer environment.Close()
	ours, theirs, err := controlPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	cmd := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{shimName, r.statusPath}, // by which it can be found without a record
		Env:         append(os.Environ(), shimVariable+"="+kind),
		Stderr:      os.Stderr,
		ExtraFiles:  []*os.File{theirs, status, r.stdout, r.stderr, environment},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := start(cmd); err != nil {
		return nil, errors.Join(fmt.Errorf("starting the task's shim: %w", err), ours.Close())
	}
	shim, err := newChild(cmd.Process, cmd.Process.Wait)
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	r.adoptShim(shim)
	return ours, nil
}

// controlPair returns the two ends of the socket over which a process is told what to become.
func controlPair() (ours, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	_ = unix.SetNonblock(pair[0], true) // so that reading it takes no thread
	return os.NewFile(uintptr(pair[0]), "shim"), os.NewFile(uintptr(pair[1]), "supervisor"), nil
}

// program is what a shim's child becomes.
type program struct {
	path, dir string
	args, env []string
	account   *syscall.Credential
}

// encode returns the request that run_program of shim.c reads.
func (p program) encode() ([]byte, error) {
	return encodeRequest([]string{p.path, p.dir}, p.args, p.env, accountIDs(p.account))
}

// accountIDs returns the list that become_account of shim.c reads.
func accountIDs(account *syscall.Credential) (ids []string) {
	if account == nil {
		return nil
	}
	for _, id := range append([]uint32{account.Uid, account.Gid}, account.Groups...) {
		ids = append(ids, strconv.FormatUint(uint64(id), 10))
	}
	return ids
}

// encodeRequest returns a size, and then words that end in NUL. Each list starts with its length.
func encodeRequest(words []string, lists ...[]string) ([]byte, error) {
	for _, list := range lists {
		words = append(words, strconv.Itoa(len(list)))
		words = append(words, list...)
	}
	text := strings.Join(words, "\x00") + "\x00"
	if strings.Count(text, "\x00") != len(words) {
		return nil, fmt.Errorf("%w: an argument or a variable holds a NUL character", driver.ErrInvalid)
	}
	return append(binary.NativeEndian.AppendUint32(nil, uint32(len(text))), text...), nil
}

// startProgram runs a program under a shim. The program begins only once it is recorded, so
// that a supervisor which is killed meanwhile leaves nothing running that its successor cannot find.
func (r startRequest) startProgram(p program, start func(*exec.Cmd) error) error {
	request, err := p.encode()
	if err != nil {
		return err
	}
	control, err := r.startShim(programShim, start)
	if err != nil {
		return err
	}
	defer control.Close()

	var pid int32
	if err := binary.Read(control, binary.NativeEndian, &pid); err != nil {
		return fmt.Errorf("the task's shim could not make a process: %w", err)
	}
	stat, err := readStat(int(pid))
	if err != nil {
		return err
	}
	if err := r.recordMain(stat.identity, findProcess(stat.identity)); err != nil {
		return err
	}
	if _, err := control.Write(request); err != nil {
		return err
	}
	var errno int32
	if err := binary.Read(control, binary.NativeEndian, &errno); errors.Is(err, io.EOF) {
		return nil // executing the program closed the socket
	} else if err != nil {
		return err
	}
	return markInvalid(&fs.PathError{Op: "running", Path: p.path, Err: syscall.Errno(errno)})
}

func (t *task) statusPath() string { return filepath.Join(t.dir, "statuses", t.id) }

// createStatus takes the file's room on the disk now, since that may be full when the task ends.
func createStatus(path string) (*os.File, error) {
	_ = os.Remove(path) // the shim of a launch that was cut short may hold it open
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if _, err := file.WriteAt([]byte(strings.Repeat(" ", statusBytes)), 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// readStatus returns what a shim wrote, or false if it wrote nothing.
func readStatus(path string) (driver.Exit, bool) {
	text, err := os.ReadFile(path)
	if err != nil {
		return driver.Exit{}, false
	}
	var status uint32
	var seconds, nanoseconds int64
	if _, err := fmt.Sscanf(string(text), "%d %d %d\n", &status, &seconds, &nanoseconds); err != nil {
		return driver.Exit{}, false
	}
	return exitOf(syscall.WaitStatus(status), time.Unix(seconds, nanoseconds)), true
}
