package model

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// ConsulConnect joins a service to Consul's service mesh. Although its service changes in place, what
// tasks learn of it as they start does not. SidecarTask counts through the task that it is merged into.
type ConsulConnect struct {
	Native         bool            `hcl:"native,optional"`
	Gateway        *ConsulGateway  `hcl:"gateway,block"`
	SidecarService *SidecarService `hcl:"sidecar_service,block"`
	SidecarTask    *SidecarTask    `hcl:"sidecar_task,block" model:"inplace"`
}

// SidecarService is the registration of a service's proxy.
type SidecarService struct {
	Tags                   []string          `hcl:"tags,optional" model:"inplace"`
	Port                   string            `hcl:"port,optional"`
	Proxy                  *ConsulProxy      `hcl:"proxy,block"`
	DisableDefaultTCPCheck bool              `hcl:"disable_default_tcp_check,optional" model:"inplace"`
	Meta                   map[string]string `hcl:"meta,block" model:"inplace"`
}

// SidecarTask overrides parts of the task that runs a proxy.
type SidecarTask struct {
	Name          string              `hcl:"name,optional"`
	Driver        string              `hcl:"driver,optional"`
	User          string              `hcl:"user,optional"`
	Config        map[string]any      `hcl:"config,block"`
	Env           map[string]string   `hcl:"env,block"`
	Resources     *Resources          `hcl:"resources,block"`
	Meta          map[string]string   `hcl:"meta,block"`
	KillTimeout   *time.Duration      `hcl:"kill_timeout,optional"`
	LogConfig     *LogConfig          `hcl:"logs,block"`
	ShutdownDelay *time.Duration      `hcl:"shutdown_delay,optional"`
	KillSignal    string              `hcl:"kill_signal,optional"`
	VolumeMounts  []*VolumeMount      `hcl:"volume_mount,block" cbor:",omitempty"`
	Identities    []*WorkloadIdentity `hcl:"identity,block" json:",omitempty"`
}

// ConsulProxy configures a sidecar proxy.
type ConsulProxy struct {
	LocalServiceAddress string            `hcl:"local_service_address,optional" model:"inplace"`
	LocalServicePort    int               `hcl:"local_service_port,optional" model:"inplace"`
	Expose              *ConsulExpose     `hcl:"expose,block" model:"inplace"`
	Upstreams           []*ConsulUpstream `hcl:"upstreams,block"`
	TransparentProxy    *TransparentProxy `hcl:"transparent_proxy,block" model:"unsupported" cbor:",omitempty"`
	Config              map[string]any    `hcl:"config,block"`
}

// ConsulExpose lists the paths that are reachable from outside the mesh.
type ConsulExpose struct {
	Paths []*ConsulExposePath `hcl:"path,block"`
}

// ConsulExposePath is one path of a [ConsulExpose].
type ConsulExposePath struct {
	Path          string `hcl:"path,optional"`
	Protocol      string `hcl:"protocol,optional"`
	LocalPathPort int    `hcl:"local_path_port,optional"`
	ListenerPort  string `hcl:"listener_port,optional"`
}

// ConsulUpstream is a service that a proxy offers locally.
type ConsulUpstream struct {
	DestinationName      string             `hcl:"destination_name,optional"`
	DestinationNamespace string             `hcl:"destination_namespace,optional"`
	DestinationPeer      string             `hcl:"destination_peer,optional"`
	DestinationPartition string             `hcl:"destination_partition,optional" model:"unsupported" cbor:",omitempty"`
	DestinationType      string             `hcl:"destination_type,optional"`
	LocalBindPort        int                `hcl:"local_bind_port,optional"`
	Datacenter           string             `hcl:"datacenter,optional"`
	LocalBindAddress     string             `hcl:"local_bind_address,optional"`
	LocalBindSocketPath  string             `hcl:"local_bind_socket_path,optional"`
	LocalBindSocketMode  string             `hcl:"local_bind_socket_mode,optional"`
	MeshGateway          *ConsulMeshGateway `hcl:"mesh_gateway,block"`
	Config               map[string]any     `hcl:"config,block"`
}

// ConsulMeshGateway says how traffic reaches another datacenter.
type ConsulMeshGateway struct {
	Mode string `hcl:"mode,optional"`
}

// TransparentProxy sends all of a group's traffic through its proxy.
type TransparentProxy struct {
	UID                  string   `hcl:"uid,optional"`
	OutboundPort         int      `hcl:"outbound_port,optional"`
	ExcludeInboundPorts  []string `hcl:"exclude_inbound_ports,optional"`
	ExcludeOutboundPorts []int    `hcl:"exclude_outbound_ports,optional"`
	ExcludeOutboundCIDRs []string `hcl:"exclude_outbound_cidrs,optional"`
	ExcludeUIDs          []string `hcl:"exclude_uids,optional"`
	NoDNS                bool     `hcl:"no_dns,optional"`
}

// ConnectRole is what a task does for a service of the mesh. The task's Kind is "ROLE:SERVICE".
type ConnectRole string

// The roles.
const (
	ConnectSidecar     ConnectRole = "connect-proxy"
	ConnectNative      ConnectRole = "connect-native"
	ConnectIngress     ConnectRole = "connect-ingress"
	ConnectTerminating ConnectRole = "connect-terminating"
	ConnectMesh        ConnectRole = "connect-mesh"
)

// IsProxy reports whether the role is that of a task which the servers add.
func (r ConnectRole) IsProxy() bool { return r != "" && r != ConnectNative }

// ConnectRole returns the role of the task that joins the service to the mesh, or nothing.
func (s *Service) ConnectRole() ConnectRole {
	switch c := s.Connect; {
	case c == nil:
		return ""
	case c.Native:
		return ConnectNative
	case c.SidecarService != nil:
		return ConnectSidecar
	case c.Gateway == nil:
		return ""
	case c.Gateway.Ingress != nil:
		return ConnectIngress
	case c.Gateway.Terminating != nil:
		return ConnectTerminating
	case c.Gateway.Mesh != nil:
		return ConnectMesh
	}
	return ""
}

// ConnectKind returns the Kind of the task that joins the service to the mesh.
func (s *Service) ConnectKind() string { return string(s.ConnectRole()) + ":" + s.Name }

// SidecarProxy returns the proxy block of the service's sidecar, which is empty if it has none.
func (s *Service) SidecarProxy() ConsulProxy {
	return Value(Value(Value(s.Connect).SidecarService).Proxy)
}

// SidecarPort returns the label of the port on which the service's sidecar takes connections from the mesh.
func (s *Service) SidecarPort() string {
	return cmp.Or(s.Connect.SidecarService.Port, string(ConnectSidecar)+"-"+s.Name)
}

// ConnectService returns the service that a task's Kind names, or nil.
func (g *TaskGroup) ConnectService(t *Task) *Service {
	if t.Kind == "" {
		return nil
	}
	for _, s := range g.Services {
		if s.ConnectRole() != "" && s.ConnectKind() == t.Kind {
			return s
		}
	}
	return nil
}

// UsesConnect reports whether any service of the job is in the mesh.
func (j *Job) UsesConnect() bool {
	for _, g := range j.TaskGroups {
		for _, s := range g.Services {
			if s.Connect != nil {
				return true
			}
		}
	}
	return false
}

// EnvoyBootstrap is the file in a proxy task's secrets folder that Envoy starts from.
const EnvoyBootstrap = "envoy_bootstrap.json"

// RunsEnvoy reports whether a proxy task is given its bootstrap to read. Envoy follows Consul through
// its gRPC port, and any other proxy through its HTTP API.
func (t *Task) RunsEnvoy() bool { return strings.Contains(fmt.Sprint(t.Config), EnvoyBootstrap) }
