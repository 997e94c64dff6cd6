package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/runner"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	maxExecMessage = 1 << 20
	// maxCloseReason is what a websocket's closing frame has room for.
	maxCloseReason = 123
	// attachPatience is how the node notices a connection that died without a word, as when a laptop
	// sleeps. Callers send a message every 10 s.
	attachPatience = 45 * time.Second
)

// exec runs a command inside a task, with its streams on a websocket. Refusals travel
// in the closing frame, which is where Nomad's tools look for them.
func (c *Client) exec(w http.ResponseWriter, r *httpapi.Request) error {
	var command driver.Command
	if err := json.Unmarshal([]byte(r.Param("command")), &command.Args); !r.Flag("attach") && (err != nil || len(command.Args) == 0) {
		return httpapi.BadRequest("the command must be a JSON list of at least one word")
	}
	if r.Flag("attach") && len(command.Args) > 0 {
		return httpapi.BadRequest("attach joins the command of the task's terminal block, so it takes no other")
	}
	if r.Flag("attach") && r.Flag("resumable") {
		return httpapi.BadRequest("attach and resumable cannot be used together")
	}
	var err error
	if command.TTY, err = r.Bool("tty", false); err != nil {
		return err
	}
	conn, err := websocket.Accept(w, r.Request, nil)
	if err != nil {
		return nil // Accept has answered
	}
	conn.SetReadLimit(maxExecMessage)

	status, reason := websocket.StatusNormalClosure, ""
	if err := c.runCommand(conn, r, command); err != nil {
		status, reason = websocket.StatusInternalError, err.Error()
		if r.Flag("resumable") && isRefusal(err) {
			status = websocket.StatusPolicyViolation
		}
	}
	// The command has ended, whether or not the caller is still there to hear of it.
	_ = conn.Close(status, strings.ToValidUTF8(reason[:min(len(reason), maxCloseReason)], ""))
	return nil
}

// isRefusal tells a request that is wrong from one that failed, which its caller may try again.
func isRefusal(err error) bool {
	return errors.Is(err, acl.ErrDenied) || errors.Is(err, errUnknownAlloc) || errors.Is(err, runner.ErrUnknownTask) || errors.Is(err, runner.ErrNotRunning)
}

func (c *Client) runCommand(conn *websocket.Conn, r *httpapi.Request, command driver.Command) error {
	e, err := c.admitExec(conn, r)
	if err != nil {
		httpapi.Audit(c.agent.Audit, r, http.StatusForbidden, err)
		return err
	}
	httpapi.Audit(c.agent.Audit, r, http.StatusSwitchingProtocols, nil) // now, since the command may run for days
	c.logger.Info("running a command in a task", "alloc", e.ID, "task", r.Param("task"), "accessor", r.ACL.Accessor)

	if r.Flag("resumable") { // the agent only carries the messages
		stream := websocket.NetConn(r.Context(), conn, websocket.MessageText)
		command.Stdin, command.Stdout, command.Stderr = stream, stream, io.Discard
		command.Caller = cmp.Or(r.ACL.User, r.ACL.Accessor)
		return e.Resume(r.Context(), r.Param("task"), command)
	}

	// Ending a read's context closes the socket, so the reader outlasts the command's context.
	socket := r.Context()
	ctx, hangUp := context.WithCancel(socket)
	defer hangUp()
	stdin, typed := io.Pipe()
	defer stdin.Close()
	resize := make(chan driver.TerminalSize, 1)
	run, patience := e.Exec, time.Duration(0)
	if r.Flag("attach") {
		run, patience = e.Attach, attachPatience
	}
	go func() { // ends when the caller of runCommand closes the socket
		defer hangUp()
		defer typed.Close()
		readExecInput(socket, conn, patience, typed, resize)
	}()

	var sending sync.Mutex
	send := func(out *model.ExecOutput) error {
		sending.Lock()
		defer sending.Unlock()
		return wsjson.Write(socket, conn, out)
	}
	command.Stdin, command.Resize = stdin, resize
	command.Stdout = execWriter(func(data *model.ExecData) error { return send(&model.ExecOutput{Stdout: data}) })
	command.Stderr = execWriter(func(data *model.ExecData) error { return send(&model.ExecOutput{Stderr: data}) })
	code, err := run(ctx, r.Param("task"), command)
	if err != nil {
		return err
	}
	closed := &model.ExecData{Close: true}
	return errors.Join(
		send(&model.ExecOutput{Stdout: closed}),
		send(&model.ExecOutput{Stderr: closed}),
		send(&model.ExecOutput{Exited: true, Result: &model.ExecResult{ExitCode: code}}),
	)
}

// admitExec checks the caller's token, which with ?ws_handshake is the first message.
func (c *Client) admitExec(conn *websocket.Conn, r *httpapi.Request) (*entry, error) {
	if r.Flag("ws_handshake") {
		ctx, cancel := context.WithTimeout(r.Context(), callTimeout)
		defer cancel()
		var hello struct {
			Token string `json:"auth_token"`
		}
		err := wsjson.Read(ctx, conn, &hello)
		if err == nil && strings.HasPrefix(hello.Token, model.SessionPrefix) {
			err = fmt.Errorf("%w: a session of the web UI is not a token", acl.ErrDenied)
		}
		if err == nil {
			r.ACL, err = c.mux.Authenticate(ctx, hello.Token)
		}
		if err != nil {
			return nil, err
		}
	}
	e := c.entry(r.PathValue("alloc"))
	if e == nil {
		return nil, errUnknownAlloc
	}
	alloc := e.Spec()
	if err := r.RequireJob(alloc.Job, acl.AllocExec); err != nil {
		return nil, err
	}
	if c.cfg.DisableRemoteExec {
		return nil, fmt.Errorf("%w: this node has disable_remote_exec set", acl.ErrDenied)
	}
	if alloc.Job.Confined() || r.ACL.RunsStepsIn(alloc.Job) { // the caller could have run the same command as the job's task
		return e, nil
	}
	// Without isolation, a command in the task is a command on the node.
	if d := c.host.Drivers[model.Value(alloc.Group().Task(r.Param("task"))).Driver]; d != nil && d.Capabilities().Isolation == driver.IsolationNone {
		return e, r.Require(alloc.Namespace, acl.AllocNodeExec)
	}
	return e, nil
}

// readWithin reads a message. Unless patience is zero, it closes a socket that is silent for that long.
func readWithin(ctx context.Context, conn *websocket.Conn, patience time.Duration, in *model.ExecInput) error {
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	return wsjson.Read(ctx, conn, in)
}

func readExecInput(ctx context.Context, conn *websocket.Conn, patience time.Duration, stdin io.WriteCloser, resize chan driver.TerminalSize) {
	for {
		var in model.ExecInput
		if readWithin(ctx, conn, patience, &in) != nil {
			return
		}
		if in.TTYSize != nil {
			select {
			case <-resize: // only the latest size matters
			default:
			}
			resize <- driver.TerminalSize{Height: uint16(in.TTYSize.Height), Width: uint16(in.TTYSize.Width)}
		}
		if in.Stdin != nil && len(in.Stdin.Data) > 0 {
			_, _ = stdin.Write(in.Stdin.Data) // a command need not read all its input
		}
		if in.Stdin != nil && in.Stdin.Close {
			stdin.Close()
		}
	}
}

type execWriter func(*model.ExecData) error

func (send execWriter) Write(data []byte) (int, error) {
	if err := send(&model.ExecData{Data: data}); err != nil {
		return 0, err
	}
	return len(data), nil
}
