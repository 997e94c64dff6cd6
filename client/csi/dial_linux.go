package csi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// dial connects to the socket in a plugin's folder. It follows no link, with which a plugin could
// have the agent call any socket of the node as root. It goes through a descriptor also because a
// socket's path may have only 107 bytes.
func dial(ctx context.Context, folder string) (net.Conn, error) {
	socket, err := unix.Open(filepath.Join(folder, socketName), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", socketName, err)
	}
	defer unix.Close(socket)
	var stat unix.Stat_t
	if err := unix.Fstat(socket, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return nil, fmt.Errorf("%s is not a socket", socketName)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d", socket))
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("%s: %w", socketName, failure.Err) // without the descriptor, which differs each time
	}
	return conn, err
}
