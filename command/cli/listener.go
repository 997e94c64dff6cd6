package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/caravan-scheduler/nomad/internal/machine/tcpowner"
	"github.com/caravan-scheduler/nomad/internal/machine/unixid"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

const (
	// A connection has no owner until its listener has accepted it, which takes a busy agent a moment.
	acceptPatience = 15 * time.Second
	acceptPoll     = 2 * time.Millisecond
)

// checkListener refuses a connection to the default address if another person answers there. Any account
// can take the port while the agent is away, and would be sent tokens and environments.
func checkListener(ctx context.Context, conn net.Conn) error {
	if runtime.GOOS != "linux" { // other systems do not say whose it is
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, acceptPatience)
	defer cancel()
	for pause := acceptPoll; ; pause = min(2*pause, time.Second) {
		uid, found := tcpowner.Peer(conn)
		switch {
		case found && mayRunAgent(uid):
			return nil
		case found:
			return fmt.Errorf("the account numbered %d listens there, so nothing was sent; if you trust it, give that address yourself", uid)
		case !pace.Sleep(ctx, pause):
			return errors.New("no account of this machine took the connection, so nothing was sent; " +
				"start the agent if it is stopped, or if the port is forwarded, give that address yourself")
		}
	}
}

// mayRunAgent reports whether an account is the caller's own, under sudo too, or one that only root hands out.
func mayRunAgent(uid int) bool {
	isCaller := uid == os.Geteuid() || strconv.Itoa(uid) == os.Getenv("SUDO_UID")
	return isCaller || uid != unixid.Nobody && !unixid.IsOrdinary(uint32(uid))
}
