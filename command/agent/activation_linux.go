package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/coreos/go-systemd/v22/activation"
	"golang.org/x/sys/unix"
)

// maxWaiting is the kernel's default bound on a listener's queue. It keeps a flood from holding up the start.
const maxWaiting = 4096

// takePassedListeners returns the listeners that systemd has passed, by address. The library marks them
// close-on-exec and clears systemd's variables, so this must come before the agent starts any process.
func takePassedListeners() (map[netip.AddrPort]net.Listener, error) {
	listeners, err := activation.Listeners()
	if err != nil {
		return nil, err
	}
	passed := map[netip.AddrPort]net.Listener{}
	for _, listener := range listeners {
		tcp, ok := listener.(*net.TCPListener)
		if !ok {
			return nil, errors.New("systemd passed a socket that is not a TCP listener; in nomad.socket, use only ListenStream with an address and a port")
		}
		if err := dropWaiting(tcp); err != nil {
			return nil, fmt.Errorf("taking over %s from systemd: %w", tcp.Addr(), err)
		}
		address := tcp.Addr().(*net.TCPAddr).AddrPort()
		passed[netip.AddrPortFrom(address.Addr().Unmap(), address.Port())] = tcp
	}
	return passed, nil
}

// dropWaiting closes the connections that came while no agent ran. Their senders may have given up
// hours ago, and a request to stop a job must not take effect now.
func dropWaiting(listener *net.TCPListener) error {
	raw, err := listener.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) {
		for range maxWaiting {
			conn, _, err := unix.Accept4(int(fd), unix.SOCK_CLOEXEC)
			if err != nil { // the queue is empty; any other error meets the HTTP server too
				return
			}
			_ = unix.Close(conn) // nothing was written
		}
	})
}

// listenBesidePassed listens on all addresses of a port that systemd holds on some. Both must set SO_REUSEPORT.
func listenBesidePassed(bind netip.AddrPort) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var setErr error
		err := raw.Control(func(fd uintptr) { setErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		return errors.Join(err, setErr)
	}}
	return config.Listen(context.Background(), "tcp", bind.String())
}
