package remote

import (
	"context"
	"io"
	"sync"

	"google.golang.org/grpc"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// ServeDriver is the plugin's side of [NewDriver].
func ServeDriver[Setup any](name string, open func(Setup) (driver.Driver, error)) {
	var d struct{ driver.Driver } // filled in by the agent's first call
	base := pluginrpc.Configurable(pluginrpc.Identity{Driver: name}, func(setup Setup) (err error) {
		d.Driver, err = open(setup)
		return err
	})

	s := pluginrpc.NewService("caravan.Driver")
	pluginrpc.Unary(s, "Capabilities", func(context.Context, pluginrpc.None) (driver.Capabilities, error) {
		return d.Capabilities(), nil
	})
	pluginrpc.Unary(s, "Fingerprint", func(ctx context.Context, _ pluginrpc.None) (model.DriverInfo, error) {
		return d.Fingerprint(ctx), nil
	})
	pluginrpc.Stream(s, "Start", func(task *driver.Task, stream grpc.ServerStream) error {
		out := &sender{stream: stream}
		h, err := d.Start(stream.Context(), task, func(message string) {
			_ = out.send(startUpdate{Progress: message}) // if the agent is gone, the context says so
		})
		if err != nil {
			return toWire(err)
		}
		return out.send(startUpdate{Handle: &h})
	})
	pluginrpc.Serve([]*pluginrpc.Service{base, s, ControlService(&d)})
}

// ControlService is the serving side of [NewController].
func ControlService(c driver.Controller) *pluginrpc.Service {
	s := pluginrpc.NewService("caravan.Controller")
	command := func(name string, call func(context.Context, controlRequest) error) {
		pluginrpc.Unary(s, name, func(ctx context.Context, req controlRequest) (pluginrpc.None, error) {
			return pluginrpc.None{}, toWire(call(ctx, req))
		})
	}
	command("Recover", func(ctx context.Context, r controlRequest) error { return c.Recover(ctx, r.Handle) })
	command("Stop", func(ctx context.Context, r controlRequest) error { return c.Stop(ctx, r.Handle, r.Signal, r.Timeout) })
	command("Signal", func(ctx context.Context, r controlRequest) error { return c.Signal(ctx, r.Handle, r.Signal) })
	command("Destroy", func(ctx context.Context, r controlRequest) error { return c.Destroy(ctx, r.Handle) })
	pluginrpc.Unary(s, "Wait", func(ctx context.Context, r controlRequest) (driver.Exit, error) {
		exit, err := c.Wait(ctx, r.Handle)
		return exit, toWire(err)
	})
	pluginrpc.Unary(s, "Stats", func(ctx context.Context, r controlRequest) (driver.Usage, error) {
		usage, err := c.Stats(ctx, r.Handle)
		return usage, toWire(err)
	})
	pluginrpc.Stream(s, "Exec", func(req execRequest, stream grpc.ServerStream) error {
		return serveExec(c, req, stream)
	})
	return s
}

func serveExec(c driver.Controller, req execRequest, stream grpc.ServerStream) error {
	ctx := stream.Context()
	stdin, typed := io.Pipe()
	defer stdin.Close()
	resize := make(chan driver.TerminalSize, 1)
	go func() { // ends with the stream, when this function returns
		defer typed.Close()
		for {
			var frame execFrame
			if stream.RecvMsg(&frame) != nil {
				return
			}
			switch {
			case frame.Size != nil:
				select {
				case <-resize: // only the latest size matters
				default:
				}
				resize <- *frame.Size
			case frame.CloseStdin:
				_ = typed.Close()
			default:
				_, _ = typed.Write(frame.Stdin) // a command need not read its input
			}
		}
	}()

	out := &sender{stream: stream}
	cmd := req.Command
	cmd.Stdin, cmd.Resize = stdin, resize
	cmd.Stdout = frameWriter(func(data []byte) error { return out.send(execFrame{Stdout: data}) })
	cmd.Stderr = frameWriter(func(data []byte) error { return out.send(execFrame{Stderr: data}) })
	code, err := c.Exec(ctx, req.Handle, cmd)
	if err != nil {
		return toWire(err)
	}
	return out.send(execFrame{ExitCode: &code})
}

// sender lets several goroutines send on one stream.
type sender struct {
	mu     sync.Mutex
	stream interface{ SendMsg(any) error }
}

func (s *sender) send(message any) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stream.SendMsg(message)
}

// frameWriter turns each write into a message.
type frameWriter func([]byte) error

func (send frameWriter) Write(data []byte) (int, error) {
	if err := send(data); err != nil {
		return 0, err
	}
	return len(data), nil
}
