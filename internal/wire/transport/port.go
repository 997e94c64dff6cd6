package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/yamux"

	"github.com/caravan-scheduler/nomad/api/model"
)

// PortConfig describes a server's RPC port.
type PortConfig struct {
	Listener net.Listener
	// Advertise is the address under which other agents know the port.
	Advertise string
	// ServerID is the Raft ID of this server.
	ServerID string
	TLS      *TLS
	// HandshakeTimeout bounds a connection's greeting. The default is 5 s.
	HandshakeTimeout time.Duration
	Logger           hclog.Logger
}

// Port accepts the connections of nodes and of other servers.
type Port struct {
	cfg  PortConfig
	raft *RaftLayer

	mu    sync.Mutex
	nodes map[Identity]*Session
}

// NewPort returns a port that accepts nothing until [Port.Serve] is called.
func NewPort(cfg PortConfig) *Port {
	cfg.HandshakeTimeout = cmp.Or(cfg.HandshakeTimeout, dialTimeout)
	return &Port{cfg: cfg, raft: newRaftLayer(cfg.Advertise, cfg.TLS), nodes: map[Identity]*Session{}}
}

// Raft returns the port's side of the Raft transport.
func (p *Port) Raft() *RaftLayer { return p.raft }

// Node returns the session that a node has opened to this server, or nil.
func (p *Port) Node(node Identity) *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.nodes[node]
}

// Serve answers sessions with handler until ctx ends, and then closes them and the listener.
func (p *Port) Serve(ctx context.Context, handler http.Handler) {
	var wg sync.WaitGroup
	defer wg.Wait()
	defer context.AfterFunc(ctx, func() { _ = p.cfg.Listener.Close() })()
	for {
		conn, err := p.cfg.Listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of file descriptors, most likely
			p.cfg.Logger.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		wg.Go(func() {
			creds := p.cfg.TLS.load()
			conn := creds.govern(conn)
			err := p.serveConn(ctx, conn, creds, handler)
			if err == nil {
				return
			}
			_ = conn.Close()
			if !errors.Is(err, io.EOF) && ctx.Err() == nil { // a bare connect is a health check
				p.cfg.Logger.Warn("refused a connection", "from", conn.RemoteAddr().String(), "error", err)
			}
		})
	}
}

func (p *Port) serveConn(ctx context.Context, raw net.Conn, creds *credentials, handler http.Handler) error {
	if err := raw.SetDeadline(time.Now().Add(p.cfg.HandshakeTimeout)); err != nil {
		return err
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn, k, node, err := p.handshake(raw, creds)
	stop()
	if err != nil {
		_, _ = fmt.Fprintln(conn, err) // a courtesy: the other end may be gone
		return err
	}
	if _, err := fmt.Fprintln(conn); err != nil {
		return err
	}
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	if k == kindRaft {
		return p.raft.hand(ctx, conn)
	}
	session, err := newSession(conn, k, yamux.Server)
	if err != nil {
		return err
	}
	var voucher *model.Voucher
	if k == kindNode {
		defer p.file(node, session)()
		voucher = &model.Voucher{Proof: NodeProof(node.ID, node.Secret)}
		if secure, ok := conn.(*tls.Conn); ok {
			voucher.CertificateNames = secure.ConnectionState().PeerCertificates[0].DNSNames
		}
	}
	session.serve(context.WithValue(ctx, kindKey{}, k), receiveSocketUsers(handler, voucher, p.cfg.TLS.believes(conn, k)), p.cfg.Logger)
	return nil
}

// file makes session the way to node, until the returned function is called.
func (p *Port) file(node Identity, session *Session) func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nodes[node] = session
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.nodes[node] == session {
			delete(p.nodes, node)
		}
	}
}

// handshake returns the connection to go on with, even beside an error.
func (p *Port) handshake(conn net.Conn, creds *credentials) (_ net.Conn, k kind, node Identity, err error) {
	if err = p.cfg.TLS.checkSeal(conn); err != nil {
		return conn, k, node, err
	}
	if k, err = readKind(conn); err != nil {
		return conn, k, node, err
	}
	switch {
	case k == tlsHandshake && !creds.RPC:
		err = errors.New("this server's RPC port does not use TLS")
	case k == tlsHandshake:
		secure := tls.Server(&rewound{Conn: conn}, creds.accepting(true))
		conn = secure
		if k, err = readKind(conn); err == nil && creds.VerifyServerHostname {
			err = authorize(k, secure.ConnectionState().PeerCertificates[0], p.cfg.TLS.region)
		}
	case creds.RPC && !creds.RPCUpgradeMode:
		err = errors.New("this server's RPC port requires TLS")
	}
	if err != nil || k == kindServer {
		return conn, k, node, err
	}
	if k != kindNode && k != kindRaft {
		return conn, k, node, errors.New("this is an RPC port, and that is not its protocol")
	}
	line, err := readLine(conn)
	region, identity, _ := strings.Cut(line, " ")
	switch home := p.cfg.TLS.homeRegion(); {
	case err != nil:
	case k == kindRaft && line != p.cfg.ServerID:
		// Servers that swapped addresses would otherwise have a vote counted twice.
		err = fmt.Errorf("this address now belongs to server %s", p.cfg.ServerID)
	case k == kindNode && region != "" && region != home:
		err = fmt.Errorf("the server is in region %.100s and the client in region %.100s; change the client's region or its servers", home, region)
	}
	node, _ = ParseIdentity(identity)
	return conn, k, node, err
}

// authorize checks that cert has the role that a connection of kind k needs.
func authorize(k kind, cert *x509.Certificate, region string) error {
	names := append([]string{cert.Subject.CommonName}, cert.DNSNames...)
	need := CertName("server", region)
	allowed := slices.Contains(names, need)
	switch k {
	case kindServer: // other regions forward requests too
		allowed = slices.ContainsFunc(names, func(name string) bool {
			return strings.HasPrefix(name, "server.") && strings.HasSuffix(name, ".nomad")
		})
	case kindNode: // a server may run a client
		need = CertName("client", region)
		allowed = allowed || slices.Contains(names, need)
	}
	if !allowed {
		return fmt.Errorf("the certificate of %q is not for %s", cert.Subject.CommonName, need)
	}
	return nil
}

func readKind(r io.Reader) (kind, error) {
	var b [1]byte
	_, err := io.ReadFull(r, b[:])
	return kind(b[0]), err
}

// rewound gives crypto/tls the first byte of its handshake, which was read to recognise it.
type rewound struct {
	net.Conn
	done bool
}

func (r *rewound) Read(b []byte) (int, error) {
	if r.done || len(b) == 0 {
		return r.Conn.Read(b)
	}
	b[0], r.done = tlsHandshake, true
	return 1, nil
}
