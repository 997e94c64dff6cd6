// Package transport is the RPC port: Raft streams, and yamux sessions that carry
// HTTP in both directions.
//
// A connection starts, inside TLS when that is on, with one byte that names its
// kind. A node's session then sends its region and [Identity] on one line, and
// a Raft stream the ID of the server that it wants. The server answers with an
// empty line, or with why it refuses.
//
// Invariants:
//   - With verify_server_hostname, only a server's certificate opens a Raft
//     stream or a server session.
//   - A node that names a region gets a session only from that region's servers.
//   - A node's identity is a claim. Sessions are filed under ID and secret
//     together, so one that claims a node without its secret is never found.
//   - What a node says of a [model.SocketUser] is a claim too, and goes on with a
//     [model.Voucher] that the node cannot choose.
//   - After [TLS.DoubtStrangers], that claim is taken only from a certificate of the
//     right role, or from this same process.
package transport

// kind is the first byte of a connection. The values are part of the wire format.
type kind byte

const (
	kindRaft   kind = 'R'
	kindServer kind = 'S'
	kindNode   kind = 'N'

	// tlsHandshake is the record type with which every TLS connection starts.
	tlsHandshake = 0x16
)

// DefaultPort is the RPC port of an address that names none.
const DefaultPort = 4647
