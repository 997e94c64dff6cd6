package resume

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

const (
	// silenceLimit is how a caller notices a machine that was lost without closing its connections.
	silenceLimit = 3 * heartbeat
	// lastWordPatience bounds the write of a connection's last acknowledgement.
	lastWordPatience = time.Second
)

// Caller is the side of a session that has the command's streams.
type Caller struct {
	// ID names the session, and must not be guessable.
	ID string
	// Dial connects to the keeper. The connection outlasts ctx.
	Dial func(ctx context.Context) (io.ReadWriteCloser, error)
	// Hopeless is asked after a connection has failed. It returns an error if there is no use in trying again.
	// reached says whether the keeper has ever answered.
	Hopeless func(ctx context.Context, failure error, reached bool) error
}

// Streams are those of a command. Any may be nil.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Resize         <-chan model.TerminalSize
}

// goneError is the keeper's word that it has no such session.
type goneError struct{ reason string }

func (e goneError) Error() string { return e.reason }

// Run starts the command and returns its exit code. After an error the command may still run, until [Caller.End] is called.
// A read of Stdin that is blocked when the command ends is left to finish by itself.
func (c Caller) Run(ctx context.Context, streams Streams) (int, error) {
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	l := newLink()
	go sendInput(ctx, l, streams.Stdin)
	wg.Go(func() { followSize(ctx, l, streams.Resize) })
	wg.Go(func() { stop(c.stayConnected(ctx, l)) })
	for {
		m, err := l.peek(ctx)
		if err != nil {
			return 0, err
		}
		if err := errors.Join(deliver(streams.Stdout, m.Stdout), deliver(streams.Stderr, m.Stderr)); err != nil {
			return 0, err
		}
		l.consume()
		switch {
		case m.ExitCode != nil:
			return *m.ExitCode, nil
		case m.Error != "":
			return 0, errors.New(m.Error)
		}
	}
}

func deliver(w io.Writer, piece []byte) error {
	if w == nil || len(piece) == 0 {
		return nil
	}
	_, err := w.Write(piece)
	return err
}

func sendInput(ctx context.Context, l *link, stdin io.Reader) {
	if stdin != nil {
		// Input that cannot be read has ended.
		_, _ = io.Copy(streamWriter(func(piece []byte) error { return l.send(ctx, message{Stdin: piece}) }), stdin)
	}
	if ctx.Err() == nil {
		_ = l.send(ctx, message{StdinEOF: true}) // fails only once Run has returned
	}
}

func followSize(ctx context.Context, l *link, resize <-chan model.TerminalSize) {
	for {
		select {
		case size, open := <-resize:
			if !open {
				return
			}
			l.change(func() { l.size = size })
		case <-ctx.Done():
			return
		}
	}
}

// stayConnected connects again and again, and returns why it has stopped.
func (c Caller) stayConnected(ctx context.Context, l *link) error {
	var retry pace.Backoff
	reached, broken := false, time.Now()
	for {
		// Until the keeper answers, it may not have had the request to start. Afterwards it must not run the command again.
		answered, err := c.converse(ctx, l, message{Session: c.ID, Start: !reached})
		if answered {
			reached, broken = true, time.Now()
			retry.Reset()
		}
		if _, gone := errors.AsType[goneError](err); gone || ctx.Err() != nil {
			return err
		}
		if err := c.Hopeless(ctx, err, reached); err != nil {
			return err
		}
		if time.Since(broken) > model.ResumeWindow {
			return fmt.Errorf("the node could not be reached for %v: %w", model.ResumeWindow, err)
		}
		if !retry.Wait(ctx) {
			return err
		}
	}
}

// open dials, and sends the first message without waiting for an answer.
func (c Caller) open(ctx context.Context, hello message) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	conn, err := c.Dial(ctx)
	if err != nil {
		return nil, err
	}
	_ = writeMessage(conn, hello) // the next read fails too, and has the reason if the node refused
	return conn, nil
}

// converse serves one connection until it fails or ctx ends, and reports whether the keeper answered on it.
func (c Caller) converse(ctx context.Context, l *link, hello message) (answered bool, _ error) {
	conn, err := c.open(ctx, hello)
	if err != nil {
		return false, err
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silenceLimit, func() { conn.Close() })
	defer watchdog.Stop()
	wg.Go(func() { _ = l.transmit(ctx, conn) }) // the reading side meets the error too
	wg.Go(func() {
		<-ctx.Done()
		defer conn.Close()
		impatience := time.AfterFunc(lastWordPatience, func() { conn.Close() })
		defer impatience.Stop()
		// This lets the keeper forget a command that has exited. If it is lost, the session expires instead.
		_ = writeMessage(conn, l.acknowledgement())
	})
	for in := newMessageReader(conn); ; answered = true {
		m, err := in.next()
		if err != nil {
			return answered, err
		}
		if m.Gone != "" {
			return true, goneError{m.Gone}
		}
		watchdog.Reset(silenceLimit)
		if err := l.receive(m); err != nil {
			return answered, err
		}
	}
}

// End kills the command if it runs, and keeps it from starting if it does not yet. It tries until
// the keeper confirms that, there is no use in trying, or ctx ends. Only the last is an error.
func (c Caller) End(ctx context.Context) error {
	for retry := new(pace.Backoff); ; {
		_, err := c.converse(ctx, newLink(), message{Session: c.ID, End: true})
		if _, gone := errors.AsType[goneError](err); gone || c.Hopeless(ctx, err, true) != nil {
			return nil
		}
		if !retry.Wait(ctx) {
			return err
		}
	}
}
