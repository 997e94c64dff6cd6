//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

// applicationXIDs are caused by a program, not by the GPU, and leave it fit for the next one.
var applicationXIDs = []uint64{13, 31, 43, 45, 68, 109}

const eventWait = time.Second

// watchXIDs marks the GPUs that report a critical error, until ctx ends.
func (p *plugin) watchXIDs(ctx context.Context, events nvml.EventSet) {
	for ctx.Err() == nil {
		event, result := events.Wait(uint32(eventWait.Milliseconds()))
		switch {
		case result == nvml.ERROR_TIMEOUT:
		case result != nvml.SUCCESS: // as when a GPU has fallen off the bus
			p.rescanSoon()
			time.Sleep(10 * eventWait)
		case event.EventType == nvml.EventTypeXidCriticalError && !slices.Contains(p.IgnoredXIDs, event.EventData):
			p.blame(event)
		}
	}
}

func (p *plugin) rescanSoon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scanned = time.Now().Add(-p.period)
}

func (p *plugin) blame(event nvml.EventData) {
	card, _ := event.Device.GetUUID() // a card in trouble may not answer, but its handle is known
	for _, g := range p.inventory() {
		onCard := g.card == card || g.cardHandle == event.Device
		if onCard && (g.instance == wholeCard || event.GpuInstanceId == wholeCard || event.GpuInstanceId == g.instance) {
			p.log.Error("a GPU reported a critical error", "gpu", g.id, "xid", event.EventData)
			p.faults.add(g.id, fmt.Sprintf("XID %d", event.EventData))
		}
	}
}

// faults remembers broken GPUs until the machine reboots or an operator removes their files.
// A restart of the plugin or the agent mends nothing, so it forgets nothing.
type faults struct {
	dir, boot string
	// unsaved has the faults that the disk would not take, by GPU.
	unsaved sync.Map
}

func openFaults(stateDir, root string) (*faults, error) {
	boot, err := os.ReadFile(filepath.Join(root, "proc/sys/kernel/random/boot_id"))
	return &faults{dir: stateDir, boot: string(boot)}, err
}

func (f *faults) path(id string) string {
	return filepath.Join(f.dir, strings.ReplaceAll(id, "/", "_")+".fault") // old drivers' MIG IDs have slashes
}

func (f *faults) add(id, cause string) {
	if os.WriteFile(f.path(id), []byte(f.boot+cause), 0o600) != nil {
		f.unsaved.Store(id, cause)
	}
}

// of returns what is wrong with a GPU, or "".
func (f *faults) of(g *gpu) string {
	if cause, found := f.unsaved.Load(g.id); found {
		return cause.(string)
	}
	text, _ := os.ReadFile(f.path(g.id)) // a healthy GPU has none
	if cause, thisBoot := strings.CutPrefix(string(text), f.boot); thisBoot {
		return fmt.Sprintf("%s; once it is reset, remove %s", cause, f.path(g.id))
	}
	return g.unreachable
}
