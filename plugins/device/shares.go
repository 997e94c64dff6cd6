package device

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/caravan-scheduler/nomad/api/model"
)

const (
	// maxShares is above what any device serves usefully, and keeps a node's record small.
	maxShares = 128
	// shareType ends the type of a group of shares, so that a job which asks for a whole
	// device never gets part of one, and quota counts the two apart.
	shareType = "-share"
	// shareMark stands between a device's ID and the number of the share.
	shareMark = "::"
)

// WithShares offers each device in ids, or each device if ids is empty, as count devices
// of the type "<type>-share". Shares are counted, not enforced: every holder can use all of
// the device. A count of 0 shares nothing.
func WithShares(p Plugin, count int, ids []string) (Plugin, error) {
	if count == 0 && len(ids) == 0 {
		return p, nil
	}
	if count < 2 || count > maxShares {
		return nil, fmt.Errorf("shares is %d; it must be from 2 to %d", count, maxShares)
	}
	return shares{p, count, ids}, nil
}

type shares struct {
	whole Plugin
	count int
	ids   []string
}

// of returns the IDs of a device's shares, or none if it is offered whole.
func (s shares) of(id string) (ids []string) {
	if len(s.ids) == 0 || slices.Contains(s.ids, id) {
		for n := range s.count {
			ids = append(ids, id+shareMark+strconv.Itoa(n))
		}
	}
	return ids
}

func (s shares) Fingerprint(ctx context.Context) ([]*model.DeviceGroup, error) {
	found, err := s.whole.Fingerprint(ctx)
	var groups []*model.DeviceGroup
	for _, group := range found {
		whole, shared := *group, *group
		whole.Instances, shared.Instances = nil, nil
		shared.Type += shareType
		shared.Attributes = map[string]*model.Attribute{"shares": {Int: new(int64(s.count))}}
		maps.Copy(shared.Attributes, group.Attributes)
		// Every device's first share comes before any second one, so that taking shares in
		// order spreads tasks over the devices.
		for n := range s.count {
			for _, device := range group.Instances {
				if ids := s.of(device.ID); ids != nil {
					share := *device
					share.ID = ids[n]
					shared.Instances = append(shared.Instances, &share)
				} else if n == 0 {
					whole.Instances = append(whole.Instances, device)
				}
			}
		}
		groups = append(groups, &whole, &shared)
	}
	return slices.DeleteFunc(groups, func(g *model.DeviceGroup) bool { return len(g.Instances) == 0 }), err
}

func (s shares) Reserve(ctx context.Context, ids []string) (*Reservation, error) {
	var devices []string
	for _, id := range ids {
		if device, _, _ := strings.Cut(id, shareMark); !slices.Contains(devices, device) {
			devices = append(devices, device)
		}
	}
	return s.whole.Reserve(ctx, devices)
}

// Stats gives each share the figures of its whole device.
func (s shares) Stats(ctx context.Context) ([]*model.DeviceGroupStats, error) {
	found, err := s.whole.Stats(ctx)
	var groups []*model.DeviceGroupStats
	for _, group := range found {
		whole, shared := *group, *group
		whole.InstanceStats, shared.InstanceStats = maps.Clone(group.InstanceStats), map[string]*model.DeviceStats{}
		shared.Type += shareType
		for id, stats := range group.InstanceStats {
			for _, share := range s.of(id) {
				shared.InstanceStats[share] = stats
				delete(whole.InstanceStats, id)
			}
		}
		groups = append(groups, &whole, &shared)
	}
	return slices.DeleteFunc(groups, func(g *model.DeviceGroupStats) bool { return len(g.InstanceStats) == 0 }), err
}
