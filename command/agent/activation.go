package agent

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"github.com/caravan-scheduler/nomad/internal/wire/transport"
)

// The package has systemd hold the HTTP port on loopback, and pass its listeners to the agent. The
// configuration alone still says where the agent answers.

// releasePort is the remedy for an operator whom systemd's hold on the port does not suit.
const releasePort = `run "systemctl mask --now nomad.socket" and restart the agent`

// listenForHTTP serves one address of the HTTP port, with what systemd has passed for it.
func (a *agent) listenForHTTP(bind netip.AddrPort) error {
	if listener, passed := a.passed[bind]; passed {
		delete(a.passed, bind)
		a.serveOn(listener)
		return nil
	}
	overlaps := false
	for address, listener := range a.passed {
		if bind.Addr().IsUnspecified() && address.Port() == bind.Port() {
			overlaps = true
			delete(a.passed, address)
			a.serveOn(listener) // the kernel gives a connection to the listener with the narrower address
		}
	}
	if !overlaps {
		listener, err := net.Listen("tcp", bind.String())
		if err != nil {
			return fmt.Errorf("ports.http: %w", err)
		}
		a.serveOn(listener)
		return nil
	}
	listener, err := listenBesidePassed(bind)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("ports.http: %w; systemd holds this port on loopback, and shares it only with root: %s", err, releasePort)
	} else if err != nil {
		return fmt.Errorf("ports.http: %w", err)
	}
	a.serveOn(listener)
	return nil
}

// servePassedLocalhost has an agent on one address of localhost answer on the other, if systemd holds that.
// A caller of localhost:4646 whose connection to ::1 is accepted and closed does not go on to 127.0.0.1.
func (a *agent) servePassedLocalhost() {
	for _, bind := range a.http.binds {
		for address, listener := range a.passed {
			if address.Port() == bind.Port() && slices.Contains(localhost, bind.Addr()) && slices.Contains(localhost, address.Addr()) {
				delete(a.passed, address)
				a.serveOn(listener)
			}
		}
	}
}

func (a *agent) serveOn(listener net.Listener) {
	limited := transport.LimitPerHost(listener, a.cfg.Limits.HTTPMaxConnsPerClient, a.log.Named("http"))
	a.listeners = append(a.listeners, a.tls.HTTPS(limited))
}

// turnAway closes each connection to a passed listener that the configuration has no use for, until
// the listener is closed. Since systemd keeps listening, callers would otherwise wait for ever.
func (a *agent) turnAway(listener net.Listener) {
	a.log.Info("systemd holds an address that is not this agent's, so connections to it are closed; to free it, "+releasePort,
		"address", listener.Addr().String())
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_ = conn.Close() // nothing was written
	}
}

func (a *agent) closeUnusedListeners() {
	for _, listener := range a.passed {
		_ = listener.Close() // it may have been already
	}
}
