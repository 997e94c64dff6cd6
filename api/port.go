package api

import (
	"context"
	"net"

	"github.com/caravan-scheduler/nomad/api/tunnel"
)

// ForwardPort joins a connection to a port of an allocation, until both sides have finished. The caller closes conn.
func (c *Client) ForwardPort(ctx context.Context, allocID string, port int, conn net.Conn) error {
	socket, err := c.dial(ctx, V1("client", "allocation", allocID, "port").With("port", port))
	if err == nil {
		tunnel.Run(ctx, socket, conn)
	}
	return err
}
