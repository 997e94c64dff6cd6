package devices

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/device"
)

type twoModels struct {
	device.Plugin
	err error
}

func (p *twoModels) Fingerprint(context.Context) ([]*model.DeviceGroup, error) {
	return []*model.DeviceGroup{
		{Name: "small", Instances: []*model.Device{{ID: "0", Healthy: true}}}, {Name: "large", Instances: []*model.Device{{ID: "1", Healthy: true}}},
	}, p.err
}

func (p *twoModels) Reserve(_ context.Context, ids []string) (*device.Reservation, error) {
	return &device.Reservation{Env: map[string]string{"VISIBLE": strings.Join(ids, ",")}}, p.err
}

func TestTaskGetsAllItsDevicesOfOnePlugin(t *testing.T) {
	m := New(map[string]device.Plugin{"gpu": new(twoModels)}, hclog.NewNullLogger())
	m.Fingerprint(t.Context())
	got, err := m.Reserve(t.Context(), []*model.AllocatedDevices{{Name: "small", DeviceIDs: []string{"0"}}, {Name: "large", DeviceIDs: []string{"1"}}})
	if err != nil || got.Env["VISIBLE"] != "0,1" {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestDevicesTurnUnhealthyOnlyIfTheirPluginStaysDown(t *testing.T) {
	plugin := new(twoModels)
	m := New(map[string]device.Plugin{"gpu": plugin}, hclog.NewNullLogger())
	crash := errors.New("crashed")
	for i, step := range []struct {
		err     error
		healthy bool
	}{{nil, true}, {crash, true}, {crash, true}, {crash, true}, {crash, false}, {crash, false}, {nil, true}} {
		plugin.err = step.err
		if d := m.Fingerprint(t.Context())[0].Instances[0]; d.Healthy != step.healthy || !d.Healthy && !strings.Contains(d.HealthDescription, "crashed") {
			t.Errorf("step %d: %+v", i, d)
		}
	}
}
