package agent

import (
	"errors"
	"net/netip"
	"slices"
	"syscall"
)

// localhost has the addresses that browsers, curl and ssh try for that name.
var localhost = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}

// listenOnAllOfLocalhost has an agent that is bound to one of those addresses take the other too.
// Otherwise any account could listen there, and be sent the tokens that people mean for localhost:4646.
func (a *agent) listenOnAllOfLocalhost() error {
	isBound := func(address netip.Addr) bool {
		return slices.ContainsFunc(a.http.binds, func(bind netip.AddrPort) bool { return bind.Addr() == address })
	}
	if !slices.ContainsFunc(localhost, isBound) {
		return nil
	}
	for _, address := range localhost {
		if isBound(address) {
			continue
		}
		err := a.listenForHTTP(netip.AddrPortFrom(address, a.http.binds[0].Port()))
		if errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT) {
			continue // a machine without IPv6, where nobody else can listen either
		} else if err != nil {
			return err
		}
	}
	return nil
}
