//go:build linux

package supervisor

import (
	"context"
	"io"
	"sync"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// scrollbackBytes is how much of a lasting terminal's latest output is shown again to the next agent.
const scrollbackBytes = 32 << 10

// lastingTerminal is a command on a terminal that runs until it or its task ends, whether or not an
// agent is connected. It is why a restart of the agent does not end what a user runs in their shell.
type lastingTerminal struct {
	keys   *io.PipeWriter
	resize chan driver.TerminalSize

	mu sync.Mutex
	// viewer is the latest caller that is still attached, or nil.
	viewer *driver.Command
	recent []byte

	// code and err are set before ended is closed.
	code  int
	err   error
	ended chan struct{}
}

// attachTerminal joins the task's lasting terminal, which the first call starts. It returns the
// command's exit code, even if that ended with nobody attached.
func (t *task) attachTerminal(ctx context.Context, cmd driver.Command) (int, error) {
	t.startingTerminal.Do(func() { t.terminal = t.startTerminal(cmd.Args) })
	term := t.terminal
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	term.attach(&cmd)
	defer term.detach(&cmd)
	// The end of the caller's input is not passed on: a shell would take a lost connection for Ctrl-D.
	go func() { _, _ = io.Copy(term.keys, cmd.Stdin) }()
	go cmd.OnResize(ctx, func(size driver.TerminalSize) {
		select {
		case term.resize <- size:
		case <-ctx.Done():
		}
	})
	select {
	case <-term.ended:
		return term.code, term.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

func (t *task) startTerminal(args []string) *lastingTerminal {
	stdin, keys := io.Pipe()
	term := &lastingTerminal{keys: keys, resize: make(chan driver.TerminalSize), ended: make(chan struct{})}
	running, kill := context.WithCancel(context.Background())
	go func() {
		<-t.ended
		kill()
	}()
	go func() { // ends with running
		defer close(term.ended)
		defer stdin.Close()
		cmd := driver.Command{Args: args, TTY: true, Stdin: stdin, Stdout: term, Resize: term.resize}
		term.code, term.err = runCommand(running, t.sandbox, cmd)
	}()
	return term
}

func (term *lastingTerminal) attach(viewer *driver.Command) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.viewer = viewer
	if len(term.recent) > 0 {
		_, _ = viewer.Stdout.Write(term.recent) // a viewer that is gone is noticed by its context
	}
}

func (term *lastingTerminal) detach(viewer *driver.Command) {
	term.mu.Lock()
	defer term.mu.Unlock()
	if term.viewer == viewer {
		term.viewer = nil
	}
}

// Write takes the command's output. With nobody attached it keeps only the latest, so the command never stalls.
func (term *lastingTerminal) Write(data []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.recent = append(term.recent, data...)
	term.recent = term.recent[max(0, len(term.recent)-scrollbackBytes):]
	if term.viewer != nil {
		_, _ = term.viewer.Stdout.Write(data) // as above
	}
	return len(data), nil
}
