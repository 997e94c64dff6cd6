package transport

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// RaftLayer is a [raft.StreamLayer] over the RPC port.
type RaftLayer struct {
	addr   address
	tls    *TLS
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newRaftLayer(advertise string, t *TLS) *RaftLayer {
	return &RaftLayer{addr: address(advertise), tls: t, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// hand gives conn to Raft.
func (l *RaftLayer) hand(ctx context.Context, conn net.Conn) error {
	select {
	case l.conns <- conn:
		return nil
	case <-l.closed:
	case <-ctx.Done():
	}
	return net.ErrClosed
}

// Accept waits for another server's Raft stream.
func (l *RaftLayer) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// RaftTarget names a server and its address for [RaftLayer.Dial].
func RaftTarget(id raft.ServerID, addr string) raft.ServerAddress {
	return raft.ServerAddress(string(id) + "@" + addr)
}

// Dial opens a Raft stream to a [RaftTarget] in this region.
func (l *RaftLayer) Dial(target raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	id, addr, _ := strings.Cut(string(target), "@")
	return dial(ctx, l.tls, l.tls.homeRegion(), addr, fmt.Appendf(nil, "%c%s\n", kindRaft, id))
}

// Close stops accepting streams.
func (l *RaftLayer) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// Addr returns the advertised address.
func (l *RaftLayer) Addr() net.Addr { return l.addr }

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }
