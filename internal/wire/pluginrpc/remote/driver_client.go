package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// cleanupTimeout bounds the removal of a task whose start was cut short.
const cleanupTimeout = 10 * time.Second

// NewDriver returns the agent's side of a plugin that called [ServeDriver].
func NewDriver(ctx context.Context, conn grpc.ClientConnInterface) (driver.Driver, error) {
	capabilities, err := pluginrpc.Call[driver.Capabilities](ctx, conn, "/caravan.Driver/Capabilities", pluginrpc.None{})
	return client{controller{conn}, capabilities}, fromWire(ctx, err)
}

type client struct {
	controller
	capabilities driver.Capabilities
}

func (c client) Capabilities() driver.Capabilities { return c.capabilities }

func (c client) Fingerprint(ctx context.Context) model.DriverInfo {
	info, err := pluginrpc.Call[model.DriverInfo](ctx, c.conn, "/caravan.Driver/Fingerprint", pluginrpc.None{})
	if err != nil {
		return model.DriverInfo{Detected: true, HealthDescription: fromWire(ctx, err).Error()}
	}
	return info
}

func (c client) Start(ctx context.Context, task *driver.Task, progress func(string)) (driver.Handle, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pluginrpc.Open(ctx, c.conn, "/caravan.Driver/Start", task)
	for err == nil {
		var update startUpdate
		err = stream.RecvMsg(&update)
		if update.Handle != nil {
			return *update.Handle, nil
		} else if err == nil {
			progress(update.Progress)
		}
	}
	if err = fromWire(ctx, err); errors.Is(err, errUnreachable) {
		err = fmt.Errorf("the driver plugin crashed: %w", err)
	} else if ctx.Err() == nil {
		return driver.Handle{}, err
	}
	// The task may have started without our hearing of it.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_ = c.Destroy(ctx, driver.Handle{ID: task.ID}) // the first error is the one that explains
	return driver.Handle{}, err
}

// NewController returns the calling side of [ControlService].
func NewController(conn grpc.ClientConnInterface) driver.Controller { return controller{conn} }

type controller struct{ conn grpc.ClientConnInterface }

func invoke[Reply any](ctx context.Context, c controller, method string, req controlRequest) (Reply, error) {
	reply, err := pluginrpc.Call[Reply](ctx, c.conn, "/caravan.Controller/"+method, req)
	return reply, fromWire(ctx, err)
}

// control is invoke for a process that may have restarted and not yet know the task.
func control[Reply any](ctx context.Context, c controller, method string, req controlRequest) (Reply, error) {
	reply, err := invoke[Reply](ctx, c, method, req)
	if errors.Is(err, driver.ErrNotFound) && c.Recover(ctx, req.Handle) == nil {
		return invoke[Reply](ctx, c, method, req)
	}
	return reply, err
}

func (c controller) Recover(ctx context.Context, h driver.Handle) error {
	_, err := invoke[pluginrpc.None](ctx, c, "Recover", controlRequest{Handle: h})
	return err
}

// Wait outlasts any number of crashes, since the task does. The connection paces the attempts.
func (c controller) Wait(ctx context.Context, h driver.Handle) (driver.Exit, error) {
	for {
		exit, err := control[driver.Exit](ctx, c, "Wait", controlRequest{Handle: h})
		if !errors.Is(err, errUnreachable) {
			return exit, err
		}
	}
}

func (c controller) Stop(ctx context.Context, h driver.Handle, signal string, timeout time.Duration) error {
	_, err := control[pluginrpc.None](ctx, c, "Stop", controlRequest{Handle: h, Signal: signal, Timeout: timeout})
	return err
}

func (c controller) Signal(ctx context.Context, h driver.Handle, signal string) error {
	_, err := control[pluginrpc.None](ctx, c, "Signal", controlRequest{Handle: h, Signal: signal})
	return err
}

func (c controller) Stats(ctx context.Context, h driver.Handle) (driver.Usage, error) {
	return control[driver.Usage](ctx, c, "Stats", controlRequest{Handle: h})
}

func (c controller) Destroy(ctx context.Context, h driver.Handle) error {
	_, err := invoke[pluginrpc.None](ctx, c, "Destroy", controlRequest{Handle: h})
	return err
}

func (c controller) Exec(ctx context.Context, h driver.Handle, cmd driver.Command) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := pluginrpc.Open(ctx, c.conn, "/caravan.Controller/Exec", execRequest{h, cmd})
	if err != nil {
		return 0, fromWire(ctx, err)
	}
	// A failed send needs no handling: the receiving side learns the reason.
	in := &sender{stream: stream}
	go func() {
		if cmd.Stdin != nil {
			_, _ = io.Copy(frameWriter(func(data []byte) error { return in.send(execFrame{Stdin: data}) }), cmd.Stdin)
		}
		_ = in.send(execFrame{CloseStdin: true})
	}()
	go cmd.OnResize(ctx, func(size driver.TerminalSize) { _ = in.send(execFrame{Size: &size}) })

	for err == nil {
		var frame execFrame
		switch err = stream.RecvMsg(&frame); {
		case frame.ExitCode != nil:
			return *frame.ExitCode, nil
		case len(frame.Stdout) > 0:
			_, err = cmd.Stdout.Write(frame.Stdout)
		case len(frame.Stderr) > 0:
			_, err = cmd.Stderr.Write(frame.Stderr)
		}
	}
	return 0, fromWire(ctx, err)
}
