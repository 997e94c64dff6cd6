package resume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	// minIDLength is that of 128 random bits in base32.
	minIDLength, maxIDLength = 26, 128
	// maxSessions is twice the tasks of the largest step.
	maxSessions = 16384
	// endedMemory is how long an ended session's ID stays refused. A request to end it may overtake the one to start it.
	endedMemory = time.Minute
)

// Runner runs a command to its end, and kills it if ctx ends first.
type Runner func(ctx context.Context, cmd driver.Command) (int, error)

// Keeper holds the resumable commands of one task. Its zero value is ready for use.
type Keeper struct {
	mu sync.Mutex
	// sessions has nil for one that was ended lately.
	sessions map[sessionKey]*session
}

// sessionKey keeps one caller from reaching another's session, even with its ID.
type sessionKey struct{ caller, id string }

type session struct {
	*link
	resize chan driver.TerminalSize
	kill   context.CancelFunc
	// finished is closed once the command has ended, and nobody is owed its exit code.
	finished chan struct{}

	// connections counts those that were made. Only the latest is served. The keeper's lock guards these.
	connections int
	disconnect  context.CancelFunc
	expiry      *time.Timer
}

// Serve speaks the protocol on conn's Stdin and Stdout, for as long as that connection lasts. If it starts a session, run is given
// conn's Args and TTY. A read and a write may still be pending when Serve returns.
func (k *Keeper) Serve(ctx context.Context, conn driver.Command, run Runner) error {
	in := newMessageReader(conn.Stdin)
	hello, err := in.next()
	if err != nil {
		return fmt.Errorf("reading the session's first message: %w", err)
	}
	if len(hello.Session) < minIDLength || len(hello.Session) > maxIDLength {
		return fmt.Errorf("a session's ID is %d to %d random characters", minIDLength, maxIDLength)
	}
	key := sessionKey{conn.Caller, hello.Session}
	if hello.End {
		if err := k.end(ctx, key); err != nil {
			return err
		}
		return writeMessage(conn.Stdout, message{Gone: "the session was ended"})
	}

	ctx, disconnect := context.WithCancelCause(ctx)
	defer disconnect(nil)
	s, err := k.find(key, hello.Start, driver.Command{Args: conn.Args, TTY: conn.TTY}, run)
	if err != nil {
		return writeMessage(conn.Stdout, message{Gone: err.Error()})
	}
	detach := k.attach(s, func() { disconnect(nil) })
	defer detach()
	go func() { disconnect(s.transmit(ctx, conn.Stdout)) }()
	go func() { disconnect(s.listen(in)) }()
	select {
	case <-s.finished:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

var errNoSession = errors.New("the node no longer has the session: it was ended, or left alone for too long, or what held it has restarted")

// find returns a session, which it starts if that is asked for and has not been done.
func (k *Keeper) find(key sessionKey, start bool, cmd driver.Command, run Runner) (*session, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	s, known := k.sessions[key]
	switch {
	case s != nil:
		return s, nil
	case known || !start:
		return nil, errNoSession
	case len(k.sessions) >= maxSessions:
		return nil, fmt.Errorf("the task has %d sessions, which is the limit", maxSessions)
	}
	ctx, kill := context.WithCancel(context.Background())
	s = &session{link: newLink(), resize: make(chan driver.TerminalSize, 1), kill: kill, finished: make(chan struct{})}
	k.set(key, s)
	go func() { // ends at the latest when the session expires
		defer close(s.finished)
		defer k.forget(key, s)
		defer kill()
		s.run(ctx, cmd, run)
	}()
	return s, nil
}

func (k *Keeper) set(key sessionKey, s *session) {
	if k.sessions == nil {
		k.sessions = map[sessionKey]*session{}
	}
	k.sessions[key] = s
}

// forget removes a key, if it still stands for s.
func (k *Keeper) forget(key sessionKey, s *session) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s != nil && s.expiry != nil {
		s.expiry.Stop()
	}
	if k.sessions[key] == s {
		delete(k.sessions, key)
	}
}

// attach makes a connection the session's only one. Once that is detached, the session expires unless another comes.
func (k *Keeper) attach(s *session, disconnect context.CancelFunc) (detach func()) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if s.disconnect != nil {
		s.disconnect()
	}
	if s.expiry != nil {
		s.expiry.Stop()
	}
	s.connections++
	s.disconnect = disconnect
	ours := s.connections
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		select {
		case <-s.finished:
		default:
			if s.connections == ours {
				// The caller may notice the break later than we do, and must still get its whole window.
				s.expiry = time.AfterFunc(model.ResumeWindow+silenceLimit, s.kill)
			}
		}
	}
}

// end kills a session's command, and waits for that.
func (k *Keeper) end(ctx context.Context, key sessionKey) error {
	k.mu.Lock()
	s, known := k.sessions[key]
	if s != nil || !known && len(k.sessions) < maxSessions {
		k.set(key, nil)
		time.AfterFunc(endedMemory, func() { k.forget(key, nil) })
	}
	k.mu.Unlock()
	if s == nil {
		return nil
	}
	s.kill()
	select {
	case <-s.finished:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run runs the command, and waits until the caller has all its output and its exit code.
func (s *session) run(ctx context.Context, cmd driver.Command, run Runner) {
	stdin, typed := io.Pipe()
	go s.feed(ctx, typed)
	cmd.Stdin, cmd.Resize = stdin, s.resize
	cmd.Stdout = streamWriter(func(piece []byte) error { return s.send(ctx, message{Stdout: piece}) })
	cmd.Stderr = streamWriter(func(piece []byte) error { return s.send(ctx, message{Stderr: piece}) })
	code, err := run(ctx, cmd)
	stdin.Close()
	last := message{ExitCode: &code}
	if err != nil {
		last = message{Error: err.Error()}
	}
	if s.send(ctx, last) == nil {
		_ = s.await(ctx, func() bool { return len(s.outbox) == 0 }) // fails if the session is ended or expires
	}
}

// feed passes input to the command until ctx ends. A broken connection is not the end of input.
func (s *session) feed(ctx context.Context, stdin io.WriteCloser) {
	defer stdin.Close()
	for {
		m, err := s.peek(ctx)
		if err != nil {
			return
		}
		if len(m.Stdin) > 0 {
			_, _ = stdin.Write(m.Stdin) // a command need not read its input
		}
		if m.StdinEOF {
			stdin.Close()
		}
		s.consume()
	}
}

// listen reads one connection until it fails.
func (s *session) listen(in messageReader) error {
	var size model.TerminalSize
	for {
		m, err := in.next()
		if err != nil {
			return err
		}
		if m.Size != size && m.Size != (model.TerminalSize{}) {
			size = m.Size
			s.setSize(driver.TerminalSize{Height: uint16(size.Height), Width: uint16(size.Width)})
		}
		if err := s.receive(m); err != nil {
			return err
		}
	}
}

func (s *session) setSize(size driver.TerminalSize) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.resize: // only the latest size matters
	default:
	}
	s.resize <- size
}
