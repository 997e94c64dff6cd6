package agent

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"

	"github.com/shirou/gopsutil/v4/disk"
	"github.com/shirou/gopsutil/v4/host"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/machine/hostenv"
	"github.com/caravan-scheduler/nomad/internal/wire/httpapi"
)

// describeHost tells what it can of the machine: a part that cannot be read is left empty.
func (a *agent) describeHost(w http.ResponseWriter, r *httpapi.Request) error {
	if !a.cfg.EnableDebug && !a.cfg.ACL.Enabled {
		return httpapi.Errorf(http.StatusForbidden, "Permission denied: describing the host needs enable_debug, or ACLs")
	}
	text := func(path string) string {
		data, _ := os.ReadFile(path)
		return string(data)
	}
	data := model.HostData{
		ResolvConf: text("/etc/resolv.conf"), Hosts: text("/etc/hosts"), Disk: map[string]model.DiskUsage{},
		Environment: hostenv.Shown(a.cfg.Client.DeniedEnv()...),
	}
	if info, _ := host.InfoWithContext(r.Context()); info != nil {
		data.Hostname = info.Hostname
		data.OS = strings.Join([]string{info.OS, info.KernelVersion, info.KernelArch, info.Platform, info.PlatformVersion}, " ")
	}
	interfaces, _ := net.Interfaces()
	for _, device := range interfaces {
		addrs, _ := device.Addrs()
		for _, addr := range addrs {
			data.Network = append(data.Network, map[string]string{
				"name": device.Name, "address": addr.String(), "flags": device.Flags.String(), "mtu": fmt.Sprint(device.MTU),
			})
		}
	}
	partitions, _ := disk.PartitionsWithContext(r.Context(), false)
	for _, p := range append(partitions, disk.PartitionStat{Mountpoint: a.cfg.DataDir}) {
		if usage, err := disk.UsageWithContext(r.Context(), p.Mountpoint); err == nil {
			data.Disk[p.Mountpoint] = model.DiskUsage{DiskMB: usage.Total >> 20, UsedMB: usage.Used >> 20}
		}
	}
	// Nomad's manual and client have the data under HostData, and an agent of Nomad that is asked about itself has it bare.
	return r.Reply(w, http.StatusOK, struct {
		AgentID string
		Wrapped model.HostData `json:"HostData"`
		model.HostData
	}{cmp.Or(r.Param("node_id"), a.cfg.NodeName), data, data})
}
