package transport

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/yamux"
)

const (
	dialTimeout = 5 * time.Second
	// A peer that vanishes without closing is noticed within a ping's interval and
	// writeTimeout. Nodes have heartbeats too, and there may be tens of thousands.
	serverPingInterval = 10 * time.Second
	nodePingInterval   = 45 * time.Second
	writeTimeout       = 10 * time.Second
	// A node cannot wait that long for a dead server, or its heartbeat is late. It
	// pings after a request has taken probeAfter, and gives up after probeTimeout.
	probeAfter   = time.Second
	probeTimeout = 3 * time.Second
	// maxIdleStreams is how many streams a session keeps for reuse. Between
	// servers it is the number of forwarded requests that need no new stream.
	maxIdleStreams = 128
)

// Session is one connection, over which either end can send HTTP requests.
type Session struct {
	mux      *yamux.Session
	requests *http.Transport
	probing  atomic.Bool
}

func newSession(conn net.Conn, k kind, open func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) (*Session, error) {
	cfg := yamux.DefaultConfig()
	cfg.KeepAliveInterval, cfg.ConnectionWriteTimeout = serverPingInterval, writeTimeout
	if k == kindNode {
		cfg.KeepAliveInterval = nodePingInterval
	}
	cfg.LogOutput = io.Discard // its errors reach whoever uses a stream
	mux, err := open(&wholeFrames{Conn: conn}, cfg)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &Session{mux: mux, requests: &http.Transport{
		DialContext:         func(context.Context, string, string) (net.Conn, error) { return mux.Open() },
		MaxIdleConnsPerHost: maxIdleStreams,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}}, nil
}

// RoundTrip sends a request to the other end, whatever host its URL names.
func (s *Session) RoundTrip(r *http.Request) (*http.Response, error) {
	out, target := *r, *r.URL
	target.Scheme, target.Host = "http", "peer"
	out.URL = &target
	sendSocketUser(&out)
	return s.requests.RoundTrip(&out)
}

// serve answers the other end's requests until the session or ctx ends.
func (s *Session) serve(ctx context.Context, handler http.Handler, logger hclog.Logger) {
	defer context.AfterFunc(ctx, s.close)()
	// Handlers are cancelled only once they cannot reply. So a caller sees a broken
	// connection, which it retries elsewhere, and not an error of our stopping.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer s.close()
	server := &http.Server{
		Handler:     handler,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
	logger.Trace("session ended", "peer", s.mux.RemoteAddr(), "reason", server.Serve(streams{s.mux}))
}

// probe ends the session unless the other end answers a ping in time.
func (s *Session) probe() {
	if s.probing.Swap(true) {
		return
	}
	defer s.probing.Store(false)
	defer time.AfterFunc(probeTimeout, s.close).Stop()
	_, _ = s.mux.Ping() // it fails only once the session has ended
}

func (s *Session) close() {
	_ = s.mux.Close()
	s.requests.CloseIdleConnections()
}

// streams hides the type of yamux's errors: net/http retries forever on one
// that calls itself temporary, as the timeout that ended a session does.
type streams struct{ *yamux.Session }

func (s streams) Accept() (net.Conn, error) {
	conn, err := s.Session.Accept()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", net.ErrClosed, err)
	}
	return smallFrames{conn}, nil
}

// dial connects to the RPC port of a server in region, and sends hello.
func dial(ctx context.Context, t *TLS, region, addr string, hello []byte) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var dialer interface {
		DialContext(ctx context.Context, network, addr string) (net.Conn, error)
	} = &net.Dialer{}
	creds := t.load()
	if creds.RPC {
		dialer = &tls.Dialer{Config: creds.dialing(region)}
	}
	conn, err := dialer.DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	if err := greet(ctx, conn, t.sealed(hello)); err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%s: %w", addr, err)
	}
	return creds.govern(conn), nil
}

// refusal is a server's reason for turning a connection away.
type refusal string

func (r refusal) Error() string { return fmt.Sprintf("refused: %q", string(r)) }

// greet sends hello and reads the verdict: an empty line, or why we are refused.
func greet(ctx context.Context, conn net.Conn, hello []byte) error {
	deadline, _ := ctx.Deadline()
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	if _, err := conn.Write(hello); err != nil {
		return err
	}
	verdict, err := readLine(conn)
	if err != nil {
		return err
	}
	if verdict != "" {
		return refusal(verdict)
	}
	return conn.SetDeadline(time.Time{})
}

// WithPort returns addr with port added if it names none.
func WithPort(addr string, port int) string {
	if _, _, err := net.SplitHostPort(addr); err == nil {
		return addr
	}
	return net.JoinHostPort(strings.Trim(addr, "[]"), strconv.Itoa(port))
}
