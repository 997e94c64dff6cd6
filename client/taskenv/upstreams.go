package taskenv

import (
	"net"
	"strconv"

	"github.com/caravan-scheduler/nomad/api/model"
)

// addUpstreams says where the group's sidecars offer other services of the mesh.
func (e *Env) addUpstreams(group *model.TaskGroup) {
	for _, service := range group.Services {
		for _, upstream := range service.SidecarProxy().Upstreams {
			if upstream.LocalBindPort == 0 { // it is offered on a socket
				continue
			}
			name, port := e.Expand(upstream.DestinationName), strconv.Itoa(upstream.LocalBindPort)
			host := e.Expand(upstream.LocalBindAddress)
			if host == "" || net.ParseIP(host).IsUnspecified() {
				host = "127.0.0.1"
			}
			e.set("NOMAD_UPSTREAM_IP_"+name, host)
			e.set("NOMAD_UPSTREAM_PORT_"+name, port)
			e.set("NOMAD_UPSTREAM_ADDR_"+name, net.JoinHostPort(host, port))
		}
	}
}
