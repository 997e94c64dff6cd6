// Command fakegpu is a device plugin whose GPUs do not exist. It lets anyone try queues
// and gangs on a laptop, and is an example of the device SDK. Build it into the agent's
// plugin_dir as nomad-device-fakegpu.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins"
	"github.com/caravan-scheduler/nomad/plugins/device"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

const maxCount = 1024

func main() { plugins.ServeDevice(open) }

type fakeGPUs struct {
	Count     int    `json:"count"`
	Vendor    string `json:"vendor"`
	Model     string `json:"model"`
	MemoryMiB int64  `json:"memory_mib"`
	Shares    int    `json:"shares"`
	// IDPrefix makes the IDs "<prefix>-0", "<prefix>-1" and so on.
	IDPrefix string `json:"id_prefix"`
	// UnhealthyDir breaks a GPU for as long as it holds a file named after the GPU's ID.
	UnhealthyDir string `json:"unhealthy_dir"`
	// DeviceDir holds a device file for each GPU, named after its ID, which only its holder is given.
	DeviceDir string `json:"device_dir"`

	ids []string
}

func open(setup plugins.Setup) (device.Plugin, error) {
	f := &fakeGPUs{Count: 4, Vendor: "fake", Model: "Fake GPU", MemoryMiB: 16384, UnhealthyDir: setup.StateDir}
	err := plugins.Decode(setup.Config, f)
	if err != nil {
		return nil, err
	}
	if f.Count < 0 || f.Count > maxCount {
		return nil, fmt.Errorf("count is %d; it must be from 0 to %d", f.Count, maxCount)
	}
	if f.IDPrefix == "" {
		if f.IDPrefix, err = lastingPrefix(setup.StateDir); err != nil {
			return nil, err
		}
	}
	for n := range f.Count {
		f.ids = append(f.ids, fmt.Sprintf("%s-%d", f.IDPrefix, n))
	}
	return device.WithShares(f, f.Shares, nil)
}

// lastingPrefix makes IDs that differ between nodes and survive a restart, as real ones do.
func lastingPrefix(stateDir string) (string, error) {
	path := filepath.Join(stateDir, "prefix")
	prefix, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		prefix = []byte("FAKE-" + rand.Text()[:6])
		err = os.WriteFile(path, prefix, 0o600)
	}
	return string(prefix), err
}

func (f *fakeGPUs) Fingerprint(context.Context) ([]*model.DeviceGroup, error) {
	if len(f.ids) == 0 {
		return nil, nil
	}
	group := &model.DeviceGroup{Vendor: f.Vendor, Type: "gpu", Name: f.Model, Attributes: map[string]*model.Attribute{
		"fake":   {Bool: new(true)},
		"memory": {Int: &f.MemoryMiB, Unit: "MiB"},
	}}
	for _, id := range f.ids {
		gpu := &model.Device{ID: id, Healthy: true}
		path := filepath.Join(f.UnhealthyDir, id)
		if _, err := os.Stat(path); err == nil {
			gpu.Healthy, gpu.HealthDescription = false, "fake fault: "+path+" exists"
		}
		group.Instances = append(group.Instances, gpu)
	}
	return []*model.DeviceGroup{group}, nil
}

func (f *fakeGPUs) Reserve(_ context.Context, ids []string) (*device.Reservation, error) {
	for _, id := range ids {
		if !slices.Contains(f.ids, id) {
			return nil, fmt.Errorf("there is no fake GPU %q", id)
		}
	}
	reservation := &device.Reservation{Env: map[string]string{"FAKE_VISIBLE_DEVICES": strings.Join(ids, ",")}}
	if f.DeviceDir == "" {
		return reservation, nil
	}
	var numbers []string
	for i, id := range ids {
		file := driver.Device{HostPath: filepath.Join(f.DeviceDir, id), TaskPath: "/dev/" + id, Permissions: "rw"}
		reservation.Devices = append(reservation.Devices, file)
		numbers = append(numbers, strconv.Itoa(i))
	}
	// As CUDA does, a task that can open only these counts them from 0.
	reservation.IsolatedEnv = map[string]string{"FAKE_DEVICE_NUMBERS": strings.Join(numbers, ",")}
	return reservation, nil
}

func (f *fakeGPUs) Stats(context.Context) ([]*model.DeviceGroupStats, error) {
	memory := &model.StatValue{IntNumeratorVal: new(int64(0)), IntDenominatorVal: &f.MemoryMiB, Unit: "MiB", Desc: "Fake memory in use"}
	stats := map[string]*model.DeviceStats{}
	for _, id := range f.ids {
		stats[id] = &model.DeviceStats{
			Summary:   memory,
			Stats:     &model.StatObject{Attributes: map[string]*model.StatValue{"Memory state": memory, device.StatUtilization: f.utilization(id)}},
			Timestamp: time.Now(),
		}
	}
	return []*model.DeviceGroupStats{{Vendor: f.Vendor, Type: "gpu", Name: f.Model, InstanceStats: stats}}, nil
}

// utilization is the percentage in the file "<ID>.busy", or 0 without one.
func (f *fakeGPUs) utilization(id string) *model.StatValue {
	text, _ := os.ReadFile(filepath.Join(f.UnhealthyDir, id+".busy"))
	percent, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return &model.StatValue{IntNumeratorVal: &percent, Unit: "%", Desc: "Fake share of the time that a kernel ran"}
}
