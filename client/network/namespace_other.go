//go:build !linux

package network

import (
	"errors"

	"github.com/caravan-scheduler/nomad/plugins/driver"
)

func canIsolate() bool { return false }

// Exists is false: only Linux has network namespaces.
func Exists(*driver.Network) bool { return false }

func createNamespace(string) error { return errors.ErrUnsupported }
func removeNamespace(string) error { return nil }
