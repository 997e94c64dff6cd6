package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"reflect"
	"strconv"
	"sync"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/connect"
	"github.com/caravan-scheduler/nomad/client/fingerprint"
	"github.com/caravan-scheduler/nomad/internal/pace"
	"github.com/caravan-scheduler/nomad/internal/version"
)

const (
	driversEvery = 10 * time.Second
	devicesEvery = 2 * time.Second
	// probeTimeout keeps a daemon or plugin that hangs from holding up the others.
	probeTimeout = 10 * time.Second
)

// describeMachine builds the node from its configuration and its fingerprints.
func (c *Client) describeMachine(ctx context.Context) (*model.Node, error) {
	cfg := &c.cfg
	node := &model.Node{
		ID: c.record.ID, SecretID: c.record.Secret, Datacenter: c.agent.Datacenter, NodeClass: cfg.NodeClass,
		NodePool: cmp.Or(cfg.NodePool, model.DefaultNodePool), HTTPAddr: c.agent.HTTPAddr, TLSEnabled: c.agent.TLSEnabled,
		Attributes: map[string]string{
			"nomad.version": version.Nomad, "caravan.version": version.Number,
			"nomad.advertise.address": c.agent.HTTPAddr, "nomad.service_discovery": "true",
		},
		HostVolumes: map[string]*model.HostVolume{}, HostNetworks: map[string]*model.HostNetwork{},
		MaxKillTimeout: cfg.MaxKillTimeout,
	}
	err := fingerprint.Run(ctx, fingerprint.Config{
		CPUTotalCompute: cfg.CPUTotalCompute, CPUTotalCores: cfg.CPUTotalCores, MemoryTotalMB: cfg.MemoryTotalMB, DiskTotalMB: cfg.DiskTotalMB, DiskFreeMB: cfg.DiskFreeMB,
		AllocDir: cfg.AllocDir, Interface: cfg.NetworkInterface, NetworkSpeed: cfg.NetworkSpeed, HostNetworks: cfg.HostNetworks,
		Skip: cfg.list("fingerprint.denylist", ""), Logger: c.logger,
	}, node)
	if err != nil {
		return nil, err
	}
	node.Name = cmp.Or(c.agent.Name, node.Attributes["unique.hostname"], node.ID)
	for _, taint := range cfg.Taints {
		taint.Effect = cmp.Or(taint.Effect, model.NoSchedule)
		node.Taints = append(node.Taints, taint)
	}
	for _, volume := range cfg.HostVolumes {
		if _, err := os.Stat(volume.Path); err != nil {
			return nil, fmt.Errorf("host_volume %q: %w", volume.Name, err)
		}
		node.HostVolumes[volume.Name] = volume
	}
	for _, network := range cfg.HostNetworks {
		node.HostNetworks[network.Name] = network
	}

	has := &node.NodeResources
	has.MinDynamicPort, has.MaxDynamicPort = cfg.MinDynamicPort, cfg.MaxDynamicPort
	for _, mode := range c.host.Networks.Modes() {
		has.Networks = append(has.Networks, &model.Network{Mode: mode})
		has.NodeNetworks = append(has.NodeNetworks, &model.NodeNetwork{Mode: mode})
	}
	if cfg.ReservableCores != "" {
		has.CPU.ReservableCores, _ = parseCores(cfg.ReservableCores) // Validate has seen it
	}
	node.Attributes["cpu.reservablecores"] = strconv.Itoa(len(has.CPU.ReservableCores))

	reserved, kept := model.Value(cfg.Reserved), &node.ReservedResources
	kept.CPU.ReservableCores, _ = parseCores(reserved.Cores)
	kept.CPU.Shares = cmp.Or(reserved.CPU, len(kept.CPU.ReservableCores)*has.CPU.Shares/has.CPU.TotalCores)
	kept.Memory.MemoryMB, kept.Disk.DiskMB = reserved.MemoryMB, reserved.DiskMB
	kept.Networks.ReservedHostPorts = reserved.ReservedPorts
	return node, nil
}

// changeNode makes a change under the lock, and has the node registered if it now differs.
func (c *Client) changeNode(change func()) {
	c.nodeMu.Lock()
	defer c.nodeMu.Unlock()
	change()

	node := *c.machine
	node.Attributes, node.Drivers, node.Meta = maps.Clone(node.Attributes), maps.Clone(c.drivers), map[string]string{}
	node.NodeResources.Devices = c.devices
	node.ReportedHealth = c.diskHealth
	node.CSIControllerPlugins, node.CSINodePlugins = c.host.CSI.Plugins(model.CSIController), c.host.CSI.Plugins(model.CSINode)
	for name, info := range c.drivers {
		if info.Detected {
			node.Attributes["driver."+name] = "1"
			maps.Copy(node.Attributes, info.Attributes)
		}
	}
	for name := range c.integrations {
		maps.Copy(node.Attributes, c.record.Integrations[name])
	}
	if c.host.Connect != nil {
		maps.Copy(node.Meta, connect.DefaultMeta)
	}
	maps.Copy(node.Meta, c.cfg.Meta)
	for key, value := range c.record.Meta {
		if value == nil {
			delete(node.Meta, key)
		} else {
			node.Meta[key] = *value
		}
	}
	if !reflect.DeepEqual(&node, c.node.Load()) {
		c.node.Store(&node)
		pace.Wake(c.nodeChanged)
	}
}

func (c *Client) watchDrivers(ctx context.Context) {
	for pace.Sleep(ctx, driversEvery) {
		c.fingerprintDrivers(ctx)
	}
}

func (c *Client) fingerprintDrivers(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var probes sync.WaitGroup
	for name, driver := range c.plugins.Drivers {
		probes.Go(func() {
			info := driver.Fingerprint(limited)
			if ctx.Err() != nil {
				return
			}
			c.changeNode(func() {
				old := c.drivers[name]
				info.UpdateTime = model.Value(old).UpdateTime
				if reflect.DeepEqual(&info, old) {
					return
				}
				if model.Value(old).Healthy && !info.Healthy {
					c.logger.Warn("a driver has become unhealthy", "driver", name, "reason", info.HealthDescription)
				}
				info.UpdateTime = time.Now()
				c.drivers[name] = &info
			})
		})
	}
	probes.Wait()
}

func (c *Client) watchDevices(ctx context.Context) {
	for len(c.plugins.Devices) > 0 && pace.Sleep(ctx, devicesEvery) {
		c.fingerprintDevices(ctx)
	}
}

func (c *Client) fingerprintDevices(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if groups := c.host.Devices.Fingerprint(limited); ctx.Err() == nil {
		c.changeNode(func() { c.devices = groups })
	}
}

// meta returns the node's metadata and its layers.
func (c *Client) meta() *model.NodeMetaResponse {
	c.nodeMu.Lock()
	defer c.nodeMu.Unlock()
	return &model.NodeMetaResponse{Meta: c.Node().Meta, Dynamic: c.record.Meta, Static: c.cfg.Meta}
}

// setMeta changes the dynamic metadata, which outlives a restart.
func (c *Client) setMeta(changes map[string]*string) (err error) {
	c.changeNode(func() {
		record := c.record
		record.Meta = map[string]*string{}
		maps.Copy(record.Meta, c.record.Meta)
		maps.Copy(record.Meta, changes)
		for key, value := range changes {
			if _, configured := c.cfg.Meta[key]; value == nil && !configured {
				delete(record.Meta, key)
			}
		}
		if err = c.host.Store.PutNode(record); err == nil {
			c.record = record
		}
	})
	return err
}
