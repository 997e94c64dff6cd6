//go:build linux

// Package web reads the web UI's pages and posts its forms, against real agents and with no browser.
package web

import (
	"testing"

	"github.com/caravan-scheduler/nomad/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
