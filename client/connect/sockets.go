// Package connect gives the proxies and native tasks of Consul's service mesh what they need on their
// node: a way to Consul from inside their network, a token, and for Envoy the file that it starts from.
//
// Invariants:
//   - No task, and no program that reads a job's settings, is given the agent's Consul token.
//   - A socket only carries bytes, so Consul judges each task by the token that it shows. For a job
//     that runs as its owner, it connects as that account.
package connect

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/allocdir"
	"github.com/caravan-scheduler/nomad/internal/machine/runas"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
	"github.com/caravan-scheduler/nomad/internal/pace"
)

// The sockets are in a folder that all of an allocation's tasks see.
const (
	socketFolder = allocdir.Shared + "/" + allocdir.Tmp
	grpcSocket   = "consul_grpc.sock"
	httpSocket   = "consul_http.sock"
)

const (
	// maxConnections keeps one allocation from using up the agent's descriptors, or all that Consul takes from one address. Further ones wait.
	maxConnections = 64
	dialTimeout    = 5 * time.Second
)

// Node is a node's side of the mesh.
type Node struct {
	consul consul.Access
	node   func() *model.Node
	logger hclog.Logger

	mu sync.Mutex
	// closers has what ends the sockets of each allocation, by its ID.
	closers map[string]func()
}

// NewNode returns a node that has opened nothing yet. node returns it as it is now.
func NewNode(access consul.Access, node func() *model.Node, logger hclog.Logger) *Node {
	return &Node{consul: access, node: node, logger: logger, closers: map[string]func(){}}
}

// callsAPI reports whether a task of the mesh follows Consul through its HTTP API.
func callsAPI(service *model.Service, task *model.Task) bool {
	return service.ConnectRole() == model.ConnectNative || !task.RunsEnvoy()
}

func onHostNetwork(g *model.TaskGroup) bool {
	return len(g.Networks) == 0 || g.Networks[0].Mode == "" || g.Networks[0].Mode == "host"
}

// OpenSockets serves the sockets that an allocation's tasks need, until ctx ends or [Node.CloseSockets].
// After the agent has restarted they are made again under the same names, where running tasks find them.
func (n *Node) OpenSockets(ctx context.Context, alloc *model.Allocation, dir allocdir.Dir) error {
	targets, group := map[string]func() string{}, alloc.Group()
	for _, task := range group.Tasks {
		service := group.ConnectService(task)
		if service == nil {
			continue
		}
		if service.ConnectRole().IsProxy() {
			targets[grpcSocket] = n.grpcAddress
		}
		if callsAPI(service, task) && !onHostNetwork(group) {
			targets[httpSocket] = func() string { return n.consul.HTTP }
		}
	}

	if alloc.Job.RunsAs != "" {
		// In a sticky folder, a person cannot put another file in place of a socket that root is about to open to all.
		if err := dir.Within(func(root *os.Root) error { return root.Chmod(socketFolder, fs.ModeSticky|0o777) }); err != nil {
			return err
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	n.mu.Lock()
	n.closers[alloc.ID] = func() {
		cancel()
		serving.Wait()
	}
	n.mu.Unlock()
	for name, target := range targets {
		listener, err := dir.Listen(socketFolder, name)
		if err != nil {
			return fmt.Errorf("opening %s: %w", filepath.Join(socketFolder, name), err)
		}
		serving.Go(func() { n.serve(ctx, netutil.LimitListener(listener, maxConnections), runas.Of(alloc), target) })
	}
	return nil
}

// CloseSockets ends an allocation's sockets and their connections, if it has any.
func (n *Node) CloseSockets(allocID string) {
	n.mu.Lock()
	closer := n.closers[allocID]
	delete(n.closers, allocID)
	n.mu.Unlock()
	if closer != nil {
		closer()
	}
}

// grpcAddress is asked for each connection, since Consul may have come back with another port.
func (n *Node) grpcAddress() string {
	if n.consul.GRPC != "" {
		return n.consul.GRPC
	}
	return net.JoinHostPort(n.consul.Host(), n.node().Attributes[consul.AttrGRPC])
}

// serve returns once ctx has ended, and all connections with it.
func (n *Node) serve(ctx context.Context, listener net.Listener, account runas.Account, target func() string) {
	context.AfterFunc(ctx, func() { _ = listener.Close() }) // nothing is left to do about an error
	var carrying sync.WaitGroup
	defer carrying.Wait()
	complain := rate.Sometimes{Interval: time.Minute} // a proxy tries again and again
	for retry := new(pace.Backoff); ctx.Err() == nil; {
		task, err := listener.Accept()
		if err != nil { // as when the agent is out of descriptors
			retry.Wait(ctx)
			continue
		}
		retry.Reset()
		carrying.Go(func() {
			if err := carry(ctx, task, account, target()); err != nil && ctx.Err() == nil {
				complain.Do(func() { n.logger.Warn("a task cannot reach Consul", "error", err) })
			}
		})
	}
}

// carry copies both ways until either side hangs up. Neither HTTP nor gRPC goes on after that.
func carry(ctx context.Context, task net.Conn, account runas.Account, address string) error {
	defer task.Close()
	network := "tcp"
	if path, isSocket := strings.CutPrefix(address, "unix://"); isSocket {
		network, address = "unix", path
	}
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	agent, err := account.DialContext(dialing, network, address)
	if err != nil {
		return err
	}
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var copying sync.WaitGroup
	for _, way := range [][2]net.Conn{{task, agent}, {agent, task}} {
		copying.Go(func() {
			_, _ = io.Copy(way[0], way[1]) // however it ends, both sides see the connection close
			hangUp()
		})
	}
	<-ctx.Done()
	_, _ = task.Close(), agent.Close()
	copying.Wait()
	return nil
}
