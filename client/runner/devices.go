package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/caravan-scheduler/nomad/api/model"
	"github.com/caravan-scheduler/nomad/client/devices"
	"github.com/caravan-scheduler/nomad/plugins/device"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// showDevices lets templates read the variables that name the task's devices. It stores them, so
// that a restarted agent renders the same, whatever has become of the devices.
func (t *task) showDevices(_, wanted context.Context, run *runSetup) error {
	held := model.Value(run.record.Alloc.AllocatedResources.Tasks[t.name])
	if len(run.spec.Templates) == 0 || len(held.Devices) == 0 {
		return nil
	}
	reservation, err := t.alloc.host.Devices.Reserve(wanted, held.Devices)
	if err != nil {
		return err
	}
	env, defaults := t.deviceVariables(run, reservation)
	t.alloc.change(func() { t.record.DeviceEnv, t.record.DeviceDefaults = env, defaults })
	return nil
}

// opensOnlyItsDevices reports whether a task can open no devices but those that it is given. A person's
// task sees all the node's files even under a driver without isolation, but its cgroup guards the devices.
func (t *task) opensOnlyItsDevices(run *runSetup) bool {
	return t.driver.Capabilities().Isolation != driver.IsolationNone || run.isPersons()
}

// deviceVariables returns the variables of a reservation that a job may not override, and those that it may.
func (t *task) deviceVariables(run *runSetup, reservation *device.Reservation) (env, defaults map[string]string) {
	if !t.opensOnlyItsDevices(run) {
		return reservation.Env, nil
	}
	env = maps.Clone(reservation.Env)
	for name := range reservation.IsolatedEnv {
		delete(env, name)
	}
	return env, reservation.IsolatedEnv
}

// reserveDevices asks the device plugins how the task reaches the devices that it was given. It asks
// anew after showDevices, since templates can wait for hours, and GPUs be renumbered meanwhile.
// It follows mountVolumes, since a volume can stand for devices.
func (t *task) reserveDevices(_, wanted context.Context, run *runSetup) error {
	held := model.Value(run.record.Alloc.AllocatedResources.Tasks[t.name])
	reservation, err := t.alloc.host.Devices.Reserve(wanted, held.Devices)
	if err != nil {
		return err
	}
	env, defaults := t.deviceVariables(run, reservation)
	maps.Copy(run.env, env)
	maps.Copy(run.defaults, defaults)
	if !t.opensOnlyItsDevices(run) {
		return nil
	}
	if t.driver.Capabilities().Isolation == driver.IsolationNone {
		// It can mount no volume to ask for the adapters. Their files' modes decide, as in a shell.
		adapters, err := devices.AllInfiniBand("/")
		if err != nil {
			return fmt.Errorf("listing InfiniBand's devices: %w", err)
		}
		run.task.Devices = slices.Concat(run.task.Devices, adapters, reservation.Devices)
		return nil
	}

	volumes, adapters, err := devices.OpenInfiniBand("/", run.task.Mounts)
	if err != nil {
		return fmt.Errorf("listing InfiniBand's devices: %w", err)
	}
	run.task.Mounts = slices.Concat(volumes, reservation.Mounts)
	run.task.Devices = slices.Concat(run.task.Devices, adapters, reservation.Devices)
	return nil
}
