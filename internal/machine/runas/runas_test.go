//go:build linux && system

package runas

import (
	"net"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func TestASocketBelongsToItsAccount(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	address := strings.Replace(listener.Addr().String(), "127.0.0.1", "localhost", 1)
	runtime.LockOSThread() // so the last socket shows that the thread is root's again
	defer runtime.UnlockOSThread()
	for _, c := range []struct {
		account Account
		uid     uint32
	}{{"daemon", 1}, {"65534", 65534}, {Agent, 0}} {
		conn, err := c.account.DialContext(t.Context(), "tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		file, err := conn.(*net.TCPConn).File()
		if err != nil {
			t.Fatal(err)
		}
		var stat syscall.Stat_t
		if err := syscall.Fstat(int(file.Fd()), &stat); err != nil || stat.Uid != c.uid {
			t.Errorf("the socket of %q belongs to %d (%v)", c.account, stat.Uid, err)
		}
		file.Close()
		conn.Close()
	}
	if _, err := Account("no-such-account").DialContext(t.Context(), "tcp", address); err == nil {
		t.Error("an unknown account connected")
	}
}

func TestNameServersAreAskedAsTheAccount(t *testing.T) {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	conn, err := resolverOf(1, 1).Dial(t.Context(), "udp", server.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	file, err := conn.(*net.UDPConn).File()
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(file.Fd()), &stat); err != nil || stat.Uid != 1 {
		t.Errorf("the socket belongs to %d (%v)", stat.Uid, err)
	}
}
