package jobspec

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
)

// anyService stands for all the services of a namespace.
const anyService = "*"

func (r *report) gateway(s *model.Service) {
	r.enter("gateway", "")
	defer r.leave()
	g := s.Connect.Gateway
	r.require(countSet(g.Ingress != nil, g.Terminating != nil, g.Mesh != nil) == 1, "set exactly one of ingress, terminating and mesh")
	r.require(g.Mesh == nil || s.PortLabel != "", "a mesh gateway needs its service to have a port, at which other datacenters reach it")
	r.gatewayProxy(g.Proxy)
	if g.Ingress != nil {
		r.ingress(g.Ingress)
	}
	if g.Terminating != nil {
		r.terminating(g.Terminating)
	}
}

func (r *report) gatewayProxy(p *model.GatewayProxy) {
	r.enter("proxy", "")
	defer r.leave()
	r.atLeast("connect_timeout", p.ConnectTimeout, time.Millisecond)
	oneOf(r, "envoy_dns_discovery_type", p.EnvoyDNSDiscoveryType, "", "STRICT_DNS", "LOGICAL_DNS")
	r.nesting("config", p.Config)
	if !r.atMost("envoy_gateway_bind_addresses", len(p.EnvoyGatewayBindAddresses), maxBlocks) {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(p.EnvoyGatewayBindAddresses)) {
		address := p.EnvoyGatewayBindAddresses[name]
		r.enter("envoy_gateway_bind_addresses", name)
		r.text("address", address.Address)
		if address.Port != model.AssignedPort {
			r.between("port", address.Port, 1, maxPort)
		}
		r.leave()
	}
}

func (r *report) ingress(g *model.IngressGateway) {
	r.enter("ingress", "")
	defer r.leave()
	r.ingressTLS(g.TLS)
	r.require(len(g.Listeners) > 0, "it needs at least one listener")
	if !r.atMost("listeners", len(g.Listeners), maxBlocks) {
		return
	}
	unique(r, "listener port", g.Listeners, func(l *model.IngressListener) int { return l.Port })
	for _, l := range g.Listeners {
		r.enter("listener", "")
		r.between("port", l.Port, 1, maxPort)
		oneOf(r, "protocol", l.Protocol, "tcp", "http", "http2", "grpc")
		r.require(len(l.Services) > 0, "it needs at least one service")
		r.require(l.Protocol != "tcp" || len(l.Services) <= 1, "a tcp listener cannot tell services apart, so it takes only one")
		if r.atMost("services", len(l.Services), maxBlocks) {
			unique(r, "service", l.Services, func(s *model.IngressService) string { return s.Name })
			for _, s := range l.Services {
				r.ingressService(l, s)
			}
		}
		r.leave()
	}
}

func (r *report) ingressTLS(tls *model.IngressTLS) {
	if tls == nil {
		return
	}
	r.enter("tls", "")
	defer r.leave()
	versions := []string{"", "TLS_AUTO", "TLSv1_0", "TLSv1_1", "TLSv1_2", "TLSv1_3"}
	oneOf(r, "tls_min_version", tls.TLSMinVersion, versions...)
	oneOf(r, "tls_max_version", tls.TLSMaxVersion, versions...)
}

func (r *report) ingressService(l *model.IngressListener, s *model.IngressService) {
	r.enter("service", s.Name)
	defer r.leave()
	r.text("name", s.Name)
	r.sameOnAllNodes(append([]string{s.Name}, s.Hosts...)...)
	if l.Protocol == "tcp" {
		r.require(s.Name != anyService && len(s.Hosts) == 0 && s.RequestHeaders == nil && s.ResponseHeaders == nil,
			`the name "*", hosts and headers need a listener whose protocol is "http", "http2" or "grpc"`)
	}
	r.require(s.Name != anyService || len(s.Hosts) == 0, `the name "*" cannot have hosts`)
	if tls := s.TLS; tls != nil {
		r.noEffect(tls.Enabled || tls.TLSMinVersion+tls.TLSMaxVersion != "" || len(tls.CipherSuites) > 0,
			"any key but sds", "in the tls block of a service; set it in that of the ingress")
	}
	r.between("max_connections", model.Value(s.MaxConnections), 0, math.MaxInt32)
	r.between("max_pending_requests", model.Value(s.MaxPendingRequests), 0, math.MaxInt32)
	r.between("max_concurrent_requests", model.Value(s.MaxConcurrentRequests), 0, math.MaxInt32)
}

func (r *report) terminating(g *model.TerminatingGateway) {
	r.enter("terminating", "")
	defer r.leave()
	r.require(len(g.Services) > 0, "it needs at least one service")
	if !r.atMost("services", len(g.Services), maxBlocks) {
		return
	}
	unique(r, "service", g.Services, func(s *model.LinkedService) string { return s.Name })
	for _, s := range g.Services {
		r.enter("service", s.Name)
		r.text("name", s.Name)
		r.sameOnAllNodes(s.Name, s.CAFile, s.CertFile, s.KeyFile, s.SNI)
		r.require((s.CertFile == "") == (s.KeyFile == ""), "cert_file and key_file go together")
		r.require(s.CAFile != "" || s.CertFile+s.SNI == "", "cert_file, key_file and sni need ca_file")
		r.leave()
	}
}

// sameOnAllNodes checks the texts of a gateway's configuration entry, which no node gets to fill in.
func (r *report) sameOnAllNodes(texts ...string) {
	if i := slices.IndexFunc(texts, isInterpolated); i >= 0 {
		r.fail("%.128q goes into Consul as it is, for all of the gateway's nodes, so it cannot have a run-time variable", texts[i])
	}
}
