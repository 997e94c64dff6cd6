//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc"
	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc/remote"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	connectTimeout = 30 * time.Second
	connectRetry   = 3 * time.Millisecond
)

// Client is the agent's side of the supervisor. On first use it finds the supervisor, or
// launches one, and it does so again whenever that one is gone.
type Client struct {
	driver.Controller
	dir  string
	log  hclog.Logger
	link *pluginrpc.Link
}

// NewClient returns a client of the supervisor whose private folder is dir.
func NewClient(dir string, log hclog.Logger) *Client {
	c := &Client{dir: dir, log: log}
	c.link = pluginrpc.NewLink(c.connect)
	c.Controller = remote.NewController(c.link)
	return c
}

// Close disconnects. The supervisor stays for as long as it has running tasks.
func (c *Client) Close() { c.link.Close() }

// Launch starts a task.
func (c *Client) Launch(ctx context.Context, spec *Spec) (driver.Handle, error) {
	if err := ctx.Err(); err != nil {
		return driver.Handle{}, err
	}
	method := "/caravan.Supervisor/Launch"
	if spec.Personal != nil {
		// The supervisor may be of an earlier release, which would drop the field and with it the task's limits.
		method += "Personal"
	}
	// A launch takes moments. Abandoning it would leave a task that nobody knows of.
	reply, err := pluginrpc.Call[launchReply](context.WithoutCancel(ctx), c.link, method, spec)
	switch {
	case status.Code(err) == codes.Unimplemented:
		return driver.Handle{}, errors.New("this node's task supervisor is of an earlier release; drain the node and restart its agent")
	case err != nil:
		return driver.Handle{}, pluginrpc.Plain(err)
	case reply.Invalid != "":
		return driver.Handle{}, fmt.Errorf("%w: %s", driver.ErrInvalid, reply.Invalid)
	}
	return driver.Handle{ID: spec.ID}, nil
}

// launchReply is empty if the task started.
type launchReply struct {
	// Invalid says why the task can never start.
	Invalid string `json:",omitempty"`
}

func (c *Client) connect(ctx context.Context) (*grpc.ClientConn, func(), error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	exited, err := c.launchIfNone()
	for err == nil {
		conn, release, attachErr := c.attach()
		if attachErr == nil {
			return conn, release, nil
		}
		select {
		case status := <-exited:
			err = fmt.Errorf("it ended with %s", status)
		case <-ctx.Done():
			err = attachErr
		case <-time.After(connectRetry):
			if exited == nil { // the one that held the lock may have been on its way out
				exited, err = c.launchIfNone()
			}
		}
	}
	err = fmt.Errorf("cannot reach the task supervisor (see %s): %w", filepath.Join(c.dir, "log"), err)
	c.log.Error("connecting failed", "error", err)
	return nil, nil, err
}

// launchIfNone returns a nil channel if a supervisor lives. Otherwise it launches one, and
// the channel tells of that one's end.
func (c *Client) launchIfNone() (<-chan *os.ProcessState, error) {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, err
	}
	var files []*os.File
	defer func() { closeAll(files...) }()
	for _, name := range []string{"lock", "address", "log"} {
		file, err := os.OpenFile(filepath.Join(c.dir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	lock, address, log := files[0], files[1], files[2]
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, nil
	} else if err = errors.Join(err, lock.Truncate(0), address.Truncate(0)); err != nil {
		return nil, err
	}

	cmd := &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{processName, c.dir},
		// The socket's name is relative to Dir, since an absolute one may be too long.
		Dir: c.dir,
		Env: append(os.Environ(), plugin.EnvUnixSocketDir+"=.",
			pluginrpc.Handshake.MagicCookieKey+"="+pluginrpc.Handshake.MagicCookieValue),
		Stdout:      address,
		Stderr:      log,
		ExtraFiles:  []*os.File{lock},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c.log.Debug("launched", "pid", cmd.Process.Pid)
	exited := make(chan *os.ProcessState, 1)
	go func() { // reaps it; this may outlast the client, as the supervisor does
		if cmd.Wait() != nil {
			c.log.Warn("the supervisor died; its tasks live on, and the next one takes them over", "status", cmd.ProcessState)
		}
		exited <- cmd.ProcessState
	}()
	return exited, nil
}

// attach connects to the supervisor that the folder's files describe.
func (c *Client) attach() (*grpc.ClientConn, func(), error) {
	line, err := os.ReadFile(filepath.Join(c.dir, "address"))
	if err != nil {
		return nil, nil, err
	}
	handshake := strings.Split(string(line), "|") // core version, our version, network, address, ...
	if len(handshake) < 5 {
		return nil, nil, errors.New("it has not said where it listens")
	}
	if version := handshake[1]; version != strconv.Itoa(int(pluginrpc.Handshake.ProtocolVersion)) {
		return nil, nil, fmt.Errorf("it speaks version %s of the protocol, which this release does not know", version)
	}
	pid, err := PID(c.dir)
	if err != nil {
		return nil, nil, err
	}
	dir, err := os.Open(c.dir)
	if err != nil {
		return nil, nil, err
	}
	// However long the folder's path is, this one fits in a socket address.
	socket := &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(handshake[3]))}
	_, conn, err := pluginrpc.Dial(&plugin.ClientConfig{
		Reattach: &plugin.ReattachConfig{Protocol: plugin.ProtocolGRPC, Addr: socket, Pid: pid},
		Logger:   hclog.NewNullLogger(),
	})
	if err != nil {
		return nil, nil, errors.Join(err, dir.Close())
	}
	// go-plugin's own way to close would end the supervisor.
	return conn, func() { _, _ = conn.Close(), dir.Close() }, nil
}

// PID returns the process ID of the latest supervisor of a folder.
func PID(dir string) (int, error) {
	text, err := os.ReadFile(filepath.Join(dir, "lock"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(text))
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
