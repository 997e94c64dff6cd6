package transport

import (
	"context"
	"net"
	"sync"

	"github.com/hashicorp/yamux"
	"golang.org/x/sync/singleflight"
)

// Peers is a server's sessions to other servers, one for each address.
type Peers struct {
	tls     *TLS
	dialing singleflight.Group

	mu       sync.Mutex
	sessions map[string]*Session // nil once closed
}

// NewPeers returns an empty pool.
func NewPeers(t *TLS) *Peers { return &Peers{tls: t, sessions: map[string]*Session{}} }

// Session returns the session to the server of region at addr, dialing if need be.
func (p *Peers) Session(ctx context.Context, region, addr string) (*Session, error) {
	p.mu.Lock()
	session := p.sessions[addr]
	p.mu.Unlock()
	if session != nil && !session.mux.IsClosed() {
		return session, nil
	}
	select {
	case opened := <-p.dialing.DoChan(addr, func() (any, error) { return p.open(context.WithoutCancel(ctx), region, addr) }):
		return opened.Val.(*Session), opened.Err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *Peers) open(ctx context.Context, region, addr string) (*Session, error) {
	conn, err := dial(ctx, p.tls, region, addr, []byte{byte(kindServer)})
	if err != nil {
		return nil, err
	}
	session, err := newSession(conn, kindServer, yamux.Client)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch old := p.sessions[addr]; {
	case p.sessions == nil:
		session.close()
		return nil, net.ErrClosed
	case old != nil && !old.mux.IsClosed():
		session.close()
		return old, nil
	}
	p.sessions[addr] = session
	return session, nil
}

// Close ends every session.
func (p *Peers) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, session := range p.sessions {
		session.close()
	}
	p.sessions = nil
}
