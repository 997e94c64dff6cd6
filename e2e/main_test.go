//go:build linux

// Package e2e tests the whole binary, as users run it.
package e2e

import (
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
