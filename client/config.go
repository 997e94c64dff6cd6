package client

import (
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/artifact"
	"github.com/caravan-scheduler/nomad/client/template"
	"github.com/caravan-scheduler/nomad/internal/outside/autojoin"
)

// Config is the client block of an agent's configuration. A zero value means the default.
type Config struct {
	Enabled bool `hcl:"enabled,optional"`
	// StateDir and AllocDir default to "client" and "alloc" in the data folder.
	StateDir string `hcl:"state_dir,optional"`
	AllocDir string `hcl:"alloc_dir,optional"`

	// Servers and ServerJoin say where to find servers. The agent's transport uses them.
	Servers    autojoin.List `hcl:"servers,optional"`
	ServerJoin *ServerJoin   `hcl:"server_join,block"`

	NodeClass string            `hcl:"node_class,optional"`
	NodePool  string            `hcl:"node_pool,optional"`
	Meta      map[string]string `hcl:"meta,block"`
	Taints    []model.Taint     `hcl:"taint,block"`
	Options   map[string]string `hcl:"options,block"`
	// Cloud names the one whose metadata service is asked for the node's platform attributes.
	Cloud string `hcl:"cloud,optional"`

	CPUTotalCompute int       `hcl:"cpu_total_compute,optional"` // MHz
	CPUTotalCores   int       `hcl:"cpu_total_cores,optional"`
	MemoryTotalMB   int       `hcl:"memory_total_mb,optional"`
	DiskTotalMB     int       `hcl:"disk_total_mb,optional"`
	DiskFreeMB      int       `hcl:"disk_free_mb,optional"`
	ReservableCores string    `hcl:"reservable_cores,optional"`
	Reserved        *Reserved `hcl:"reserved,block"`

	NetworkInterface    string               `hcl:"network_interface,optional"`
	NetworkSpeed        int                  `hcl:"network_speed,optional"` // Mbit/s
	MinDynamicPort      int                  `hcl:"min_dynamic_port,optional"`
	MaxDynamicPort      int                  `hcl:"max_dynamic_port,optional"`
	HostNetworks        []*model.HostNetwork `hcl:"host_network,block"`
	CNIPath             string               `hcl:"cni_path,optional"`
	CNIConfigDir        string               `hcl:"cni_config_dir,optional"`
	BridgeNetworkName   string               `hcl:"bridge_network_name,optional"`
	BridgeNetworkSubnet string               `hcl:"bridge_network_subnet,optional"`
	BridgeHairpinMode   bool                 `hcl:"bridge_network_hairpin_mode,optional"`

	HostVolumes         []*model.HostVolume `hcl:"host_volume,block"`
	ChrootEnv           map[string]string   `hcl:"chroot_env,block"`
	CgroupParent        string              `hcl:"cgroup_parent,optional"`
	MaxKillTimeout      time.Duration       `hcl:"max_kill_timeout,optional"`
	MaxPoststopDuration time.Duration       `hcl:"max_poststop_duration,optional"`
	DisableRemoteExec   bool                `hcl:"disable_remote_exec,optional"`
	Artifact            *artifact.Fetcher   `hcl:"artifact,block"`
	Template            *template.Policy    `hcl:"template,block"`

	GCInterval            time.Duration `hcl:"gc_interval,optional"`
	GCDiskUsageThreshold  float64       `hcl:"gc_disk_usage_threshold,optional"`  // percent
	GCInodeUsageThreshold float64       `hcl:"gc_inode_usage_threshold,optional"` // percent
	GCMaxAllocs           int           `hcl:"gc_max_allocs,optional"`

	// LogRetention and LogRetentionMB bound the logs that outlive their allocations' folders.
	LogRetention   time.Duration `hcl:"log_retention,optional"`
	LogRetentionMB int           `hcl:"log_retention_mb,optional"`
	// GPUSampleInterval is how often it is measured how busy the GPUs are that allocations hold.
	GPUSampleInterval time.Duration `hcl:"gpu_sample_interval,optional"`
	// MinFreeDiskMB is the room below which the node counts its disk as full.
	MinFreeDiskMB int `hcl:"min_free_disk_mb,optional"`
}

// ServerJoin lists servers to try until one answers.
type ServerJoin struct {
	RetryJoin autojoin.List `hcl:"retry_join,optional"`
}

// Reserved is what the node keeps back from tasks.
type Reserved struct {
	CPU           int    `hcl:"cpu,optional"` // MHz
	Cores         string `hcl:"cores,optional"`
	MemoryMB      int    `hcl:"memory,optional"`
	DiskMB        int    `hcl:"disk,optional"`
	ReservedPorts string `hcl:"reserved_ports,optional"`
}
