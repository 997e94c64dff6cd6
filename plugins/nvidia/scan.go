//go:build linux && cgo

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/caravan-scheduler/nomad/api/model"
)

// gpu is what a task can be given: a whole card, or a MIG instance of one. It is immutable.
type gpu struct {
	id, model, busID string
	attributes       map[string]*model.Attribute
	// nodes are its files in /dev.
	nodes              []string
	handle, cardHandle nvml.Device
	// card is the ID of the physical GPU, and instance the MIG GPU instance, or wholeCard.
	card     string
	instance uint32
	// unreachable says why the latest scan did not find it.
	unreachable string
}

// wholeCard is NVML's instance ID for "not an instance".
const wholeCard = ^uint32(0)

// check turns NVML's result into an error.
func check(what string, result nvml.Return) error {
	if result == nvml.SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %w", what, result)
}

// scan renews p.cards. A card that stops answering stays listed, as unhealthy, so that the
// work on it is moved.
func (p *plugin) scan() {
	if !p.loaded && !p.load() {
		return
	}
	count, result := p.lib.DeviceGetCount()
	for index := range p.cards {
		count = max(count, index+1)
	}
	if result != nvml.SUCCESS {
		p.log.Error("cannot count the GPUs", "error", result)
	}
	for index := range count {
		found, err := p.scanCard(index)
		if err != nil {
			p.log.Warn("cannot read a GPU", "index", index, "error", err)
			found = nil
			for _, known := range p.cards[index] {
				stale := *known
				stale.unreachable = err.Error()
				found = append(found, &stale)
			}
		}
		p.cards[index] = found
	}
}

// load reports whether the machine has a working driver. One may be installed later.
func (p *plugin) load() bool {
	if result := p.lib.Init(); result != nvml.SUCCESS {
		if p.scanned.IsZero() {
			p.log.Info("no NVIDIA driver, so no GPUs", "reason", result)
		}
		return false
	}
	if events, result := p.lib.EventSetCreate(); result == nvml.SUCCESS {
		p.events = events
		p.watch(events)
	} else {
		p.log.Warn("cannot watch for XID errors", "error", result)
	}
	p.loaded = true
	return true
}

func (p *plugin) scanCard(index int) ([]*gpu, error) {
	handle, result := p.lib.DeviceGetHandleByIndex(index)
	if err := check("opening it", result); err != nil {
		return nil, err
	}
	card, err := p.describe(handle, handle)
	if err != nil || slices.Contains(p.IgnoredGPUIDs, card.id) {
		return nil, err
	}
	minor, result := handle.GetMinorNumber()
	if err := check("finding its device file", result); err != nil {
		return nil, err
	}
	card.card, card.instance, card.nodes = card.id, wholeCard, []string{fmt.Sprintf("/dev/nvidia%d", minor)}
	if p.events != nil && len(p.cards[index]) == 0 {
		if result := handle.RegisterEvents(nvml.EventTypeXidCriticalError, p.events); result != nvml.SUCCESS {
			p.log.Warn("cannot watch a GPU for XID errors", "gpu", card.id, "error", result)
		}
	}
	if mode, _, result := handle.GetMigMode(); result != nvml.SUCCESS || mode != nvml.DEVICE_MIG_ENABLE {
		return []*gpu{card}, nil
	}
	return p.scanInstances(card, minor)
}

// scanInstances lists a card in MIG mode, which cannot be used whole.
func (p *plugin) scanInstances(card *gpu, minor int) (found []*gpu, _ error) {
	slots, result := card.handle.GetMaxMigDeviceCount()
	if err := check("counting its MIG instances", result); err != nil {
		return nil, err
	}
	for slot := range slots {
		handle, result := card.handle.GetMigDeviceHandleByIndex(slot)
		if result == nvml.ERROR_NOT_FOUND {
			continue
		} else if err := check("opening a MIG instance", result); err != nil {
			return nil, err
		}
		g, err := p.describe(handle, card.handle)
		if err != nil {
			return nil, err
		}
		instance, result := handle.GetGpuInstanceId()
		compute, computeResult := handle.GetComputeInstanceId()
		if err := check("identifying a MIG instance", max(result, computeResult)); err != nil {
			return nil, err
		}
		g.card, g.instance, g.nodes = card.id, uint32(instance), slices.Clone(card.nodes)
		// The right to use an instance is the right to open two more files.
		dir := fmt.Sprintf("proc/driver/nvidia/capabilities/gpu%d/mig/gi%d", minor, instance)
		for _, access := range []string{dir + "/access", fmt.Sprintf("%s/ci%d/access", dir, compute)} {
			node, err := capabilityNode(filepath.Join(p.root, access))
			if err != nil {
				return nil, err
			}
			g.nodes = append(g.nodes, node)
		}
		if !slices.Contains(p.IgnoredGPUIDs, g.id) {
			found = append(found, g)
		}
	}
	return found, nil
}

func capabilityNode(path string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if minor, found := strings.CutPrefix(line, "DeviceFileMinor:"); found {
			return "/dev/nvidia-caps/nvidia-cap" + strings.TrimSpace(minor), nil
		}
	}
	return "", fmt.Errorf("%s names no device file", path)
}

// describe reads a card or an instance of it. An attribute that it will not tell is left out.
func (p *plugin) describe(handle, card nvml.Device) (*gpu, error) {
	id, result := handle.GetUUID()
	name, nameResult := handle.GetName()
	if err := check("identifying it", max(result, nameResult)); err != nil {
		return nil, err
	}
	g := &gpu{id: id, model: name, handle: handle, cardHandle: card, attributes: map[string]*model.Attribute{}}
	number := func(name string, value uint64, unit string, result nvml.Return) {
		if result == nvml.SUCCESS {
			g.attributes[name] = &model.Attribute{Int: new(int64(value)), Unit: unit}
		}
	}
	memory, result := handle.GetMemoryInfo()
	number("memory", memory.Total>>20, "MiB", result)
	milliwatts, result := card.GetPowerManagementLimit()
	number("power", uint64(milliwatts/1000), "W", result)
	clock, result := card.GetMaxClockInfo(nvml.CLOCK_GRAPHICS)
	number("cores_clock", uint64(clock), "MHz", result)
	clock, result = card.GetMaxClockInfo(nvml.CLOCK_MEM)
	number("memory_clock", uint64(clock), "MHz", result)
	if version, result := p.lib.SystemGetDriverVersion(); result == nvml.SUCCESS {
		g.attributes["driver_version"] = &model.Attribute{String: &version}
	}
	if major, minor, result := card.GetCudaComputeCapability(); result == nvml.SUCCESS {
		g.attributes["compute_capability"] = &model.Attribute{String: new(fmt.Sprintf("%d.%d", major, minor))}
	}
	g.attributes["mig"] = &model.Attribute{Bool: new(handle != card)}
	if pci, result := card.GetPciInfo(); result == nvml.SUCCESS {
		g.busID = fmt.Sprintf("%08X:%02X:%02X.0", pci.Domain, pci.Bus, pci.Device)
	}
	return g, nil
}
