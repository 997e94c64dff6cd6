package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/caravan-scheduler/nomad/api/model"
)

// Exec is a command to run inside a task. Streams that are nil are empty, or discarded.
type Exec struct {
	AllocID string
	Task    string
	Command []string
	// Action, in place of Command, names one of the task's actions. It needs JobID.
	JobID, Action string
	// Attach, in place of Command, joins the command of the task's terminal block. It needs TTY.
	Attach bool

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// TTY gives the command a terminal, whose size follows Resize.
	TTY    bool
	Resize <-chan model.TerminalSize
}

const (
	// execHeartbeat keeps proxies from closing a session that is idle.
	execHeartbeat = 10 * time.Second
	// maxExecMessage is far above the pieces in which nodes send output.
	maxExecMessage = 4 << 20
)

// Exec runs a command inside a task, and returns its exit code. As with os/exec,
// a read of Stdin that is blocked when the command ends is left to finish by itself.
func (c *Client) Exec(ctx context.Context, e Exec) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	command, err := json.Marshal(e.Command)
	if err != nil {
		return 0, err
	}
	route := V1("client", "allocation", e.AllocID, "exec")
	if e.Action != "" {
		route = V1("job", e.JobID, "action").With("action", e.Action).With("allocID", e.AllocID)
	}
	if e.Attach {
		route = route.With("attach", true)
	}
	conn, err := c.dial(ctx, route.With("task", e.Task).With("tty", &e.TTY).With("command", string(command)))
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(maxExecMessage)
	go e.sendStdin(ctx, conn)
	go e.sendControl(ctx, conn)
	for {
		var out model.ExecOutput
		if err := wsjson.Read(ctx, conn, &out); err != nil {
			if closed, ok := errors.AsType[websocket.CloseError](err); ok && closed.Reason != "" {
				return 0, errors.New(closed.Reason)
			}
			return 0, fmt.Errorf("the session ended before the command did: %w", err)
		}
		if err := errors.Join(deliver(e.Stdout, out.Stdout), deliver(e.Stderr, out.Stderr)); err != nil {
			return 0, err
		}
		if out.Exited {
			return model.Value(out.Result).ExitCode, nil
		}
	}
}

// DialResumable opens a connection for a command that outlives it, in the protocol that the manual's page on the HTTP API
// describes. Of e it uses AllocID, Task, Command and TTY. ctx bounds only the dialing. If the node refuses, a read returns an [*Error].
func (c *Client) DialResumable(ctx context.Context, e Exec) (io.ReadWriteCloser, error) {
	command, err := json.Marshal(e.Command)
	if err != nil {
		return nil, err
	}
	route := V1("client", "allocation", e.AllocID, "exec").With("resumable", true)
	conn, err := c.dial(ctx, route.With("task", e.Task).With("tty", &e.TTY).With("command", string(command)))
	if err != nil {
		return nil, err
	}
	return resumableConn{websocket.NetConn(context.WithoutCancel(ctx), conn, websocket.MessageText), conn}, nil
}

type resumableConn struct {
	io.ReadWriter
	socket *websocket.Conn
}

func (c resumableConn) Read(p []byte) (int, error) {
	n, err := c.ReadWriter.Read(p)
	if closed, ok := errors.AsType[websocket.CloseError](err); ok && closed.Code == websocket.StatusPolicyViolation {
		err = &Error{StatusCode: http.StatusForbidden, Message: closed.Reason}
	} else if ok && closed.Reason != "" {
		err = &Error{StatusCode: http.StatusInternalServerError, Message: closed.Reason}
	}
	return n, err
}

// Close does not wait for the other side, which may be gone.
func (c resumableConn) Close() error { return c.socket.CloseNow() }

func (c *Client) dial(ctx context.Context, route Route) (*websocket.Conn, error) {
	req, err := c.NewRequest(ctx, http.MethodGet, route, nil)
	if err != nil {
		return nil, err
	}
	conn, resp, err := websocket.Dial(ctx, req.URL.String(), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: req.Header})
	if err != nil && resp != nil && resp.Body != nil && resp.StatusCode != http.StatusSwitchingProtocols {
		return nil, errorOf(resp)
	}
	return conn, err
}

func deliver(w io.Writer, piece *model.ExecData) error {
	if w == nil || piece == nil {
		return nil
	}
	_, err := w.Write(piece.Data)
	return err
}

// sendStdin and sendControl give up at an error, which the reading side then meets too.
func (e Exec) sendStdin(ctx context.Context, conn *websocket.Conn) {
	buffer := make([]byte, 16<<10)
	for open := e.Stdin != nil; open; {
		n, err := e.Stdin.Read(buffer)
		if n > 0 && wsjson.Write(ctx, conn, model.ExecInput{Stdin: &model.ExecData{Data: buffer[:n]}}) != nil {
			return
		}
		open = err == nil
	}
	_ = wsjson.Write(ctx, conn, model.ExecInput{Stdin: &model.ExecData{Close: true}})
}

func (e Exec) sendControl(ctx context.Context, conn *websocket.Conn) {
	for resize := e.Resize; ; {
		var message model.ExecInput
		select {
		case <-ctx.Done():
			return
		case <-time.After(execHeartbeat):
		case size, open := <-resize:
			if !open {
				resize = nil
				continue
			}
			message.TTYSize = &size
		}
		if wsjson.Write(ctx, conn, message) != nil {
			return
		}
	}
}
