package remote

import (
	"context"

	"google.golang.org/grpc"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc"
	"github.com/caravan-scheduler/nomad/plugins/device"
)

// ServeDevice is the plugin's side of [NewDevice].
func ServeDevice[Setup any](open func(Setup) (device.Plugin, error)) {
	var p device.Plugin // set by the agent's first call
	base := pluginrpc.Configurable(pluginrpc.Identity{}, func(setup Setup) (err error) {
		p, err = open(setup)
		return err
	})

	s := pluginrpc.NewService("caravan.Device")
	pluginrpc.Unary(s, "Fingerprint", func(ctx context.Context, _ pluginrpc.None) ([]*model.DeviceGroup, error) {
		return p.Fingerprint(ctx)
	})
	pluginrpc.Unary(s, "Reserve", func(ctx context.Context, ids []string) (*device.Reservation, error) {
		return p.Reserve(ctx, ids)
	})
	pluginrpc.Unary(s, "Stats", func(ctx context.Context, _ pluginrpc.None) ([]*model.DeviceGroupStats, error) {
		return p.Stats(ctx)
	})
	pluginrpc.Serve([]*pluginrpc.Service{base, s})
}

// NewDevice returns the agent's side of a plugin that called [ServeDevice].
func NewDevice(conn grpc.ClientConnInterface) device.Plugin { return deviceClient{conn} }

type deviceClient struct{ conn grpc.ClientConnInterface }

func (c deviceClient) Fingerprint(ctx context.Context) ([]*model.DeviceGroup, error) {
	groups, err := pluginrpc.Call[[]*model.DeviceGroup](ctx, c.conn, "/caravan.Device/Fingerprint", pluginrpc.None{})
	return groups, pluginrpc.Plain(err)
}

func (c deviceClient) Reserve(ctx context.Context, ids []string) (*device.Reservation, error) {
	reservation, err := pluginrpc.Call[device.Reservation](ctx, c.conn, "/caravan.Device/Reserve", ids)
	return &reservation, pluginrpc.Plain(err)
}

func (c deviceClient) Stats(ctx context.Context) ([]*model.DeviceGroupStats, error) {
	stats, err := pluginrpc.Call[[]*model.DeviceGroupStats](ctx, c.conn, "/caravan.Device/Stats", pluginrpc.None{})
	return stats, pluginrpc.Plain(err)
}
