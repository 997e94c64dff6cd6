//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/dgxa100"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock/server"
	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/drivers"
	"github.com/caravan-scheduler/nomad/plugins"
	"github.com/caravan-scheduler/nomad/plugins/device"
)

const binaryName = "nomad-device-nvidia"

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == binaryName {
		main()
		return
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// machine is go-nvml's DGX A100, with the calls that its mock lacks.
type machine struct {
	*server.Server
	cards       []*server.Device
	root, state string
	events      chan nvml.EventData
}

func newMachine(t *testing.T) *machine {
	m := &machine{Server: dgxa100.New(), root: t.TempDir(), state: t.TempDir(), events: make(chan nvml.EventData)}
	m.write(t, "proc/sys/kernel/random/boot_id", "first\n")
	m.write(t, "dev/nvidiactl", "")
	m.EventSetCreateFunc = func() (nvml.EventSet, nvml.Return) {
		return &mock.EventSet{WaitFunc: func(uint32) (nvml.EventData, nvml.Return) {
			select {
			case event := <-m.events:
				return event, nvml.SUCCESS
			case <-time.After(10 * time.Millisecond):
				return nvml.EventData{}, nvml.ERROR_TIMEOUT
			}
		}}, nvml.SUCCESS
	}
	for i, handle := range m.Devices {
		card := handle.(*server.Device)
		card.UUID = fmt.Sprint("GPU-", i)
		card.RegisterEventsFunc = func(uint64, nvml.EventSet) nvml.Return { return nvml.SUCCESS }
		card.GetPowerManagementLimitFunc = func() (uint32, nvml.Return) { return 400_000, nvml.SUCCESS }
		card.GetPowerUsageFunc = func() (uint32, nvml.Return) { return 123_456, nvml.SUCCESS }
		card.GetMaxClockInfoFunc = func(nvml.ClockType) (uint32, nvml.Return) { return 0, nvml.ERROR_NOT_SUPPORTED }
		card.GetTemperatureFunc = func(nvml.TemperatureSensors) (uint32, nvml.Return) { return 0, nvml.ERROR_NOT_SUPPORTED }
		card.GetUtilizationRatesFunc = func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{Gpu: 87}, nvml.SUCCESS }
		card.GetTotalEccErrorsFunc = func(nvml.MemoryErrorType, nvml.EccCounterType) (uint64, nvml.Return) { return 0, nvml.SUCCESS }
		m.cards = append(m.cards, card)
	}
	return m
}

func (m *machine) write(t *testing.T, name, text string) {
	path := filepath.Join(m.root, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

// partition puts card 0 in MIG mode, with instances MIG-1 and MIG-2.
func (m *machine) partition(t *testing.T) {
	card := m.cards[0]
	card.MigMode = nvml.DEVICE_MIG_ENABLE
	card.GetMaxMigDeviceCountFunc = func() (int, nvml.Return) { return 7, nvml.SUCCESS }
	card.GetMigDeviceHandleByIndexFunc = func(slot int) (nvml.Device, nvml.Return) {
		if slot != 1 && slot != 2 {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return &mock.Device{
			GetUUIDFunc:              func() (string, nvml.Return) { return fmt.Sprint("MIG-", slot), nvml.SUCCESS },
			GetNameFunc:              func() (string, nvml.Return) { return "A100 MIG 1g.5gb", nvml.SUCCESS },
			GetMemoryInfoFunc:        func() (nvml.Memory, nvml.Return) { return nvml.Memory{Total: 5 << 30}, nvml.SUCCESS },
			GetGpuInstanceIdFunc:     func() (int, nvml.Return) { return slot, nvml.SUCCESS },
			GetComputeInstanceIdFunc: func() (int, nvml.Return) { return 0, nvml.SUCCESS },
		}, nvml.SUCCESS
	}
	for _, slot := range []int{1, 2} {
		dir := fmt.Sprint("proc/driver/nvidia/capabilities/gpu0/mig/gi", slot)
		m.write(t, dir+"/access", fmt.Sprintf("DeviceFileMinor: %d0\nDeviceFileMode: 292\n", slot))
		m.write(t, dir+"/ci0/access", fmt.Sprintf("DeviceFileMinor: %d1\nDeviceFileMode: 292\n", slot))
	}
}

func (m *machine) open(t *testing.T, config map[string]any) device.Plugin {
	p, err := open(t.Context(), m.Server, m.root, plugins.Setup{Config: config, StateDir: m.state}, hclog.NewNullLogger())
	must(t, err)
	return p
}

// report returns once the plugin has dealt with an XID error.
func (m *machine) report(card int, instance uint32, xid uint64) {
	m.events <- nvml.EventData{Device: m.cards[card], EventType: nvml.EventTypeXidCriticalError, EventData: xid, GpuInstanceId: instance}
	m.events <- nvml.EventData{}
}

func fingerprint(t *testing.T, p device.Plugin) []*model.DeviceGroup {
	groups, err := p.Fingerprint(t.Context())
	must(t, err)
	return groups
}

func idsWhere(t *testing.T, p device.Plugin, healthy bool) string {
	var ids []string
	for _, group := range fingerprint(t, p) {
		for _, d := range group.Instances {
			if d.Healthy == healthy {
				ids = append(ids, d.ID)
			}
		}
	}
	return strings.Join(ids, " ")
}

func reserve(t *testing.T, p device.Plugin, ids ...string) (visible string, nodes []string) {
	reservation, err := p.Reserve(t.Context(), ids)
	must(t, err)
	for _, d := range reservation.Devices {
		nodes = append(nodes, d.TaskPath)
	}
	equal(t, "CUDA_VISIBLE_DEVICES", reservation.Env["CUDA_VISIBLE_DEVICES"], reservation.Env["NVIDIA_VISIBLE_DEVICES"])
	return reservation.Env["NVIDIA_VISIBLE_DEVICES"], nodes
}

func TestFindsGPUsAndLeavesOutIgnoredOnes(t *testing.T) {
	p := newMachine(t).open(t, map[string]any{"ignored_gpu_ids": []any{"GPU-0", "GPU-7"}})
	equal(t, "GPUs", idsWhere(t, p, true), "GPU-1 GPU-2 GPU-3 GPU-4 GPU-5 GPU-6")
	group := fingerprint(t, p)[0]
	equal(t, "group", group.ID(), "nvidia/gpu/Mock NVIDIA A100-SXM4-40GB")
	equal(t, "memory", group.Attributes["memory"], &model.Attribute{Int: new(int64(40960)), Unit: "MiB"})
	equal(t, "an unsupported attribute", group.Attributes["cores_clock"], nil)
	if _, err := p.Reserve(t.Context(), []string{"GPU-0"}); err == nil {
		t.Error("an ignored GPU could be reserved")
	}
}

func TestATaskGetsExactlyItsGPUs(t *testing.T) {
	visible, nodes := reserve(t, newMachine(t).open(t, nil), "GPU-5", "GPU-2")
	equal(t, "visible", visible, "GPU-5,GPU-2")
	equal(t, "nodes", nodes, []string{"/dev/nvidia2", "/dev/nvidia5", "/dev/nvidiactl"})
}

func TestMIGInstancesReplaceTheirCard(t *testing.T) {
	m := newMachine(t)
	m.partition(t)
	p := m.open(t, nil)
	equal(t, "GPUs", idsWhere(t, p, true), "MIG-1 MIG-2 GPU-1 GPU-2 GPU-3 GPU-4 GPU-5 GPU-6 GPU-7")
	equal(t, "memory", *fingerprint(t, p)[0].Attributes["memory"].Int, 5120)
	_, nodes := reserve(t, p, "MIG-2")
	equal(t, "nodes", nodes, []string{"/dev/nvidia-caps/nvidia-cap20", "/dev/nvidia-caps/nvidia-cap21", "/dev/nvidia0", "/dev/nvidiactl"})

	m.report(0, 2, 94)
	equal(t, "after an instance's error", idsWhere(t, p, false), "MIG-2")
	m.report(0, wholeCard, 79)
	equal(t, "after the card's error", idsWhere(t, p, false), "MIG-1 MIG-2")
}

func TestAnXIDErrorLastsUntilRepairOrReboot(t *testing.T) {
	m := newMachine(t)
	p := m.open(t, nil)
	equal(t, "at first", idsWhere(t, p, false), "")
	m.report(1, wholeCard, 31)
	equal(t, "after a program's own fault", idsWhere(t, p, false), "")
	m.report(3, wholeCard, 79)
	m.report(4, wholeCard, 48)
	equal(t, "after critical errors", idsWhere(t, p, false), "GPU-3 GPU-4")
	equal(t, "after a restart", idsWhere(t, m.open(t, nil), false), "GPU-3 GPU-4")
	must(t, os.Remove(filepath.Join(m.state, "GPU-3.fault")))
	equal(t, "after a repair", idsWhere(t, p, false), "GPU-4")
	m.write(t, "proc/sys/kernel/random/boot_id", "second\n")
	equal(t, "after a reboot", idsWhere(t, m.open(t, nil), false), "")
}

func TestALostGPUStaysListedAsUnhealthy(t *testing.T) {
	m := newMachine(t)
	var lost atomic.Bool
	m.cards[6].GetUUIDFunc = func() (string, nvml.Return) {
		if lost.Load() {
			return "", nvml.ERROR_GPU_IS_LOST
		}
		return "GPU-6", nvml.SUCCESS
	}
	p := m.open(t, map[string]any{"fingerprint_period": "0s"})
	equal(t, "at first", idsWhere(t, p, false), "")
	lost.Store(true)
	equal(t, "while lost", idsWhere(t, p, false), "GPU-6")
	lost.Store(false)
	equal(t, "when back", idsWhere(t, p, false), "")
}

func TestSharesAreATypeOfTheirOwn(t *testing.T) {
	p := newMachine(t).open(t, map[string]any{"shares": 2, "shared_gpu_ids": []any{"GPU-6", "GPU-7"}})
	equal(t, "devices", idsWhere(t, p, true), "GPU-0 GPU-1 GPU-2 GPU-3 GPU-4 GPU-5 GPU-6::0 GPU-7::0 GPU-6::1 GPU-7::1")
	equal(t, "type", fingerprint(t, p)[1].Type, "gpu-share")
	visible, nodes := reserve(t, p, "GPU-7::0", "GPU-7::1")
	equal(t, "visible", visible, "GPU-7")
	equal(t, "nodes", nodes, []string{"/dev/nvidia7", "/dev/nvidiactl"})
	stats, err := p.Stats(t.Context())
	must(t, err)
	equal(t, "measured", []int{len(stats[0].InstanceStats), len(stats[1].InstanceStats)}, []int{6, 4})
}

func TestStatsLeaveOutWhatIsUnknown(t *testing.T) {
	stats, err := newMachine(t).open(t, nil).Stats(t.Context())
	must(t, err)
	values := stats[0].InstanceStats["GPU-0"].Stats.Attributes
	power := values["Power usage"]
	equal(t, "power", []int64{*power.IntNumeratorVal, *power.IntDenominatorVal}, []int64{123, 400})
	equal(t, "utilization", *values["GPU utilization"].IntNumeratorVal, 87)
	equal(t, "temperature", values["Temperature"], nil)
}

func TestNoLibraryMeansNoDevices(t *testing.T) {
	lib := nvml.New(nvml.WithLibraryPath(filepath.Join(t.TempDir(), "absent.so")))
	p, err := open(t.Context(), lib, "/", plugins.Setup{StateDir: t.TempDir()}, hclog.NewNullLogger())
	must(t, err)
	equal(t, "groups", len(fingerprint(t, p)), 0)
}

// This is the whole path of a real node: the plugin's process, the loader, and a C library.
func TestPluginProcessWithAStubLibrary(t *testing.T) {
	libDir, pluginDir := t.TempDir(), t.TempDir()
	if out, err := exec.Command("gcc", "-shared", "-fPIC", "-o", filepath.Join(libDir, "libnvidia-ml.so.1"), "testdata/stub.c").CombinedOutput(); err != nil {
		t.Fatalf("gcc: %v\n%s", err, out)
	}
	self, err := os.Executable()
	must(t, err)
	must(t, os.Symlink(self, filepath.Join(pluginDir, binaryName)))
	trigger := filepath.Join(libDir, "xid")
	t.Setenv("LD_LIBRARY_PATH", libDir)
	t.Setenv("STUB_XID_FILE", trigger)
	set, err := drivers.Open(t.Context(), drivers.Config{
		StateDir: t.TempDir(), PluginDir: pluginDir, Options: map[string]string{"driver.allowlist": "raw_exec"}, Logger: hclog.NewNullLogger(),
	})
	must(t, err)
	defer set.Close()
	p := set.Devices[binaryName]

	equal(t, "GPUs", idsWhere(t, p, true), "GPU-stub-0 GPU-stub-1")
	stats, err := p.Stats(t.Context())
	must(t, err)
	equal(t, "memory in use", *stats[0].InstanceStats["GPU-stub-1"].Summary.IntNumeratorVal, 1024)
	visible, _ := reserve(t, p, "GPU-stub-1")
	equal(t, "visible", visible, "GPU-stub-1")

	must(t, os.WriteFile(trigger, nil, 0o644))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for idsWhere(t, p, false) != "GPU-stub-1" {
		must(t, ctx.Err())
		time.Sleep(5 * time.Millisecond)
	}
}
