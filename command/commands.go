// Package command is the table of the CLI's commands. Each noun is a package
// below it, with a file for each verb; package cli is what they share.
package command

import (
	"slices"

	"github.com/caravan-scheduler/nomad/command/certs"
	"github.com/caravan-scheduler/nomad/command/cli"
	"github.com/caravan-scheduler/nomad/command/server"
	"github.com/caravan-scheduler/nomad/command/snapshot"
)

// All returns every command.
func All() []cli.Command {
	return slices.Concat(
		[]cli.Command{versionCommand},
		certs.Commands,
		server.Commands,
		snapshot.Commands,
		[]cli.Command{{Name: "operator", Summary: "Look after the cluster itself"}},
	)
}
