package jobspec

import (
	"cmp"
	"net"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

// mesh checks a group's part in Consul's service mesh, once its proxies have been added.
func (r *report) mesh(g *model.TaskGroup, ports *portSet) {
	if len(g.Services) > maxBlocks {
		return // services has said so
	}
	names, binds := map[string]bool{}, map[string]bool{}
	for _, s := range g.Services {
		if s.Connect == nil {
			continue
		}
		r.enter("service", s.Name)
		r.enter("connect", "")
		r.require(!names[s.Name], "another service of the group has this name and a connect block")
		names[s.Name] = true
		r.connect(g, s, ports, binds)
		r.leave()
		r.leave()
	}

	kinds := map[string]bool{}
	for _, t := range g.Tasks {
		r.enter("task", t.Name)
		// A task gets the certificate of the service that its kind names.
		if t.Kind != "" && g.ConnectService(t) == nil {
			r.fail("kind %.128q names no service of the group with such a connect block; remove kind, or the task if it was a proxy", t.Kind)
		} else if t.Kind != "" && kinds[t.Kind] {
			r.fail("another task of the group has the kind %q", t.Kind)
		}
		kinds[t.Kind] = true
		for _, s := range t.Services {
			if s.Connect != nil {
				r.fail("service %q has a connect block, so it belongs in the group", s.Name)
			}
		}
		r.leave()
	}
}

// connect checks one service. binds holds the addresses that the group's upstreams have taken.
func (r *report) connect(g *model.TaskGroup, s *model.Service, ports *portSet, binds map[string]bool) {
	c := s.Connect
	if countSet(c.Native, c.SidecarService != nil, c.Gateway != nil) != 1 {
		r.fail("set exactly one of native, sidecar_service and gateway")
		return
	}
	r.require(s.Provider == model.ProviderConsul, `it needs provider = "consul"`)
	r.require(!isInterpolated(s.Name), "the service's name is its identity in the mesh, so it cannot depend on the node or the allocation")
	r.require(isInterpolated(s.Name) || s.Name == strings.ToLower(s.Name), "the service's name goes into certificates, so it must be in lower case")
	r.nesting("sidecar_task config", model.Value(c.SidecarTask).Config)
	var mode string
	if len(g.Networks) > 0 {
		mode = cmp.Or(g.Networks[0].Mode, "host")
	}
	isolated := mode == "bridge" || strings.HasPrefix(mode, "cni/")
	switch {
	case c.Native:
		r.noEffect(c.SidecarTask != nil, "sidecar_task", "in a native service, which has no proxy")
		r.require(s.TaskName != "", "the group has several tasks, so a native service must name its task")
		if t := g.Task(s.TaskName); t != nil && !strings.HasPrefix(t.Kind, string(model.ConnectNative)) {
			r.fail("task %q is a proxy, and cannot also be native", t.Name)
		} else if t != nil {
			r.nativeToken(s, g.ConnectService(t))
		}
	case c.SidecarService != nil:
		r.require(isolated, `a sidecar needs the group to have a network of its own, such as network { mode = "bridge" }`)
		r.sidecar(s, ports, binds)
	default:
		r.require(isolated || mode == "host", `a gateway needs the group to have a network block, with mode = "bridge" or "host"`)
		r.gateway(s)
	}
}

// nativeToken checks that a task which is native for several services can act as this one too. It
// has one token, that of its main service. The servers can make that cover the others, and a login cannot.
func (r *report) nativeToken(s, main *model.Service) {
	if main != nil && main != s && (s.Identity != nil || main.Identity != nil) {
		r.fail("task %q is also native for %q, and a token from logging in covers one service; give each service a task of its own", s.TaskName, main.Name)
	}
}

func countSet(settings ...bool) (count int) {
	for _, set := range settings {
		if set {
			count++
		}
	}
	return count
}

func (r *report) sidecar(s *model.Service, ports *portSet, binds map[string]bool) {
	r.enter("sidecar_service", "")
	defer r.leave()
	proxy := s.SidecarProxy()
	r.nesting("config", proxy.Config)
	r.between("local_service_port", proxy.LocalServicePort, 0, maxPort)
	paths := model.Value(proxy.Expose).Paths
	if !r.atMost("upstreams and exposed paths", len(proxy.Upstreams)+len(paths), maxBlocks) {
		return
	}
	for _, u := range proxy.Upstreams {
		r.upstream(u, binds)
	}
	unique(r, "listener_port", paths, func(p *model.ConsulExposePath) string { return p.ListenerPort })
	for _, p := range paths {
		r.enter("expose path", p.Path)
		r.require(strings.HasPrefix(p.Path, "/"), `path must start with "/"`)
		oneOf(r, "protocol", p.Protocol, "", "http", "http2")
		r.between("local_path_port", p.LocalPathPort, 0, maxPort)
		r.require(p.LocalPathPort != 0 || proxy.LocalServicePort != 0 || s.PortLabel != "", "local_path_port is missing, and the service has no port")
		r.require(p.ListenerPort != "", "listener_port is missing")
		r.servicePort(p.ListenerPort, "", ports)
		r.leave()
	}
}

func (r *report) upstream(u *model.ConsulUpstream, binds map[string]bool) {
	r.enter("upstreams", u.DestinationName)
	defer r.leave()
	r.text("destination_name", u.DestinationName)
	r.nesting("config", u.Config)
	oneOf(r, "mesh_gateway mode", model.Value(u.MeshGateway).Mode, "", "local", "remote", "none")
	// Nomad takes these two mistakes, so they only get a warning.
	if kind := u.DestinationType; kind != "" && kind != "service" && kind != "prepared_query" {
		r.warn(`Consul will refuse destination_type %.60q; it knows "service" and "prepared_query"`, kind)
	}
	if u.LocalBindSocketPath != "" && u.LocalBindPort != 0 {
		r.warn("Consul will refuse both local_bind_port and local_bind_socket_path; set one")
	}
	r.noEffect(u.LocalBindSocketMode != "" && u.LocalBindSocketPath == "", "local_bind_socket_mode", "without local_bind_socket_path")
	bind := u.LocalBindSocketPath
	if bind == "" || u.LocalBindPort != 0 {
		r.between("local_bind_port", u.LocalBindPort, 1, maxPort)
		bind = net.JoinHostPort(cmp.Or(u.LocalBindAddress, "127.0.0.1"), strconv.Itoa(u.LocalBindPort))
	}
	if binds[bind] {
		r.fail("another upstream of the group listens on %.128s", bind)
	}
	binds[bind] = true
}

func (r *report) exposedCheck(s *model.Service, c *model.ServiceCheck) {
	r.require(s.ConnectRole() == model.ConnectSidecar, "expose needs the service to have a connect block with a sidecar_service")
	switch c.Type {
	case "http":
		oneOf(r, "the protocol of an exposed check", c.Protocol, "", "http")
	case "grpc":
		oneOf(r, "the protocol of an exposed check", c.Protocol, "", "http2")
		r.require(!c.GRPCUseTLS, "an exposed check cannot have grpc_use_tls")
	default:
		r.fail("only http and grpc checks can have expose")
	}
}
