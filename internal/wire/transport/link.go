package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/yamux"
)

// ErrNoServers is returned by a [Link] that can reach no server.
var ErrNoServers = errors.New("no servers reachable")

// LinkConfig describes a node's connection to its servers.
type LinkConfig struct {
	// Servers are RPC addresses. They stay candidates whatever the link learns later.
	Servers []string
	// OwnServer has the addresses of the RPC port that this same process holds, if any. Nobody else can answer there.
	OwnServer []string
	// TLS also has the node's region. With nil, the node takes servers of any region.
	TLS    *TLS
	Logger hclog.Logger
}

// Link is a node's connection to one of its servers at a time. It dials when
// first used, and moves to another server when the connection breaks.
type Link struct {
	cfg     LinkConfig
	node    Identity
	handler http.Handler
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	serving sync.WaitGroup
	dialing chan struct{} // a lock that a waiter can give up on
	refused refusal       // the latest that was logged, under dialing

	mu      sync.Mutex
	session *Session
	addr    string // of the latest session
	learned []string
	// discovered are from the latest auto-join lookup. What the cluster tells does not replace them.
	discovered []string
	// leaderless is the latest session that was given up because its server had no leader.
	leaderless *Session
}

// NewLink returns a link that has not dialed yet.
func NewLink(cfg LinkConfig) *Link {
	cfg.Logger = cmp.Or(cfg.Logger, hclog.NewNullLogger())
	ctx, cancel := context.WithCancel(context.Background())
	return &Link{cfg: cfg, handler: http.NotFoundHandler(), ctx: ctx, cancel: cancel, dialing: make(chan struct{}, 1)}
}

// Offer lets servers reach node, through handler, over the link. It must be
// called before the first request.
func (l *Link) Offer(node Identity, handler http.Handler) { l.node, l.handler = node, handler }

// SetServers replaces the addresses that were learned from the cluster.
func (l *Link) SetServers(addrs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.learned = slices.Clone(addrs)
}

// SetDiscovered replaces the addresses that were looked up outside the cluster.
func (l *Link) SetDiscovered(addrs []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.discovered = slices.Clone(addrs)
}

// Servers returns the addresses that the link would try, sorted.
func (l *Link) Servers() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	addrs := slices.Concat(l.learned, l.discovered, l.cfg.Servers)
	for i, addr := range addrs {
		addrs[i] = WithPort(addr, DefaultPort)
	}
	slices.Sort(addrs)
	return slices.Compact(addrs)
}

// RoundTrip sends a request to a server. It sends it once: after an error, the
// caller decides whether to repeat it, and the link picks another server.
func (l *Link) RoundTrip(r *http.Request) (*http.Response, error) {
	session, err := l.connect(r.Context())
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close()
		}
		return nil, err
	}
	defer time.AfterFunc(probeAfter, func() {
		if l.hasChoice() {
			session.probe()
		}
	}).Stop()
	resp, err := session.RoundTrip(r)
	if err != nil {
		return nil, l.explain(session, err)
	}
	if resp.Header.Get(HeaderNoLeader) != "" && l.hasChoice() {
		// This server may be the one that is cut off, so the next request tries another.
		resp.Body = closeAfter{resp.Body, session}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.leaderless = session
	}
	return resp, nil
}

// explain names the cause for a request that lost its session, which by itself says only "EOF".
func (l *Link) explain(session *Session, err error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if session == l.leaderless {
		return fmt.Errorf("no cluster leader: the server knew of none, so this agent left it: %w", err)
	}
	return fmt.Errorf("the server did not answer: %w", err)
}

func (l *Link) hasChoice() bool { return len(l.Servers()) > 1 }

func (l *Link) connected() *Session {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session == nil || l.session.mux.IsClosed() {
		return nil
	}
	return l.session
}

func (l *Link) connect(ctx context.Context) (*Session, error) {
	if session := l.connected(); session != nil {
		return session, nil
	}
	select {
	case l.dialing <- struct{}{}:
		defer func() { <-l.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.ctx.Err() != nil {
		return nil, net.ErrClosed
	}
	if session := l.connected(); session != nil {
		return session, nil
	}
	failure := ErrNoServers
	for _, addr := range l.candidates() {
		session, err := l.open(ctx, addr)
		if err == nil {
			return session, nil
		}
		failure = fmt.Errorf("%w: %w", failure, err)
	}
	return nil, failure
}

// candidates spreads nodes over the servers, and puts the one that just failed last.
func (l *Link) candidates() []string {
	addrs := l.Servers()
	rand.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(addrs, l.addr); i >= 0 {
		addrs = append(slices.Delete(addrs, i, i+1), l.addr)
	}
	return addrs
}

func (l *Link) open(ctx context.Context, addr string) (*Session, error) {
	hello := fmt.Appendf(nil, "%c%s %s\n", kindNode, l.cfg.TLS.homeRegion(), l.node.Encode())
	conn, err := dial(ctx, l.cfg.TLS, l.cfg.TLS.homeRegion(), addr, hello)
	if refused, ok := errors.AsType[refusal](err); ok && refused != l.refused {
		l.refused = refused // callers log only the first failure of a series, and this one will not pass
		l.cfg.Logger.Error("a server refuses this client", "address", addr, "reason", string(refused))
	}
	if err != nil {
		return nil, err
	}
	session, err := newSession(conn, kindNode, yamux.Client)
	if err != nil {
		return nil, err
	}
	l.cfg.Logger.Debug("connected to a server", "address", addr)
	l.mu.Lock()
	l.session, l.addr = session, addr
	l.mu.Unlock()
	believed := slices.Contains(l.cfg.OwnServer, addr) || l.cfg.TLS.believes(conn, kindServer)
	l.serving.Go(func() { session.serve(l.ctx, receiveSocketUsers(l.handler, nil, believed), l.cfg.Logger) })
	return session, nil
}

// Close ends the connection for good.
func (l *Link) Close() {
	l.cancel()
	l.dialing <- struct{}{}
	defer func() { <-l.dialing }()
	l.serving.Wait()
}

// closeAfter is a reply's body that takes its session with it.
type closeAfter struct {
	io.ReadCloser
	session *Session
}

func (c closeAfter) Close() error {
	defer c.session.close()
	return c.ReadCloser.Close()
}
