package device

import (
	"context"

	"google.golang.org/grpc"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/internal/pluginrpc"
	"github.com/caravan-scheduler/nomad/plugins"
)

// Serve is the main function of a device plugin. The agent has open called once, before
// anything else, and ends the process when it exits itself.
func Serve(open func(plugins.Setup) (Plugin, error)) {
	var p Plugin // set by the agent's first call
	base := pluginrpc.Configurable(pluginrpc.Identity{}, func(setup plugins.Setup) (err error) {
		p, err = open(setup)
		return err
	})

	s := pluginrpc.NewService("caravan.Device")
	pluginrpc.Unary(s, "Fingerprint", func(ctx context.Context, _ pluginrpc.None) ([]*model.DeviceGroup, error) {
		return p.Fingerprint(ctx)
	})
	pluginrpc.Unary(s, "Reserve", func(ctx context.Context, ids []string) (*Reservation, error) {
		return p.Reserve(ctx, ids)
	})
	pluginrpc.Unary(s, "Stats", func(ctx context.Context, _ pluginrpc.None) ([]*model.DeviceGroupStats, error) {
		return p.Stats(ctx)
	})
	pluginrpc.Serve([]*pluginrpc.Service{base, s})
}

// NewClient returns the agent's side of a plugin that called [Serve].
func NewClient(conn grpc.ClientConnInterface) Plugin { return client{conn} }

type client struct{ conn grpc.ClientConnInterface }

func (c client) Fingerprint(ctx context.Context) ([]*model.DeviceGroup, error) {
	groups, err := pluginrpc.Call[[]*model.DeviceGroup](ctx, c.conn, "/caravan.Device/Fingerprint", pluginrpc.None{})
	return groups, pluginrpc.Plain(err)
}

func (c client) Reserve(ctx context.Context, ids []string) (*Reservation, error) {
	reservation, err := pluginrpc.Call[Reservation](ctx, c.conn, "/caravan.Device/Reserve", ids)
	return &reservation, pluginrpc.Plain(err)
}

func (c client) Stats(ctx context.Context) ([]*model.DeviceGroupStats, error) {
	stats, err := pluginrpc.Call[[]*model.DeviceGroupStats](ctx, c.conn, "/caravan.Device/Stats", pluginrpc.None{})
	return stats, pluginrpc.Plain(err)
}
