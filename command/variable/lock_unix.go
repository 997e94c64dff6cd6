//go:build unix

package variable

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"
)

// guardScript kills a process group once its input ends, which the kernel sees to when this process dies in any way.
const guardScript = `trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$1"`

// processGroup holds a command and its children, and does not outlive this process: nothing
// would renew the lock, and the next holder's work would run beside it.
type processGroup struct {
	// founder makes the group exist before the command does, so that it is never unguarded.
	founder, guard *exec.Cmd
	suspensions    chan os.Signal
}

func newProcessGroup() (_ *processGroup, err error) {
	g := &processGroup{suspensions: make(chan os.Signal, 1)}
	if g.founder, err = startHelper(&syscall.SysProcAttr{Setpgid: true}, "read -r _"); err != nil {
		return nil, err
	}
	// In a session of its own, the guard is out of reach of what kills our group.
	if g.guard, err = startHelper(&syscall.SysProcAttr{Setsid: true}, guardScript, "guard", strconv.Itoa(g.founder.Process.Pid)); err != nil {
		endHelper(g.founder)
		return nil, err
	}
	// Suspended, this process would let the lock run out while the command went on.
	signal.Notify(g.suspensions, syscall.SIGTSTP)
	return g, nil
}

// startHelper starts a script whose input stays open and empty for as long as this process lives.
func startHelper(attributes *syscall.SysProcAttr, script ...string) (*exec.Cmd, error) {
	helper := exec.Command("/bin/sh", append([]string{"-c"}, script...)...)
	helper.SysProcAttr = attributes
	_, err := helper.StdinPipe()
	if err == nil {
		err = helper.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("guarding the command: %w", err)
	}
	return helper, nil
}

func endHelper(helper *exec.Cmd) {
	_ = helper.Process.Kill() // it may have ended
	_ = helper.Wait()         // it reports that kill
}

// start starts the group's one command.
func (g *processGroup) start(cmd *exec.Cmd) error {
	defer endHelper(g.founder)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: g.founder.Process.Pid}
	return cmd.Start()
}

func (g *processGroup) signal(sig syscall.Signal) error {
	return syscall.Kill(-g.founder.Process.Pid, sig)
}

// dismiss ends the guard of a group that has ended, whose number may soon be another's.
func (g *processGroup) dismiss() {
	signal.Stop(g.suspensions)
	endHelper(g.guard)
}
