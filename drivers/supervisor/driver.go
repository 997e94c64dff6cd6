//go:build linux

package supervisor

import (
	"context"
	"errors"
	"fmt"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// This file has what the drivers that run their tasks under the supervisor have in common.

// ErrDisabled is the obstacle of a driver that its plugin block leaves off.
var ErrDisabled = errors.New("disabled")

// Fingerprint describes the driver of this name, which works unless there is an obstacle.
func Fingerprint(name string, obstacle error) model.DriverInfo {
	if obstacle != nil {
		return model.DriverInfo{HealthDescription: obstacle.Error()}
	}
	return model.DriverInfo{Detected: true, Healthy: true, HealthDescription: "Healthy", Attributes: map[string]string{"driver." + name: "1"}}
}

// LaunchAs starts a task as describe says. A task that cannot be described can never start.
func (c *Client) LaunchAs(ctx context.Context, task *driver.Task, describe func(*driver.Task) (*Spec, error)) (driver.Handle, error) {
	spec, err := describe(task)
	if err != nil {
		return driver.Handle{}, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return c.Launch(ctx, spec)
}
