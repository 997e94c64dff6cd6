package transport

import (
	"crypto/tls"
	"net"
)

// DoubtStrangers has this agent drop the Unix user that a request names, unless the connection proves
// who sent it. Whoever reaches a port could otherwise say that they are root on a server's socket.
// It must be called before any connection is made.
func (t *TLS) DoubtStrangers() { t.doubtsStrangers = true }

// believes reports whether the other end of a connection may name a Unix user, as a server or as a node.
func (t *TLS) believes(conn net.Conn, peer kind) bool {
	if t == nil || !t.doubtsStrangers || t.password != nil {
		return true
	}
	if watched, ok := conn.(*watchedConn); ok {
		conn = watched.Conn
	}
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return false
	}
	// The role counts even without verify_server_hostname, since people hold certificates of the same authority.
	return authorize(peer, secure.ConnectionState().PeerCertificates[0], t.region) == nil
}
