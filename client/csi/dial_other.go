//go:build !linux

package csi

import (
	"context"
	"errors"
	"net"
)

// dial is never called: a client needs Linux.
func dial(context.Context, string) (net.Conn, error) { return nil, errors.ErrUnsupported }
