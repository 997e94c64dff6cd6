//go:build linux

package supervisor

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// lingerTimeout ends the wait for output from what a command left running in the background.
const lingerTimeout = 250 * time.Millisecond

// session is a running command and our ends of its streams.
type session struct {
	*process
	stdin          io.WriteCloser
	stdout, stderr *os.File   // stderr is nil for a terminal
	files          []*os.File // all of them, to be closed
}

// runCommand runs a command beside a task.
func runCommand(ctx context.Context, box sandbox, cmd driver.Command) (int, error) {
	if len(cmd.Args) == 0 {
		return 0, errors.New("no command was given")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	open := withPipes
	if cmd.TTY {
		open = withTerminal
	}
	s, err := open(ctx, box, cmd)
	if err != nil {
		return 0, err
	}
	defer closeAll(s.files...)

	go func() {
		_, _ = io.Copy(s.stdin, cmd.Stdin) // a command need not read its input
		_ = s.stdin.Close()
	}()
	ended := make(chan struct{})
	var copying sync.WaitGroup
	copying.Go(func() { copyOutput(cmd.Stdout, s.stdout, ended) })
	if s.stderr != nil {
		copying.Go(func() { copyOutput(cmd.Stderr, s.stderr, ended) })
	}

	// The command leads its own process group.
	keep := context.AfterFunc(ctx, func() { _ = unix.Kill(-s.PID, unix.SIGKILL) })
	s.await()
	keep()
	exit := s.reap()
	close(ended)
	copying.Wait()
	return exit.Code, nil
}

// copyOutput copies until the stream ends, or falls silent after the command has ended.
func copyOutput(to io.Writer, from *os.File, ended <-chan struct{}) {
	buffer := make([]byte, copyBytes)
	for last := false; ; {
		_ = from.SetReadDeadline(time.Now().Add(lingerTimeout)) // pipes and terminals have deadlines
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		if err == nil {
			continue
		}
		if last || !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		select {
		case <-ended:
			last = true // one more read, for what came just before the end
		default:
		}
	}
}

func withPipes(_ context.Context, box sandbox, cmd driver.Command) (*session, error) {
	var reads, writes [3]*os.File
	var err error
	for i := 0; i < len(reads) && err == nil; i++ {
		reads[i], writes[i], err = os.Pipe()
	}
	defer closeAll(reads[0], writes[1], writes[2])
	s := &session{stdin: writes[0], stdout: reads[1], stderr: reads[2], files: []*os.File{writes[0], reads[1], reads[2]}}
	if err == nil {
		s.process, err = box.join(cmd.Args, reads[0], writes[1], writes[2])
	}
	if err != nil {
		closeAll(s.files...)
	}
	return s, err
}

func withTerminal(ctx context.Context, box sandbox, cmd driver.Command) (*session, error) {
	p, blocking, err := box.joinWithTerminal(cmd.Args)
	if err != nil {
		return nil, err
	}
	defer blocking.Close()
	// Only a file that is made from a non-blocking descriptor has deadlines.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		_ = p.signal(unix.SIGKILL)
		p.reap()
		return nil, err
	}
	_ = unix.SetNonblock(fd, true)
	terminal := os.NewFile(uintptr(fd), "terminal")
	go cmd.OnResize(ctx, func(size driver.TerminalSize) {
		if conn, err := terminal.SyscallConn(); err == nil {
			_ = conn.Control(func(fd uintptr) { // fails only once the command has ended
				_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Height, Col: size.Width})
			})
		}
	})
	return &session{process: p, stdin: keyboard{terminal}, stdout: terminal, files: []*os.File{terminal}}, nil
}

// keyboard is a terminal's input, whose end is typed as Ctrl-D.
type keyboard struct{ io.Writer }

func (k keyboard) Close() error {
	_, err := k.Write([]byte{0x04})
	return err
}
