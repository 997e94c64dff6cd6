package client

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/outside/cloud"
	"github.com/caravan-scheduler/nomad/jobspec"
)

const (
	defaultMinPort = 20000
	defaultMaxPort = 32000
)

func (cfg *Config) setDefaults(agent Agent) (err error) {
	for dir, name := range map[*string]string{&cfg.StateDir: "client", &cfg.AllocDir: "alloc"} {
		if *dir, err = filepath.Abs(cmp.Or(*dir, filepath.Join(agent.DataDir, name))); err != nil {
			return err
		}
	}
	cfg.MinDynamicPort = cmp.Or(cfg.MinDynamicPort, defaultMinPort)
	cfg.MaxDynamicPort = cmp.Or(cfg.MaxDynamicPort, defaultMaxPort)
	cfg.MaxPoststopDuration = cmp.Or(cfg.MaxPoststopDuration, 30*time.Minute)
	cfg.CNIPath = cmp.Or(cfg.CNIPath, os.Getenv("CNI_PATH"), "/opt/cni/bin:/usr/lib/cni")
	cfg.CNIConfigDir = cmp.Or(cfg.CNIConfigDir, "/opt/cni/config")
	cfg.BridgeNetworkName = cmp.Or(cfg.BridgeNetworkName, "nomad")
	cfg.BridgeNetworkSubnet = cmp.Or(cfg.BridgeNetworkSubnet, "172.26.64.0/20")

	disk, inodes := 80.0, 70.0
	if agent.Dev {
		disk, inodes = 99, 99 // a laptop's disk is often fuller, and files should stay
	}
	cfg.GPUSampleInterval = cmp.Or(cfg.GPUSampleInterval, 30*time.Second)
	cfg.GCInterval = cmp.Or(cfg.GCInterval, time.Minute)
	cfg.LogRetention = cmp.Or(cfg.LogRetention, 30*24*time.Hour)
	cfg.LogRetentionMB = cmp.Or(cfg.LogRetentionMB, 4096)
	cfg.GCMaxAllocs = cmp.Or(cfg.GCMaxAllocs, 50)
	cfg.GCDiskUsageThreshold = cmp.Or(cfg.GCDiskUsageThreshold, disk)
	cfg.GCInodeUsageThreshold = cmp.Or(cfg.GCInodeUsageThreshold, inodes)
	return nil
}

// list reads an option that is a list with commas, under its present name or its older one.
func (cfg *Config) list(name, otherwise string) []string {
	text, set := cfg.Options[name]
	if !set {
		text, set = cfg.Options[strings.Replace(name, "denylist", "blacklist", 1)]
	}
	if !set {
		text = otherwise
	}
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

// DeniedEnv returns the variables that the operator keeps from tasks and from diagnostics.
func (cfg *Config) DeniedEnv() []string { return cfg.list("env.denylist", "") }

// Validate finds the mistakes that show without looking at the machine, but for negative
// numbers, which the agent refuses in every block.
func (cfg *Config) Validate() error {
	var mistakes []error
	check := func(setting string, err error) {
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("client: %s: %w", setting, err))
		}
	}
	require := func(holds bool, setting, format string, args ...any) {
		if !holds {
			check(setting, fmt.Errorf(format, args...))
		}
	}

	reserved := model.Value(cfg.Reserved)
	low, high := cmp.Or(cfg.MinDynamicPort, defaultMinPort), cmp.Or(cfg.MaxDynamicPort, defaultMaxPort)
	require(0 < low && low <= high && high <= math.MaxUint16, "min_dynamic_port and max_dynamic_port", "%d to %d is not a range of ports", low, high)
	const maxMB = math.MaxInt32 // 2 PiB, whose bytes fit an int64
	require(cfg.LogRetentionMB <= maxMB, "log_retention_mb", "must be at most %d", maxMB)
	require(cfg.MinFreeDiskMB <= maxMB, "min_free_disk_mb", "must be at most %d", maxMB)
	require(cfg.NodePool != model.AllNodePools, "node_pool", "%q stands for every pool, so no node can join it", cfg.NodePool)

	_, err := jobspec.ParsePortRanges(reserved.ReservedPorts)
	check("reserved.reserved_ports", err)
	_, err = parseCores(reserved.Cores)
	check("reserved.cores", err)
	_, err = parseCores(cfg.ReservableCores)
	check("reservable_cores", err)
	check("cloud", cloud.CheckName(cfg.Cloud))
	require(cfg.Cloud == "" || !slices.Contains(cfg.list("fingerprint.denylist", ""), "env_"+cfg.Cloud),
		"cloud", "the option fingerprint.denylist forbids env_%s; remove one of the two", cfg.Cloud)
	check("bridge_network_subnet", checkCIDR(cfg.BridgeNetworkSubnet))
	for _, network := range cfg.HostNetworks {
		setting := fmt.Sprintf("host_network %q", network.Name)
		require(network.CIDR != "" || network.Interface != "", setting, "needs a cidr or an interface")
		check(setting, checkCIDR(network.CIDR))
		_, err = jobspec.ParsePortRanges(network.ReservedPorts)
		check(setting, err)
	}
	for _, volume := range cfg.HostVolumes {
		require(filepath.IsAbs(volume.Path), fmt.Sprintf("host_volume %q", volume.Name), "the path %q must be absolute", volume.Path)
	}
	for _, taint := range cfg.Taints {
		known := slices.Contains([]model.TaintEffect{"", model.PreferNoSchedule, model.NoSchedule, model.NoExecute}, taint.Effect)
		require(known, fmt.Sprintf("taint %q", taint.Key), "the effect %q is not PreferNoSchedule, NoSchedule or NoExecute", taint.Effect)
	}
	return errors.Join(mistakes...)
}

func checkCIDR(cidr string) (err error) {
	if cidr != "" {
		_, err = netip.ParsePrefix(cidr)
	}
	return err
}

// parseCores reads a list such as "0-3,8".
func parseCores(list string) (cores []uint16, _ error) {
	for _, span := range strings.FieldsFunc(strings.ReplaceAll(list, " ", ""), func(r rune) bool { return r == ',' }) {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		from, fromErr := strconv.ParseUint(first, 10, 16)
		to, toErr := strconv.ParseUint(last, 10, 16)
		if fromErr != nil || toErr != nil || from > to {
			return nil, fmt.Errorf("%q is not a core or a range of cores", span)
		}
		for core := from; core <= to; core++ {
			cores = append(cores, uint16(core))
		}
	}
	slices.Sort(cores)
	return slices.Compact(cores), nil
}
