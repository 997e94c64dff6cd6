// Package tcpowner tells which accounts hold this machine's TCP sockets. Loopback is open to every
// account, so a forwarded port is private only if both of its ends are checked. It works on Linux only.
package tcpowner

import (
	"encoding/binary"
	"fmt"
	"iter"
	"net"
	"os"
	"strconv"
	"strings"
)

// socket is a row of the kernel's tables, in their own notation.
type socket struct {
	local, remote string
	listening     bool
	uid           int
}

// sockets yields those that a process holds. An IPv6 socket, as Java makes, has an IPv4 address behind a prefix.
func sockets() iter.Seq[socket] {
	const local, remote, state, uid, inode = 1, 2, 3, 7, 9
	const listening = "0A"
	return func(yield func(socket) bool) {
		for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
			text, _ := os.ReadFile(table) // a machine may lack IPv6, and callers refuse what they do not find
			for line := range strings.Lines(string(text)) {
				fields := strings.Fields(line)
				if len(fields) <= inode || fields[inode] == "0" {
					continue
				}
				owner, err := strconv.Atoi(fields[uid]) // fails for the heading
				if err == nil && !yield(socket{fields[local], fields[remote], fields[state] == listening, owner}) {
					return
				}
			}
		}
	}
}

// Peer returns the account at the other end of a connection over IPv4's loopback.
func Peer(conn net.Conn) (uid int, found bool) {
	from, to := notation(conn.RemoteAddr()), notation(conn.LocalAddr())
	for s := range sockets() {
		if strings.HasSuffix(s.local, from) && strings.HasSuffix(s.remote, to) {
			return s.uid, true
		}
	}
	return 0, false
}

func notation(address net.Addr) string {
	tcp := address.(*net.TCPAddr)
	return fmt.Sprintf("%08X:%04X", binary.NativeEndian.Uint32(tcp.IP.To4()), tcp.Port)
}

// Listeners returns the accounts that listen on a port, at any address.
func Listeners(port int) (uids []int) {
	suffix := fmt.Sprintf(":%04X", port)
	for s := range sockets() {
		if s.listening && strings.HasSuffix(s.local, suffix) {
			uids = append(uids, s.uid)
		}
	}
	return uids
}
