package jobspec

import (
	"cmp"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

const defaultGatewayTimeout = 5 * time.Second

// setConnectDefaults spells each default as Nomad's exports do, so that a job from there equals the same job from its file.
func setConnectDefaults(c *model.ConsulConnect) {
	if c == nil {
		return
	}
	for _, u := range model.Value(model.Value(c.SidecarService).Proxy).Upstreams {
		if model.Value(u.MeshGateway).Mode == "" {
			u.MeshGateway = nil
		}
	}
	if t := c.SidecarTask; t != nil {
		// With this block a proxy has the defaults of any task, and not the smaller ones of Envoy.
		setResourceDefaults(&t.Resources)
		inherit(&t.LogConfig, defaultLogs)
		orElse(&t.KillTimeout, defaultKillTimeout)
		orElse(&t.ShutdownDelay, 0)
	}
	if g := c.Gateway; g != nil {
		inherit(&g.Proxy)
		orElse(&g.Proxy.ConnectTimeout, defaultGatewayTimeout)
		for name, address := range g.Proxy.EnvoyGatewayBindAddresses {
			address.Name = name
		}
		for _, listener := range model.Value(g.Ingress).Listeners {
			listener.Protocol = cmp.Or(listener.Protocol, "tcp")
		}
	}
}

// meshMember is what a task of the mesh is told of its service as it starts. A proxy asks Consul for its
// settings by an ID that is made of the name and the port. A native task's token covers the name.
type meshMember struct{ service, port, nativeTask string }

// meshMembersOf returns the connect blocks of a group, in a form that differs only where its tasks must be replaced.
func meshMembersOf(g *model.TaskGroup) (members map[meshMember]*model.ConsulConnect) {
	if g == nil {
		return nil
	}
	for _, s := range g.Services {
		if s.ConnectRole() == "" {
			continue
		}
		member := meshMember{service: s.Name, port: s.PortLabel}
		if s.ConnectRole() == model.ConnectNative {
			member = meshMember{service: s.Name, nativeTask: s.TaskName}
		}
		if members == nil {
			members = map[meshMember]*model.ConsulConnect{}
		}
		members[member] = asStarted(*s.Connect)
	}
	return members
}

// asStarted evens out the differences between connect blocks that a running proxy does not mind.
func asStarted(c model.ConsulConnect) *model.ConsulConnect {
	if c.SidecarService != nil { // having no proxy block is the same as having an empty one
		sidecar := *c.SidecarService
		orElse(&sidecar.Proxy, model.ConsulProxy{})
		c.SidecarService = &sidecar
	}
	// In a bridge, an ingress gateway is given an address for each service of its entry. Consul
	// passes those on to the running proxy, as it does the entry.
	if c.Gateway != nil && c.Gateway.Ingress != nil {
		gateway, proxy := *c.Gateway, model.Value(c.Gateway.Proxy)
		proxy.EnvoyGatewayBindAddresses = nil
		gateway.Proxy = &proxy
		c.Gateway = &gateway
	}
	return &c
}
