package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// scrollback is how much of a terminal's latest output is shown again to whoever attaches.
const scrollback = 32 << 10

// terminalTimeout is how long an attachment waits for a running task to take it.
const terminalTimeout = 10 * time.Second

var errTakenOver = errors.New("the terminal was attached to from elsewhere")

// viewer is one attachment to a terminal.
type viewer struct {
	driver.Command
	gone <-chan struct{}
	// dismissed has room for the one answer that the viewer gets.
	dismissed chan commandResult
}

type commandResult struct {
	code int
	err  error
}

// Attach joins the command of a task's terminal block, which starts with the first attachment. It
// returns the command's exit code. If ctx ends first, the command runs on.
func (a *Alloc) Attach(ctx context.Context, name string, streams driver.Command) (int, error) {
	t, err := a.task(name)
	if err != nil {
		return 0, err
	}
	if a.Spec().Group().Task(name).Terminal == nil {
		return 0, fmt.Errorf("task %q has no terminal block", name)
	}
	if _, err := t.handle(); err != nil {
		return 0, err
	}
	v := &viewer{Command: streams, gone: ctx.Done(), dismissed: make(chan commandResult, 1)}
	select {
	case t.viewers <- v:
	case <-a.ended:
		return 0, errEnding
	case <-time.After(terminalTimeout):
		return 0, errors.New("the terminal has ended, or is still writing to a connection that was lost; try again")
	}
	result := <-v.dismissed
	return result.code, result.err
}

// terminal is the state of [task.serveTerminal].
type terminal struct {
	viewer *viewer // or nil
	recent []byte
	keys   *io.PipeWriter
	resize chan driver.TerminalSize
}

// serveTerminal keeps a task's terminal until its command ends, nobody has been attached for its
// grace, or ctx ends. In the first two cases it then hangs up on the task, which frees its room.
func (t *task) serveTerminal(ctx context.Context, handle driver.Handle, spec *model.Terminal) {
	stdin, keys := io.Pipe()
	defer stdin.Close()
	output := make(chan []byte)
	running, kill := context.WithCancel(ctx)
	defer kill()
	term := &terminal{keys: keys, resize: make(chan driver.TerminalSize, 1)}
	screen := channelWriter{output, running.Done()}
	command := driver.Command{Args: spec.Command, TTY: true, Lasting: true, Stdin: stdin, Stdout: screen, Stderr: screen, Resize: term.resize}

	var exited chan commandResult // nil until the command has been started, or joined after a restart of the agent
	grace := time.NewTimer(spec.Grace)
	defer grace.Stop()
	for {
		attached := model.Value(term.viewer)
		select {
		case v := <-t.viewers:
			grace.Stop()
			term.attach(v)
			if exited == nil {
				exited = make(chan commandResult, 1)
				go func() { // ends with running
					code, err := t.driver.Exec(running, handle, command)
					exited <- commandResult{code, err}
				}()
			}
		case data := <-output:
			term.show(data)
		case size := <-attached.Resize:
			term.setSize(size)
		case <-attached.gone:
			term.dismiss(commandResult{err: context.Canceled})
			grace.Reset(spec.Grace)
		case <-grace.C:
			t.hangUp(ctx, fmt.Sprintf("nobody was attached to its terminal for %v", spec.Grace))
			return
		case result := <-exited:
			if ctx.Err() != nil {
				result.err = errEnding
			}
			term.dismiss(result)
			t.hangUp(ctx, "its terminal's command has ended")
			return
		case <-ctx.Done():
			term.dismiss(commandResult{err: errEnding})
			return
		}
	}
}

func (t *task) hangUp(ctx context.Context, reason string) {
	if err := t.signal(ctx, "SIGHUP", reason); err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotRunning) {
		t.complain(model.EventDriver, err)
	}
}

func (term *terminal) attach(v *viewer) {
	term.dismiss(commandResult{err: errTakenOver})
	term.viewer = v
	if len(term.recent) > 0 {
		_, _ = v.Stdout.Write(term.recent) // a viewer that is gone is noticed by its context
	}
	// The end of a viewer's input is not passed on: a shell would take a lost connection for Ctrl-D.
	go func() { _, _ = io.Copy(term.keys, v.Stdin) }()
}

func (term *terminal) dismiss(result commandResult) {
	if term.viewer != nil {
		term.viewer.dismissed <- result
		term.viewer = nil
	}
}

func (term *terminal) show(data []byte) {
	term.recent = append(term.recent, data...)
	term.recent = term.recent[max(0, len(term.recent)-scrollback):]
	if term.viewer != nil {
		_, _ = term.viewer.Stdout.Write(data) // as above
	}
}

func (term *terminal) setSize(size driver.TerminalSize) {
	select {
	case <-term.resize: // only the latest size matters
	default:
	}
	term.resize <- size
}

// channelWriter sends a copy of each write, until done is closed.
type channelWriter struct {
	to   chan<- []byte
	done <-chan struct{}
}

func (w channelWriter) Write(data []byte) (int, error) {
	select {
	case w.to <- append([]byte(nil), data...):
		return len(data), nil
	case <-w.done:
		return 0, io.ErrClosedPipe
	}
}
