package services

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/taskenv"
	"github.com/caravan-scheduler/nomad/internal/outside/consul"
)

// sidecarSuffix makes a sidecar's name and ID of its service's. A service's token covers that name too.
const sidecarSuffix = "-sidecar-proxy"

// sidecarCheckEvery is short, since the mesh sends a new instance nothing until its proxy has passed.
const sidecarCheckEvery = 3 * time.Second

// ProxyID returns the ID under which Consul has the settings of a service's sidecar or gateway.
func ProxyID(alloc *model.Allocation, service *model.Service) string {
	id := serviceID(alloc, "", service.Name, service.PortLabel)
	if service.ConnectRole() == model.ConnectSidecar {
		return id + sidecarSuffix
	}
	return id
}

// joinMesh adds what a connect block asks for to s, the registration of its service.
func (a *announced) joinMesh(service *model.Service, s *consul.Service) error {
	switch service.ConnectRole() {
	case model.ConnectNative:
		s.Connect = &api.AgentServiceConnect{Native: true}
	case model.ConnectSidecar:
		return a.addSidecar(service, s)
	case model.ConnectIngress:
		makeGateway(a.workload, service, s, api.ServiceKindIngressGateway)
	case model.ConnectTerminating:
		makeGateway(a.workload, service, s, api.ServiceKindTerminatingGateway)
	case model.ConnectMesh:
		makeGateway(a.workload, service, s, api.ServiceKindMeshGateway)
		tagMeshAddresses(a.workload, service, s)
	}
	return nil
}

// addSidecar lists the proxy as a service of its own, so that it is repaired and removed like any other.
func (a *announced) addSidecar(service *model.Service, parent *consul.Service) error {
	w, spec := a.workload, service.Connect.SidecarService
	s := &consul.Service{
		Kind: api.ServiceKindConnectProxy, ID: ProxyID(w.Alloc, service), Name: parent.Name + sidecarSuffix, Namespace: parent.Namespace,
		Tags: parent.Tags, Meta: parent.Meta, Weights: parent.Weights, Proxy: sidecarProxy(w, service, parent),
		Checks: api.AgentServiceChecks{{CheckID: "_nomad-alias-" + parent.ID, Name: "Connect Sidecar Aliasing " + parent.ID, AliasService: parent.ID}},
	}
	var err error
	if s.Address, s.Port, err = w.Endpoint("", "host", service.SidecarPort()); err != nil {
		return err
	}
	if len(spec.Tags) > 0 {
		s.Tags = w.Env.ExpandAll(spec.Tags)
	}
	if len(spec.Meta) > 0 {
		s.Meta = w.Env.ExpandMap(spec.Meta)
	}
	if !spec.DisableDefaultTCPCheck {
		// It is not the service's own check, so neither that one's address nor its check_restart apply.
		proxy := &model.Service{PortLabel: service.SidecarPort(), OnUpdate: service.OnUpdate}
		check, definition, err := newConsulCheck(w, proxy, s, model.ServiceCheck{
			Name: "Connect Sidecar Listening", Type: "tcp", Interval: sidecarCheckEvery, Timeout: sidecarCheckEvery,
		})
		if err != nil {
			return err
		}
		a.checks[definition.CheckID] = check
		s.Checks = append(s.Checks, definition)
	}
	a.services[s.ID] = s
	if login := a.logins[parent.ID]; login != nil {
		a.logins[s.ID] = login
	}
	return nil
}

func sidecarProxy(w *Workload, service *model.Service, parent *consul.Service) *api.AgentServiceConnectProxyConfig {
	spec := service.SidecarProxy()
	proxy := &api.AgentServiceConnectProxyConfig{
		DestinationServiceName: parent.Name, DestinationServiceID: parent.ID,
		LocalServiceAddress: cmp.Or(w.Env.Expand(spec.LocalServiceAddress), "127.0.0.1"),
		LocalServicePort:    cmp.Or(spec.LocalServicePort, w.innerPort(service.PortLabel)),
		// By default a proxy listens where it is listed, which is the node's address and port.
		Config: proxyConfig(w, map[string]any{"bind_address": "0.0.0.0", "bind_port": w.innerPort(service.SidecarPort())}, spec.Config),
	}
	for _, u := range spec.Upstreams {
		proxy.Upstreams = append(proxy.Upstreams, api.Upstream{
			DestinationType: api.UpstreamDestType(u.DestinationType), DestinationName: w.Env.Expand(u.DestinationName),
			DestinationNamespace: w.Env.Expand(u.DestinationNamespace), DestinationPeer: w.Env.Expand(u.DestinationPeer),
			Datacenter: w.Env.Expand(u.Datacenter), LocalBindAddress: w.Env.Expand(u.LocalBindAddress), LocalBindPort: u.LocalBindPort,
			LocalBindSocketPath: w.Env.Expand(u.LocalBindSocketPath), LocalBindSocketMode: u.LocalBindSocketMode,
			MeshGateway: api.MeshGatewayConfig{Mode: api.MeshGatewayMode(model.Value(u.MeshGateway).Mode)}, Config: w.Env.ExpandConfig(u.Config),
		})
	}
	for _, p := range model.Value(spec.Expose).Paths {
		proxy.Expose.Paths = append(proxy.Expose.Paths, api.ExposePath{
			Path: w.Env.Expand(p.Path), Protocol: p.Protocol,
			LocalPathPort: cmp.Or(p.LocalPathPort, proxy.LocalServicePort), ListenerPort: w.innerPort(p.ListenerPort),
		})
	}
	return proxy
}

// proxyConfig lays a job's config over defaults, and has Envoy's metrics say which allocation they are of.
func proxyConfig(w *Workload, defaults, own map[string]any) map[string]any {
	config := maps.Clone(defaults)
	maps.Copy(config, w.Env.ExpandConfig(own))
	const key = "envoy_stats_tags"
	tags, isList := config[key].([]any)
	if config[key] != nil && !isList {
		return config // Consul will say what is wrong with it
	}
	for _, tag := range [][2]string{{"alloc_id", w.Alloc.ID}, {"group", w.Alloc.TaskGroup}, {"job", w.Alloc.JobID}, {"namespace", w.Alloc.Namespace}} {
		prefix := "nomad." + tag[0] + "="
		if !slices.ContainsFunc(tags, func(set any) bool { return strings.HasPrefix(fmt.Sprint(set), prefix) }) {
			tags = append(tags, prefix+tag[1])
		}
	}
	config[key] = tags
	return config
}

// innerPort returns the number that a task listens on for one of the group's ports, or zero.
func (w *Workload) innerPort(label string) int {
	label = w.Env.Expand(label)
	for _, mapping := range w.Alloc.AllocatedResources.Shared.Ports {
		if mapping.Label != label || mapping.Task != "" {
			continue
		}
		if w.Address == "" { // on the host's network nothing is forwarded
			return mapping.Value
		}
		return taskenv.InnerPort(mapping)
	}
	number, _ := strconv.Atoi(label) // zero for no label
	return number
}

func makeGateway(w *Workload, service *model.Service, s *consul.Service, kind api.ServiceKind) {
	spec := service.Connect.Gateway.Proxy
	config := map[string]any{"connect_timeout_ms": spec.ConnectTimeout.Milliseconds()}
	if spec.EnvoyGatewayBindTaggedAddresses {
		config["envoy_gateway_bind_tagged_addresses"] = true
	}
	if spec.EnvoyGatewayNoDefaultBind {
		config["envoy_gateway_no_default_bind"] = true
	}
	if spec.EnvoyDNSDiscoveryType != "" {
		config["envoy_dns_discovery_type"] = spec.EnvoyDNSDiscoveryType
	}
	addresses := map[string]api.ServiceAddress{}
	for _, bind := range spec.EnvoyGatewayBindAddresses {
		address := api.ServiceAddress{Address: w.Env.Expand(bind.Address), Port: bind.Port}
		if bind.Port == model.AssignedPort && bind.Name == model.GatewayLAN && kind == api.ServiceKindMeshGateway {
			address.Port = w.innerPort(service.MeshLANPort())
		} else if bind.Port == model.AssignedPort {
			address.Port = w.innerPort(service.PortLabel)
		}
		addresses[bind.Name] = address
	}
	if len(addresses) > 0 {
		config["envoy_gateway_bind_addresses"] = addresses
	}
	s.Kind, s.Proxy = kind, &api.AgentServiceConnectProxyConfig{Config: proxyConfig(w, config, spec.Config)}
}

// tagMeshAddresses tells other datacenters to use the service's own port, and this one the added port if the gateway listens there.
func tagMeshAddresses(w *Workload, service *model.Service, s *consul.Service) {
	tagged := map[string]api.ServiceAddress{model.GatewayWAN: {Address: s.Address, Port: s.Port}}
	proxy := service.Connect.Gateway.Proxy
	listens := model.Value(proxy.EnvoyGatewayBindAddresses[model.GatewayLAN]).Port == model.AssignedPort || proxy.EnvoyGatewayBindTaggedAddresses
	if host, port, err := w.Endpoint("", "host", service.MeshLANPort()); err == nil && listens {
		tagged[model.GatewayLAN] = api.ServiceAddress{Address: host, Port: port}
	}
	maps.Copy(tagged, s.TaggedAddresses)
	s.TaggedAddresses = tagged
}
