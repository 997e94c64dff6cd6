package alloc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
)

var execute = cli.Command{
	Name:     "alloc exec",
	Aliases:  []string{"exec"},
	Args:     "<allocation> <command> [argument...]",
	Summary:  "Run a command inside a task",
	Help:     "It exits with the command's code. On a terminal, \"~.\" at the start of a line\nends the session.",
	Example:  "nomad alloc exec 0af3 /bin/sh\nnomad alloc exec -job web df -h",
	Verbatim: true,
	Setup: func(f *cli.Flags) cli.Run {
		taskFlag := f.String("task", "", "The `task`, if the allocation has several.")
		session := sessionFlags(f)
		return onAllocOrJob(f, func(ctx context.Context, c *cli.Call, a *model.Allocation) error {
			task, err := oneTask(a, *taskFlag, "")
			if err != nil {
				return err
			}
			e := api.Exec{AllocID: a.ID, Task: task, Command: c.Args[1:]}
			if len(e.Command) > 1 && e.Command[0] == "--" {
				e.Command = e.Command[1:]
			}
			return session(ctx, c, e)
		})
	},
}

// sessionFlags adds -i, -t and -e. What it returns runs a command on the caller's streams.
func sessionFlags(f *cli.Flags) func(context.Context, *cli.Call, api.Exec) error {
	stdin := f.Bool("i", true, "Pass standard input on.")
	tty := f.Bool("t", false, "Give the command a terminal. It gets one by default if this has one.")
	escape := f.String("e", "~", "The escape `character`, or \"none\".")
	return func(ctx context.Context, c *cli.Call, e api.Exec) (err error) {
		e.Stdout, e.Stderr, e.TTY = c.Stdout, c.Stderr, *tty
		if !c.Given("t") {
			e.TTY = *stdin && cli.IsTerminal(c.Stdin) && cli.IsTerminal(c.Stdout)
		}
		if *stdin {
			e.Stdin = c.Stdin
		}
		var code int
		switch {
		case len(*escape) != 1 && *escape != "none":
			return errors.New(`-e must be one character, or "none"`)
		case e.TTY && !cli.IsTerminal(e.Stdin):
			return errors.New("-t needs -i, and a terminal on standard input")
		case e.TTY:
			code, err = ExecOnTerminal(ctx, c.API, e, *escape)
		default:
			code, err = c.API.Exec(ctx, e)
		}
		return cmp.Or[error](err, cli.Exit(code))
	}
}

// resizeInterval is how often the terminal is measured. Polling works on every system, unlike SIGWINCH.
const resizeInterval = 250 * time.Millisecond

// ErrEscaped is the error of a session that the escape character ended.
var ErrEscaped = errors.New("the session was ended from the keyboard")

// Executor runs commands inside tasks, as [api.Client] does.
type Executor interface {
	Exec(context.Context, api.Exec) (int, error)
}

// ExecOnTerminal runs a command on the terminal that e.Stdin is, which is raw meanwhile.
func ExecOnTerminal(ctx context.Context, client Executor, e api.Exec, escape string) (int, error) {
	fd := int(e.Stdin.(*os.File).Fd())
	cooked, err := term.MakeRaw(fd)
	if err != nil {
		return 0, err
	}
	defer func() { _ = term.Restore(fd, cooked) }() // if that fails, the terminal is gone

	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithCancelCause(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel(nil)
	if escape != "none" {
		e.Stdin = &escaper{from: e.Stdin, char: escape[0], quit: func() { cancel(ErrEscaped) }}
	}
	resize := make(chan model.TerminalSize)
	e.Resize = resize
	wg.Go(func() { watchSize(ctx, fd, resize) })
	code, err := client.Exec(ctx, e)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return code, err
}

func watchSize(ctx context.Context, fd int, resize chan<- model.TerminalSize) {
	for sent := (model.TerminalSize{}); ; {
		width, height, err := term.GetSize(fd)
		size, changes := model.TerminalSize{Width: width, Height: height}, resize
		if err != nil || size == sent {
			changes = nil
		}
		select {
		case <-ctx.Done():
			return
		case changes <- size:
			sent = size
		case <-time.After(resizeInterval):
		}
	}
}

// escaper passes keys on. At the start of a line, char and a full stop quit, and char twice is char once.
type escaper struct {
	from io.Reader
	char byte
	quit func()

	midLine, held bool
	ready         bytes.Buffer
}

func (e *escaper) Read(p []byte) (int, error) {
	for e.ready.Len() == 0 {
		n, err := e.from.Read(p)
		for _, key := range p[:n] {
			switch {
			case e.held && key == '.':
				e.quit()
				return 0, io.EOF
			case !e.held && !e.midLine && key == e.char:
				e.held = true
				continue
			case e.held && key != e.char:
				e.ready.WriteByte(e.char)
			}
			e.ready.WriteByte(key)
			e.held, e.midLine = false, key != '\r' && key != '\n'
		}
		if err != nil && e.ready.Len() == 0 {
			return 0, err
		}
	}
	return e.ready.Read(p)
}
