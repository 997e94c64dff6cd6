//go:build linux && cgo

// Command nvidia is the device plugin for NVIDIA GPUs. Build it into the agent's plugin_dir
// as nomad-device-nvidia. It is a binary of its own because it loads the driver's library at
// run time, which a static binary cannot, and so that a fault there cannot end the agent.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins"
	"github.com/caravan-scheduler/nomad/plugins/device"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const vendor, deviceType = "nvidia", "gpu"

// controlNodes are needed beside any GPU. Those that a machine lacks are left out.
var controlNodes = []string{"/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"}

func main() {
	log := hclog.New(&hclog.LoggerOptions{JSONFormat: true}) // the agent relays this form
	plugins.ServeDevice(func(setup plugins.Setup) (device.Plugin, error) {
		return open(context.Background(), nvml.New(), "/", setup, log)
	})
}

type config struct {
	Enabled           bool     `json:"enabled"`
	IgnoredGPUIDs     []string `json:"ignored_gpu_ids"`
	FingerprintPeriod string   `json:"fingerprint_period"`
	IgnoredXIDs       []uint64 `json:"ignored_xids"`
	Shares            int      `json:"shares"`
	SharedGPUIDs      []string `json:"shared_gpu_ids"`
}

// plugin is the machine's GPUs as last scanned.
type plugin struct {
	config
	lib nvml.Interface
	// root is where /dev and /proc are.
	root   string
	log    hclog.Logger
	period time.Duration
	faults *faults
	// watch starts the watch for XID errors, once there is a library to ask.
	watch func(nvml.EventSet)

	mu      sync.Mutex
	loaded  bool
	events  nvml.EventSet
	scanned time.Time
	// cards holds what each physical GPU offers, by its index.
	cards map[int][]*gpu
}

// open returns the plugin. Its watch for errors lasts as long as ctx.
func open(ctx context.Context, lib nvml.Interface, root string, setup plugins.Setup, log hclog.Logger) (device.Plugin, error) {
	p := &plugin{lib: lib, root: root, log: log, cards: map[int][]*gpu{}}
	p.config = config{Enabled: true, FingerprintPeriod: "1m", IgnoredXIDs: slices.Clone(applicationXIDs)}
	err := plugins.Decode(setup.Config, &p.config)
	if err != nil {
		return nil, err
	}
	if p.period, err = time.ParseDuration(p.FingerprintPeriod); err != nil {
		return nil, fmt.Errorf("fingerprint_period: %w", err)
	}
	if p.faults, err = openFaults(setup.StateDir, root); err != nil {
		return nil, err
	}
	p.watch = func(events nvml.EventSet) { go p.watchXIDs(ctx, events) }
	return device.WithShares(p, p.Shares, p.SharedGPUIDs)
}

// inventory returns the GPUs in the order of their indexes, scanning if it is time to.
func (p *plugin) inventory() []*gpu {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Enabled && (p.scanned.IsZero() || time.Since(p.scanned) >= p.period) {
		p.scan()
		p.scanned = time.Now()
	}
	var all []*gpu
	for _, index := range slices.Sorted(maps.Keys(p.cards)) {
		all = append(all, p.cards[index]...)
	}
	return all
}

func (p *plugin) Fingerprint(context.Context) (groups []*model.DeviceGroup, _ error) {
	for _, g := range p.inventory() {
		i := slices.IndexFunc(groups, func(group *model.DeviceGroup) bool { return group.Name == g.model })
		if i < 0 {
			i, groups = len(groups), append(groups, &model.DeviceGroup{Vendor: vendor, Type: deviceType, Name: g.model, Attributes: g.attributes})
		}
		fault := p.faults.of(g)
		groups[i].Instances = append(groups[i].Instances, &model.Device{
			ID: g.id, Healthy: fault == "", HealthDescription: fault, Locality: &model.DeviceLocality{PciBusID: g.busID},
		})
	}
	return groups, nil
}

func (p *plugin) Reserve(_ context.Context, ids []string) (*device.Reservation, error) {
	all := p.inventory()
	var nodes []string
	for _, id := range ids {
		i := slices.IndexFunc(all, func(g *gpu) bool { return g.id == id })
		if i < 0 {
			return nil, fmt.Errorf("this node has no GPU %s", id)
		}
		nodes = append(nodes, all[i].nodes...)
	}
	for _, node := range controlNodes {
		if _, err := os.Stat(filepath.Join(p.root, node)); err == nil {
			nodes = append(nodes, node)
		}
	}
	// UUIDs mean the same inside and outside a container, which indexes do not. The second
	// variable confines a task whose driver isolates nothing.
	list := strings.Join(ids, ",")
	reservation := &device.Reservation{Env: map[string]string{"NVIDIA_VISIBLE_DEVICES": list, "CUDA_VISIBLE_DEVICES": list}}
	slices.Sort(nodes)
	for _, node := range slices.Compact(nodes) {
		reservation.Devices = append(reservation.Devices, driver.Device{HostPath: filepath.Join(p.root, node), TaskPath: node, Permissions: "rw"})
	}
	return reservation, nil
}
