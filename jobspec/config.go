package jobspec

import (
	"time"

	"github.com/caravan-scheduler/nomad/internal/format/hclfile"
)

// DecodeConfig fills the struct that into points to, such as a [DockerConfig],
// from a task's config. An unknown key is an error that suggests a known one.
// Run-time variables in strings are left as they are.
func DecodeConfig(config map[string]any, into any) error {
	return new(hclfile.Decoder).Decode(hclfile.BodyOf(config), into)
}

// builtinConfigs makes the config struct of each built-in driver. The config of
// any other driver is checked by its plugin, on the node.
var builtinConfigs = map[string]func() any{
	"raw_exec": func() any { return new(RawExecConfig) },
	"exec":     func() any { return new(ExecConfig) },
	"host":     func() any { return new(HostConfig) },
	"java":     func() any { return new(JavaConfig) },
	"qemu":     func() any { return new(QEMUConfig) },
	"docker":   func() any { return new(DockerConfig) },
}

// RawExecConfig is the config of a raw_exec task.
type RawExecConfig struct {
	Command string   `hcl:"command"`
	Args    []string `hcl:"args,optional"`
	WorkDir string   `hcl:"work_dir,optional"`

	OOMScoreAdj      int               `hcl:"oom_score_adj,optional" model:"unsupported"`
	CgroupV1Override map[string]string `hcl:"cgroup_v1_override,block" model:"unsupported"`
	CgroupV2Override string            `hcl:"cgroup_v2_override,optional" model:"unsupported"`
	DeniedEnvvars    []string          `hcl:"denied_envvars,optional" model:"unsupported"`
}

// HostConfig is the config of a host task.
type HostConfig struct {
	Command string   `hcl:"command"`
	Args    []string `hcl:"args,optional"`
	// WorkDir is the account's home folder, unless it is set. It may be relative to that.
	WorkDir string `hcl:"work_dir,optional"`
	// Stdout and Stderr name files to append to in place of the task's logs.
	Stdout string `hcl:"stdout,optional"`
	Stderr string `hcl:"stderr,optional"`
}

// ExecConfig is the config of an exec task.
type ExecConfig struct {
	Command string   `hcl:"command"`
	Args    []string `hcl:"args,optional"`
	PIDMode string   `hcl:"pid_mode,optional"`
	IPCMode string   `hcl:"ipc_mode,optional"`
	CapAdd  []string `hcl:"cap_add,optional"`
	CapDrop []string `hcl:"cap_drop,optional"`
	WorkDir string   `hcl:"work_dir,optional"`
}

// DockerConfig is the config of a docker task.
type DockerConfig struct {
	Image            string        `hcl:"image"`
	Load             string        `hcl:"load,optional"`
	ForcePull        bool          `hcl:"force_pull,optional"`
	ImagePullTimeout time.Duration `hcl:"image_pull_timeout,optional"`
	Auth             *DockerAuth   `hcl:"auth,block"`
	AuthSoftFail     bool          `hcl:"auth_soft_fail,optional"`

	Entrypoint   []string          `hcl:"entrypoint,optional"`
	Command      string            `hcl:"command,optional"`
	Args         []string          `hcl:"args,optional"`
	WorkDir      string            `hcl:"work_dir,optional"`
	Init         bool              `hcl:"init,optional"`
	Interactive  bool              `hcl:"interactive,optional"`
	TTY          bool              `hcl:"tty,optional"`
	Runtime      string            `hcl:"runtime,optional"`
	Labels       map[string]string `hcl:"labels,block"`
	Logging      *DockerLogging    `hcl:"logging,block"`
	Healthchecks struct {
		Disable bool `hcl:"disable,optional"`
	} `hcl:"healthchecks,block"`

	NetworkMode      string         `hcl:"network_mode,optional"`
	Hostname         string         `hcl:"hostname,optional"`
	Ports            []string       `hcl:"ports,optional"`
	PortMap          map[string]int `hcl:"port_map,block"`
	DNSServers       []string       `hcl:"dns_servers,optional"`
	DNSSearchDomains []string       `hcl:"dns_search_domains,optional"`
	DNSOptions       []string       `hcl:"dns_options,optional"`
	ExtraHosts       []string       `hcl:"extra_hosts,optional"`
	NetworkAliases   []string       `hcl:"network_aliases,optional"`
	IPv4Address      string         `hcl:"ipv4_address,optional"`
	IPv6Address      string         `hcl:"ipv6_address,optional"`
	MACAddress       string         `hcl:"mac_address,optional"`
	AdvertiseIPv6    bool           `hcl:"advertise_ipv6_address,optional"`

	Volumes      []string `hcl:"volumes,optional"`
	VolumeDriver string   `hcl:"volume_driver,optional"`
	// OwnerDir is a folder of the node that the job's owner can reach. It is mounted at the same path.
	OwnerDir string `hcl:"owner_dir,optional"`
	// Mount and Mounts are two spellings of one list.
	Mount          []DockerMount     `hcl:"mount,block"`
	Mounts         []DockerMount     `hcl:"mounts,block"`
	Devices        []DockerDevice    `hcl:"devices,block"`
	ReadonlyRootfs bool              `hcl:"readonly_rootfs,optional"`
	StorageOpt     map[string]string `hcl:"storage_opt,block"`

	Privileged  bool              `hcl:"privileged,optional"`
	CapAdd      []string          `hcl:"cap_add,optional"`
	CapDrop     []string          `hcl:"cap_drop,optional"`
	GroupAdd    []string          `hcl:"group_add,optional"`
	SecurityOpt []string          `hcl:"security_opt,optional"`
	IPCMode     string            `hcl:"ipc_mode,optional"`
	PIDMode     string            `hcl:"pid_mode,optional"`
	UTSMode     string            `hcl:"uts_mode,optional"`
	UsernsMode  string            `hcl:"userns_mode,optional"`
	Sysctl      map[string]string `hcl:"sysctl,block"`

	ShmSize         int64             `hcl:"shm_size,optional"`          // bytes
	MemoryHardLimit int64             `hcl:"memory_hard_limit,optional"` // MB
	CPUHardLimit    bool              `hcl:"cpu_hard_limit,optional"`
	CPUCFSPeriod    int64             `hcl:"cpu_cfs_period,optional"` // microseconds
	CpusetCPUs      string            `hcl:"cpuset_cpus,optional"`
	PidsLimit       int64             `hcl:"pids_limit,optional"`
	Ulimit          map[string]string `hcl:"ulimit,block"` // "soft:hard", or one number for both
	OOMScoreAdj     int               `hcl:"oom_score_adj,optional"`

	Isolation               string `hcl:"isolation,optional" model:"unsupported"`
	CgroupNS                string `hcl:"cgroupns,optional" model:"unsupported"`
	ContainerExistsAttempts int    `hcl:"container_exists_attempts,optional" model:"unsupported"`
}

// DockerAuth logs in to a registry.
type DockerAuth struct {
	Username      string `hcl:"username,optional"`
	Password      string `hcl:"password,optional"`
	Email         string `hcl:"email,optional"` // no registry has read this since Docker 1.11
	ServerAddress string `hcl:"server_address,optional"`
}

// DockerLogging selects Docker's logging driver. Type and Driver are synonyms.
type DockerLogging struct {
	Type   string            `hcl:"type,optional"`
	Driver string            `hcl:"driver,optional"`
	Config map[string]string `hcl:"config,block"`
}

// DockerMount is a mount of type "volume" (if none is given), "bind" or "tmpfs".
type DockerMount struct {
	Type        string `hcl:"type,optional"`
	Target      string `hcl:"target"`
	Source      string `hcl:"source,optional"`
	ReadOnly    bool   `hcl:"readonly,optional"`
	BindOptions struct {
		Propagation string `hcl:"propagation,optional"`
	} `hcl:"bind_options,block"`
	VolumeOptions struct {
		NoCopy       bool              `hcl:"no_copy,optional"`
		Labels       map[string]string `hcl:"labels,block"`
		DriverConfig struct {
			Name    string            `hcl:"name,optional"`
			Options map[string]string `hcl:"options,block"`
		} `hcl:"driver_config,block"`
	} `hcl:"volume_options,block"`
	TmpfsOptions struct {
		Size int64  `hcl:"size,optional"`
		Mode uint32 `hcl:"mode,optional"`
	} `hcl:"tmpfs_options,block"`
}

// DockerDevice passes a device of the host into a container.
type DockerDevice struct {
	HostPath          string `hcl:"host_path"`
	ContainerPath     string `hcl:"container_path,optional"`
	CgroupPermissions string `hcl:"cgroup_permissions,optional"`
}
