package pluginrpc

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// relaunchInterval keeps a plugin that crashes at once from taking a core.
const relaunchInterval = time.Second

// ErrClosed is the result of a call on a closed [Link].
var ErrClosed = errors.New("the plugin was shut down")

// Connect launches or finds a process. The link calls release when it is done with conn.
type Connect func(ctx context.Context) (conn *grpc.ClientConn, release func(), err error)

// Link is a connection to a process that may crash. It connects on first use, and a call
// that finds the process gone connects anew and is made once more.
type Link struct {
	connect Connect

	mu        sync.Mutex
	conn      *grpc.ClientConn
	release   func()
	attempted time.Time
	closed    bool
}

// NewLink returns a link that is not yet connected.
func NewLink(connect Connect) *Link { return &Link{connect: connect} }

// Adopt gives a new link its first connection.
func (l *Link) Adopt(conn *grpc.ClientConn, release func()) { l.conn, l.release = conn, release }

// Invoke implements [grpc.ClientConnInterface].
func (l *Link) Invoke(ctx context.Context, method string, req, reply any, opts ...grpc.CallOption) error {
	return l.use(ctx, func(conn *grpc.ClientConn) error { return conn.Invoke(ctx, method, req, reply, opts...) })
}

// NewStream implements [grpc.ClientConnInterface]. A stream that breaks later is not retried.
func (l *Link) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (stream grpc.ClientStream, err error) {
	err = l.use(ctx, func(conn *grpc.ClientConn) error {
		// Opening a stream waits for no answer, so it would not notice a process that has just died.
		alive := &grpc_health_v1.HealthCheckRequest{Service: plugin.GRPCServiceName}
		if _, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, alive); err != nil {
			return err
		}
		stream, err = conn.NewStream(ctx, desc, method, opts...)
		return err
	})
	return stream, err
}

func (l *Link) use(ctx context.Context, call func(*grpc.ClientConn) error) (err error) {
	var conn *grpc.ClientConn
	for range 2 {
		if conn, err = l.current(ctx, conn); err != nil {
			return err
		}
		err = call(conn)
		// A call is also cancelled when another one closes the broken connection under it.
		if code := status.Code(err); code != codes.Unavailable && (code != codes.Canceled || ctx.Err() != nil) {
			return err
		}
	}
	return status.Error(codes.Unavailable, "the plugin's process crashed: "+status.Convert(err).Message())
}

// current returns a connection other than broken.
func (l *Link) current(ctx context.Context, broken *grpc.ClientConn) (*grpc.ClientConn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, ErrClosed
	}
	if l.conn != nil && l.conn != broken {
		return l.conn, nil
	}
	l.disconnect()
	select {
	case <-time.After(time.Until(l.attempted.Add(relaunchInterval))):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	l.attempted = time.Now()
	conn, release, err := l.connect(ctx)
	if err != nil {
		return nil, unreachable{err}
	}
	l.conn, l.release = conn, release
	return conn, nil
}

func (l *Link) disconnect() {
	if l.conn != nil {
		l.release()
		l.conn = nil
	}
}

// Close releases the connection for good.
func (l *Link) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.disconnect()
}

// unreachable is a failure to connect, which callers treat like a crash.
type unreachable struct{ error }

func (u unreachable) GRPCStatus() *status.Status { return status.New(codes.Unavailable, u.Error()) }

// Plain strips gRPC's wrapping from an error's text, which users read in task events.
func Plain(err error) error {
	if s, ok := status.FromError(err); ok && err != nil {
		return errors.New(s.Message())
	}
	return err
}
