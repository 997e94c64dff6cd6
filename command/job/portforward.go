package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/caravan-scheduler/nomad/api"
	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/internal/machine/tcpowner"
)

var portForward = cli.Command{
	Name:    "job port-forward",
	Args:    "<job> <[local:]port>",
	Summary: "Reach a port of your job from this machine",
	Help: `It listens on 127.0.0.1 until it is interrupted, and passes each connection through
the servers to the job's node. Only the job's owner gets through, and on Linux only
your own account can use the local port. A local port of 0 is any that is free.`,
	Example: "nomad job port-forward notebook 8888\nnomad job port-forward -index 1 train 16006:6006",
	Setup: func(f *cli.Flags) cli.Run {
		index := f.Int("index", 0, "The member's `index` or rank, if not the lowest that runs.")
		return onJob(func(ctx context.Context, c *cli.Call, id string) error {
			local, remote, err := parsePorts(c.Arg(1))
			if err != nil {
				return err
			}
			if err := checkNotAgentsAccount(); err != nil {
				return err
			}
			if err := c.FollowJob(ctx, id); err != nil {
				return err
			}
			if !c.Given("index") {
				index = nil
			}
			member, err := runningMember(ctx, c, id, index)
			if err != nil {
				return err
			}
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", net.JoinHostPort("127.0.0.1", strconv.Itoa(local)))
			if err != nil {
				return fmt.Errorf("%w; choose another local port, as in 0:%d", err, remote)
			}
			defer listener.Close()
			c.Printf("Forwarding http://%s to port %d on %s", listener.Addr(), remote, member.NodeName)
			return forwardAll(ctx, c, listener, func(ctx context.Context, conn net.Conn) error {
				member, err := runningMember(ctx, c, id, index) // it may have moved
				if err != nil {
					return err
				}
				return c.API.ForwardPort(ctx, member.ID, remote, conn)
			})
		})
	},
}

// checkNotAgentsAccount refuses root beside an agent. That makes connections as root for any user's
// artifacts, checks and forwarded ports, and checkSameAccount could not tell those from root's own.
func checkNotAgentsAccount() error {
	if _, err := os.Stat(api.DefaultSocket); err == nil && os.Geteuid() == 0 {
		return errors.New("on an agent's machine, every user's job could reach a port that root forwards; run this from an ordinary account")
	}
	return nil
}

func parsePorts(text string) (local, remote int, _ error) {
	localText, remoteText, both := strings.Cut(text, ":")
	if !both {
		remoteText = localText
	}
	here, localErr := strconv.ParseUint(localText, 10, 16)
	there, remoteErr := strconv.ParseUint(remoteText, 10, 16)
	if localErr != nil || remoteErr != nil || there == 0 {
		return 0, 0, fmt.Errorf("%q is not a port such as 8888, or a local port and the job's such as 9000:8888", text)
	}
	return int(here), int(there), nil
}

// runningMember returns the running member with an index, or with none the lowest.
func runningMember(ctx context.Context, c *cli.Call, jobID string, index *int) (found *model.AllocListStub, _ error) {
	allocs, err := c.API.JobAllocs(jobID).Filter(`ClientStatus == "running"`).Get(ctx)
	if err != nil {
		return nil, err
	}
	indexOf := func(a *model.AllocListStub) int { return (&model.Allocation{Name: a.Name}).Index() }
	for _, a := range allocs {
		if (index == nil || indexOf(a) == *index) && (found == nil || cmp.Or(indexOf(a)-indexOf(found), cmp.Compare(a.Name, found.Name)) < 0) {
			found = a
		}
	}
	if found == nil {
		return nil, fmt.Errorf(`no such member of job %s is running; "nomad job why %[1]s" says why`, jobID)
	}
	return found, nil
}

// forwardAll serves each connection of this account, and reports the errors of single connections.
func forwardAll(ctx context.Context, c *cli.Call, listener net.Listener, forward func(context.Context, net.Conn) error) error {
	var connections sync.WaitGroup
	defer connections.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			return cmp.Or(ctx.Err(), err)
		}
		connections.Go(func() {
			defer conn.Close()
			err := checkSameAccount(conn)
			if err == nil {
				err = forward(ctx, conn)
			}
			if err != nil && !errors.Is(err, context.Canceled) {
				c.Warn(err.Error())
			}
		})
	}
}

// checkSameAccount refuses a connection that another account of this machine has made. On a login
// node, everybody could otherwise use a forwarded port with its owner's rights.
func checkSameAccount(conn net.Conn) error {
	if runtime.GOOS != "linux" { // other systems do not say whose it is
		return nil
	}
	switch uid, found := tcpowner.Peer(conn); {
	case !found:
		return errors.New("a connection was refused, since its account could not be told")
	case uid != os.Geteuid():
		return fmt.Errorf("a connection from the account numbered %d was refused", uid)
	}
	return nil
}
