//go:build !linux

package agent

import (
	"errors"
	"net"
	"net/netip"
)

// takePassedListeners returns none, since only Linux has systemd.
func takePassedListeners() (map[netip.AddrPort]net.Listener, error) { return nil, nil }

func listenBesidePassed(netip.AddrPort) (net.Listener, error) { return nil, errors.ErrUnsupported }
