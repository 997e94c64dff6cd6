//go:build linux

package supervisor

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc"
	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc/remote"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const (
	// processName is the supervisor's argv[0]. libcontainer passes it on, and a launcher's too.
	processName = "nomad-supervisor"
	// lockFD is where the supervisor inherits its folder's lock.
	lockFD = 3
)

// Any binary that can launch a supervisor can be one, tests included.
func init() {
	if len(os.Args) != 2 || os.Args[0] != processName && os.Args[0] != shimName {
		return
	}
	log := hclog.New(&hclog.LoggerOptions{Name: "supervisor", Output: os.Stderr})
	var err error
	switch {
	case os.Args[1] == "init":
		err = runContainerInit()
	case os.Args[0] == shimName:
		err = runLauncher()
	default:
		err = serve(os.Args[1], log)
	}
	if err != nil {
		log.Error("cannot start", "error", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(dir string, log hclog.Logger) error {
	syscall.CloseOnExec(lockFD)
	closeInherited()
	if _, err := syscall.Write(lockFD, []byte(strconv.Itoa(os.Getpid()))); err != nil {
		return err
	}
	_ = os.WriteFile("/proc/self/comm", []byte("nomad-superv"), 0) // only so that ps does not say "exe"
	// Catching these, even if the agent was told to ignore them, gives tasks the defaults.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGINT)
	stale, _ := filepath.Glob("plugin[0-9]*") // the pattern is valid
	for _, socket := range stale {
		_ = os.Remove(socket)
	}

	s, err := open(dir, log)
	if err != nil {
		return err
	}
	launcher := pluginrpc.NewService("caravan.Supervisor")
	launch := func(_ context.Context, spec *Spec) (launchReply, error) {
		err := s.launch(spec)
		if errors.Is(err, driver.ErrInvalid) {
			return launchReply{Invalid: causeOf(err)}, nil
		}
		return launchReply{}, err
	}
	pluginrpc.Unary(launcher, "Launch", launch)
	pluginrpc.Unary(launcher, "LaunchPersonal", launch)
	expected := sync.OnceFunc(func() { s.use(-1) })
	time.AfterFunc(connectTimeout, expected) // in case that agent died first
	pluginrpc.Serve([]*pluginrpc.Service{launcher, remote.ControlService(s)}, grpc.StatsHandler(connections{s.use, expected}))
	return nil
}

// causeOf returns an error's text without [driver.ErrInvalid]'s, which its receiver puts back.
func causeOf(err error) string {
	return strings.TrimPrefix(err.Error(), driver.ErrInvalid.Error()+": ")
}

// closeInherited lets go of what the agent's own parent leaked to it, such as a pipe whose
// reader would otherwise wait for us and for every task. All that Go opens is close-on-exec.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd") // we were started through /proc
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > lockFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// connections counts each agent's connection as a use of the supervisor.
type connections struct {
	use     func(delta int)
	arrived func()
}

func (c connections) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, ended := event.(*stats.ConnEnd); ended {
		c.use(-1)
	} else {
		c.use(+1)
		c.arrived()
	}
}

func (connections) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (connections) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (connections) HandleRPC(context.Context, stats.RPCStats)                         {}
