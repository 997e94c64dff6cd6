// Package devices follows a node's device plugins: what they offer, how healthy it is,
// and what a task needs in order to reach the devices that it was given.
//
// Invariant: a plugin that fails keeps its devices listed, and they turn unhealthy only if it goes on failing.
package devices

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/device"
)

// A plugin that crashed is launched again by the next call. Its devices count as
// unhealthy, which moves their work, only if that does not help.
const toleratedFailures = 3

// Manager asks the device plugins on behalf of the node.
type Manager struct {
	plugins map[string]device.Plugin
	logger  hclog.Logger

	mu       sync.Mutex
	groups   map[string][]*model.DeviceGroup // by plugin
	failures map[string]int
}

// New returns a manager that knows no devices before its first Fingerprint.
func New(plugins map[string]device.Plugin, logger hclog.Logger) *Manager {
	return &Manager{plugins: plugins, logger: logger, groups: map[string][]*model.DeviceGroup{}, failures: map[string]int{}}
}

// Fingerprint lists all devices, in a stable order.
func (m *Manager) Fingerprint(ctx context.Context) (all []*model.DeviceGroup) {
	for _, name := range slices.Sorted(maps.Keys(m.plugins)) {
		groups, err := m.plugins[name].Fingerprint(ctx)
		all = append(all, m.record(name, groups, err)...)
	}
	return all
}

func (m *Manager) record(plugin string, groups []*model.DeviceGroup, err error) []*model.DeviceGroup {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		m.groups[plugin], m.failures[plugin] = groups, 0
		return groups
	}
	m.failures[plugin]++
	if m.failures[plugin] == 1 {
		m.logger.Warn("a device plugin failed to list its devices", "plugin", plugin, "error", err)
	}
	if m.failures[plugin] == toleratedFailures+1 {
		m.groups[plugin] = unhealthy(m.groups[plugin], fmt.Sprintf("plugin %s does not answer: %v", plugin, err))
	}
	return m.groups[plugin]
}

func unhealthy(groups []*model.DeviceGroup, why string) (marked []*model.DeviceGroup) {
	for _, group := range groups {
		changed := *group
		changed.Instances = nil
		for _, d := range group.Instances {
			changed.Instances = append(changed.Instances, &model.Device{ID: d.ID, Locality: d.Locality, HealthDescription: why})
		}
		marked = append(marked, &changed)
	}
	return marked
}

// Reserve asks each plugin once for all of a task's devices that are its own, since
// two answers would set the same variables.
func (m *Manager) Reserve(ctx context.Context, held []*model.AllocatedDevices) (*device.Reservation, error) {
	ids := map[string][]string{}
	for _, h := range held {
		plugin, found := m.pluginOf(h)
		if !found {
			return nil, fmt.Errorf("no plugin offers the device %s/%s/%s any more", h.Vendor, h.Type, h.Name)
		}
		ids[plugin] = append(ids[plugin], h.DeviceIDs...)
	}
	all := &device.Reservation{Env: map[string]string{}, IsolatedEnv: map[string]string{}}
	for _, plugin := range slices.Sorted(maps.Keys(ids)) {
		one, err := m.plugins[plugin].Reserve(ctx, ids[plugin])
		if err != nil {
			return nil, fmt.Errorf("reserving devices of plugin %s: %w", plugin, err)
		}
		maps.Copy(all.Env, one.Env)
		maps.Copy(all.IsolatedEnv, one.IsolatedEnv)
		all.Mounts = append(all.Mounts, one.Mounts...)
		all.Devices = append(all.Devices, one.Devices...)
	}
	return all, nil
}

func (m *Manager) pluginOf(held *model.AllocatedDevices) (string, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	owners := map[*model.DeviceGroup]string{}
	for plugin, groups := range m.groups {
		for _, group := range groups {
			owners[group] = plugin
		}
	}
	plugin, found := owners[held.GroupAmong(slices.Collect(maps.Keys(owners)))]
	return plugin, found
}

// Stats measures all devices. Those of a plugin that fails are left out.
func (m *Manager) Stats(ctx context.Context) (all []*model.DeviceGroupStats) {
	for _, name := range slices.Sorted(maps.Keys(m.plugins)) {
		stats, err := m.plugins[name].Stats(ctx)
		if err != nil && ctx.Err() == nil {
			m.logger.Warn("a device plugin failed to measure its devices", "plugin", name, "error", err)
		}
		all = append(all, stats...)
	}
	return all
}

// Held picks the measurements of the devices that a task holds.
func Held(stats []*model.DeviceGroupStats, held []*model.AllocatedDevices) (picked []*model.DeviceGroupStats) {
	for _, h := range held {
		for _, group := range stats {
			if group.Vendor == h.Vendor && group.Type == h.Type && group.Name == h.Name {
				own := *group
				own.InstanceStats = maps.Clone(group.InstanceStats)
				maps.DeleteFunc(own.InstanceStats, func(id string, _ *model.DeviceStats) bool { return !slices.Contains(h.DeviceIDs, id) })
				picked = append(picked, &own)
			}
		}
	}
	return picked
}
