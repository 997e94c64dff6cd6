package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/hashicorp/go-sockaddr"
	"github.com/hashicorp/go-sockaddr/template"

	"github.com/caravan-scheduler/nomad/internal/wire/transport"
)

// endpoint is where one port listens, and what others are told to dial.
type endpoint struct {
	binds     []netip.AddrPort
	advertise string
}

// resolve works out the endpoint of the port called name from its settings.
func (c *Config) resolve(name, address, advertise string, port int) (endpoint, error) {
	var e endpoint
	hosts, err := template.Parse(cmp.Or(address, c.BindAddr))
	if err != nil {
		return e, fmt.Errorf("the %s bind address: %w", name, err)
	}
	for host := range strings.FieldsSeq(hosts) {
		bind, err := lookup(net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port)))
		if err != nil {
			return e, fmt.Errorf("the %s bind address: %w", name, err)
		}
		e.binds = append(e.binds, bind)
	}
	if len(e.binds) == 0 || len(e.binds) > 1 && name != "http" {
		return e, fmt.Errorf("the %s bind address must be one address, and %q gives %d", name, cmp.Or(address, c.BindAddr), len(e.binds))
	}
	if e.advertise, err = advertised(advertise, e.binds[0]); err != nil {
		return e, fmt.Errorf("advertise.%s: %w", name, err)
	}
	return e, nil
}

var errNoPrivateAddress = errors.New("this machine has no private address to advertise; set bind_addr or the advertise block")

func advertised(setting string, bind netip.AddrPort) (addr string, err error) {
	switch {
	case setting != "":
		addr, err = template.Parse(setting)
	case bind.Addr().IsUnspecified():
		if addr, err = sockaddr.GetPrivateIP(); err == nil && addr == "" {
			err = errNoPrivateAddress
		}
	default:
		addr = bind.String()
	}
	if err != nil {
		return "", err
	}
	if len(strings.Fields(addr)) != 1 {
		return "", fmt.Errorf("%q must give one address, not %q", setting, addr)
	}
	addr = transport.WithPort(strings.TrimSpace(addr), int(bind.Port()))
	if parsed, err := netip.ParseAddrPort(addr); err == nil && parsed.Addr().IsUnspecified() {
		return "", fmt.Errorf("no one can dial %s", addr)
	}
	return addr, nil
}

// advertisedForGossip resolves the advertised address, since gossip carries no names.
func (e endpoint) advertisedForGossip() (netip.AddrPort, error) {
	addr, err := lookup(e.advertise)
	if err != nil {
		return addr, fmt.Errorf("advertise.serf: %w", err)
	}
	return addr, nil
}

func lookup(hostPort string) (netip.AddrPort, error) {
	addr, err := net.ResolveTCPAddr("tcp", hostPort)
	if err != nil {
		return netip.AddrPort{}, err
	}
	return netip.AddrPortFrom(addr.AddrPort().Addr().Unmap(), uint16(addr.Port)), nil
}

// exposed reports whether other machines can reach the endpoint.
func (e endpoint) exposed() bool {
	for _, bind := range e.binds {
		if !bind.Addr().IsLoopback() {
			return true
		}
	}
	return false
}

// local returns the address at which this process reaches its own port.
func (e endpoint) local() string {
	if bind := e.binds[0]; !bind.Addr().IsUnspecified() {
		return bind.String()
	}
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(int(e.binds[0].Port())))
}

// loopbackInterface returns its name, or "" to leave the choice to the client.
func loopbackInterface() string {
	interfaces, _ := net.Interfaces() // the client meets the same error, and reports it
	for _, candidate := range interfaces {
		if candidate.Flags&net.FlagLoopback != 0 {
			return candidate.Name
		}
	}
	return ""
}
