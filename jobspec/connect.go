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

// proxiesOf returns the connect blocks of a group's proxies. The name and port of a service are its
// key, since they make the ID by which a running proxy asks Consul for its settings.
func proxiesOf(g *model.TaskGroup) (proxies map[[2]string]*model.ConsulConnect) {
	if g == nil {
		return nil
	}
	for _, s := range g.Services {
		if !s.ConnectRole().IsProxy() {
			continue
		}
		if proxies == nil {
			proxies = map[[2]string]*model.ConsulConnect{}
		}
		proxies[[2]string{s.Name, s.PortLabel}] = withProxyBlock(*s.Connect)
	}
	return proxies
}

// withProxyBlock makes a sidecar without a proxy block equal to one whose block is empty.
func withProxyBlock(c model.ConsulConnect) *model.ConsulConnect {
	if c.SidecarService != nil {
		sidecar := *c.SidecarService
		orElse(&sidecar.Proxy, model.ConsulProxy{})
		c.SidecarService = &sidecar
	}
	return &c
}
