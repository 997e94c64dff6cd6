//go:build linux && cgo

package main

import (
	"context"
	"slices"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/caravan-scheduler/nomad/api/model"
)

func (p *plugin) Stats(context.Context) (groups []*model.DeviceGroupStats, _ error) {
	for _, g := range p.inventory() {
		i := slices.IndexFunc(groups, func(group *model.DeviceGroupStats) bool { return group.Name == g.model })
		if i < 0 {
			group := &model.DeviceGroupStats{Vendor: vendor, Type: deviceType, Name: g.model, InstanceStats: map[string]*model.DeviceStats{}}
			i, groups = len(groups), append(groups, group)
		}
		groups[i].InstanceStats[g.id] = g.measure()
	}
	return groups, nil
}

// measure leaves out what the GPU will not tell. A MIG instance tells only its memory.
func (g *gpu) measure() *model.DeviceStats {
	values := map[string]*model.StatValue{}
	add := func(name, description, unit string, value uint64, result nvml.Return) *model.StatValue {
		stat := &model.StatValue{IntNumeratorVal: new(int64(value)), Unit: unit, Desc: description}
		if result == nvml.SUCCESS {
			values[name] = stat
		}
		return stat
	}
	memory, result := g.handle.GetMemoryInfo()
	add("Memory state", "Memory in use, of the total", "MiB", memory.Used>>20, result).IntDenominatorVal = new(int64(memory.Total >> 20))
	if g.instance == wholeCard {
		busy, result := g.handle.GetUtilizationRates()
		add("GPU utilization", "Share of the time that a kernel ran", "%", uint64(busy.Gpu), result)
		add("Memory utilization", "Share of the time that memory was read or written", "%", uint64(busy.Memory), result)
		degrees, result := g.handle.GetTemperature(nvml.TEMPERATURE_GPU)
		add("Temperature", "Temperature of the chip", "C", uint64(degrees), result)
		milliwatts, result := g.handle.GetPowerUsage()
		power := add("Power usage", "Power drawn, of the limit", "W", uint64(milliwatts/1000), result)
		if limit := g.attributes["power"]; limit != nil {
			power.IntDenominatorVal = limit.Int
		}
		count, result := g.handle.GetTotalEccErrors(nvml.MEMORY_ERROR_TYPE_UNCORRECTED, nvml.VOLATILE_ECC)
		add("ECC errors", "Uncorrected memory errors since the driver loaded", "#", count, result)
	}
	return &model.DeviceStats{Summary: values["Memory state"], Stats: &model.StatObject{Attributes: values}, Timestamp: time.Now()}
}
