//go:build !linux

package runas

import (
	"context"
	"errors"
	"net"
)

func dialAs(context.Context, int, int, string, string) (net.Conn, error) {
	return nil, errors.New("only on Linux can the agent connect as a job's owner")
}
