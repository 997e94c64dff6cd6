package client

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/coder/websocket"

	"github.com/caravan-scheduler/nomad/api/tunnel"
	"github.com/caravan-scheduler/nomad/internal/acl"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
)

// forwardPort carries one TCP connection to a port of an allocation, over a websocket.
func (c *Client) forwardPort(w http.ResponseWriter, r *httpapi.Request) error {
	e, err := c.permitted(r)
	if err != nil {
		return err
	}
	// What listens there, such as a notebook, runs commands as the job does.
	if job := e.Spec().Job; job.Owner != "" && !r.ACL.Owns(job) && !r.ACL.Administrator() {
		return fmt.Errorf("%w: only its owner, %s, may reach the ports of job %q", acl.ErrDenied, job.Owner, job.ID)
	}
	if c.cfg.DisableRemoteExec {
		return fmt.Errorf("%w: this node has disable_remote_exec set", acl.ErrDenied)
	}
	port, err := strconv.ParseUint(r.Param("port"), 10, 16)
	if err != nil || port == 0 {
		return httpapi.BadRequest("the port must be a number from 1 to 65535")
	}
	addresses, err := e.Addresses(int(port))
	if err != nil {
		return err
	}
	target, err := dialAny(r.Context(), runas.Of(e.Spec()), addresses, strconv.FormatUint(port, 10))
	if err != nil {
		return httpapi.Errorf(http.StatusConflict, "nothing of the job answers on port %d: %v", port, err)
	}
	defer target.Close()
	socket, err := websocket.Accept(w, r.Request, nil)
	if err != nil {
		return nil // Accept has answered
	}
	tunnel.Run(r.Context(), socket, target)
	return nil
}

func dialAny(ctx context.Context, account runas.Account, addresses []string, port string) (_ net.Conn, first error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for _, address := range addresses {
		conn, err := account.DialContext(ctx, "tcp", net.JoinHostPort(address, port))
		if err == nil {
			return conn, nil
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}
