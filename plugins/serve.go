package plugins

import (
	"github.com/caravan-scheduler/nomad/internal/wire/pluginrpc/remote"
	"github.com/caravan-scheduler/nomad/plugins/device"
	"github.com/caravan-scheduler/nomad/plugins/driver"
)

// ServeDriver is the main function of a driver plugin. Jobs choose the driver by name. The
// agent has open called once, before anything else, and ends the process when it exits itself.
func ServeDriver(name string, open func(Setup) (driver.Driver, error)) {
	remote.ServeDriver(name, open)
}

// ServeDevice is the main function of a device plugin. It calls open as [ServeDriver] does.
func ServeDevice(open func(Setup) (device.Plugin, error)) { remote.ServeDevice(open) }
