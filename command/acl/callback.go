package acl

import (
	"context"
	"errors"
	"net"
	"syscall"
)

// listenForBrowser listens on every address of the callback's host. A browser may pick either of
// localhost's, and whoever answers there can send it on through a login of their own, and get the token.
func listenForBrowser(ctx context.Context, callback string) (listeners []net.Listener, _ error) {
	host, port, err := net.SplitHostPort(callback)
	if err != nil {
		return nil, err
	}
	addresses := []string{"127.0.0.1", "::1"} // browsers try both, whatever the hosts file says
	if host != "localhost" {
		if addresses, err = net.DefaultResolver.LookupHost(ctx, host); err != nil {
			return nil, err
		}
	}
	var failure error
	for _, address := range addresses {
		listener, err := net.Listen("tcp", net.JoinHostPort(address, port))
		switch {
		case errors.Is(err, syscall.EADDRINUSE):
			for _, open := range listeners {
				_ = open.Close() // nothing has come to it
			}
			return nil, err
		case err != nil: // as on a machine without IPv6, where nobody else can listen either
			failure = err
		default:
			listeners = append(listeners, listener)
		}
	}
	if len(listeners) == 0 {
		return nil, failure
	}
	return listeners, nil
}
