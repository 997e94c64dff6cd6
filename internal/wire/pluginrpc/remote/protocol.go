// Package remote is both ends of a driver or a device plugin that runs in another process.
// It stands apart from the SDK so that gRPC is no part of what other programs are offered.
//
// Invariant: the errors of package driver keep their identity across the boundary.
package remote

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// startUpdate is a message of Start's reply. The last one has the handle.
type startUpdate struct {
	Progress string         `json:",omitempty"`
	Handle   *driver.Handle `json:",omitempty"`
}

// controlRequest is the request of every unary method of a Controller.
type controlRequest struct {
	Handle  driver.Handle
	Signal  string        `json:",omitempty"`
	Timeout time.Duration `json:",omitempty"`
}

// execRequest opens an Exec stream, on which execFrames follow in both directions.
type execRequest struct {
	Handle  driver.Handle
	Command driver.Command
}

// execFrame has one field set.
type execFrame struct {
	Stdin      []byte               `json:",omitempty"`
	CloseStdin bool                 `json:",omitempty"`
	Size       *driver.TerminalSize `json:",omitempty"`
	Stdout     []byte               `json:",omitempty"`
	Stderr     []byte               `json:",omitempty"`
	ExitCode   *int                 `json:",omitempty"`
}

// errUnreachable means that the driver's process is down, which says nothing of its tasks.
var errUnreachable = errors.New("driver unreachable")

// wireErrors are the errors that keep their identity between processes.
var wireErrors = map[codes.Code]error{
	codes.NotFound:           driver.ErrNotFound,
	codes.FailedPrecondition: driver.ErrNotRunning,
	codes.InvalidArgument:    driver.ErrInvalid,
	codes.Unavailable:        errUnreachable,
}

func toWire(err error) error {
	for code, kind := range wireErrors {
		if errors.Is(err, kind) {
			return status.Error(code, err.Error())
		}
	}
	return err
}

func fromWire(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if kind := wireErrors[status.Code(err)]; kind != nil {
		return remoteError{pluginrpc.Plain(err), kind}
	}
	return pluginrpc.Plain(err)
}

// remoteError has another process's text, and matches one of wireErrors.
type remoteError struct {
	error
	kind error
}

func (e remoteError) Unwrap() error { return e.kind }
