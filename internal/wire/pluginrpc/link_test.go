package pluginrpc

import (
	"context"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/test/bufconn"
)

// dyingConn leads to a process whose death shows only when something is sent to it.
type dyingConn struct {
	net.Conn
	dead *atomic.Bool
}

func (c dyingConn) Write(data []byte) (int, error) {
	if c.dead.Load() {
		return len(data), c.Close()
	}
	return c.Conn.Write(data)
}

// launch starts a plugin whose one stream replies with its number.
func launch(number int, dead *atomic.Bool) (*grpc.ClientConn, func(), error) {
	service, server, listener := NewService("test"), grpc.NewServer(), bufconn.Listen(1<<16)
	Stream(service, "Number", func(_ None, stream grpc.ServerStream) error { return stream.SendMsg(number) })
	server.RegisterService(&service.desc, nil)
	checks := health.NewServer() // as go-plugin has it
	checks.SetServingStatus(plugin.GRPCServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, checks)
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient("passthrough:plugin", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := listener.DialContext(ctx)
			return dyingConn{conn, dead}, err
		}))
	return conn, func() { conn.Close(); server.Stop() }, err
}

func TestAStreamOpenedJustAfterACrashReachesANewProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var launches int
		var dead *atomic.Bool
		link := NewLink(func(context.Context) (*grpc.ClientConn, func(), error) {
			launches, dead = launches+1, new(atomic.Bool)
			return launch(launches, dead)
		})
		defer link.Close()
		for want := 1; want <= 2; want++ {
			var got int
			stream, err := Open(t.Context(), link, "/test/Number", None{})
			if err == nil {
				err = stream.RecvMsg(&got)
			}
			if err != nil || got != want {
				t.Fatalf("process %d answered, with the error %v; want process %d", got, err, want)
			}
			synctest.Wait()
			dead.Store(true)
		}
	})
}
