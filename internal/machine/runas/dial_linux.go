package runas

import (
	"context"
	"fmt"
	"net"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// dialTimeout is shared among a name's addresses, so that one which is silent leaves time for the next.
const dialTimeout = 30 * time.Second

// dialAs relies on Linux giving a socket the file system IDs of the thread that makes it.
func dialAs(ctx context.Context, uid, gid int, network, address string) (net.Conn, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// These calls report no failure but by the ID that they return next. A return to the former ID is always allowed.
	formerGID, _ := unix.SetfsgidRetGid(gid)
	defer func() { _ = unix.Setfsgid(formerGID) }()
	formerUID, _ := unix.SetfsuidRetUid(uid)
	defer func() { _ = unix.Setfsuid(formerUID) }()
	if current, _ := unix.SetfsuidRetUid(-1); current != uid {
		return nil, fmt.Errorf("connecting as the account numbered %d: %w", uid, unix.EPERM)
	}
	// Racing IPv4 against IPv6 would make the sockets on other threads.
	dialer := net.Dialer{Timeout: dialTimeout, FallbackDelay: -1, Resolver: resolverOf(uid, gid)}
	return dialer.DialContext(ctx, network, address)
}

// resolverOf asks the name servers from the account's sockets too. The C library would do so as root.
func resolverOf(uid, gid int) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, server string) (net.Conn, error) {
		return dialAs(ctx, uid, gid, network, server)
	}}
}
