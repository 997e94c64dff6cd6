// Package resume runs a command in a task over a connection that may break and be made again.
//
// A [Keeper] holds the command on its node, and a [Caller] holds its streams. They speak end to end, so the
// agents between them keep nothing and may restart.
//
// Invariants:
//   - Each side numbers what it sends, and keeps it until the other has acknowledged it. A new connection
//     starts by sending all of that again, and the receiver drops the numbers that it has seen.
//   - A side acknowledges only what it has passed on, and sends at most [bufferBytes] ahead. So a slow or
//     absent reader stalls the writer, and the connection itself can always be read.
//   - A broken connection ends nothing until [model.ResumeWindow] has passed.
package resume

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

const (
	// bufferBytes is how much a side sends before it waits for an acknowledgement.
	bufferBytes = 1 << 20
	// messageOverhead is what a message counts for besides its data, so that short ones are bounded too.
	messageOverhead = 256
	// pieceBytes is the most data that one message carries.
	pieceBytes = 32 << 10
	// maxLineBytes leaves room for a piece in base64.
	maxLineBytes = 64 << 10
	// heartbeat keeps proxies from closing an idle connection, and shows a caller that its own still works.
	heartbeat = 10 * time.Second
)

// message is one line of JSON, in either direction. http-api.md describes the fields.
type message struct {
	// A connection's first message names the session, and may start or end it.
	Session string `json:"session,omitempty"`
	Start   bool   `json:"start,omitempty"`
	End     bool   `json:"end,omitempty"`

	// A numbered message has one of the fields that follow Seq.
	Seq      uint64 `json:"seq,omitempty"`
	Stdin    []byte `json:"stdin,omitempty"`
	StdinEOF bool   `json:"stdin_eof,omitempty"`
	Stdout   []byte `json:"stdout,omitempty"`
	Stderr   []byte `json:"stderr,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Error    string `json:"error,omitempty"`

	// These have no number, so they do not wait behind data that nobody reads.
	Ack  uint64             `json:"ack,omitempty"`
	Size model.TerminalSize `json:"tty_size,omitzero"`
	// Gone says why the keeper has no such session.
	Gone string `json:"gone,omitempty"`
}

func (m message) cost() int { return messageOverhead + len(m.Stdin) + len(m.Stdout) + len(m.Stderr) }

func writeMessage(w io.Writer, m message) error { return json.NewEncoder(w).Encode(m) }

type messageReader struct{ lines *bufio.Scanner }

func newMessageReader(r io.Reader) messageReader {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxLineBytes)
	return messageReader{lines}
}

func (r messageReader) next() (m message, err error) {
	if r.lines.Scan() {
		err = json.Unmarshal(r.lines.Bytes(), &m)
		return m, err
	}
	if err := r.lines.Err(); err != nil {
		return m, err
	}
	return m, io.EOF
}

// link is one side's state, which outlasts its connections.
type link struct {
	mu sync.Mutex
	// changed is closed and replaced at every change.
	changed chan struct{}

	// outbox has the messages after number acked, and inbox those after number consumed.
	outbox, inbox           []message
	outboxBytes, inboxBytes int
	acked, consumed         uint64
	// size is the latest of the caller's terminal. Only a caller sets it.
	size model.TerminalSize
}

func newLink() *link { return &link{changed: make(chan struct{})} }

// change calls edit under the lock, and wakes whoever waits.
func (l *link) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	close(l.changed)
	l.changed = make(chan struct{})
}

// await calls ready under the lock, until it returns true or ctx ends.
func (l *link) await(ctx context.Context, ready func() bool) error {
	for {
		l.mu.Lock()
		done, changed := ready(), l.changed
		l.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// send numbers a message and queues it, once there is room.
func (l *link) send(ctx context.Context, m message) error {
	err := l.await(ctx, func() bool {
		if l.outboxBytes+m.cost() > bufferBytes {
			return false
		}
		l.outboxBytes += m.cost()
		return true
	})
	if err != nil {
		return err
	}
	l.change(func() {
		m.Seq = l.acked + uint64(len(l.outbox)) + 1
		l.outbox = append(l.outbox, m)
	})
	return nil
}

// peek waits for the next message in order. It stays the next until consume is called.
func (l *link) peek(ctx context.Context) (m message, err error) {
	err = l.await(ctx, func() bool {
		if len(l.inbox) > 0 {
			m = l.inbox[0]
		}
		return len(l.inbox) > 0
	})
	return m, err
}

func (l *link) consume() {
	l.change(func() {
		l.inboxBytes -= l.inbox[0].cost()
		l.inbox[0] = message{}
		l.inbox = l.inbox[1:]
		l.consumed++
	})
}

// receive takes a message from the other side. It never waits.
func (l *link) receive(m message) (err error) {
	l.change(func() {
		for len(l.outbox) > 0 && l.acked < m.Ack {
			l.outboxBytes -= l.outbox[0].cost()
			l.outbox[0] = message{}
			l.outbox = l.outbox[1:]
			l.acked++
		}
		switch next := l.consumed + uint64(len(l.inbox)) + 1; {
		case m.Seq < next: // it has no number, or came on an earlier connection too
		case m.Seq > next:
			err = fmt.Errorf("message %d came where %d was due", m.Seq, next)
		case l.inboxBytes+m.cost() > bufferBytes:
			err = errors.New("more than 1 MiB was sent without waiting for an acknowledgement")
		default:
			l.inbox = append(l.inbox, m)
			l.inboxBytes += m.cost()
		}
	})
	return err
}

// acknowledgement returns the message that says how much has been passed on.
func (l *link) acknowledgement() message {
	l.mu.Lock()
	defer l.mu.Unlock()
	return message{Ack: l.consumed}
}

// transmit writes to one connection, until that fails or ctx ends. Its first message is written at once.
func (l *link) transmit(ctx context.Context, w io.Writer) error {
	var written uint64
	var told message
	for first := true; ctx.Err() == nil; first = false {
		var next message
		idle, cancel := context.WithTimeout(ctx, heartbeat)
		_ = l.await(idle, func() bool { // when time is up, next is the heartbeat
			next = message{}
			written = max(written, l.acked)
			if at := written - l.acked; at < uint64(len(l.outbox)) {
				next = l.outbox[at]
			}
			next.Ack, next.Size = l.consumed, l.size
			return first || next.Seq > 0 || next.Ack != told.Ack || next.Size != told.Size
		})
		cancel()
		if err := writeMessage(w, next); err != nil {
			return err
		}
		written, told = max(written, next.Seq), next
	}
	return context.Cause(ctx)
}

// streamWriter sends a stream in pieces.
type streamWriter func(piece []byte) error

func (send streamWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, pieceBytes) {
		if err := send(slices.Clone(piece)); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
