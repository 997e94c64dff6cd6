package acl

import (
	"errors"
	"net"
	"syscall"
	"testing"
)

func TestALoginNoticesAnotherListenerOnEitherLoopback(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		other, err := net.Listen("tcp", address)
		if err != nil && address == "[::1]:0" {
			continue // this machine has no IPv6
		} else if err != nil {
			t.Fatal(err)
		}
		_, port, _ := net.SplitHostPort(other.Addr().String())
		if _, err := listenForBrowser(t.Context(), "localhost:"+port); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("beside a listener on %s: %v", other.Addr(), err)
		}
		other.Close()
		listeners, err := listenForBrowser(t.Context(), "localhost:"+port)
		if err != nil {
			t.Fatal(err)
		}
		if late, err := net.Listen("tcp", other.Addr().String()); err == nil {
			late.Close()
			t.Errorf("%s was left for another account to take", other.Addr())
		}
		for _, listener := range listeners {
			listener.Close()
		}
	}
}
