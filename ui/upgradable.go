package ui

import (
	"context"
	"net"
	"net/http"

	"github.com/hashicorp/go-hclog"
)

// upgradable is [inProcess] for WebSockets. Their handlers take over a connection, so each request
// gets one in memory, with a server of its own at the other end.
func upgradable(handler http.Handler, log hclog.Logger) *http.Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		ours, theirs := net.Pipe()
		server := &http.Server{
			Handler:     handler,
			BaseContext: func(net.Listener) context.Context { return context.WithoutCancel(ctx) },
			ErrorLog:    log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		}
		// It returns at its second Accept, and leaves the connection to be served until either end closes it.
		_ = server.Serve(&onceListener{conn: theirs})
		return ours, nil
	}
	return &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
}

// onceListener accepts one connection, and is then closed.
type onceListener struct {
	conn     net.Conn
	accepted bool
}

func (l *onceListener) Accept() (net.Conn, error) {
	if l.accepted {
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *onceListener) Close() error   { return nil }
func (l *onceListener) Addr() net.Addr { return l.conn.LocalAddr() }
