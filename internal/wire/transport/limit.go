package transport

import (
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// LimitPerHost returns a listener that closes a host's connections beyond the
// first limit. Zero means no limit.
func LimitPerHost(l net.Listener, limit int, logger hclog.Logger) net.Listener {
	if limit == 0 {
		return l
	}
	return &limited{Listener: l, limit: limit, logger: logger, open: map[string]int{}}
}

type limited struct {
	net.Listener
	limit  int
	logger hclog.Logger

	mu     sync.Mutex
	open   map[string]int
	warned time.Time
}

func (l *limited) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		host, _, _ := net.SplitHostPort(conn.RemoteAddr().String()) // a TCP address always has a port
		if l.admit(host) {
			return onClose(conn, func() { l.release(host) }), nil
		}
		_ = conn.Close()
	}
}

func (l *limited) admit(host string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[host] < l.limit {
		l.open[host]++
		return true
	}
	if time.Since(l.warned) > 10*time.Second {
		l.warned = time.Now()
		l.logger.Warn("refusing connections past the limit for one client; see the limits block", "client", host, "limit", l.limit)
	}
	return false
}

func (l *limited) release(host string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[host]--
	if l.open[host] == 0 {
		delete(l.open, host)
	}
}

// onClose returns conn with a function that its first Close calls.
func onClose(conn net.Conn, closed func()) net.Conn { return &watchedConn{conn, sync.OnceFunc(closed)} }

type watchedConn struct {
	net.Conn
	closed func()
}

func (c *watchedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}
