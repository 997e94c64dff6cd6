//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

// holdPort does for an agent what nomad.socket does, and returns the address that it holds.
func holdPort(t *testing.T, a *harness.Agent, host string, port int, reusePort bool) string {
	var config net.ListenConfig
	if reusePort {
		config.Control = func(_, _ string, raw syscall.RawConn) error {
			return raw.Control(func(fd uintptr) {
				harness.Must(0, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))(t)
			})
		}
	}
	listener := harness.Must(config.Listen(t.Context(), "tcp", net.JoinHostPort(host, fmt.Sprint(port))))(t)
	defer listener.Close()
	file := harness.Must(listener.(*net.TCPListener).File())(t)
	t.Cleanup(func() { _ = file.Close() })
	a.Sockets = append(a.Sockets, file)
	return listener.Addr().String()
}

// sendRequest asks for the leader, and does not wait for the answer.
func sendRequest(t *testing.T, address string) net.Conn {
	conn := harness.Must(net.Dial("tcp", address))(t)
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = io.WriteString(conn, "GET /v1/status/leader HTTP/1.0\r\nHost: localhost\r\n\r\n") // it may be closed already
	return conn
}

func expectClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	harness.Must(0, conn.SetReadDeadline(time.Now().Add(harness.Patience)))(t)
	if reply, err := io.ReadAll(conn); len(reply) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %q and %v, want the connection closed", reply, err)
	}
}

func TestAPortFromSystemdStaysHeldWhileTheAgentIsAway(t *testing.T) {
	t.Parallel()
	a := harness.New(t, harness.Config{Server: true, Client: true})
	address := holdPort(t, a, "127.0.0.1", a.HTTPPort, true)
	a.Launch()
	a.AwaitReady()

	t.Log("neither a task nor its supervisor inherits the listener")
	socket := fmt.Sprintf("socket:[%d]", harness.Must(a.Sockets[0].Stat())(t).Sys().(*syscall.Stat_t).Ino)
	a.Submit(harness.Job{ID: "look", Script: `(ls -l /proc/$$/fd /proc/$PPID/fd; env) >$OUT/seen; ` +
		`grep -cF -e '` + socket + `' -e LISTEN_FDS= $OUT/seen >$OUT/inherited; exec sleep 600`})
	a.AwaitOut("inherited", "0\n")
	harness.Contains(t, string(harness.Must(os.ReadFile(a.Out("seen")))(t)), "1 -> ")

	a.Stop(syscall.SIGTERM)
	if listener, err := net.Listen("tcp", address); err == nil {
		_ = listener.Close()
		t.Fatal("the port was free while the agent was stopped")
	}
	stale := sendRequest(t, address)
	a.Launch()
	expectClosed(t, stale)
	a.AwaitReady()
}

func TestAnAgentOnAnotherPortDoesNotAnswerOnSystemds(t *testing.T) {
	t.Parallel()
	a := harness.New(t, harness.Config{Server: true})
	address := holdPort(t, a, "127.0.0.1", harness.FreePort(t), true)
	a.Launch()
	a.AwaitReady()
	expectClosed(t, sendRequest(t, address))
	harness.Contains(t, a.Log(), "systemctl mask --now nomad.socket")
	a.Stop(syscall.SIGTERM)
	harness.Contains(t, a.Log(), "the agent has stopped")
}

func TestAnAgentOnAllAddressesSharesThePortWithSystemd(t *testing.T) {
	t.Parallel()
	config := harness.Config{Server: true, HCL: "addresses { http = \"0.0.0.0\" }\nacl { enabled = true }"}
	a := harness.New(t, config)
	holdPort(t, a, "127.0.0.1", a.HTTPPort, true)
	a.Launch()
	a.AwaitReady()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	request := harness.Must(http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.2:%d/v1/status/leader", a.HTTPPort), nil))(t)
	reply := harness.Must(http.DefaultClient.Do(request))(t)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		t.Errorf("another address of the machine answers %s", reply.Status)
	}

	t.Log("one that may not share it names the remedy")
	refused := harness.New(t, config)
	holdPort(t, refused, "127.0.0.1", refused.HTTPPort, false)
	refused.Launch()
	harness.Eventually(t, "the agent to give up", func() error {
		if !refused.Ended() {
			return errors.New("it still runs")
		}
		return nil
	})
	harness.Contains(t, refused.Log(), "cannot start", "systemctl mask --now nomad.socket")
}

func TestAnAgentOnLoopbackAnswersOnBothOfSystemdsAddresses(t *testing.T) {
	t.Parallel()
	for _, withSocket := range []bool{false, true} {
		a := harness.New(t, harness.Config{Server: true})
		if withSocket {
			a.HCL = fmt.Sprintf("socket_path = %q", a.Dir+"/api.sock")
		}
		holdPort(t, a, "127.0.0.1", a.HTTPPort, true)
		address := holdPort(t, a, "::1", a.HTTPPort, true)
		a.Launch()
		a.AwaitReady()
		harness.Contains(t, string(harness.Must(io.ReadAll(sendRequest(t, address)))(t)), "200 OK")
	}
}
