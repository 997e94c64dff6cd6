package fingerprint

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	sockaddr "github.com/hashicorp/go-sockaddr/template"

	"github.com/caravan-scheduler/nomad/api/model"
)

const defaultSpeedMbits = 1000

// link is an interface that is up, with its addresses, IPv4 first.
type link struct {
	net.Interface
	addresses []netip.Addr
}

func links() (all []link, _ error) {
	interfaces, err := net.Interfaces()
	for _, i := range interfaces {
		addrs, err := i.Addrs()
		if err != nil || i.Flags&net.FlagUp == 0 {
			continue
		}
		l := link{Interface: i}
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil && !prefix.Addr().IsLinkLocalUnicast() {
				l.addresses = append(l.addresses, prefix.Addr())
			}
		}
		slices.SortStableFunc(l.addresses, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
		if len(l.addresses) > 0 {
			all = append(all, l)
		}
	}
	return all, err
}

// CheckNetwork reports a setting that names an interface or a network which [Run] would not find.
func CheckNetwork(cfg Config) error {
	p := prober{Config: cfg, node: &model.Node{Attributes: map[string]string{}}}
	return p.network()
}

func (p prober) network() error {
	all, err := links()
	if err != nil {
		p.Logger.Warn("a fingerprint is incomplete", "probe", "network", "error", err)
		return nil
	}
	name, err := sockaddr.Parse(p.Interface)
	if err != nil {
		return fmt.Errorf("network_interface: %w", err)
	}
	main := slices.IndexFunc(all, func(l link) bool { return l.Name == name })
	if name != "" && main < 0 {
		return fmt.Errorf("network_interface: %q is not an interface that is up and has an address", name)
	}
	if name == "" {
		routes, _ := os.ReadFile("/proc/net/route") // without it, the first interface will do
		main = defaultLink(all, string(routes))
	}

	resources := &p.node.NodeResources
	for i, l := range all {
		speed := cmp.Or(p.NetworkSpeed, linkSpeed("/sys/class/net", l.Name))
		network := &model.NodeNetwork{Mode: "host", Device: l.Name, MacAddress: l.HardwareAddr.String(), Speed: speed}
		if i == main {
			address := l.addresses[0]
			network.Addresses = append(network.Addresses, nodeAddress(address, model.DefaultHostNetwork, ""))
			resources.Networks = append(resources.Networks, &model.Network{
				Mode: "host", Device: l.Name, IP: address.String(), CIDR: netip.PrefixFrom(address, address.BitLen()).String(), MBits: speed,
			})
			p.set("unique.network.ip-address", address.String())
			p.Logger.Info("fingerprinted the network", "interface", l.Name, "address", address, "mbits", speed)
		}
		for _, named := range p.HostNetworks {
			addresses, err := addressesIn(named, l)
			if err != nil {
				return fmt.Errorf("host_network %q: %w", named.Name, err)
			}
			for _, address := range addresses {
				network.Addresses = append(network.Addresses, nodeAddress(address, named.Name, named.ReservedPorts))
			}
		}
		if len(network.Addresses) > 0 {
			resources.NodeNetworks = append(resources.NodeNetworks, network)
		}
	}
	p.preferNamedDefault()
	return nil
}

// preferNamedDefault lets a host_network called "default" replace the fingerprinted one,
// and warns of host networks that match no address.
func (p prober) preferNamedDefault() {
	networks := p.node.NodeResources.NodeNetworks
	count := map[string]int{}
	for _, network := range networks {
		for _, address := range network.Addresses {
			count[address.Alias]++
		}
	}
	for _, named := range p.HostNetworks {
		if count[named.Name] == 0 {
			p.Logger.Warn("no interface has an address in a host network", "host_network", named.Name)
		}
	}
	for _, network := range networks {
		if count[model.DefaultHostNetwork] > 1 && len(p.node.NodeResources.Networks) > 0 && network.Device == p.node.NodeResources.Networks[0].Device {
			network.Addresses = network.Addresses[1:]
		}
	}
}

// defaultLink picks the interface of the default route, or else the first that is not loopback.
func defaultLink(all []link, routeTable string) int {
	for line := range strings.Lines(routeTable) {
		// The columns are interface, destination, gateway, flags, two counts, metric and mask.
		if f := strings.Fields(line); len(f) > 7 && f[1] == "00000000" && f[7] == "00000000" {
			if i := slices.IndexFunc(all, func(l link) bool { return l.Name == f[0] }); i >= 0 {
				return i
			}
		}
	}
	return max(slices.IndexFunc(all, func(l link) bool { return l.Flags&net.FlagLoopback == 0 }), 0)
}

// linkSpeed reads Mbit/s from sysfs, where virtual interfaces fail or say -1.
func linkSpeed(sysfs, name string) int {
	text, _ := os.ReadFile(filepath.Join(sysfs, name, "speed"))
	if speed, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && speed > 0 {
		return speed
	}
	return defaultSpeedMbits
}

// addressesIn returns the link's addresses in a host network. Without a cidr they are
// those of IPv4, or of IPv6 if it has no other.
func addressesIn(named *model.HostNetwork, l link) ([]netip.Addr, error) {
	name, err := sockaddr.Parse(named.Interface)
	if err != nil || name != "" && name != l.Name {
		return nil, err
	}
	belongs := func(address netip.Addr) bool { return address.BitLen() == l.addresses[0].BitLen() }
	if named.CIDR != "" {
		prefix, err := netip.ParsePrefix(named.CIDR)
		if err != nil {
			return nil, err
		}
		belongs = prefix.Contains
	}
	return slices.DeleteFunc(slices.Clone(l.addresses), func(address netip.Addr) bool { return !belongs(address) }), nil
}

func nodeAddress(address netip.Addr, alias, reservedPorts string) model.NodeAddress {
	family := "ipv4"
	if address.Is6() {
		family = "ipv6"
	}
	return model.NodeAddress{Family: family, Alias: alias, Address: address.String(), ReservedPorts: reservedPorts}
}
