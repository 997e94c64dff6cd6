package connect

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// groupPorts is the network block of a group.
type groupPorts struct {
	network *model.Network
	byLabel map[string]model.Port
}

func portsOf(g *model.TaskGroup) groupPorts {
	p := groupPorts{network: new(model.Network), byLabel: map[string]model.Port{}}
	if len(g.Networks) > 0 { // validation refuses a proxy in a group without one
		p.network = g.Networks[0]
	}
	for _, port := range slices.Concat(p.network.ReservedPorts, p.network.DynamicPorts) {
		p.byLabel[port.Label] = port
	}
	return p
}

// add declares a dynamic port that has the same number inside the group's network, unless the job has declared its own.
func (p groupPorts) add(label string) {
	if _, declared := p.byLabel[label]; declared {
		return
	}
	p.byLabel[label] = model.Port{Label: label, To: -1}
	p.network.DynamicPorts = append(p.network.DynamicPorts, p.byLabel[label])
}

// inner returns the number that a task listens on for a port, or zero if only its node will know.
func (p groupPorts) inner(label string) int {
	if port, declared := p.byLabel[label]; declared {
		return cmp.Or(max(port.To, 0), port.Value)
	}
	number, _ := strconv.Atoi(label) // validation refuses what is neither
	return number
}

// grpcHealthPath is the method that a gRPC check calls.
const grpcHealthPath = "/grpc.health.v1.Health/Check"

// exposeChecks has the sidecar pass each check with expose on to its service, from a port of the check's own.
func exposeChecks(s *model.Service, ports groupPorts) {
	sidecar := s.Connect.SidecarService
	listening := map[string]bool{}
	for _, path := range model.Value(s.SidecarProxy().Expose).Paths {
		listening[path.ListenerPort+path.Path] = true
	}
	for _, check := range s.Checks {
		if !check.Expose || check.Type != "http" && check.Type != "grpc" {
			continue
		}
		route, _, _ := strings.Cut(check.Path, "?") // the proxy matches a request without its query
		path := &model.ConsulExposePath{Path: "/" + strings.TrimPrefix(route, "/"), Protocol: check.Protocol, LocalPathPort: ports.inner(s.PortLabel)}
		if check.Type == "grpc" {
			path.Path, path.Protocol = cmp.Or(route, grpcHealthPath), "http2"
		}
		if check.PortLabel == "" {
			check.PortLabel = fmt.Sprintf("svc_%s_ck_%.3x", s.Name, sha256.Sum256([]byte(path.Path)))
			ports.add(check.PortLabel)
		}
		path.ListenerPort = check.PortLabel
		if listening[path.ListenerPort+path.Path] {
			continue
		}
		listening[path.ListenerPort+path.Path] = true
		sidecar.Proxy = cmp.Or(sidecar.Proxy, new(model.ConsulProxy))
		sidecar.Proxy.Expose = cmp.Or(sidecar.Proxy.Expose, new(model.ConsulExpose))
		sidecar.Proxy.Expose.Paths = append(sidecar.Proxy.Expose.Paths, path)
	}
}

func addGatewayPorts(s *model.Service, ports groupPorts) {
	switch role := s.ConnectRole(); {
	case role == model.ConnectMesh:
		ports.add(s.MeshLANPort())
	case role == model.ConnectTerminating && s.PortLabel == "":
		s.PortLabel = string(role) + "-" + s.Name
		ports.add(s.PortLabel)
	}
}

// bindInsideNetwork has a gateway listen on all addresses, unless the job says where. By default
// it would listen on its service's address, which is the node's and does not exist inside a bridge.
func bindInsideNetwork(s *model.Service) {
	gateway := s.Connect.Gateway
	if len(gateway.Proxy.EnvoyGatewayBindAddresses) > 0 || gateway.Proxy.EnvoyGatewayBindTaggedAddresses {
		return
	}
	addresses := map[string]*model.GatewayAddress{}
	bind := func(name string, port int) { addresses[name] = &model.GatewayAddress{Address: "0.0.0.0", Port: port} }
	switch s.ConnectRole() {
	case model.ConnectIngress:
		for _, listener := range gateway.Ingress.Listeners {
			for _, service := range listener.Services {
				bind(service.Name, listener.Port)
			}
		}
	case model.ConnectMesh:
		bind(model.GatewayLAN, model.AssignedPort)
		bind(model.GatewayWAN, model.AssignedPort)
	default:
		bind("default", model.AssignedPort)
	}
	gateway.Proxy.EnvoyGatewayBindAddresses = addresses
	gateway.Proxy.EnvoyGatewayNoDefaultBind = true
}
