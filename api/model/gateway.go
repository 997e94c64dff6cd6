package model

import "time"

// ConsulGateway makes a service a gateway of the mesh.
type ConsulGateway struct {
	Proxy       *GatewayProxy       `hcl:"proxy,block"`
	Ingress     *IngressGateway     `hcl:"ingress,block" model:"inplace"`
	Terminating *TerminatingGateway `hcl:"terminating,block"`
	Mesh        *struct{}           `hcl:"mesh,block"`
}

// GatewayProxy configures the proxy of a gateway.
type GatewayProxy struct {
	ConnectTimeout                  *time.Duration             `hcl:"connect_timeout,optional"`
	EnvoyGatewayBindTaggedAddresses bool                       `hcl:"envoy_gateway_bind_tagged_addresses,optional"`
	EnvoyGatewayBindAddresses       map[string]*GatewayAddress `hcl:"envoy_gateway_bind_addresses,block"`
	EnvoyGatewayNoDefaultBind       bool                       `hcl:"envoy_gateway_no_default_bind,optional"`
	EnvoyDNSDiscoveryType           string                     `hcl:"envoy_dns_discovery_type,optional"`
	Config                          map[string]any             `hcl:"config,block"`
}

// GatewayAddress is an address that a gateway listens on.
type GatewayAddress struct {
	Name    string `hcl:",label"`
	Address string `hcl:"address,optional"`
	Port    int    `hcl:"port,optional"`
}

// IngressGateway lets traffic into the mesh.
type IngressGateway struct {
	TLS       *IngressTLS        `hcl:"tls,block"`
	Listeners []*IngressListener `hcl:"listener,block"`
}

// IngressTLS secures the listeners of an [IngressGateway].
type IngressTLS struct {
	Enabled       bool        `hcl:"enabled,optional"`
	TLSMinVersion string      `hcl:"tls_min_version,optional"`
	TLSMaxVersion string      `hcl:"tls_max_version,optional"`
	CipherSuites  []string    `hcl:"cipher_suites,optional"`
	SDS           *GatewaySDS `hcl:"sds,block" cbor:",omitempty"`
}

// IngressListener is one port of an [IngressGateway].
type IngressListener struct {
	Port     int               `hcl:"port,optional"`
	Protocol string            `hcl:"protocol,optional"`
	Services []*IngressService `hcl:"service,block"`
}

// IngressService is a service behind an [IngressListener].
type IngressService struct {
	Name  string   `hcl:"name,optional"`
	Hosts []string `hcl:"hosts,optional"`

	TLS                   *IngressTLS    `hcl:"tls,block" cbor:",omitempty"`
	RequestHeaders        *HeaderChanges `hcl:"request_headers,block" cbor:",omitempty"`
	ResponseHeaders       *HeaderChanges `hcl:"response_headers,block" cbor:",omitempty"`
	MaxConnections        *int           `hcl:"max_connections,optional" cbor:",omitempty"`
	MaxPendingRequests    *int           `hcl:"max_pending_requests,optional" cbor:",omitempty"`
	MaxConcurrentRequests *int           `hcl:"max_concurrent_requests,optional" cbor:",omitempty"`
}

// TerminatingGateway lets traffic out of the mesh.
type TerminatingGateway struct {
	Services []*LinkedService `hcl:"service,block"`
}

// LinkedService is a service behind a [TerminatingGateway].
type LinkedService struct {
	Name     string `hcl:"name,optional"`
	CAFile   string `hcl:"ca_file,optional"`
	CertFile string `hcl:"cert_file,optional"`
	KeyFile  string `hcl:"key_file,optional"`
	SNI      string `hcl:"sni,optional"`
}

// GatewaySDS names a certificate that a gateway gets from a secret discovery service.
type GatewaySDS struct {
	ClusterName  string `hcl:"cluster_name,optional"`
	CertResource string `hcl:"cert_resource,optional"`
}

// HeaderChanges edits the headers of the requests or responses that pass an [IngressGateway].
type HeaderChanges struct {
	Add    map[string]string `hcl:"add,block"`
	Set    map[string]string `hcl:"set,block"`
	Remove []string          `hcl:"remove,optional"`
}

// AssignedPort stands, in a [GatewayAddress], for the port that the allocation is given.
const AssignedPort = -1

// The names of the addresses that a mesh gateway listens on.
const (
	GatewayLAN = "lan"
	GatewayWAN = "wan"
)

// MeshLANPort returns the label of the port that a mesh gateway has for its own datacenter.
func (s *Service) MeshLANPort() string { return string(ConnectMesh) + "-" + s.Name + "-" + GatewayLAN }

// HasConfigEntry reports whether the service is a gateway that a configuration entry in Consul describes.
func (s *Service) HasConfigEntry() bool {
	role := s.ConnectRole()
	return role == ConnectIngress || role == ConnectTerminating
}
